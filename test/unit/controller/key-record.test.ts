import { expect, test } from "vitest";
import { KeyRecord } from "../../../src/controller/keys/key-record.ts";

const step = (uid, from) => ({ uid, from: `${from}`, to: `${from + 1}` });

test("a run gets each reason once, at most ten, and otherwise why it was due", () => {
  const record = new KeyRecord("n/a");
  for (let index = 0; index < 30; index++)
    record.addTrigger({ type: "read", source: `${index >> 1}` });
  expect(
    record
      .takeTriggers()
      .map(({ source }) => source)
      .join(""),
  ).toBe("0123456789");
  record.defaultTrigger = "retry";
  expect(record.takeTriggers()).toEqual([{ type: "retry" }]);
});

test("only the exact step of one of the last eight own writes is taken for ours", () => {
  const record = new KeyRecord("n/a");
  for (let from = 1; from <= 9; from++) record.noteOwnWrite(step("u", from));
  const asked = [step("u", 1), step("u", 2), step("other", 2), { uid: "u", from: "2", to: "4" }];
  expect(asked.map((each) => record.isOwnWrite(each))).toEqual([false, true, false, false]);
});

test("nothing that was known of an object applies to a new one of its name", () => {
  const record = new KeyRecord("n/a");
  record.setObject("old");
  Object.assign(record, {
    children: new Map(),
    alteredStatusDigest: "x",
    hasBeenReady: true,
    unsureCreates: [],
  });
  record.noteOwnWrite(step("old", 1));
  record.setObject("old");
  expect(record.isOwnWrite(step("old", 1))).toBe(true);
  record.setObject("new");
  expect([record, record.isOwnWrite(step("old", 1))]).toEqual([
    Object.assign(new KeyRecord("n/a"), { uid: "new" }),
    false,
  ]);
});

test("a child that is no longer applied is forgotten, with our writes to it", () => {
  const record = new KeyRecord("n/a");
  record.setObject("owner");
  record.children = new Map(["kept", "dropped"].map((uid) => [uid, { uid }]));
  const uids = ["owner", "kept", "dropped"];
  for (const uid of uids) record.noteOwnWrite(step(uid, 1));
  record.keepChildren(new Set(["kept"]));
  expect([[...record.children.keys()], uids.map((uid) => record.isOwnWrite(step(uid, 1)))]).toEqual(
    [["kept"], [true, true, false]],
  );
});
