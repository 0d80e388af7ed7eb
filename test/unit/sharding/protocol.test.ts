import fc from "fast-check";
import { expect, test } from "vitest";
import { bucketOf, eachBucket, shareOf } from "../../../src/sharding/buckets.ts";
import { Claims } from "../../../src/sharding/claims.ts";
import { check } from "../../support/property.ts";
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
  "a deadline past the duration",
  "release in place of a handover",
])("the simulation catches a protocol with a %s", (breach) => {
  expect(() => {
    for (let seed = 1; seed <= 2_000; seed++) simulate(seed, { replicas: 4, breach });
  }).toThrow("two replicas work on one bucket");
});

test("every bucket has one holder, and a join moves buckets only to the newcomer", () =>
  check(
    fc.property(
      fc.uniqueArray(fc.string({ minLength: 1 }), { minLength: 2, maxLength: 12 }),
      ([newcomer, ...members]) => {
        const shares = members.map((member) => shareOf(member, members));
        expect([
          shares.flatMap(eachBucket).length,
          eachBucket(shares.reduce((a, b) => a | b)).length,
        ]).toEqual([256, 256]);
        const taken = shareOf(newcomer, members);
        expect(members.map((member) => shareOf(member, [newcomer, ...members]))).toEqual(
          shares.map((share) => share & ~taken),
        );
      },
    ),
    50,
  ));

test("the hashes, on which replicas of different releases must agree, keep their values", () => {
  expect(["shop/orders", "a", "default/widget-1"].map(bucketOf)).toEqual([190, 179, 40]);
  expect(shareOf("a", ["a", "b", "c"]).toString(16)).toBe(
    "352a0282ddec04003c10a0b08764901100990061840865c40035407002488490",
  );
});

test("the heir of a leader that stops is the peer that has renewed last", () => {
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
  expect(claims.heir.identity).toBe("live");
});
