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
  expect(new Set(ours)).toEqual(new Set(served));
});
