import { expect, vi, test } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";

test("a delay beyond Node's longest timeout is not cut short", () => {
  vi.useFakeTimers();
  const callback = vi.fn();
  systemClock.after(2 ** 32, callback);
  vi.advanceTimersByTime(2 ** 32 - 1);
  expect(callback).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  vi.useRealTimers();
  expect(callback).toHaveBeenCalledOnce();
});
