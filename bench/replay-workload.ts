import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { Pod } from "keelson/kinds";
import { withContender } from "./contender.js";
import { inTurn, type Setting } from "./setting.js";

/** The Pod controller on more Pods than etcd can hold here: the real ones under new names. */
export async function measureGrowth(setting: Setting): Promise<void> {
  const { client, kubeconfig, sizes, record } = setting;
  const pods = (await client.list(Pod)).map((pod) => JSON.stringify(pod));
  const objectAt = (index: number): string =>
    pods[index % pods.length]!.replace('"name":"', `"name":"r${index}-`).replace(
      /"uid":"[^"]+"/,
      `"uid":"${randomUUID()}"`,
    );
  for (const count of sizes.replayed) {
    const server = createServer(({ url = "" }, response) => {
      if (url.startsWith("/api/v1/pods?watch")) void stream(response, { count, objectAt });
      else response.end('{"status":{"allowed":true}}');
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const cluster = { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
    const config = {
      "current-context": "a",
      contexts: [{ name: "a", context: { cluster: "a" } }],
      clusters: [{ name: "a", cluster }],
    };
    const env = { KUBECONFIG: `${kubeconfig}.replay`, COUNT: count };
    writeFileSync(env.KUBECONFIG, JSON.stringify(config));
    try {
      for (const [name, program] of inTurn(setting, { contender: ["pods"] })) {
        await withContender({ program, env }, async (contender) => {
          await contender.until("converged");
          record(`Replay of ${count} Pods: CPU, ms`, name, contender.usage().cpuMs);
          record(`Replay of ${count} Pods: peak RSS, MiB`, name, contender.usage().peakMiB);
        });
      }
    } finally {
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
