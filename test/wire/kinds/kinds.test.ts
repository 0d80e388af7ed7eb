import * as kinds from "keelson/kinds";
import { expect } from "vitest";
import { test } from "../../support/world.ts";

test.concurrent("keelson/kinds has every stable built-in resource", async ({ w }) => {
  const served = (await w.kubectl(["api-resources", "--no-headers", "-o", "name"]))
    .split("\n")
    .filter((name) => name && !name.endsWith("example.com"));
  const ours = Object.values(kinds).map(({ plural, apiVersion }) =>
    [plural, ...apiVersion.split("/").slice(0, -1)].join("."),
  );
  const { minor } = await w.admin.request({ method: "GET", path: "/version" });
  const since134 = [
    "mutatingadmissionpolicies.admissionregistration.k8s.io",
    "mutatingadmissionpolicybindings.admissionregistration.k8s.io",
    "clustertrustbundles.certificates.k8s.io",
    "podcertificaterequests.certificates.k8s.io",
    "devicetaintrules.resource.k8s.io",
    "storageversionmigrations.storagemigration.k8s.io",
  ];
  expect(new Set(ours)).toEqual(new Set([...served, ...(Number(minor) < 37 ? since134 : [])]));
});
