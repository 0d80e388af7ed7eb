// One replica of the chaos run. It checks from the inside what cannot be seen from outside.
import { randomUUID } from "node:crypto";
import { subscribe } from "node:diagnostics_channel";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import {
  connect,
  createEventPipeline,
  createOperator,
  LeadershipLostError,
  monitor,
  shutdownSignal,
} from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import pino from "pino";
import { Widget } from "../support/widget.ts";

const journal = (line) => appendFileSync(process.argv[2], `${line}\n`);
const leaderElection = {
  identity: `replica-${process.pid}`,
  leaseDurationMs: 4_000,
  renewDeadlineMs: 3_000,
  retryPeriodMs: 400,
};
const isSharded = process.argv[3] === "sharded";
const logger = pino({ level: "silent" });
const client = await connect({ watchIdleMs: 4_000, timeoutMs: 3_000, logger });
const namespaces = [client.namespace];

// The deadline is worked out anew from the HTTP traffic, without asking Keelson.
const sentAt = new WeakMap();
let mayWriteUntil = -Infinity;
subscribe("http.client.request.start", ({ request }) => {
  sentAt.set(request, performance.now());
  const isWrite = request.method !== "GET" && /\/(widgets|configmaps|secrets)/.test(request.path);
  const lateMs = performance.now() - mayWriteUntil;
  if (isWrite && lateMs > 50)
    journal(`violation: ${request.method} ${request.path} began ${lateMs} ms past the deadline`);
});
subscribe("http.client.response.finish", ({ request, response }) => {
  const isRenewal =
    request.path.includes("/leases") &&
    !["GET", "DELETE"].includes(request.method) &&
    response.statusCode < 300;
  if (isRenewal)
    mayWriteUntil = Math.max(mayWriteUntil, sentAt.get(request) + leaderElection.renewDeadlineMs);
});

const running = new Set();
let isPauseDue = false;
const alone = (work) => async (widget, ctx) => {
  const { name } = widget.metadata;
  if (running.has(name)) journal(`violation: ${name} ran twice at once`);
  running.add(name);
  const since = Date.now();
  let until = since;
  try {
    await sleep(Math.random() * 20);
    if (isPauseDue) {
      journal("paused");
      process.kill(process.pid, "SIGSTOP");
    }
    isPauseDue = false;
    // Up to here the run may still write, unless it has been frozen past its deadline.
    if (performance.now() < mayWriteUntil && !ctx.signal.aborted) until = Date.now();
    return await work(widget, ctx);
  } finally {
    running.delete(name);
    journal(`span ${name} ${since} ${until} ${process.pid}`);
  }
};

const operator = createOperator({
  name: "chaos",
  client,
  namespaces,
  logger,
  leaderElection,
  sharding: isSharded,
});
operator.controller(Widget, {
  owns: [ConfigMap],
  backoff: { maxMs: 2_000 },
  finalizer: {
    name: "example.com/chaos",
    cleanUp: alone(async ({ metadata: { namespace, name, uid } }, ctx) => {
      if (Math.random() < 0.3) throw new Error("clean-up failed");
      if (!name.startsWith("orphan"))
        await ctx.client.deleteAll(ConfigMap, { namespace, labels: { owner: uid } });
      journal(`cleaned ${uid}`);
    }),
  },
  reconcile: alone(async ({ metadata: { name, uid }, spec }, ctx) => {
    journal(`reconciled ${uid}`);
    for (let index = 0; index < spec.size; index++) {
      await ctx.apply(
        ConfigMap,
        {
          metadata: { name: `${name}-${index}`, labels: { owner: uid } },
          data: { text: spec.text, image: "app" },
        },
        { adopt: name.startsWith("orphan") },
      );
    }
    await ctx.prune(ConfigMap);
    ctx.setStatus({ note: spec.text });
    ctx.setCondition({ type: "Ready", status: "True", reason: "Done" });
  }),
});
operator.controller(Widget, {
  name: "passwords",
  labels: { saved: "true" },
  owns: [{ kind: Secret, ownedBy: "label", namespaces: [...namespaces, "kube-public"] }],
  backoff: { maxMs: 2_000 },
  async reconcile({ metadata: { name } }, ctx) {
    await ctx.ensure(Secret, { metadata: { name }, stringData: { password: randomUUID() } });
    await ctx.prune(Secret);
  },
});

