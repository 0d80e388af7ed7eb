import { createServer } from "node:https";
import { Node, Pod } from "keelson/kinds";
import { WebSocketServer } from "ws";
import { serveSpdyExec } from "../../src/testing/workloads/spdy.ts";
import { listening } from "./tunnels.ts";

function serveExec(socket, { searchParams: query }, exec) {
  const run = async (stdin) => {
    const result = await exec(query.getAll("command"), stdin);
    const { stdout = "", stderr = "", status = { status: "Success" } } = result;
    return { stdout, stderr, error: JSON.stringify(status) };
  };
  serveSpdyExec(socket, { query, run }).catch(() => socket.destroy());
}

/** Protocol v4, which the API server passes on as a WebSocket. The kubelet dies if `status` is null. */
async function serveWebSocketExec(socket, url, run) {
  const result = await run(url.searchParams.getAll("command"), Buffer.of(), socket);
  const { stdout = "", stderr = "", status = { status: "Success" } } = result;
  const send = (channel, data) =>
    new Promise((done) =>
      socket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)]), done),
    );
  await send(1, stdout);
  await send(2, stderr);
  if (status === null) return socket.terminate();
  await send(3, JSON.stringify(status));
  socket.close(1000);
}

/** A Node on loopback, and on it the Pod `a`. `forward` gets the WebSocket of a port-forward. */
export async function podOnKubelet(w, { logs, exec, forward }) {
  const server = createServer({ cert: w.plane.cert, key: w.plane.key }, logs);
  const webSockets = new WebSocketServer({ noServer: true });
  server.on("upgrade", (request, socket, head) => {
    const url = new URL(request.url, "https://kubelet");
    socket.on("error", () => {});
    if (request.headers.upgrade.startsWith("SPDY")) return serveExec(socket, url, exec);
    webSockets.handleUpgrade(request, socket, head, (opened) => {
      if (url.pathname.startsWith("/exec/")) void serveWebSocketExec(opened, url, exec);
      else forward(opened, url);
    });
  });
  const { port } = await listening(w, server);
  const status = {
    addresses: [{ type: "InternalIP", address: "127.0.0.1" }],
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
  };
  await w.admin.create(Node, { metadata: { name: w.ns }, status });
  w.defer(() => w.admin.delete(Node, { name: w.ns }));
  await w.admin.create(Pod, {
    metadata: w.key("a"),
    spec: { containers: [{ name: "a", image: "a" }], nodeName: w.ns },
  });
  return w.key("a");
}
