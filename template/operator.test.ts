import assert from "node:assert/strict";
import { test } from "node:test";
import { ConfigMap } from "keelson/kinds";
import { startControlPlane } from "keelson/testing";
import operator, { Greeting } from "./operator.js";

// The first run on a machine also installs etcd and kube-apiserver.
await test("a Greeting gets its ConfigMap", { timeout: 600_000 }, async (t) => {
  const plane = await startControlPlane();
  t.after(plane.stop);
  const running = await plane.run(operator);

  const key = { namespace: "default", name: "hello" };
  await plane.client.create(Greeting, { metadata: key, spec: { who: "test" } });
  await running.settled();

  assert.deepEqual((await plane.client.get(ConfigMap, key))?.data, { text: "Hello, test!" });
});
