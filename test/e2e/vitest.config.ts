import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";
import common from "../../vitest.config.ts";

/** Its thousands of Pods slow the whole cluster down. */
class MemoryLast extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) => Number(moduleId.endsWith("memory.test.ts"));
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  resolve: common.resolve,
  test: {
    env: common.test.env,
    include: ["test/e2e/*.test.ts"],
    sequence: { sequencer: MemoryLast },
    globalSetup: "test/e2e/support/node.ts",
    reporters: "verbose",
    maxWorkers: 2,
    testTimeout: 900_000,
    hookTimeout: 300_000,
  },
});
