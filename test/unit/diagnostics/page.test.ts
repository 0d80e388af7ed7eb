import fc from "fast-check";
import { expect, test } from "vitest";
import { errorOf } from "../../../src/diagnostics/page/errors.ts";
import { factsOf } from "../../../src/diagnostics/page/facts.ts";
import { findingsOf, rank } from "../../../src/diagnostics/page/findings.ts";
import { pageOf } from "../../../src/diagnostics/page/paging.ts";
import { check } from "../../support/property.ts";

const objectWith = (metadata, status) => ({
  apiVersion: "example.com/v1",
  kind: "Shop",
  metadata: { name: "a", generation: 2, ...metadata },
  status,
});

function troublesAt(now, { metadata, snapshot }) {
  const facts = factsOf(objectWith(metadata), {});
  const evidence = { facts, now, snapshot: { runs: [], ...snapshot }, cutOff: [] };
  return findingsOf(evidence).map(({ trouble }) => trouble);
}

test("a deletion, a run and a wait for a worker need attention after 5 s", () => {
  const deleting = { metadata: { deletionTimestamp: new Date(0).toISOString() } };
  expect([4_999, 5_000].map((now) => troublesAt(now, deleting))).toEqual([[undefined], ["stuck"]]);
  const running = { snapshot: { running: { startedAt: 0 } } };
  expect([4_999, 5_000].map((now) => troublesAt(now, running))).toEqual([[], ["waiting"]]);
  const queued = (unseenForMs) => troublesAt(0, { snapshot: { dueInMs: 0, unseenForMs } });
  expect([4_999, 5_000].map(queued)).toEqual([[], ["waiting"]]);
});

test("a cache of metadata does not make a Deployment look unready", () => {
  const deployment = { ...objectWith(), apiVersion: "apps/v1", kind: "Deployment" };
  expect([true, false].map((metadataOnly) => factsOf(deployment, { metadataOnly }).state)).toEqual([
    "exists",
    "progressing",
  ]);
});

test("whatever a status holds, its facts are text, and the gravest finding comes first", async () => {
  const field = fc.oneof(
    fc.constantFrom("Ready", "Stalled", "True", "False"),
    fc.jsonValue({ maxDepth: 1 }),
  );
  const fields = {
    type: field,
    status: field,
    reason: field,
    message: field,
    observedGeneration: fc.oneof(fc.nat(3), field),
  };
  const conditions = fc.oneof(
    fc.array(fc.oneof(fc.record(fields), field), { maxLength: 4 }),
    field,
  );
  const failure = { failures: 1, note: {} };
  const snapshot = fc.record({
    failure: fc.constantFrom(undefined, failure),
    isPaused: fc.boolean(),
    loop: fc.constantFrom(undefined, "a loop"),
  });
  await check(
    fc.property(conditions, snapshot, (given, state) => {
      const facts = factsOf(objectWith({}, { conditions: given }), {});
      const texts = facts.conditions.flatMap((each) => [
        each.type,
        each.status,
        each.reason,
        each.message,
      ]);
      expect([facts.message, ...texts].filter((text) => typeof text !== "string")).toEqual([]);
      const findings = findingsOf({
        facts,
        snapshot: state,
        now: 0,
        cutOff: [],
      });
      const ranks = findings.map(rank);
      expect(ranks).toEqual(ranks.toSorted((a, b) => a - b));
      expect(findings[0]?.trouble === "failing").toBe(state.failure !== undefined);
    }),
  );
});

test("whatever page is asked for, one with items is given", async () => {
  const asked = fc.oneof(
    fc.string(),
    fc.double().map(String),
    fc.integer({ min: -2, max: 9 }).map(String),
  );
  await check(
    fc.property(fc.integer({ min: 1, max: 25 }), asked, (total, text) => {
      const { items, page } = pageOf([...Array(total).keys()], { asked: text, pageSize: 10 });
      expect([Number.isInteger(page), items[0]]).toEqual([true, (page - 1) * 10]);
    }),
  );
});

test.for([
  [new AggregateError([new Error("a"), new Error("b")], "all"), "all\nCaused by: a\nCaused by: b"],
  [{ code: 7, detail: "no quota" }, "{ code: 7, detail: no quota }"],
  [new RangeError(), "RangeError"],
  ["text", "text"],
])("whatever was thrown is put into words: %s", ([thrown, text]) => {
  expect(errorOf({ thrown }).text).toBe(text);
});

test("an error that is its own cause comes to an end", () => {
  const thrown = new Error("again");
  thrown.cause = thrown;
  expect(errorOf({ thrown }).text.split("\n")).toHaveLength(8);
});

test("a run that has outlasted its signal says so", () => {
  const snapshot = { running: { startedAt: 0 }, isAborted: true };
  const [{ text }] = findingsOf({ facts: factsOf(objectWith(), {}), snapshot, now: 9_000 });
  expect(text).toContain("ignores ctx.signal");
});
