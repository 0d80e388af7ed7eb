import fc from "fast-check";
import { expect, test } from "vitest";
import { backoffDelay } from "../../../src/base/index.ts";
import {
  afterFailure,
  afterRestoreCheck,
  afterWatchEnd,
  initialState,
  nextRequest,
} from "../../../src/cache/list-watch-state.ts";
import { check } from "../../support/property.ts";
import { apiError } from "../../support/scripted-source.ts";

const watching = { ...initialState, resourceVersion: "7" };

test.for([
  // Code, reason, whether the watch had opened, earlier state; the next request, longest backoff, report.
  [410, "Expired", true, {}, "streaming-list", 30_000, "ignore"],
  [410, "Expired", true, { failures: 2, canStream: false }, "paged-list", 30_000, "unhealthy"],
  [0, "Unreachable", true, {}, "check-for-restore", 5_000, "ignore"],
  [0, "Unreachable", true, { failures: 1 }, "check-for-restore", 5_000, "unhealthy"],
  [
    0,
    "Unreachable",
    false,
    { failures: 1, failingSince: 9_001 },
    "check-for-restore",
    5_000,
    "unhealthy",
  ],
  [
    0,
    "Unreachable",
    false,
    { failures: 1, failingSince: 9_000 },
    "streaming-list",
    5_000,
    "unhealthy",
  ],
  [0, "Timeout", true, {}, "check-for-restore", 5_000, "maybe-idle"],
  [0, "Timeout", true, { silences: 1 }, "check-for-restore", 5_000, "unhealthy"],
  [0, "BadResponse", true, {}, "streaming-list", 30_000, "unhealthy"],
  [429, "TooManyRequests", false, { failures: 9 }, "watch", 5_000, "unhealthy"],
  [403, "Forbidden", false, { failures: 9 }, "watch", 5_000, "unhealthy"],
  [404, "KindNotServed", false, {}, "streaming-list", 5_000, "unhealthy"],
  [500, "InternalError", true, { failures: 1 }, "watch", 5_000, "unhealthy"],
  [500, "InternalError", true, { failures: 2 }, "streaming-list", 30_000, "unhealthy"],
  [503, "ServiceUnavailable", false, {}, "check-for-restore", 5_000, "unhealthy"],
  [504, "Timeout", true, {}, "streaming-list", 30_000, "unhealthy"],
])(
  "after %i %s (opened: %s) in the state %j comes a %s",
  ([code, reason, hadOpened, earlier, ...expected]) => {
    const failed = { error: apiError(code, reason), hadOpened, now: 10_000 };
    const { state, backoff, report } = afterFailure({ ...watching, ...earlier }, failed);
    expect([nextRequest(state), backoff.maxMs, report]).toEqual(expected);
  },
);

test.for([
  ["6", "streaming-list"],
  ["7", "watch"],
  ["10", "watch"],
  ["opaque", "watch"],
])(
  "when a watch from 7 ended early and the server is at %s, next comes a %s",
  ([newest, expected]) => {
    const ended = afterWatchEnd(watching, { wasEarly: true });
    expect([nextRequest(ended), nextRequest(afterRestoreCheck(ended, newest))]).toEqual([
      "check-for-restore",
      expected,
    ]);
  },
);

test.for([
  [410, "Expired"],
  [429, "TooManyRequests"],
  [504, "Timeout"],
])(
  "after an outage, the delay for a %i starts at its shortest, and then grows",
  ([code, reason]) => {
    let state = watching;
    const fail = (error, now) => {
      const next = afterFailure(state, { error, hadOpened: false, now });
      state = next.state;
      return backoffDelay(next.attempts, { ...next.backoff, random: () => 0 });
    };
    for (let now = 0; now < 20_000;) now += fail(apiError(0, "Unreachable"), now);

    const delays = [1, 2, 3].map(() => fail(apiError(code, reason), 30_000));
    expect(delays).toEqual([200, 400, 800]);
  },
);

test("whatever fails, no watch resumes blindly after a broken connection, and lasting trouble is reported", async () => {
  const failure = fc.record({
    error: fc
      .constantFrom(
        [0, "Unreachable"],
        [0, "Timeout"],
        [0, "BadResponse"],
        [403, "Forbidden"],
        [410, "Expired"],
        [429, "TooManyRequests"],
        [500, "InternalError"],
        [503, "ServiceUnavailable"],
      )
      .map((args) => apiError(...args)),
    hadOpened: fc.boolean(),
    afterMs: fc.nat(2_000),
  });
  await check(
    fc.property(fc.array(failure, { maxLength: 12 }), (failures) => {
      let state = watching;
      let now = 0;
      let mayResume = true;
      let unreported = 0;
      for (const { error, hadOpened, afterMs } of failures) {
        const failed = {
          error,
          hadOpened,
          now: (now += afterMs),
        };
        const next = afterFailure(Object.freeze(state), failed);
        mayResume &&= error.code !== 0 && error.code !== 410;
        unreported += Number(next.report !== "unhealthy");
        if (!mayResume) expect(nextRequest(next.state)).not.toBe("watch");
        expect([undefined, state.resourceVersion]).toContain(next.state.resourceVersion);
        expect(next.state.failures).toBe(state.failures + 1);
        state = next.state;
      }
      expect(unreported).toBeLessThanOrEqual(3);
    }),
    500,
  );
});
