// The default check on every operator of the corpus. It gives the figures of the manual.
import { checkOperator } from "keelson/testing";
import { expect } from "vitest";
import { missed, underEdits } from "../support/corpus/edits.ts";
import { underFaults } from "../support/corpus/faults.ts";
import { rightOnes } from "../support/corpus/right.ts";
import { testOnFreePlane } from "../support/free-plane.ts";

const test = testOnFreePlane().concurrent;
const found = Object.entries({ ...underFaults, ...underEdits });
const messagesOf = ({ findings }) => findings.map(({ replay, message }) => `${replay} ${message}`);

test.for(found)("it gives one finding for %s", async ([, { buggy }], { plane }) => {
  expect(messagesOf(await checkOperator({ plane, ...buggy() }))).toHaveLength(1);
});

test.for(Object.entries(missed))("it misses %s", async ([, { buggy, says = "" }], { plane }) => {
  const result = await checkOperator({ plane, ...buggy() });
  expect([messagesOf(result), result.notes.join()]).toEqual([[], expect.stringContaining(says)]);
});

test.for([...found, ...Object.entries(missed)])(
  "it passes the fixed twin of %s",
  async ([, { fixed }], { plane }) => {
    expect(messagesOf(await checkOperator({ plane, ...fixed() }))).toEqual([]);
  },
);

test.for(Object.entries(rightOnes))("it passes %s", async ([, { options, accept }], { plane }) => {
  expect(messagesOf(await checkOperator({ plane, ...options(), ignore: accept }))).toEqual([]);
});
