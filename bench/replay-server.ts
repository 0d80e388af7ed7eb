import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

/** Objects that are made as they are sent, each as JSON. */
export interface Replayed {
  readonly count: number;
  readonly objectAt: (index: number) => string;
}

/** Sends changes on the open watch of a resource. */
export type Modify = (resource: string, objects: Replayed & { type?: "DELETED" }) => Promise<void>;

/** Serves a streaming list of each resource during the work, and writes a kubeconfig for that. */
export async function withReplay(
  { kubeconfig, resources }: { kubeconfig: string; resources: Record<string, Replayed> },
  work: (modify: Modify) => Promise<void>,
): Promise<void> {
  const watches = new Map<string, ServerResponse>();
  const server = createServer(({ url = "" }, response) => {
    const resource = /(\w+)\?watch/.exec(url)?.[1] ?? "";
    const objects = resources[resource];
    if (objects === undefined) return void response.end('{"status":{"allowed":true}}');
    watches.set(resource, response);
    const metadata = { resourceVersion: "1", annotations: { "k8s.io/initial-events-end": "true" } };
    const bookmark = (): boolean =>
      response.write(`${JSON.stringify({ type: "BOOKMARK", object: { metadata } })}\n`);
    void send(response, { type: "ADDED", ...objects }).then(() => {
      bookmark();
      // As the API server does. A client would otherwise take a quiet watch for a dead one.
      const repeating = setInterval(bookmark, 60_000);
      return response.on("close", () => clearInterval(repeating));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cluster = { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  const config = {
    "current-context": "a",
    contexts: [{ name: "a", context: { cluster: "a" } }],
    clusters: [{ name: "a", cluster }],
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  try {
    await work((resource, objects) =>
      send(watches.get(resource)!, { type: "MODIFIED", ...objects }),
    );
  } finally {
    server.close().closeAllConnections();
  }
}

async function send(
  response: ServerResponse,
  { type, count, objectAt }: Replayed & { type: string },
): Promise<void> {
  for (let index = 0; index < count; index++) {
    if (!response.write(`{"type":"${type}","object":${objectAt(index)}}\n`))
      await once(response, "drain");
  }
}
