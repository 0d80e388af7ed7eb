import { connect } from "keelson";
import * as kinds from "keelson/kinds";
import { Deployment } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { uniqueResource } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "discovery finds kinds by any name, and refreshes on a miss and after 30 s",
  async ({ w }) => {
    let offsetMs = 0;
    const real = w.client.connection.clock;
    const client = await connect({
      kubeconfig: w.proxy.kubeconfigPath,
      clock: { ...real, now: () => real.now() + offsetMs },
    });
    w.defer(() => client.close());
    for (const name of ["Deployment", "DEPLOYMENTS", "deployment", "Deploy", "deployments.apps"])
      expect(await client.resolveKind(name)).toEqual(Deployment);
    expect(await client.resolveKind("events")).toEqual(kinds.Event);
    expect(await client.resolveKind("event", { apiVersion: "events.k8s.io/v1" })).toEqual(
      kinds.EventsV1Event,
    );
    expect(w.proxy.requests()).toHaveLength(2);
    offsetMs = 30_001;
    await client.resolveKind("wdg");
    expect(w.proxy.requests()).toHaveLength(4);

    const Thing = uniqueResource();
    await expect(client.resolveKind("thing", Thing)).rejects.toThrow(/no kind named "thing"/);
    await installCrds(w.admin, [Thing]);
    await eventually(async () =>
      expect((await client.resolveKind("thing", Thing)).plural).toBe("things"),
    );
  },
);
