// An operator on a manual clock, over a transport that keeps ConfigMaps in memory. It is for timing
// and faults only: whatever the real server decides is tested in `test/wire`.
import { createOperator } from "keelson";
import { ManualClock } from "keelson/testing";
import { onAbort } from "../../src/base/cancellation.ts";
import { seeded } from "../../src/check/random.ts";
import { Cluster } from "../../src/cluster/cluster.ts";
import { TransportFailure } from "../../src/transport/transport.ts";
import { captureLogs } from "./logs.ts";

const responseOf = (code, body = {}) => ({
  code,
  warnings: [],
  contentType: "application/json",
  body: Buffer.from(JSON.stringify(body)),
});

/** It lists and watches ConfigMaps, grants every permission, and accepts every Event. */
function scriptedServer() {
  const objects = new Map();
  const watches = new Set();
  let history = [];
  let version = 1;
  let compactedAt = 0;
  const announce = (type, object) => {
    const line = Buffer.from(`${JSON.stringify({ type, object })}\n`);
    history.push({ version, line });
    for (const sink of watches) void sink.onChunk(line);
  };

  function watch({ signals }, { sink, from }) {
    if (from === null) return responseOf(422, { kind: "Status", reason: "Invalid" });
    if (Number(from) < compactedAt) return responseOf(410, { kind: "Status", reason: "Expired" });
    sink.onOpen?.();
    for (const each of history) if (each.version > Number(from)) void sink.onChunk(each.line);
    watches.add(sink);
    let stops;
    return new Promise((_resolve, reject) => {
      stops = signals.map((signal) => onAbort(signal, () => reject(signal.reason)));
    }).finally(() => {
      watches.delete(sink);
      for (const stop of stops) stop();
    });
  }

  const transport = {
    async request({ path, body }) {
      const isReview = path.includes("selfsubjectaccessreviews");
      return responseOf(201, {
        ...JSON.parse(body ?? "{}"),
        ...(isReview && { status: { allowed: true } }),
      });
    },
    async stream(request, sink) {
      const query = new URL(request.path, "https://scripted").searchParams;
      if (query.has("watch")) return watch(request, { sink, from: query.get("resourceVersion") });
      const metadata = { resourceVersion: String(version) };
      await sink.onChunk(responseOf(200, { metadata, items: [...objects.values()] }).body);
      return responseOf(200);
    },
    closeIdleConnections() {},
  };
  return {
    transport,
    watches,
    put(name, data = {}) {
      const uid = objects.get(name)?.metadata.uid ?? `uid-${version}`;
      const type = objects.has(name) ? "MODIFIED" : "ADDED";
      const metadata = { namespace: "default", name, uid, resourceVersion: String(++version) };
      objects.set(name, { apiVersion: "v1", kind: "ConfigMap", metadata, data });
      announce(type, objects.get(name));
    },
    removeAll() {
      for (const object of objects.values()) {
        const metadata = { ...object.metadata, resourceVersion: String(++version) };
        announce("DELETED", { ...object, metadata });
      }
      objects.clear();
    },
    /** Forgets the changes so far, as etcd does. */
    compact() {
      history = [];
      compactedAt = version;
    },
  };
}

/** Any transport, with faults on demand. */
export function withFaults(inner) {
  const cuts = new Set();
  const faulty = {
    ...inner,
    isDown: false,
    /** The paths of the requests so far. A test may empty it. */
    paths: [],
    request: (request) => pass(request, (passed) => inner.request(passed)),
    stream: (request, sink) => pass(request, (passed) => inner.stream(passed, sink)),
    /** Breaks every request that is under way. */
    cut() {
      for (const cut of cuts) cut.abort(new TransportFailure("broken", new Error("cut")));
    },
  };
  async function pass(request, send) {
    faulty.paths.push(request.path);
    if (faulty.isDown) throw new TransportFailure("broken", new Error("connection refused"));
    const cut = new AbortController();
    cuts.add(cut);
    try {
      return await send({ ...request, signals: [cut.signal, ...request.signals] });
    } finally {
      cuts.delete(cut);
    }
  }
  return faulty;
}

/** `declare` gets the operator before it starts. It has started when this resolves. */
export async function scriptedOperator(declare, { seed = 1, ...options } = {}) {
  const clock = new ManualClock();
  const logs = captureLogs("warn");
  const server = scriptedServer();
  const faults = withFaults(server.transport);
  const { logger } = logs;
  const cluster = Cluster.over(faults, { clock, logger, random: seeded(seed) });
  const operator = createOperator({ name: "test", client: cluster.client, logger, ...options });
  declare(operator, server);
  const stopping = new AbortController();
  const done = operator.run({ signal: stopping.signal });
  await clock.advance(0);
  const stop = async () => {
    stopping.abort();
    await clock.advance(0);
    await done;
  };
  return { operator, cluster, clock, server, faults, logs, stop };
}
