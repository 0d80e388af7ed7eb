// For each operator of the corpus, the one case that tells. `npm run corpus` runs the whole check on them.
import { checkOperator } from "keelson/testing";
import { expect, vi } from "vitest";
import { missed, underEdits } from "../support/corpus/edits.ts";
import { underFaults } from "../support/corpus/faults.ts";
import { rightOnes } from "../support/corpus/right.ts";
import { testOnFreePlane } from "../support/free-plane.ts";

vi.setConfig({ maxConcurrency: 3 });
const test = testOnFreePlane().concurrent;

test.for(Object.entries({ ...underFaults, ...underEdits }))(
  "it finds %s",
  async ([, { buggy, replay, says }], { plane }) => {
    const { findings } = await checkOperator({ plane, ...buggy(), only: replay });
    expect(findings).toMatchObject([
      { replay: `${replay}@1`, message: expect.stringContaining(says) },
    ]);
  },
);

test.for(Object.entries(rightOnes).filter(([, { only }]) => only))(
  "it passes %s",
  async ([, { options, only }], { plane }) => {
    for (const each of only)
      expect((await checkOperator({ plane, ...options(), only: each })).findings, each).toEqual([]);
  },
);

test("history on purpose gives one finding, whose last line accepts it", async ({ plane }) => {
  const { options, accept } = rightOnes["a status that records history on purpose"];
  const { findings } = await checkOperator({ plane, ...options() });
  expect(findings.map(({ message }) => message.split("\n").at(-1))).toEqual([
    'If that is on purpose, accept it with ignore: { history: ["status.previousVersion"] }',
  ]);
  expect((await checkOperator({ plane, ...options(), ignore: accept })).findings).toEqual([]);
});

test("the default check finds a bug by itself, once, and a thorough one leaves no case out", async ({
  plane,
}) => {
  const { buggy, fixed } = underEdits["a Service that stays when its feature is switched off"];
  expect((await checkOperator({ plane, ...buggy() })).findings).toHaveLength(1);
  expect(await checkOperator({ plane, ...fixed(), thorough: true })).toEqual({
    findings: [],
    notes: [],
  });
});

test("a field that alters nothing gets a note, and so does one that never varied", async ({
  plane,
}) => {
  const { buggy } = missed["a field that is never read"];
  const result = await checkOperator({
    plane,
    ...buggy(),
    only: "settles",
    ignore: { edits: ["spec.image"] },
  });
  expect(result).toEqual({
    findings: [],
    notes: [
      "A change of spec.priorityClass altered nothing that the checker sees. That is a bug, unless it matters only later or together with another change.",
      "1 of 2 fields never varied: spec.image.",
    ],
  });
});
