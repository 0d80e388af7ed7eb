import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap, Event } from "keelson/kinds";
import { monitor } from "../../src/monitor/standalone.ts";
import { startServers } from "../../src/testing/control-plane.ts";
import { startWebhook } from "../support/admission.ts";
import { Widget } from "../support/widget.ts";
import { startEdge } from "./clusters.ts";
import { faultsOf } from "./faults.ts";
import { backupTool, checkChildrenRest, startMirror } from "./other-software.ts";
import { namespace } from "./until.ts";

/** The seed fixes what is done and in which order. Timing still differs between runs. */
function seeded(seed) {
  let count = 0;
  return (below) =>
    createHash("sha256").update(`${seed} ${count++}`).digest().readUInt32BE() % below;
}

function startReplica({ kubeconfig, journal, isSharded }) {
  const replica = { isEnding: false };
  const spawn = () => {
    replica.child = fork(
      new URL("replica.ts", import.meta.url),
      [journal, isSharded ? "sharded" : ""],
      {
        execArgv: ["--import", "tsx", "--expose-gc"],
        env: { ...process.env, KUBECONFIG: kubeconfig },
      },
    );
    replica.child.on("error", () => {});
    replica.child.on("exit", (code) => {
      if (code !== null && code !== 3 && code !== 0)
        writeFileSync(journal, `violation: a replica crashed with code ${code}\n`, { flag: "a" });
      if (!replica.isEnding) spawn();
    });
  };
  spawn();
  return Object.assign(replica, {
    async report() {
      const answer = once(replica.child, "message", { signal: AbortSignal.timeout(10_000) });
      replica.child.send("report");
      return (await answer)[0];
    },
    async stop(signal = "SIGKILL") {
      replica.isEnding = true;
      if (replica.child.kill(signal)) await once(replica.child, "exit");
    },
  });
}

async function change(client, random) {
  const key = { namespace, name: `w${random(25)}` };
  const spec = { size: random(4), text: `t${random(1e6)}` };
  const actions = [
    () => client.apply(Widget, { metadata: key, spec }),
    () => client.apply(Widget, { metadata: key, spec }),
    () => client.delete(Widget, key),
    () =>
      client
        .delete(Widget, key)
        .then(() => sleep(100))
        .then(() => client.create(Widget, { metadata: key, spec }, { fieldManager: "keelson" })),
    () => client.delete(ConfigMap, { namespace, name: `${key.name}-0` }),
    () =>
      client.patch(
        ConfigMap,
        { namespace, name: `${key.name}-1` },
        { merge: { data: { text: "drift" } } },
      ),
    () => client.patch(Widget, key, { merge: { spec } }),
  ];
  // Many of these meet a missing object or a dead server, which is part of the mix.
  await actions[random(actions.length)]().catch(() => {});
}

