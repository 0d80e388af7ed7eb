import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

export const namespace = "default";

export async function until(failure, isDone) {
  for (const deadline = performance.now() + 120_000; !(await isDone()); await sleep(200))
    assert(performance.now() < deadline, failure);
}
