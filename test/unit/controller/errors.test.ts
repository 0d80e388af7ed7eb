import { RetryableError, TerminalError } from "keelson";
import { expect, test } from "vitest";
import { describeFailure } from "../../../src/controller/errors.ts";

test.for([TerminalError, RetryableError])(
  "the reason of a %o can be read, and is published",
  (Type) => {
    const error = new Type("No such plan", { reason: "PlanMissing" });
    expect([error.reason, new Type("No such plan").reason]).toEqual(["PlanMissing", undefined]);
    expect(describeFailure(error)).toEqual({ reason: "PlanMissing", message: "No such plan" });
  },
);

test("a subclass's reason that the server would refuse is not published", () => {
  class QuotaError extends TerminalError {
    reason = "the quota is used up";
  }
  expect(describeFailure(new QuotaError("Full")).reason).toBe("ReconcileFailed");
});
