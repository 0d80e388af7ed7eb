import fc from "fast-check";
import { expect, test } from "vitest";
import { bucketOf, eachBucket } from "../../../src/sharding/buckets.ts";
import { Rankings, slotsOf } from "../../../src/sharding/shares.ts";
import { check } from "../../support/property.ts";

const upTo = (length) => Array.from({ length }, (_, slot) => slot);

function sharesOf(slots, rankings = new Rankings()) {
  return slots.map((slot) => rankings.shareOf(slot, slots));
}

test("every bucket has one holder, and a join moves buckets only to the newcomer", () =>
  check(
    fc.property(
      fc.uniqueArray(fc.nat(60), { minLength: 2, maxLength: 12 }),
      ([newcomer, ...slots]) => {
        const shares = sharesOf(slots);
        expect([
          shares.flatMap(eachBucket).length,
          eachBucket(shares.reduce((a, b) => a | b)).length,
        ]).toEqual([256, 256]);
        const [taken, ...kept] = sharesOf([newcomer, ...slots]);
        expect(kept).toEqual(shares.map((share) => share & ~taken));
      },
    ),
    50,
  ));

test.for([
  { count: 3, range: [85, 86] },
  { count: 5, range: [50, 52] },
])(
  "$count members in the lowest slots get $range.0 to $range.1 buckets each",
  ({ count, range }) => {
    const sizes = sharesOf(upTo(count)).map((share) => eachBucket(share).length);
    expect([Math.min(...sizes), Math.max(...sizes)]).toEqual(range);
  },
);

test.for(upTo(10).map((index) => index + 1))(
  "none of %i members has over five buckets more than is even, also after one has left",
  (count) => {
    const rankings = new Rankings();
    for (const gone of upTo(count + 1)) {
      const slots = upTo(count + 1).filter((slot) => slot !== gone);
      const sizes = sharesOf(slots, rankings).map((share) => eachBucket(share).length);
      expect(Math.max(...sizes)).toBeLessThanOrEqual(256 / count + 5);
    }
  },
);

test("members agree on slots of their own, and only one whose slot is missing or disputed moves", () =>
  check(
    fc.property(
      fc.uniqueArray(
        fc.record({ name: fc.string(), slot: fc.option(fc.nat(8), { nil: undefined, freq: 3 }) }),
        { selector: ({ name }) => name },
      ),
      (members) => {
        const slots = slotsOf(members);
        expect(slotsOf(members.toReversed())).toEqual(slots);
        expect(new Set(slots.values()).size).toBe(members.length);
        for (const { name, slot } of members) {
          const rivals = members.filter((each) => each.slot === slot && each.name < name);
          if (slot !== undefined && rivals.length === 0) expect(slots.get(name)).toBe(slot);
          else expect([...slots.values()]).toEqual(expect.arrayContaining(upTo(slots.get(name))));
        }
      },
    ),
  ));

test("the buckets and shares, on which replicas of different releases must agree, keep their values", () => {
  expect(["shop/orders", "a", "default/widget-1"].map(bucketOf)).toEqual([190, 179, 40]);
  expect([sharesOf([0, 1, 2])[0].toString(16), sharesOf([40, 3, 17])[0].toString(16)]).toEqual([
    "11511a1445a288548851a22896215051988548a1918462892845168149152918",
    "60a2600df040070422421b13101d158409647c8284d2e9115a96060d9bc04c14",
  ]);
});
