import assert from "node:assert/strict";
import { test } from "node:test";
import { monitor } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { startControlPlane } from "keelson/testing";
import operator, { Greeting } from "./operator.js";

// The first run on a machine also installs etcd and kube-apiserver.
await test("a Greeting gets its ConfigMap", { timeout: 600_000 }, async (t) => {
  const { client, stop } = await startControlPlane({ crds: [Greeting] });
  const stopping = new AbortController();
  const running = operator.run({ client, signal: stopping.signal });
  t.after(async () => {
    stopping.abort();
    await running.finally(stop);
  });

  const key = { namespace: "default", name: "hello" };
  await client.create(Greeting, { metadata: key, spec: { who: "test" } });
  const signal = AbortSignal.timeout(20_000);
  const statuses = monitor(Greeting, { client, signal, select: ({ status }) => status?.text });
  for await (const _update of statuses) {
    if (statuses.snapshot()[0]?.value !== undefined) break;
  }

  assert.deepEqual((await client.get(ConfigMap, key))?.data, { text: "Hello, test!" });
});
