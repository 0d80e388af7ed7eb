import { randomBytes } from "node:crypto";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { createServer } from "node:net";
import { ConfigMap, Lease } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { follow } from "../../support/follow.ts";
import { listening } from "../../support/tunnels.ts";
import { eventually, times, test } from "../../support/world.ts";

/** About 1.2 MB, of which the server gzips any list. Resolves to the texts by name. */
async function largeMaps(w) {
  const texts = new Map();
  await times(30, async (index) => {
    texts.set(`m${index}`, `é${randomBytes(20_000).toString("hex")}`);
    await w.map(`m${index}`, { text: texts.get(`m${index}`) });
  });
  return texts;
}

test("a large list comes gzipped unless the kubeconfig says no, and is the same in any pieces", async ({
  w,
}) => {
  const texts = await largeMaps(w);
  const encodings = [];
  const note = ({ response }) => encodings.push(response.headers["content-encoding"]);
  const read = async (client) => {
    const maps = await client.list(ConfigMap, { namespace: w.ns });
    expect(new Map(maps.map(({ metadata, data }) => [metadata.name, data.text]))).toEqual(texts);
    return encodings.at(-1);
  };
  subscribe("http.client.response.finish", note);
  w.defer(() => unsubscribe("http.client.response.finish", note));
  w.proxy.inject({ verb: "list" }, { type: "rechunk", bytes: 997 });
  const kubeconfig = w.kubeconfig({ cluster: { "disable-compression": true } });
  expect([await read(w.client), await read(await w.open({ kubeconfig }))]).toEqual([
    "gzip",
    undefined,
  ]);
});

test("a streaming list comes gzipped where the server can do that, and the changes after it plain", async ({
  w,
}) => {
  const texts = await largeMaps(w);
  const { minor } = await w.admin.request({ method: "GET", path: "/version" });
  const open = new Set();
  const encodings = [];
  const note = ({ request, response }) => {
    if (!request.path.includes("watch=true")) return;
    encodings.push(response.headers["content-encoding"]);
    open.add(response.on("close", () => open.delete(response)));
  };
  subscribe("http.client.response.finish", note);
  w.defer(() => unsubscribe("http.client.response.finish", note));
  const { state } = follow(w, ConfigMap, { client: w.admin, select: ({ data }) => data.text });
  await eventually(() => expect(state).toEqual(texts));
  await w.map("later", { text: "1" });
  await eventually(() => expect(state.get("later")).toBe("1"));
  expect(encodings.filter(Boolean)).toEqual(Number(minor) >= 37 ? ["gzip"] : []);
  expect([...open].map(({ headers }) => headers["content-encoding"])).toEqual([undefined]);
});

test("a gzipped list that stalls, is cut or is corrupt fails, and a cache takes no part of it", async ({
  w,
}) => {
  const texts = await largeMaps(w);
  const list = (options) => w.client.list(ConfigMap, { namespace: w.ns, ...options });
  const stall = { type: "stall", afterBytes: 200_000, times: 1 };
  w.proxy.inject({ verb: "list" }, stall);
  await expect(list({ timeoutMs: 3_000 })).rejects.toMatchObject({ reason: "Timeout" });
  const headers = { "content-encoding": "gzip" };
  w.proxy.inject({ verb: "list" }, { type: "answer", code: 200, headers, times: 1 });
  await expect(list()).rejects.toThrow(/BadResponse.*not valid gzip/);

  let filtered = 0;
  w.proxy.inject({ verb: "watch" }, { type: "answer", code: 422, times: 1 });
  w.proxy.inject({ verb: "list" }, stall);
  const select = ({ data }) => {
    filtered++;
    return data.text;
  };
  const { monitor, state } = follow(w, ConfigMap, { keepObjects: false, select });
  await eventually(() => expect(filtered).toBeGreaterThan(0));
  expect(() => monitor.snapshot()).toThrow(/not synced/);
  w.proxy.cut();
  await eventually(() => expect(state).toEqual(texts));
});

