// Another cluster that dies and returns, while owners in a namespace of their own keep children in it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { startControlPlane } from "keelson/testing";
import { Widget } from "../support/widget.ts";
import { until } from "./until.ts";

const namespace = "fleet";

export async function startEdge(hub, random) {
  const plane = await startControlPlane();
  let proxy;
  let doomed = 0;
  const newCredentials = async () => {
    proxy = await plane.startFaultProxy();
    const data = { kubeconfig: readFileSync(proxy.kubeconfigPath, "base64") };
    await hub.apply(Secret, {
      metadata: { namespace, name: "edge", labels: { cluster: "true" } },
      data,
    });
  };
  for (const client of [hub, plane.client])
    await client.apply(Namespace, { metadata: { name: namespace } });
  await newCredentials();

  const faults = {
    "a cluster gets new credentials": newCredentials,
    async "a cluster goes silent and loses replies"() {
      const thaw = proxy.freeze();
      await sleep(random(3_000));
      proxy.inject(({ verb }) => verb !== "watch", { type: "lose-reply", times: 3 });
      thaw();
    },
    async "a cluster dies as an owner is deleted, and returns"() {
      const metadata = { namespace, name: `doomed${doomed++}` };
      await hub.apply(Widget, { metadata, spec: { size: 1, text: "doomed" } });
      await until("the owner got no remote child", () =>
        plane.client.get(ConfigMap, { namespace, name: `${metadata.name}-0` }),
      );
      await plane.stopApiServer();
      await hub.delete(Widget, metadata);
      await sleep(1_000 + random(2_000));
      assert(await hub.get(Widget, metadata), "an owner went before its remote child");
      await plane.restartApiServer();
    },
  };
  return {
    faults,
    stop: plane.stop,
    change(next) {
      const name = `f${next(6)}`;
      const spec = { size: next(3), text: `t${next(1e6)}` };
      const changing = next(4)
        ? hub.apply(Widget, { metadata: { namespace, name }, spec })
        : plane.client.delete(ConfigMap, { namespace, name: `${name}-0` });
      return changing.catch(() => {});
    },
    async check() {
      const owners = await hub.list(Widget, { namespace });
      const wanted = owners.flatMap(({ metadata, spec }) =>
        Array.from({ length: spec.size }, (_, index) => `${metadata.name}-${index} ${spec.text}`),
      );
      const found = (await plane.client.list(ConfigMap, { namespace })).map(
        ({ metadata, data }) => `${metadata.name} ${data.text}`,
      );
      assert.deepEqual(new Set(found), new Set(wanted), "the remote children are wrong");
      assert(
        !owners.some(({ metadata }) => metadata.deletionTimestamp),
        "an owner of remote children is held",
      );
    },
  };
}
