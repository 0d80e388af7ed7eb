import { LeadershipLostError, monitor, runAsLeader } from "keelson";
import { ConfigMap, Lease } from "keelson/kinds";
import { expect } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { aborted, deferred } from "../../../src/base/waiting.ts";
import { findBinaries } from "../../../src/testing/servers/binaries.ts";
import { controlled } from "../../support/controlled.ts";
import { follow } from "../../support/follow.ts";
import { script } from "../../support/processes.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const timings = { leaseDurationMs: 7_000, renewDeadlineMs: 6_000, retryPeriodMs: 300 };
const as = (identity) => ({ leaderElection: { ...timings, identity } });
const leaseOf = async (w) => (await w.admin.get(Lease, w.key("test")))?.spec;

async function renewals(w, count) {
  const seen = new Set();
  await eventually(async () => {
    seen.add((await leaseOf(w)).renewTime);
    expect(seen.size).toBeGreaterThan(count);
  });
}

/** A replica in a process of its own, with the given reconciler. */
function leaderProcess(w, reconcile) {
  const program = `import { once } from "node:events";
    import { readSync } from "node:fs";
    import { createOperator, shutdownSignal } from "keelson";
    import { ConfigMap } from "keelson/kinds";
    const operator = createOperator({ name: "test", namespaces: ["${w.ns}"], logLevel: "silent", ...${JSON.stringify(as("leader"))} });
    operator.controller(${JSON.stringify({ ...Widget, definition: undefined })}, { reconcile: ${reconcile} });
    await operator.run({ signal: shutdownSignal() }).catch((error) => console.log(error.name));`;
  return w.launch(script(program));
}

async function standby(w, options) {
  const replica = controlled(w, options, {
    ...as("standby"),
    client: await w.open({ kubeconfig: w.kubeconfig() }),
  });
  await eventually(() =>
    expect(replica.operator.inspect()).toMatchObject({
      phase: "standby",
      isReady: true,
      caches: [{ objects: 1 }],
      leader: { holder: "leader" },
    }),
  );
  return replica;
}

test.concurrent(
  "when only its Lease traffic is blocked, the leader's signal fires before the standby starts",
  async ({ w }) => {
    await w.widget("a");
    const order = [];
    const leader = controlled(
      w,
      { reconcile: (_widget, { signal }) => aborted(signal).then(() => void order.push("signal")) },
      as("leader"),
    );
    await eventually(() => expect(leader.runs).toHaveLength(1));
    await standby(w, { reconcile: () => void order.push("standby runs") });
    w.proxy.inject({ resource: "leases" }, { type: "hold" });
    await eventually(() =>
      expect(leader.operator.inspect().readiness).toContainEqual({
        name: "lease",
        problem: expect.stringContaining("Timeout"),
      }),
    );
    await expect(leader.done).rejects.toThrow(LeadershipLostError);
    await eventually(() => expect(order).toEqual(["signal", "standby runs"]));
  },
);

test.concurrent(
  "a leader whose event loop is blocked is replaced, and its next write is refused",
  async ({ w }) => {
    await w.widget("a");
    const leader = leaderProcess(
      w,
      `async (_, { client, signal }) => {
        await client.create(ConfigMap, { metadata: { namespace: "${w.ns}", name: "in-time" } });
        console.log("running");
        readSync(0, Buffer.alloc(1)); // Blocks until the test says otherwise.
        const wasAborted = signal.aborted;
        const writing = client.create(ConfigMap, { metadata: { namespace: "${w.ns}", name: "too-late" } });
        console.log(wasAborted, signal.aborted, await writing.catch((error) => error.name));
      }`,
    );
    await eventually(() => expect(leader.stdout).toBe("running\n"));
    const other = controlled(w, {}, as("standby"));
    await eventually(() => expect(other.runs).toHaveLength(1));
    leader.child.stdin.end("\n");
    expect((await leader.ended).stdout).toBe(
      "running\nfalse true LeadershipLostError\nLeadershipLostError\n",
    );
    expect((await leaseOf(w)).holderIdentity).toBe("standby");
    expect(await w.admin.list(ConfigMap, { namespace: w.ns })).toMatchObject([
      { metadata: { name: "in-time" } },
    ]);
  },
);

