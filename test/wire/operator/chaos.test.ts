import { expect, test } from "vitest";
import { runChaos } from "../../chaos/chaos.ts";

test(
  "two replicas, a monitor and a recorder stay correct through one of each fault",
  { timeout: 400_000 },
  async () => {
    expect(await runChaos({ seed: Number(process.env.SEED ?? 1), durationMs: 0 })).toMatchObject({
      faults: 17,
    });
  },
);