test("a watch whose reader is busy is not read on, and loses nothing", async ({ w }) => {
  const { metadata } = await w.map("start");
  const texts = await largeMaps(w);
  const busy = deferred();
  const seen = new Map();
  let socket;
  const note = ({ response }) => void (socket ??= response.socket);
  subscribe("http.client.response.finish", note);
  w.defer(() => unsubscribe("http.client.response.finish", note));
  const client = await w.open({ kubeconfig: w.kubeconfig() });
  const watching = client.collection({ kind: ConfigMap, namespace: w.ns }).watch({
    resourceVersion: metadata.resourceVersion,
    timeoutSeconds: 300,
    onOpen() {},
    onFrame: (_type, raw) => seen.set(raw.name, raw.parse().data?.text),
    afterChunk: () => busy.promise,
  });
  watching.catch(() => {});
  await eventually(() => expect(socket?.isPaused()).toBe(true));
  await w.admin.list(ConfigMap, { namespace: w.ns });
  expect(socket.bytesRead).toBeLessThan(400_000);
  busy.resolve();
  await eventually(() =>
    expect([...texts].filter(([name, text]) => seen.get(name) !== text)).toEqual([]),
  );
});

test("a watch loses nothing up to its orderly end, and the next one goes on from there", async ({
  w,
}) => {
  let { resourceVersion } = (await w.map("start")).metadata;
  const client = await w.open({ kubeconfig: w.kubeconfig() });
  const opened = deferred();
  const seen = [];
  const watch = (timeoutSeconds) =>
    client.collection({ kind: ConfigMap, namespace: w.ns }).watch({
      resourceVersion,
      timeoutSeconds,
      onOpen: opened.resolve,
      onFrame(type, raw) {
        resourceVersion = raw.resourceVersion;
        if (type !== "BOOKMARK") seen.push(raw.parse().data.count);
      },
    });
  let isOver = false;
  const ended = watch(1).finally(() => (isOver = true));
  await opened.promise;
  const written = [];
  while (!isOver || written.length < 2)
    written.push((await w.map("busy", { count: String(written.length) })).data.count);
  await ended;
  expect(seen).toEqual(written.slice(0, seen.length));
  watch(300).catch(() => {});
  await eventually(() => expect(seen).toEqual(written));
});

test("an upgrade gives the connection itself, and a rejected one is an ordinary error", async ({
  w,
}) => {
  await w.map("a");
  const client = await w.open({ kubeconfig: w.kubeconfig() });
  const upgrade = {
    connection: "Upgrade",
    upgrade: "websocket",
    origin: "https://localhost",
    "sec-websocket-version": "13",
    "sec-websocket-key": randomBytes(16).toString("base64"),
  };
  const open = (target) =>
    client.connection.send({
      action: { verb: "watch", target, namespace: w.ns },
      query: { watch: true, resourceVersion: "0" },
      lane: "dedicated",
      upgrade,
    });
  const { code, socket } = await open(ConfigMap);
  w.defer(() => socket.destroy());
  let received = "";
  socket.on("data", (bytes) => (received += bytes));
  await eventually(() =>
    expect([code, received]).toEqual([101, expect.stringContaining('"name":"a"')]),
  );
  await expect(open({ ...ConfigMap, plural: "nonesuches" })).rejects.toMatchObject({ code: 404 });
});

test("while a server is slow to shake hands, few connections wait on it, and a Lease's goes ahead", async ({
  w,
}) => {
  const silent = await listening(
    w,
    createServer((socket) => socket.resume()),
  );
  const clock = new ManualClock();
  const kubeconfig = w.kubeconfig({ cluster: { server: `https://127.0.0.1:${silent.port}` } });
  const client = await w.open({ kubeconfig, clock });
  follow(w, ConfigMap, { client, names: Array.from({ length: 150 }, (_, index) => `m${index}`) });
  const reads = Array.from({ length: 100 }, () => client.get(ConfigMap, w.key("a")));
  await eventually(() => expect(silent.connections).toBe(8));
  const all = Promise.allSettled([
    ...reads,
    client.with({ lane: "urgent" }).get(Lease, w.key("a")),
  ]);
  await eventually(() => expect(silent.connections).toBe(9));
  await client.close();
  await all;
  await eventually(() => expect([silent.sockets.size, clock.pendingTimers]).toEqual([0, 0]));
  expect(silent.connections).toBe(9);
});
