import fc from "fast-check";
import { expect, test } from "vitest";
import { nextStep } from "../../../src/external/protocol.ts";
import { histories, simulate } from "../../support/external-simulation.ts";
import { check } from "../../support/property.ts";

test("no history leaks a child or makes one twice, and each ends with what is wanted", async () => {
  const totals = { creates: 0, recoveries: 0, questions: 0 };
  const property = fc.asyncProperty(histories, async (history) => {
    const seen = await simulate(history);
    for (const name of Object.keys(totals)) totals[name] += seen[name];
  });
  await check(property, 10_000);
  expect(Math.min(...Object.values(totals))).toBeGreaterThan(300);
});

const drop = { type: "store", entry: undefined };
const create = { type: "create" };
const instead = (isMeant, other) => (situation) => {
  const step = nextStep(situation);
  return isMeant(step, situation) ? other : step;
};

const broken = {
  "takes a new child to be visible at once": (now) => nextStep({ ...now, visibleWithinMs: 0 }),
  "creates again in place of asking": instead(({ type }) => type === "ask", create),
  "creates again without a search": instead(
    ({ type }, { goal }) => type === "recover" && goal.type === "present",
    create,
  ),
  "takes a new token for a retry": instead(({ earlierRequest }) => earlierRequest, {
    type: "begin",
  }),
  "forgets an unknown create when the child is no longer wanted": instead(
    (_, { entry, goal }) => goal.type === "absent" && entry?.state === "creating",
    drop,
  ),
  "does not wait for a deletion": instead((step) => step.for === "deletion", drop),
  "never updates": instead(({ type }) => type === "update", { type: "done" }),
};

test.for(Object.entries(broken))(
  "the simulation catches a protocol that %s",
  async ([, decide]) => {
    const property = fc.asyncProperty(histories, async (history) => {
      await simulate(history, decide);
    });
    const { errorInstance } = await fc.check(property, {
      seed: 1,
      numRuns: 2_000,
      endOnFailure: true,
    });
    expect(errorInstance?.message).toMatch(/made twice|leaked|It ended with/);
  },
);
