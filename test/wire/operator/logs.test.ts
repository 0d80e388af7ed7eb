import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { script } from "../../support/processes.ts";
import { eventually, test, times } from "../../support/world.ts";

test.concurrent("on a terminal, log lines are readable text", async ({ w }) => {
  const program = `import { createOperator } from "keelson";
    Object.assign(process.stderr, { isTTY: true, hasColors: () => false });
    const [operator, stopping] = [createOperator({ name: "test" }), new AbortController()];
    operator.task({ name: "t", run: async ({ log }) => (log.warn({ a: 1 }, "Hello"), stopping.abort()) });
    await operator.run({ signal: stopping.signal });`;
  expect((await w.launch(script(program)).ended).stderr).toMatch(
    /^\[[\d:.]+\] WARN: Hello \{"operator":"test",.*"a":1\}$/m,
  );
});

test.concurrent(
  "however many keys fail, and with whatever texts, the log is bounded and inspect has them all",
  async ({ w }) => {
    await times(150, (index) => w.widget(`w${index}`));
    const clock = new ManualClock();
    let count = 0;
    const { operator } = controlled(
      w,
      { reconcile: () => Promise.reject(new RangeError(`failure ${count++}`)) },
      { clock },
    );
    const failing = () => operator.inspect().controllers[0].failing;
    await eventually(() => expect(failing()).toHaveLength(150));
    expect(failing()).toContainEqual({
      key: `${w.ns}/w7`,
      error: "RangeError",
      failures: 1,
      isTerminal: false,
    });
    expect(w.logs.matching(/^The run failed/)).toHaveLength(100);
    await clock.advance(2_000);
    expect(w.logs.matching(/^The run failed/).slice(100)).toMatchObject([
      { otherLinesSuppressed: expect.toSatisfy((lines) => lines >= 50) },
    ]);
  },
);

test.concurrent(
  "the log-level map takes pino's levels, and a bad value stops nothing",
  async ({ w }) => {
    await w.map("logging", { level: "trace", "level.other": "loud" });
    await w.widget("a");
    const { operator } = controlled(
      w,
      { reconcile: (_widget, { log }) => log.trace("Traced") },
      { logLevelMap: { name: "logging" } },
    );
    await w.settled(operator);
    expect(w.logs.matching(/^Traced/)).toHaveLength(1);
    expect(w.logs.problems().map(({ msg }) => msg)).toEqual([
      expect.stringMatching(/level.other: "loud", which is ignored/),
    ]);
  },
);
