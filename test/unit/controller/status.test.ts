import jsonPatch from "fast-json-patch";
import fc from "fast-check";
import { expect, test } from "vitest";
import { KeyRecord } from "../../../src/controller/keys/key-record.ts";
import { StatusUpdate } from "../../../src/controller/run/status.ts";
import { check } from "../../support/property.ts";

const objectWith = (status) => ({ metadata: { name: "a", generation: 2 }, status });
const ready = { type: "Ready", status: "True", reason: "Done" };

/** Ends a run that was given `seen`, while `stored` is what is there by now. `alter` plays the server. */
async function written(run, { seen, stored = seen, record = new KeyRecord(), alter = () => {} }) {
  const update = new StatusUpdate();
  const given = objectWith(seen);
  run(update, given);
  const operations = [];
  const primary = {
    object: stored === seen ? given : objectWith(stored),
    async patch(operationsFor) {
      operations.push(...operationsFor(this.object));
      if (operations.length === 0) return true;
      this.object = jsonPatch.applyPatch(structuredClone(this.object), operations).newDocument;
      alter(this.object.status);
      return true;
    },
  };
  const outcome = await update.write(primary, { record, seen: given, now: "now" });
  return { ...outcome, status: primary.object.status, paths: operations.map(({ path }) => path) };
}

test("the patch sets and removes what the run says, keeps the rest, and is empty the second time", () => {
  const name = fc.constantFrom("a", "b/c", "d~e");
  const value = fc.constantFrom(0, "", [1], { x: 1 });
  const stored = fc.option(fc.dictionary(name, value), { nil: undefined });
  const given = fc.dictionary(name, fc.option(value, { nil: undefined }));
  return check(
    fc.asyncProperty(stored, given, async (seen, fields) => {
      const run = ({ setStatus }) => setStatus(fields);
      const { status } = await written(run, { seen });
      expect({ ...status }).toEqual({ ...seen, ...fields });
      expect((await written(run, { seen: status })).paths).toEqual([]);
    }),
  );
});

test.for([
  ["the field", { a: 3 }, { isOutdated: true, status: { a: 3 } }],
  ["it to the same value", { a: 2 }, { isOutdated: false, status: { a: 2, b: 2 } }],
  ["another field", { a: 1, c: 3 }, { isOutdated: false, status: { a: 2, b: 2, c: 3 } }],
])("when somebody else has changed %s during the run", async ([, stored, expected]) => {
  const run = ({ setStatus }) => setStatus({ a: 2, b: 2 });
  const { isOutdated, status } = await written(run, { seen: { a: 1 }, stored });
  expect({ isOutdated, status }).toEqual(expected);
});

test("a function gets the newest status, with the run's earlier calls", async () => {
  const run = ({ setStatus }) => {
    setStatus({ step: 10 });
    setStatus(({ count, step }) => ({ count: count + step }));
  };
  expect(await written(run, { seen: { count: 1 }, stored: { count: 5 } })).toMatchObject({
    isOutdated: false,
    status: { count: 15, step: 10 },
  });
});

test("a condition keeps its time until its status changes, and those of others stay", async () => {
  const old = (type) => ({ ...ready, type, message: "", lastTransitionTime: "then" });
  const run = ({ setCondition }) => {
    setCondition({ ...ready, reason: "Again" });
    setCondition({ ...ready, type: "Flips", status: "False" });
  };
  const seen = { conditions: ["Ready", "Flips", "Theirs"].map(old) };
  expect((await written(run, { seen })).status.conditions).toEqual([
    { ...old("Ready"), reason: "Again", observedGeneration: 2 },
    { ...old("Flips"), status: "False", lastTransitionTime: "now", observedGeneration: 2 },
    old("Theirs"),
  ]);
});

test.for([
  [undefined, { isReady: true }, ["Ready True Verdict"]],
  [undefined, { isStalled: true }, ["Ready False Verdict", "Stalled True Verdict"]],
  ["True", { isReady: false }, ["Ready False Verdict"]],
  ["False", { isReady: true }, ["Ready False Done"]],
  ["False", { isReady: false }, ["Ready False Done"]],
])("the run's own Ready of %s under the verdict %o", async ([own, verdict, expected]) => {
  const run = (update) => {
    if (own) update.setCondition({ ...ready, status: own });
    update.judge(Object.assign({ reason: "Verdict" }, verdict), { observedGeneration: 2 });
  };
  const seen = { conditions: [{ ...ready, type: "Stalled" }] };
  const { conditions, observedGeneration } = (await written(run, { seen })).status;
  expect(
    conditions.map(({ type, status, reason }) => `${type} ${status} ${reason}`).toSorted(),
  ).toEqual(expected);
  expect(observedGeneration).toBe(2);
});

test("a rejected spec is taken back when the spec is valid again", async () => {
  const { status } = await written((update) => update.rejectSpec("bad"), { seen: {} });
  expect(status.conditions).toMatchObject([{ status: "False", reason: "InvalidSpec" }]);
  const accept = (update, object) => update.acceptSpec(object);
  expect((await written(accept, { seen: status })).status).toEqual({ conditions: [] });
});

test("a field that the server drops is named, and written again only when the run says something new", async () => {
  const server = { record: new KeyRecord(), alter: ({ db }) => delete db.port };
  const say = (port, seen) =>
    written(({ setStatus }) => setStatus({ db: { host: "a", port } }), { ...server, seen });
  const { dropped, status } = await say(1, {});
  expect(dropped).toEqual(["status.db.port"]);
  expect((await say(1, status)).paths).toEqual([]);
  expect((await say(2, status)).paths).toEqual(["/status/db"]);
});

test.for([[Promise.resolve({})], [null], [{ conditions: [] }]])("setStatus refuses %o", ([given]) =>
  expect(() => new StatusUpdate().setStatus(given)).toThrow(/ctx\.set(Status|Condition)/),
);