async function checkSettled(client, { replicas, orphans, before, edge }) {
  await edge.check();
  const [widgets, maps] = await Promise.all(
    [Widget, ConfigMap].map((kind) => client.list(kind, { namespace })),
  );
  for (const { metadata, spec, status } of widgets) {
    assert.deepEqual(
      [metadata.deletionTimestamp, status?.note, status?.conditions?.[0].observedGeneration],
      [undefined, spec.text, metadata.generation],
      `${metadata.name} has not converged`,
    );
  }
  const wanted = widgets.flatMap(({ metadata, spec }) =>
    Array.from(
      { length: spec.size },
      (_, index) => `${metadata.name}-${index} ${metadata.uid} ${spec.text}`,
    ),
  );
  assert.deepEqual(
    new Set(
      maps
        .filter(({ metadata }) => metadata.labels?.owner)
        .map(({ metadata: { name, ownerReferences }, data }) =>
          ownerReferences ? `${name} ${ownerReferences[0].uid} ${data.text}` : name,
        ),
    ),
    new Set([...wanted, ...orphans]),
    `the children are wrong. The owners: ${widgets.map(({ metadata }) => metadata.uid).join(" ")}`,
  );

  const byUid = (objects, valueOf) =>
    Object.fromEntries(objects.map((object) => [object.metadata.uid, valueOf(object)]));
  const reports = await Promise.all(replicas.map((replica) => replica.report()));
  for (const { identity, caches, replayed, events, error } of reports) {
    assert.equal(error, undefined);
    assert.deepEqual(
      caches,
      [widgets, maps].map((objects) => byUid(objects, ({ metadata }) => metadata.resourceVersion)),
      "a cache differs",
    );
    assert.deepEqual(
      replayed,
      byUid(maps, ({ data }) => data.text ?? null),
      "the monitor's updates do not add up",
    );
    assert.deepEqual(
      [events.delivered + events.dropped + events.skipped, events.pending],
      [events.calls, 0],
      "the Event counts do not add up",
    );
    const stored = await client.list(Event, {
      namespace,
      fields: { reportingComponent: identity },
    });
    const counted = stored.reduce((sum, event) => sum + (event.series?.count ?? 1), 0);
    // A dropped Event may have been stored all the same, if only its reply was lost.
    assert(
      counted >= events.delivered && counted <= events.delivered + events.dropped,
      `the server counts ${counted} of ${JSON.stringify(events)}`,
    );
  }
  // Requests in flight have timers and sockets too. Unlike a leak, they are gone at a later check.
  const { load } = reports[0];
  const allowance = { heapMiB: 15, buffersMiB: 5, sockets: 8, timers: 8 };
  for (const [name, room] of Object.entries(before ? allowance : {}))
    assert(
      load[name] <= before.load[name] + room,
      `${name} grew from ${before.load[name]} to ${load[name]}`,
    );
  return { widgets, load, events: reports[0].events };
}

