import { TerminalError } from "keelson";
import { expect } from "vitest";
import { runConfined } from "../../support/confined.ts";
import { controlled } from "../../support/controlled.ts";
import {
  deleted,
  isReady,
  loseResponse,
  once,
  readyIs,
  recordSystem,
  runRecords,
  withRecords,
} from "../../support/records.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

test.concurrent(
  "children are made, changed, pruned and deleted, with the derived rights alone",
  async ({ w }) => {
    const system = recordSystem();
    const operator = w.operator({ name: `records-${w.ns}` });
    operator.controller(Widget, withRecords(system.type()));
    await runConfined(w, operator);
    await w.widget("a", { size: 3 });
    await isReady(w);
    expect(system.values()).toEqual(["first", "first", "first"]);

    await w.edit(Widget, "a", { spec: { size: 1, text: "second" } });
    await isReady(w);
    expect([...system.records.values()]).toMatchObject([{ id: "id-1", value: "second" }]);
    await deleted(w);
    expect(system.ids()).toEqual([]);
    expect(w.logs.problems()).toEqual([]);
  },
);

/** Resolves when the operator has died at that moment. Nothing of it reaches the server afterwards. */
async function dieAt(w, { system, type, moment: [when, operation] }) {
  const proxy = await w.startProxy();
  const client = await w.open({ kubeconfig: proxy.kubeconfigPath });
  let life;
  await new Promise((resolve) => {
    system[when][operation] = once(() => {
      proxy.inject({}, { type: "answer", code: 400 });
      resolve();
      return new Promise(() => {});
    });
    life = controlled(w, withRecords(type), { client, shutdownTimeoutMs: 0 });
  });
  await life.stop().catch(() => {});
}

test.concurrent.for([
  ["before", "create"],
  ["after", "create"],
])(
  "killed %s %s, with a child that shows late, the next life ends with one",
  async (moment, { w }) => {
    const system = recordSystem({ lagMs: 2_000 });
    const type = system.type({ visibleWithinMs: 2_500 });
    await w.widget("a");
    await dieAt(w, { system, type, moment });
    runRecords(w, type);
    await isReady(w);
    expect(system.ids()).toEqual(["id-1"]);
  },
);

test.concurrent(
  "an owner that is deleted while a create's outcome is unknown leaves nothing",
  async ({ w }) => {
    const system = recordSystem({ lagMs: 2_000 });
    const type = system.type({ visibleWithinMs: 2_500 });
    await w.widget("a");
    await dieAt(w, { system, type, moment: ["after", "create"] });
    await w.admin.delete(Widget, w.key("a"));
    runRecords(w, type);
    await deleted(w);
    expect(system.calls("create")).toHaveLength(1);
    expect(system.ids()).toEqual([]);
  },
);

test.concurrent.for(
  [0, 1, 2, 3, 4, 5, 6].flatMap((nth) => [
    [nth, "lose-reply"],
    [nth, "answer"],
  ]),
)(
  "write %i of the operator's meets the fault %s, and there is one child",
  async ([nth, fault], { w }) => {
    const system = recordSystem();
    let writes = 0;
    const isNth = (request) =>
      isWrite(request) && request.resource !== "events" && writes++ === nth;
    w.proxy.inject(isNth, { type: fault, code: 500 });
    await w.widget("a");
    runRecords(w, system.type());
    await isReady(w);
    expect(system.ids()).toEqual(["id-1"]);
    await deleted(w);
    expect(system.ids()).toEqual([]);
    expect(writes).toBeGreaterThan(nth);
  },
);

test.concurrent(
  '"retry" repeats the token and the request, although the spec has changed',
  async ({ w }) => {
    const system = recordSystem();
    const sent = [];
    const type = system.type({
      recover: "retry",
      async create(desired, { token }) {
        sent.push([token, desired.value]);
        if (sent.length > 1) return { ...system.records.get("id-1") };
        system.add(desired);
        await w.edit(Widget, "a", { spec: { text: "second" } });
        throw new Error("socket hang up");
      },
    });
    await w.widget("a");
    runRecords(w, type);
    await readyIs(w, { status: "True", observedGeneration: 2 });
    expect(sent).toEqual([[expect.stringMatching(/^[\da-f]{32}$/), "first"], sent[0]]);
    expect(system.values()).toEqual(["second"]);
  },
);

