import fc from "fast-check";
import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { sleep } from "../../../src/base/waiting.ts";
import { Candidate } from "../../../src/election/candidate.ts";
import { electionSettings } from "../../../src/election/settings.ts";
import { captureLogs } from "../../support/logs.ts";
import { check } from "../../support/property.ts";
import { apiError } from "../../support/scripted-source.ts";

/** Candidates around one compare-and-swap cell, to test the timing rules on a manual clock. */
function election(initial) {
  const clock = new ManualClock();
  const cell = { lease: initial && { metadata: { resourceVersion: 1 }, spec: initial } };
  const store = (spec) =>
    (cell.lease = {
      metadata: { resourceVersion: (cell.lease?.metadata.resourceVersion ?? 0) + 1 },
      spec: { ...cell.lease?.spec, ...spec },
    });
  const join = (identity) => {
    const member = { fault: "none", logs: captureLogs() };
    const over =
      (act) =>
      async (...args) => {
        const fault = member.script?.shift() ?? member.fault;
        if (fault === "refused") throw apiError(500, "InternalError");
        const result = fault === "blocked" ? undefined : act(...args);
        if (fault === "overtaken") store({});
        if (fault === "none" || fault === "overtaken") return result;
        const { timeoutMs, signal } = args.at(-1);
        await sleep(fault === "slow" ? timeoutMs - 1 : timeoutMs, { clock, signal });
        signal?.throwIfAborted();
        return fault === "slow" ? result : Promise.reject(apiError(0, "Timeout"));
      };
    const refuse = (reason) => {
      throw apiError(409, reason);
    };
    const client = {
      get: over(() => cell.lease),
      create: over((_kind, { spec }) => (cell.lease ? refuse("AlreadyExists") : store(spec))),
      patch: over((_kind, _key, { merge }) =>
        merge.metadata.resourceVersion === cell.lease.metadata.resourceVersion
          ? store(merge.spec)
          : refuse("Conflict"),
      ),
    };
    member.candidate = new Candidate(electionSettings({ name: "lease", identity }, "n"), {
      client,
      clock,
      logger: member.logs.logger,
    });
    void member.candidate
      .campaign(new AbortController().signal)
      .then((term) => (member.term = term));
    return member;
  };
  return { clock, cell, join };
}

test("a newcomer waits the record's own duration, however old its renewTime", async () => {
  const { clock, cell, join } = election({
    holderIdentity: "old",
    leaseDurationSeconds: 40,
    renewTime: "2001-01-01T00:00:00.000000Z",
    leaseTransitions: 3,
  });
  const { candidate } = join("new");
  await clock.advance(39_999);
  expect(candidate.isLeader).toBe(false);
  await clock.advance(4_401);
  expect(cell.lease.spec).toMatchObject({
    holderIdentity: "new",
    leaseTransitions: 4,
    leaseDurationSeconds: 15,
  });
});

test("a term ends at the renew deadline, and a released Lease is free at once", async () => {
  const { clock, join } = election();
  const first = join("first");
  await clock.advance(4_000);
  first.fault = "blocked";
  await clock.advance(9_999);
  expect(first.term.signal.aborted).toBe(false);
  await clock.advance(1);
  expect(first.term.assertCurrent).toThrow(/not renewed within 10000 ms/);

  const second = join("second");
  await clock.advance(20_000);
  await second.candidate.resign({ release: true });
  const third = join("third");
  await clock.advance(0);
  expect([second.candidate.isLeader, third.candidate.isLeader]).toEqual([false, true]);
});

test("a release that is overtaken by the last renewal is tried again at once", async () => {
  const { clock, cell, join } = election();
  const leader = join("leader");
  await clock.advance(0);
  leader.script = ["overtaken"];
  void leader.candidate.resign({ release: true });
  await clock.advance(0);
  expect(cell.lease.spec.holderIdentity).toBe("");
});

