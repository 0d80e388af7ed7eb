import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { Namespace, Pod } from "keelson/kinds";
import { Contender, nodeProgram } from "./contender.js";
import type { Setting } from "./setting.js";

/** More Pods than the local etcd can hold: the real ones are replayed under new names. */
export async function measureGrowth({ client, kubeconfig, sizes, record }: Setting): Promise<void> {
  const pods = (await client.list(Pod)).map((pod) => JSON.stringify(pod));
  const primary = JSON.stringify(await client.get(Namespace, { name: "default" }));
  for (const count of sizes.replayed) {
    const podAt = (index: number): string =>
      pods[index % pods.length]!.replace(/"name":"pod-\d+"/, `"name":"replayed-${index}"`).replace(
        /"uid":"[^"]+"/,
        `"uid":"${randomUUID()}"`,
      );
    const server = createServer(({ url = "" }, response) => {
      if (url.startsWith("/api/v1/pods?watch")) void stream(response, { count, objectAt: podAt });
      else if (url.includes("?watch")) void stream(response, { count: 1, objectAt: () => primary });
      else response.end('{"status":{"allowed":true}}');
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const cluster = { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
    const config = {
      "current-context": "a",
      contexts: [{ name: "a", context: { cluster: "a" } }],
      clusters: [{ name: "a", cluster }],
    };
    writeFileSync(`${kubeconfig}.replay`, JSON.stringify(config));
    const contender = new Contender(nodeProgram("cache"), {
      KUBECONFIG: `${kubeconfig}.replay`,
      MARK: "none",
    });
    try {
      assert.equal((await contender.until("synced")).objects, count);
      record(`Replay of ${count} Pods: CPU, ms`, "keelson", contender.usage().cpuMs);
      record(`Replay of ${count} Pods: peak RSS, MiB`, "keelson", contender.usage().peakMiB);
    } finally {
      await contender.stop();
      server.close().closeAllConnections();
    }
  }
}

async function stream(
  response: ServerResponse,
  { count, objectAt }: { count: number; objectAt: (index: number) => string },
): Promise<void> {
  for (let index = 0; index < count; index++) {
    if (!response.write(`{"type":"ADDED","object":${objectAt(index)}}\n`))
      await once(response, "drain");
  }
  const metadata = { resourceVersion: "1", annotations: { "k8s.io/initial-events-end": "true" } };
  response.write(`${JSON.stringify({ type: "BOOKMARK", object: { metadata } })}\n`);
}
