import { createServer } from "node:https";
import { constants, createDeflate } from "node:zlib";
import { Node, Pod } from "keelson/kinds";
import { WebSocketServer } from "ws";
import { listening } from "./tunnels.ts";

/** Just enough SPDY/3.1 for an exec. The streams come in the order error, stdin, stdout, stderr. */
function serveExec(socket, url, run) {
  socket.write(
    "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: v4.channel.k8s.io\r\n\r\n",
  );
  const names = ["error", ...(url.searchParams.has("input") ? ["stdin"] : []), "stdout", "stderr"];
  const ids = {};
  const input = [];
  const deflate = createDeflate();
  const frame = (first, flags, body) => {
    const head = Buffer.alloc(8);
    head.writeUInt32BE(first);
    head.writeUInt32BE(flags * 2 ** 24 + body.length, 4);
    socket.write(Buffer.concat([head, body]));
  };
  const start = async () => {
    const {
      stdout = "",
      stderr = "",
      status = { status: "Success" },
    } = await run(url.searchParams.getAll("command"), Buffer.concat(input));
    frame(ids.stdout, 1, Buffer.from(stdout));
    frame(ids.stderr, 1, Buffer.from(stderr));
    frame(ids.error, 1, Buffer.from(JSON.stringify(status)));
  };
  const take = async (head, body) => {
    if (head.readUInt32BE() === 0x80030001) {
      const name = names.shift();
      ids[name] = body.readUInt32BE();
      deflate.write(Buffer.alloc(4));
      await new Promise((resolve) => deflate.flush(constants.Z_SYNC_FLUSH, resolve));
      frame(0x80030002, 0, Buffer.concat([body.subarray(0, 4), deflate.read()]));
      if (name === "stderr" && !ids.stdin) await start();
    } else if (head.readUInt32BE() === ids.stdin) {
      input.push(body);
      if (head[4] & 1) await start();
    }
  };
  let rest = Buffer.of();
  let queue = Promise.resolve();
  socket.on("data", (chunk) => {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= 8) {
      const end = 8 + rest.readUIntBE(5, 3);
      if (rest.length < end) break;
      const head = rest.subarray(0, 8);
      const body = rest.subarray(8, end);
      queue = queue.then(() => take(head, body));
      rest = rest.subarray(end);
    }
  });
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
