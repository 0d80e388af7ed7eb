import { once } from "node:events";
import { createServer } from "node:http";
import { listening } from "./tunnels.ts";

/**
 * Stands in front of the real server, and makes up the ConfigMaps itself. It is for tests of a
 * client's memory, in which storing hundreds of megabytes would take most of the time.
 */
export async function largeSource(w, { count = 0, bytes = 0, streams = true } = {}) {
  const names = Array.from({ length: count }, (_, index) => `m${index}`);
  const filler = "x".repeat(bytes);
  const watches = new Set();
  let version = 1;
  const mapOf = (name, text = filler) =>
    `{"kind":"ConfigMap","apiVersion":"v1","metadata":${JSON.stringify({ ...w.key(name), uid: name, resourceVersion: String(version) })},"data":{"text":"${text}"}}`;
  const write = async (response, text) => response.write(text) || once(response, "drain");

  async function list(response) {
    await write(response, `{"metadata":{"resourceVersion":"${version}"},"items":[`);
    for (const [index, name] of names.entries())
      await write(response, (index ? "," : "") + mapOf(name));
    response.end("]}");
  }

  async function streamList(response) {
    for (const name of names) await write(response, `{"type":"ADDED","object":${mapOf(name)}}\n`);
    const metadata = {
      resourceVersion: String(version),
      annotations: { "k8s.io/initial-events-end": "true" },
    };
    await write(response, `${JSON.stringify({ type: "BOOKMARK", object: { metadata } })}\n`);
  }

  async function respond({ url }, response) {
    const { pathname: path, searchParams: query } = new URL(url, "http://source");
    response.setHeader("content-type", "application/json");
    if (!path.endsWith("/configmaps"))
      return response.end(JSON.stringify(await w.admin.request({ method: "GET", path })));
    if (!query.has("watch")) return list(response);
    if (query.has("sendInitialEvents") && !streams)
      return response.writeHead(422).end('{"kind":"Status","reason":"Invalid"}');
    response.flushHeaders();
    if (query.has("sendInitialEvents")) await streamList(response);
    watches.add(response.on("close", () => watches.delete(response)));
  }

  const server = createServer(
    (request, response) => void respond(request, response).catch(() => response.destroy()),
  );
  const { port } = await listening(w, server);
  return {
    kubeconfig: w.kubeconfig({ cluster: { server: `http://127.0.0.1:${port}` }, user: {} }),
    watches,
    async put(name, text) {
      const type = names.includes(name) ? "MODIFIED" : "ADDED";
      if (type === "ADDED") names.push(name);
      version += 1;
      for (const watch of watches)
        await write(watch, `{"type":"${type}","object":${mapOf(name, text)}}\n`);
    },
    /** Adds an object, and ends the watches with a 410 before they have shown it. */
    addUnseen(name) {
      names.push(name);
      version += 1;
      for (const watch of watches)
        watch.end('{"type":"ERROR","object":{"kind":"Status","code":410}}\n');
    },
  };
}
