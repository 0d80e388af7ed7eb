import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer } from "node:net";

/** Listens until the test ends, and counts connections. */
export async function listening(w, server, host = "127.0.0.1") {
  const sockets = new Set();
  const state = { connections: 0, sockets, asked: [] };
  server.on("connection", (socket) => {
    state.connections += 1;
    sockets.add(socket.on("close", () => sockets.delete(socket)).on("error", () => {}));
  });
  await once(server.listen(0, host), "listening");
  w.defer(() => {
    server.close();
    return sockets.forEach((socket) => socket.destroy());
  });
  return Object.assign(state, { port: server.address().port });
}

/** Whatever was asked for, a tunnel leads to the test's own API server and nowhere else. */
function toApiServer(w, socket) {
  const upstream = connect(new URL(w.plane.url).port, "127.0.0.1");
  socket
    .pipe(upstream.on("error", () => socket.destroy()))
    .pipe(socket.on("close", () => upstream.destroy()));
}

export const tcpTunnel = (w, host) =>
  listening(
    w,
    createServer((socket) => toApiServer(w, socket)),
    host,
  );

/** If secure, it shows the API server's certificate. */
export async function httpProxy(w, { isSecure = false } = {}) {
  const { cert, key } = w.plane;
  const server = (isSecure ? createHttpsServer({ cert, key }) : createHttpServer()).on(
    "connect",
    ({ url, headers }, socket) => {
      proxy.asked.push(`${url} ${atob(headers["proxy-authorization"]?.slice(6) ?? "")}`.trim());
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      toApiServer(w, socket);
    },
  );
  const proxy = await listening(w, server);
  return proxy;
}

export async function socksProxy(w) {
  const server = createServer((socket) => {
    socket.once("data", () => {
      socket.write(Buffer.from([5, 0]));
      socket.once("data", (request) => {
        proxy.asked.push(
          `${request.subarray(5, -2).toString()}:${request.readUInt16BE(request.length - 2)}`,
        );
        socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        toApiServer(w, socket);
      });
    });
  });
  const proxy = await listening(w, server);
  return proxy;
}