const fleet = operator.clusters({ labels: { cluster: "true" }, namespaces: ["fleet"] });
operator.controller(Widget, {
  name: "remote",
  namespaces: ["fleet"],
  owns: [{ kind: ConfigMap, in: fleet }],
  backoff: { maxMs: 2_000 },
  async reconcile({ metadata: { name }, spec: { size, text } }, ctx) {
    const [cluster] = await ctx.clusters(fleet);
    const apply = (_, index) =>
      cluster.apply(ConfigMap, { metadata: { name: `${name}-${index}` }, data: { text } });
    await Promise.allSettled(Array.from({ length: size }, apply));
    await ctx.prune(ConfigMap);
  },
});

const events = createEventPipeline({ client });
const recorder = events.recorder({ component: leaderElection.identity });
const caches = [Widget, ConfigMap].map((kind) =>
  monitor(kind, {
    client,
    namespaces,
    types: [],
    select: ({ metadata }) => metadata.resourceVersion,
  }),
);
const replayed = new Map();
let recorded = 0;

async function replay() {
  for await (const { type, item, items = [item] } of monitor(ConfigMap, {
    client,
    namespaces,
    keepObjects: false,
    jq: ".data.text",
    maxBacklog: 20,
  })) {
    if (type === "snapshot") replayed.clear();
    else if (replayed.has(item.ref.uid) === (type === "added"))
      journal(`violation: ${type} does not follow for ${item.ref.name}`);
    for (const { ref, value } of items)
      replayed[type === "deleted" ? "delete" : "set"](ref.uid, value);
    recorded += 1;
    recorder
      .about({
        apiVersion: "v1",
        kind: "Pod",
        namespace: client.namespace,
        name: "log",
        uid: "log",
      })
      .record({ reason: "Seen", message: type });
    await sleep(Math.random() * 10);
  }
}

async function report() {
  const stats = await events.flush({ timeoutMs: 1_000 });
  globalThis.gc();
  const count = (pattern) =>
    process.getActiveResourcesInfo().filter((type) => pattern.test(type)).length;
  return {
    identity: leaderElection.identity,
    caches: caches.map((cache) =>
      Object.fromEntries(cache.snapshot().map(({ ref, value }) => [ref.uid, value])),
    ),
    replayed: Object.fromEntries(replayed),
    events: { ...stats, calls: recorded },
    load: {
      heapMiB: Math.round(process.memoryUsage().heapUsed / 2 ** 20),
      buffersMiB: Math.round(process.memoryUsage().arrayBuffers / 2 ** 20),
      sockets: count(/TCP/),
      timers: count(/Timeout/),
    },
  };
}

process.on("disconnect", () => process.exit());
process.on("message", (command) => {
  if (command !== "report") isPauseDue = command === "pause";
  else
    void report()
      .catch((error) => ({ error: String(error) }))
      .then((message) => process.send(message));
});
// A monitor that starts during an API server's own start can be refused, and then the replica restarts.
replay().catch(() => process.exit(3));
for (const cache of caches)
  (async () => {
    for await (const _snapshot of cache);
  })().catch(() => process.exit(3));
const signal = shutdownSignal();
let hadBuckets = false;
setInterval(() => {
  const hasBuckets = operator.inspect().shard?.buckets > 0;
  if (hadBuckets && !hasBuckets) journal(`lost buckets ${Date.now()}`);
  hadBuckets = hasBuckets;
}, 100);
while (!signal.aborted) {
  await operator.run({ signal }).catch((error) => {
    if (!(error instanceof LeadershipLostError)) throw error;
    journal(`lost leadership ${Date.now()}`);
  });
}
process.exit(0);