test.concurrent(
  "after SIGTERM a leader renews while it drains for longer than the Lease, and then hands over at once",
  async ({ w }) => {
    await w.widget("a");
    const leader = leaderProcess(
      w,
      `async () => (console.log("running"), void (await once(process.stdin.resume(), "end")))`,
    );
    await eventually(() => expect(leader.stdout).toBe("running\n"));
    const other = await standby(w);
    const holders = follow(w, Lease, { select: ({ spec }) => spec.holderIdentity });
    await holders.expectLines("snapshot test");
    leader.child.kill("SIGTERM");
    const { renewTime: before } = await leaseOf(w);
    await eventually(async () =>
      expect(Date.parse((await leaseOf(w)).renewTime) - Date.parse(before)).toBeGreaterThan(
        timings.leaseDurationMs,
      ),
    );
    expect([(await leaseOf(w)).holderIdentity, other.runs]).toEqual(["leader", []]);
    leader.child.stdin.end();
    expect(await leader.ended).toEqual({ code: 0, stdout: "running\n", stderr: "" });
    await eventually(() => expect(other.runs).toHaveLength(1));
    // A Lease without a holder was released, and did not have to expire.
    await eventually(() =>
      expect(holders.updates.slice(1).map(({ item }) => item.value)).toEqual(["", "standby"]),
    );
  },
);

test.concurrent(
  "when draining times out, the run is aborted and the Lease is left to expire",
  async ({ w }) => {
    await w.widget("a");
    const signals = [];
    const leader = controlled(
      w,
      {
        reconcile: (_widget, { signal }) => {
          signals.push(signal);
          return new Promise(() => {});
        },
      },
      { ...as("leader"), shutdownTimeoutMs: 100 },
    );
    await eventually(() => expect(signals).toHaveLength(1));
    await leader.stop();
    expect([signals[0].aborted, (await leaseOf(w)).holderIdentity]).toEqual([true, "leader"]);
  },
);

test.concurrent(
  "a Lease that can be read and not written costs readiness, and a standby runs no leader's work",
  async ({ w }) => {
    const lift = w.proxy.inject(
      { verb: "create", resource: "leases" },
      { type: "answer", code: 403 },
    );
    const operator = w.operator(as("leader"));
    const started = [];
    operator.monitor(ConfigMap, { onUpdate: () => void started.push("monitor") });
    operator.task({ name: "t", run: async () => void started.push("task") });
    w.run(operator);
    await eventually(() =>
      expect(w.proxy.requests({ verb: "create", resource: "leases" }).length).toBeGreaterThan(2),
    );
    expect(operator.inspect()).toMatchObject({ phase: "standby", isReady: false });
    expect([started, w.proxy.requests({ resource: "configmaps" })]).toEqual([[], []]);
    lift();
    await eventually(() =>
      expect([operator.inspect().isReady, started]).toEqual([true, ["task", "monitor"]]),
    );
  },
);

test.concurrent.for(["a task", "runAsLeader"])(
  "past the deadline, %s has its writes refused before any timer has fired",
  async (user, { w }) => {
    let offsetMs = 0;
    const clock = { ...systemClock, now: () => systemClock.now() + offsetMs };
    const client = await w.open({ kubeconfig: w.kubeconfig(), clock });
    const writes = [];
    const work = async (leader) => {
      const write = (name) => leader.client.create(ConfigMap, { metadata: w.key(name) });
      await write("in-time");
      offsetMs = 10_000;
      writes.push(write("too-late").catch((error) => error.name));
    };
    const operator = w.operator({ client, leaderElection: true });
    operator.task({ name: "t", run: work });
    const done =
      user === "a task" ? w.run(operator).done : runAsLeader({ client, name: "test" }, work);
    await expect(done).rejects.toThrow(LeadershipLostError);
    expect(await Promise.all(writes)).toEqual(["LeadershipLostError"]);
    expect(await w.admin.list(ConfigMap, { namespace: w.ns })).toHaveLength(1);
  },
);