test.concurrent.for([
  ["after", "id-1"],
  ["before", "none"],
])(
  '"ask" stops after a failure %s the create, until its command is run with %s',
  async ([when, answer], { w }) => {
    const system = recordSystem();
    system[when].create = loseResponse();
    await w.widget("a");
    const { handle } = runRecords(w, system.type({ recover: "ask" }));
    const { message } = await readyIs(w, { status: "False", reason: "CreateOutcomeUnknown" });
    expect(system.calls("create")).toHaveLength(1);

    await w.kubectl(message.split(": kubectl ")[1].replace(/ID$/, answer).split(" "));
    handle.enqueue(w.key("a"));
    await isReady(w);
    expect(system.ids()).toEqual(["id-1"]);
    await deleted(w);
    expect(system.ids()).toEqual([]);
  },
);

test.concurrent(
  "a create that is refused needs no person, and does not hold its owner",
  async ({ w }) => {
    const system = recordSystem();
    system.before.create = () =>
      Promise.reject(new TerminalError("Over quota", { reason: "Quota" }));
    await w.widget("a");
    runRecords(w, system.type({ recover: "ask" }));
    await readyIs(w, { reason: "Quota" });
    await deleted(w);
    expect(system.calls("create")).toHaveLength(1);
  },
);

const timings = { leaseDurationMs: 6_000, renewDeadlineMs: 4_000, retryPeriodMs: 500 };

test.concurrent.for(["leaderElection", "sharding"])(
  "with %s, a replica that has lost its Lease starts no create, and its successor makes one child",
  async (mode, { w }) => {
    const system = recordSystem();
    const type = system.type();
    const outcomes = [];
    const reconcile = once(async (_, ctx) => {
      await ctx.manage(type, { value: "first" }, { key: "r0" });
      system.records.get("id-1").value = "edited";
      w.proxy.inject({ resource: "leases" }, { type: "answer", code: 500 });
      await eventually(() => expect(ctx.signal.aborted).toBe(true));
      // This code ignores the signal, as a careless reconciler would.
      const late = [ctx.manage(type, { value: "late" }, { key: "r1" }), ctx.prune(type)];
      outcomes.push(...(await Promise.allSettled(late)));
    });
    await w.widget("a");
    controlled(w, { owns: [type], reconcile }, { [mode]: { ...timings, identity: "old" } });
    await eventually(() => expect(outcomes[0]?.status).toBe("rejected"));
    expect(system.calls("create", "update", "delete")).toHaveLength(1);

    controlled(w, withRecords(type), { client: w.admin, [mode]: { ...timings, identity: "new" } });
    await isReady(w);
    expect([...system.records.values()]).toMatchObject([{ id: "id-1", value: "first" }]);
  },
);

test.concurrent.for(["update", "delete"])(
  "no %s follows a read during which leadership was lost",
  async (operation, { w }) => {
    const system = recordSystem();
    await w.widget("a");
    const { operator } = controlled(w, withRecords(system.type()), { leaderElection: timings });
    await isReady(w);
    await w.settled(operator);
    let isLost = false;
    system.after.get = once(async (_, { signal }) => {
      w.proxy.inject({ resource: "leases" }, { type: "answer", code: 500 });
      await eventually(() => expect(signal.aborted).toBe(true));
      isLost = true;
    });
    await w.edit(Widget, "a", { spec: operation === "update" ? { text: "second" } : { size: 0 } });
    await eventually(() => expect(isLost).toBe(true));
    await eventually(() => expect(w.logs.matching(/^Reconciled/).at(-1).result).toBe("requeue"));
    expect(system.calls("update", "delete")).toEqual([]);
  },
);
