import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { LogLimiter } from "../../../src/base/logger.ts";

test("a repeated log line passes once a minute, with a count of the rest", async () => {
  const clock = new ManualClock();
  const limiter = new LogLimiter(clock);
  expect(["a", "a", "a", "b"].map((topic) => limiter.allow(topic))).toEqual([
    {},
    undefined,
    undefined,
    {},
  ]);
  await clock.advance(60_000);
  expect(limiter.allow("a")).toEqual({ suppressed: 2 });
});
