import { expect, test } from "vitest";
import { checkJqFilters } from "../../../src/jq/thread.ts";

test("a wrong filter is named, also if its worker has ended before this thread looks", async () => {
  const checks = Array.from({ length: 3 }, () => checkJqFilters([{ filter: ".[", user: "a" }]));
  const outcomes = Promise.allSettled(checks);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2_000);
  for (const { reason } of await outcomes)
    expect(reason.message).toContain("monitor a is not valid");
});