test.concurrent(
  "when a renewal shows that connections were dropped silently, no other request runs into one",
  async ({ w }) => {
    await runAsLeader(
      { client: w.client, name: "test", retryPeriodMs: 300 },
      async ({ client }) => {
        const read = () => client.get(ConfigMap, w.key("a"));
        await Promise.all([read(), read(), read()]);
        w.proxy.freeze();
        await renewals(w, 3);
        await expect(read()).resolves.toBeUndefined();
      },
    );
  },
);

test("the leader stays leader through a stalled renewal, a lost reply, 5,000 queued writes and 150 watches", async ({
  w,
}) => {
  const { operator } = controlled(
    w,
    {},
    { leaderElection: { identity: "leader", retryPeriodMs: 300 } },
  );
  await eventually(() => expect(operator.inspect().leader.isLeader).toBe(true));
  const names = Array.from({ length: 150 }, (_, index) => `m${index}`);
  const watches = monitor(ConfigMap, { client: w.client, namespaces: [w.ns], names });
  await eventually(() => expect(watches.snapshot()).toEqual([]));
  w.proxy.inject({ verb: "create", resource: "configmaps" }, { type: "hold" });
  const writes = Promise.allSettled(
    Array.from({ length: 5_000 }, () =>
      w.client.create(ConfigMap, { metadata: w.key("a") }, { timeoutMs: 170_000 }),
    ),
  );
  for (const type of ["hold", "lose-reply"]) {
    w.proxy.inject({ verb: "patch", resource: "leases" }, { type, times: 1 });
    await renewals(w, 4);
  }
  // Their connections are made four at a time.
  await eventually(() => expect(w.proxy.open({ verb: "create" }).length).toBeGreaterThan(63));
  expect([
    operator.inspect().leader.isLeader,
    (await leaseOf(w)).leaseTransitions,
    w.proxy.open({ verb: "create" }).length,
  ]).toEqual([true, 0, 64]);
  await w.client.close();
  await writes;
});

test.concurrent(
  "the Lease is shared correctly with a Go candidate, in both directions",
  async ({ w }) => {
    const { controllerManager } = await findBinaries({
      env: process.env,
      needsControllerManager: true,
      report() {},
    });
    const lead = () => {
      const began = deferred();
      const finish = deferred();
      const done = runAsLeader(
        { client: w.client, name: "test", identity: "ours", ...timings },
        () => {
          began.resolve();
          return finish.promise;
        },
      );
      w.defer(() => finish.resolve());
      return {
        began: began.promise,
        end: () => {
          finish.resolve();
          return done;
        },
      };
    };
    const first = lead();
    await first.began;
    const flags = {
      kubeconfig: w.plane.kubeconfig,
      "secure-port": 0,
      controllers: "ttl",
      "leader-elect-resource-namespace": w.ns,
      "leader-elect-resource-name": "test",
      "leader-elect-lease-duration": "7s",
      "leader-elect-renew-deadline": "6s",
      "leader-elect-retry-period": "300ms",
    };
    const go = w.launch([
      controllerManager,
      ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    ]);
    const outlastLease = () => renewals(w, timings.leaseDurationMs / timings.retryPeriodMs + 1);
    await eventually(() => expect(go.stderr).toMatch(/attempting to acquire leader lease/i));
    await outlastLease();
    expect(await leaseOf(w)).toMatchObject({ holderIdentity: "ours", leaseTransitions: 0 });

    await first.end();
    await eventually(() => expect(go.stderr).toMatch(/successfully acquired lease/i));
    const second = lead();
    await outlastLease();
    expect(await leaseOf(w)).toMatchObject({
      holderIdentity: expect.stringContaining("_"),
      leaseTransitions: 1,
    });
    go.child.kill("SIGKILL");
    await second.began;
    expect(await leaseOf(w)).toMatchObject({ holderIdentity: "ours", leaseTransitions: 2 });
    await second.end();
  },
);
