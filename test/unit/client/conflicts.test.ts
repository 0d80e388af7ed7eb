import { expect, test } from "vitest";
import { retryOnConflict } from "../../../src/client/conflicts.ts";
import { apiError } from "../../support/scripted-source.ts";

function failingWith(errors, options) {
  const steps = [];
  const attempt = async ({ isLast }) => {
    steps.push(isLast ? "last" : "attempt");
    if (errors.length > 0) throw errors.shift();
    return "stored";
  };
  const beforeRetry = async () => void steps.push("read");
  return { steps, outcome: retryOnConflict(attempt, { beforeRetry, ...options }) };
}

test("a conflict is followed by a read and another attempt", async () => {
  const { steps, outcome } = failingWith([apiError(409, "Conflict")]);
  expect([await outcome, steps]).toEqual(["stored", ["attempt", "read", "attempt"]]);
});

test("the last attempt knows that it is, and its error is passed on", async () => {
  const errors = [apiError(409, "Conflict"), apiError(409, "Conflict")];
  const last = errors[1];
  const { steps, outcome } = failingWith(errors, { attempts: 2 });
  await expect(outcome).rejects.toBe(last);
  expect(steps).toEqual(["attempt", "read", "last"]);
});

test.for([apiError(403, "Forbidden"), new Error("a bug")])("%s is not retried", async (error) => {
  const { steps, outcome } = failingWith([error]);
  await expect(outcome).rejects.toBe(error);
  expect(steps).toEqual(["attempt"]);
});
