import { expect, test } from "vitest";
import { Claims } from "../../../src/sharding/claims.ts";
import { simulate } from "../../support/shard-simulation.ts";

const first = 1 + 10_000 * (Number(process.env.SEED ?? 1) - 1);

test.for([
  { replicas: 2, histories: 1_000 },
  { replicas: 3, histories: 1_000 },
  { replicas: 8, histories: 200 },
  { replicas: 50, histories: 5 },
])(
  "no bucket has two holders, and all recover, in $histories histories of $replicas replicas",
  ({ replicas, histories }) => {
    for (let seed = first; seed < first + histories; seed++)
      expect(() => simulate(seed, { replicas })).not.toThrow();
  },
);

test.for([
  "cached list",
  "delete without a precondition",
  "deadline past the duration",
  "release in place of a handover",
])("the simulation catches a protocol with a %s", (breach) => {
  expect(() => {
    for (let seed = 1; seed <= 2_000; seed++) {
      try {
        simulate(seed, { replicas: 4, breach });
      } catch (error) {
        // The same breach may show as two leaders first. The check of the buckets must catch it too.
        if (!error.message.endsWith("there are two leaders")) throw error;
      }
    }
  }).toThrow("two replicas work on one bucket");
});

test("the successor of a leader that stops is the peer that has renewed last", () => {
  const claims = new Claims(
    { name: "self", identity: "self" },
    { leaseDurationMs: 15_000, renewDeadlineMs: 10_000, periodMs: 2_000 },
  );
  const lease = (name, resourceVersion) => ({
    name,
    identity: name,
    uid: name,
    resourceVersion,
    state: "member",
    buckets: 0n,
    durationMs: 15_000,
  });
  for (const now of [0, 8_000])
    claims.take([lease("dead", "1"), lease("live", String(now))], {
      request: { type: "list" },
      sentAt: now,
      now,
    });
  expect(claims.successor.identity).toBe("live");
});

test("a dead member's Lease that cannot be deleted is tried once in each period", () => {
  const self = { name: "self", identity: "self" };
  const claims = new Claims(self, {
    leaseDurationMs: 15_000,
    renewDeadlineMs: 10_000,
    periodMs: 2_000,
  });
  const dead = {
    name: "dead",
    identity: "dead",
    uid: "dead",
    resourceVersion: "1",
    state: "member",
    buckets: 0n,
    durationMs: 15_000,
  };
  const sent = { claim: 0, list: 0, delete: 0 };
  let own;
  for (let now = 0; now < 35_000; now = Math.max(now + 10, claims.dueAt)) {
    const request = claims.next();
    if (now >= 15_000) sent[request.type] += 1;
    if (request.type === "claim")
      own = { ...request.claim, ...self, uid: "self", resourceVersion: String(now) };
    const outcome = { claim: own, list: [own, dead], delete: "failed" }[request.type];
    claims.take(outcome, { request, sentAt: now, now });
    claims.start();
  }
  expect(sent.delete).toBe(10);
  expect(sent.claim + sent.list).toBeLessThanOrEqual(60);
});