test("a leader outlasts a server that takes just under half the deadline for every answer", async () => {
  const { clock, join } = election();
  const leader = join("leader");
  await clock.advance(0);
  leader.fault = "slow";
  await clock.advance(120_000);
  expect(leader.candidate.isLeader).toBe(true);
});

test("two renewals in a row that get no answer do not cost the lead", async () => {
  const { clock, join } = election();
  const leader = join("leader");
  await clock.advance(1_000);
  leader.fault = "blocked";
  await clock.advance(5_000);
  leader.fault = "none";
  await clock.advance(60_000);
  expect(leader.candidate.isLeader).toBe(true);
});

test("a leader outlasts any number of renewals that are stored and get no answer", async () => {
  const { clock, join } = election();
  const leader = join("leader");
  await clock.advance(0);
  for (let renewal = 0; renewal < 20; renewal++) {
    leader.fault = "lost-replies";
    await clock.advance(2_000);
    leader.fault = "none";
    await clock.advance(2_500);
  }
  expect(leader.candidate.isLeader).toBe(true);
});

test.for([
  ["a second attempt is refused while the first is slow", ["slow", "refused"], "refused"],
  ["a renewal is refused by a slow server", ["refused"], "slow"],
  ["three attempts are lost", ["blocked", "blocked", "blocked"], "none"],
])("a leader renews in time although %s", async ([, script, fault]) => {
  const { clock, join } = election();
  const leader = join("leader");
  await clock.advance(0);
  Object.assign(leader, { script, fault });
  await clock.advance(11_000);
  expect(leader.candidate.isLeader).toBe(true);
});

test.for([
  ["slow", ""],
  ["blocked", "leader"],
])("a stop on a server that is %s leaves the holder %j", async ([fault, holder]) => {
  const { clock, cell, join } = election();
  const leader = join("leader");
  await clock.advance(0);
  leader.fault = fault;
  const resigned = leader.candidate.resign({ release: true }).then(() => clock.now());
  await clock.advance(20_000);
  expect([cell.lease.spec.holderIdentity, await resigned]).toEqual([
    holder,
    holder ? 5_000 : 9_998,
  ]);
});

test("a standby says so, once for each leader", async () => {
  const { clock, join } = election();
  const first = join("first");
  await clock.advance(0);
  const second = join("second");
  await clock.advance(60_000);
  expect([first, second].map(({ logs }) => logs.lines.map(({ msg }) => msg))).toEqual([
    ["first became leader"],
    ["second is on standby, as first is the leader"],
  ]);
});

test("a leader that finds another holder ends its term at once, and does not stand again", async () => {
  const { clock, cell, join } = election();
  const leader = join("leader");
  await clock.advance(0);
  cell.lease = { metadata: { resourceVersion: 99 }, spec: { holderIdentity: "other" } };
  await clock.advance(2_500);
  expect(leader.term.assertCurrent).toThrow(/is now held by other/);
  await clock.advance(60_000);
  expect([cell.lease.spec.holderIdentity, clock.pendingTimers]).toEqual(["other", 0]);
});

test("under any faults there are never two leaders, and afterwards there is one", async () => {
  const step = fc.record({
    who: fc.nat(2),
    fault: fc.constantFrom("none", "blocked", "slow", "lost-replies"),
    seconds: fc.nat(20),
  });
  await check(
    fc.asyncProperty(fc.array(step, { maxLength: 12 }), async (steps) => {
      const { clock, join } = election();
      const members = ["a", "b", "c"].map(join);
      const leaders = () => members.filter(({ candidate }) => candidate.isLeader).length;
      for (const { who, fault, seconds } of steps) {
        members[who].fault = fault;
        for (let tick = 0; tick < seconds * 2; tick++) {
          await clock.advance(500);
          expect(leaders()).toBeLessThanOrEqual(1);
        }
      }
      for (const member of members) member.fault = "none";
      members.push(join("d"));
      await clock.advance(60_000);
      expect(leaders()).toBe(1);
    }),
    60,
  );
});
