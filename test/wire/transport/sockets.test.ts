import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { maxIdleMs } from "../../../src/transport/http-transport.ts";
import { follow } from "../../support/follow.ts";
import { listening, tcpTunnel } from "../../support/tunnels.ts";
import { eventually, test, times } from "../../support/world.ts";

/** A client whose connections the test can count and close. */
async function tunnelled(w, options = {}) {
  const tunnel = await tcpTunnel(w, "127.0.0.1");
  const kubeconfig = w.kubeconfig({ cluster: { server: `https://127.0.0.1:${tunnel.port}` } });
  const client = await w.open({ kubeconfig, ...options });
  const sockets = [];
  const note = ({ response: { socket } }) => {
    if (socket.remotePort === tunnel.port) sockets.push(socket);
  };
  subscribe("http.client.response.finish", note);
  w.defer(() => unsubscribe("http.client.response.finish", note));
  const write = (name) => client.create(ConfigMap, { metadata: w.key(name) });
  return { tunnel, client, sockets, write };
}

test("a connection is used again, and closed once it has been idle for 30 s", async ({ w }) => {
  const clock = new ManualClock();
  const { tunnel, write } = await tunnelled(w, { clock });
  await Promise.all(["a", "b", "c"].map(write));
  for (const name of ["d", "e"]) {
    await clock.advance(maxIdleMs - 1);
    await write(name);
  }
  await eventually(() => expect([tunnel.connections, tunnel.sockets.size]).toEqual([3, 1]));
  await clock.advance(maxIdleMs);
  await write("f");
  await eventually(() => expect([tunnel.connections, tunnel.sockets.size]).toEqual([4, 1]));
  await clock.advance(maxIdleMs);
  await eventually(() => expect(tunnel.sockets.size).toBe(0));
});

test.for(["end", "resetAndDestroy"])(
  "after the server's %s of an idle connection, a write gets a new one",
  async (close, { w }) => {
    const { tunnel, sockets, write } = await tunnelled(w);
    await write("a");
    for (const socket of tunnel.sockets) socket[close]();
    await eventually(() => expect(sockets[0].destroyed).toBe(true));
    await write("b");
    expect(tunnel.connections).toBe(2);
  },
);

test("a request that is called off before it has its socket leaves none behind", async ({ w }) => {
  const { tunnel, client, write } = await tunnelled(w);
  await write("a");
  const aborting = new AbortController();
  const reads = [1, 2].map(() => client.get(ConfigMap, w.key("a"), { signal: aborting.signal }));
  aborting.abort(new Error("called off"));
  for (const read of reads) await expect(read).rejects.toThrow("called off");
  await eventually(() => expect(tunnel.sockets.size).toBe(0));
  await write("b");
});

test("the close ends idle connections, and each watch has its own, on a resumed TLS session", async ({
  w,
}) => {
  const { tunnel, client, sockets, write } = await tunnelled(w);
  await write("a");
  for (const name of ["b", "c"])
    await follow(w, ConfigMap, { client, names: [name] }).expectLines("snapshot");
  await eventually(() =>
    expect(
      sockets.filter((socket) => !socket.destroyed && socket.isSessionReused()).length,
    ).toBeGreaterThan(0),
  );
  await client.close();
  await eventually(() => expect(tunnel.sockets.size).toBe(0));
});

test("bytes that nobody asked for end a connection, and are never taken for an answer", async ({
  w,
}) => {
  const proxy = w.launch([w.plane.kubectl, "proxy", "--port=0"]);
  const port = Number(await eventually(() => /serve on \S+:(\d+)/.exec(proxy.stdout)[1]));
  const plain = await listening(
    w,
    createServer((socket) => {
      const upstream = connect(port, "127.0.0.1").on("error", () => socket.destroy());
      socket.pipe(upstream).pipe(socket.on("close", () => upstream.destroy()));
    }),
  );
  const kubeconfig = w.kubeconfig({ cluster: { server: `http://127.0.0.1:${plain.port}` } });
  const client = await w.open({ kubeconfig });
  await client.create(ConfigMap, { metadata: w.key("a") });
  const [socket] = plain.sockets;
  socket.write("HTTP/1.1 408 Request Timeout\r\n\r\n");
  await once(socket, "close");
  expect(await client.get(ConfigMap, w.key("a"))).toMatchObject({ metadata: { name: "a" } });
});

test("what has arrived is delivered before the reset that follows it", async ({ w }) => {
  const { tunnel, client, sockets } = await tunnelled(w);
  const { metadata } = await w.map("start");
  const seen = [];
  const watching = client.collection({ kind: ConfigMap, namespace: w.ns }).watch({
    resourceVersion: metadata.resourceVersion,
    timeoutSeconds: 300,
    onOpen() {},
    onFrame: (_type, { name }) => seen.push(name),
  });
  const failed = expect(watching).rejects.toMatchObject({ reason: "Unreachable" });
  await w.map("a");
  await eventually(() => expect(seen).toEqual(["a"]));
  const { bytesRead } = sockets[0];
  await w.map("b");
  await eventually(() => expect(sockets[0].bytesRead).toBeGreaterThan(bytesRead + 300));
  for (const socket of tunnel.sockets) socket.resetAndDestroy();
  await failed;
  expect(seen).toEqual(["a", "b"]);
});

test("responses that span many reads arrive whole", async ({ w }) => {
  const { client } = await tunnelled(w);
  await times(40, async (index) => {
    const text = Array.from({ length: 10_000 }, (_, part) => `${index} ${part}`).join();
    const stored = await client.create(ConfigMap, { metadata: w.key(`m${index}`), data: { text } });
    expect(stored.data.text === text).toBe(true);
  });
});

test("a quiet watch has TCP keep-alive, which load balancers that count packets need", async ({
  w,
}) => {
  const { tunnel, client } = await tunnelled(w);
  await follow(w, ConfigMap, { client }).expectLines("snapshot");
  const port = tunnel.port.toString(16).toUpperCase().padStart(4, "0");
  // The kernel lists each connection's timer: 02 is keep-alive, followed by the hundredths of a second left.
  const timers = () =>
    readFileSync("/proc/net/tcp", "utf8")
      .split("\n")
      .map((line) => line.trim().split(/ +/))
      .filter(([, , remote, state]) => remote?.endsWith(`:${port}`) && state === "01")
      .map((fields) => fields[5]);
  await eventually(() =>
    expect(
      timers().some((timer) => timer.startsWith("02:") && parseInt(timer.slice(3), 16) > 200),
    ).toBe(true),
  );
});