async function untilSettled(client, expected) {
  for (const deadline = performance.now() + 90_000; ; await sleep(500)) {
    try {
      return await checkSettled(client, expected);
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
  }
}

/** Notes when the server deletes an object outright although it has a finalizer by then. */
async function noteEscapes(client, escaped) {
  const select = ({ metadata }) => metadata.finalizers !== undefined && !metadata.deletionTimestamp;
  for await (const { type, item } of monitor(Widget, { client, select }))
    if (type === "deleted" && item.value) escaped.set(item.ref.uid, Date.now());
}

/** Every fault occurs at least once, however short the duration. */
export async function runChaos({ seed, durationMs, isSharded = false }) {
  const folder = mkdtempSync(join(tmpdir(), "keelson-chaos-"));
  const journal = join(folder, "journal");
  writeFileSync(journal, "");
  const { plane, servers } = await startServers({
    crds: [Widget],
    controllerManager: true,
    apiServerFlags: seed % 2 ? [] : ["--watch-cache=false"],
  });
  const proxy = await plane.startFaultProxy();
  const newReplica = () => startReplica({ kubeconfig: proxy.kubeconfigPath, journal, isSharded });
  const replicas = Array.from({ length: isSharded ? 3 : 2 }, newReplica);
  const random = seeded(seed);
  const randomChange = seeded(`${seed} changes`);
  const history = [];
  const count = (word) =>
    readFileSync(journal, "utf8")
      .split("\n")
      .filter((line) => line.startsWith(word)).length;
  const admission = { delayMs: 0 };
  const orphans = [];
  const escaped = new Map();
  let isOver = false;
  let stopWebhook;
  let stopMirror;
  let edge;
  const backups = backupTool(plane.client);
  try {
    const probe = { namespace, name: "probe" };
    await plane.client.create(Widget, { metadata: probe, spec: { text: "probe" } });
    stopWebhook = await startWebhook(plane.client, {
      ...servers.asUpstream(),
      namespace,
      kind: Widget,
      operations: ["DELETE"],
      hold: ({ name }) => {
        admission.onHold?.(name);
        return sleep(admission.delayMs);
      },
      probe: () => plane.client.delete(Widget, probe, { dryRun: true }),
    });
    stopMirror = await startMirror(plane.client, servers.asUpstream());
    noteEscapes(plane.client, escaped).catch((error) => {
      if (!isOver) writeFileSync(journal, `violation: ${error}\n`, { flag: "a" });
    });
    edge = await startEdge(plane.client, random);
    const before = await untilSettled(plane.client, { replicas, orphans, edge });
    const changing = (async () => {
      for (; !isOver; await sleep(40))
        await (randomChange(8) ? change(plane.client, randomChange) : edge.change(randomChange));
    })();
    const faults = Object.entries(
      faultsOf({
        plane,
        servers,
        proxy,
        replicas,
        random,
        admission,
        orphans,
        escaped,
        journal: { count, add: (line) => writeFileSync(journal, `${line}\n`, { flag: "a" }) },
      }),
    );
    faults.push(...Object.entries({ ...backups.faults, ...edge.faults }));
    const resize = async () => {
      const noteLoss = () => writeFileSync(journal, `lost replica ${Date.now()}\n`, { flag: "a" });
      if (replicas.length === 3 || (replicas.length < 5 && random(2))) replicas.push(newReplica());
      else await replicas.pop().stop(random(3) ? "SIGTERM" : "SIGKILL");
      noteLoss();
    };
    if (isSharded)
      faults.push(...Array.from({ length: 4 }, () => ["a replica joins or leaves", resize]));
    const startedAt = performance.now();
    do {
      for (const left = [...faults]; left.length > 0; await sleep(500 + random(2_500))) {
        const [[name, inject]] = left.splice(random(left.length), 1);
        history.push(`${Math.round(performance.now() - startedAt)} ms: ${name}`);
        await inject();
      }
    } while (performance.now() - startedAt < durationMs);
    isOver = true;
    await changing;

    const { widgets, load, events } = await untilSettled(plane.client, {
      replicas,
      orphans,
      before,
      edge,
    });
    const restoredOrCopied = await backups.check();
    await checkChildrenRest(plane.client, { proxy, runsOf: (uid) => count(`reconciled ${uid}`) });
    const lines = readFileSync(journal, "utf8").split("\n");
    const uids = (word) =>
      new Set(lines.filter((line) => line.startsWith(word)).map((line) => line.split(" ")[1]));
    const cleaned = uids("cleaned");
    const present = new Set(widgets.map(({ metadata }) => metadata.uid));
    assert.deepEqual(
      lines.filter((line) => line.startsWith("violation")),
      [],
    );
    const spans = lines
      .filter((line) => line.startsWith("span"))
      .map((line) => line.split(" "))
      .toSorted((a, b) => a[1].localeCompare(b[1]) || a[2] - b[2]);
    assert.deepEqual(
      spans.filter(
        ([, name, since, , pid], index) =>
          name === spans[index - 1]?.[1] &&
          pid !== spans[index - 1][4] &&
          Number(since) < Number(spans[index - 1][3]),
      ),
      [],
      "a key ran on two replicas at once",
    );
    // Only the leader's memory knows of an object that escaped, and that goes with its term.
    const losses = lines
      .filter((line) => line.startsWith("lost"))
      .map((line) => Number(line.split(" ")[2]));
    const isExcused = (uid) =>
      losses.some((at) => at > escaped.get(uid) - 5_000 && at < escaped.get(uid) + 15_000);
    const uncleaned = [...uids("reconciled")].filter(
      (uid) => !present.has(uid) && !cleaned.has(uid),
    );
    assert.deepEqual(
      uncleaned
        .filter((uid) => !isExcused(uid))
        .map((uid) => ({ uid, escapedAt: escaped.get(uid) })),
      [],
      "a finalizer went before its clean-up",
    );
    assert(cleaned.size > 0 && events.delivered > 0, "the run did no work");
    assert(escaped.size > 0 || durationMs < 120_000, "no object escaped its finalizer");
    return {
      seed,
      faults: history.length,
      runs: count("reconciled"),
      cleanUps: cleaned.size,
      restoredOrCopied,
      escapedFinalizer: escaped.size,
      escapedAsTheLeaderFell: uncleaned.length,
      lostLeadership: count("lost"),
      before: before.load,
      after: load,
    };
  } catch (cause) {
    throw new Error(
      `The chaos run with seed ${seed} failed: ${cause.message}\nIts faults:\n${history.join("\n")}`,
      { cause },
    );
  } finally {
    isOver = true;
    await Promise.all(replicas.map((replica) => replica.stop()));
    await stopWebhook?.();
    await stopMirror?.();
    await Promise.all([plane.stop(), edge?.stop()]);
    rmSync(folder, { recursive: true });
  }
}
