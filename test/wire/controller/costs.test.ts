import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { script } from "../../support/processes.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "readers share an unchanged object, which goes back to bytes when none holds it",
  async ({ w }) => {
    await w.map("a", { text: "1" });
    const program = `import { setImmediate as nextTurn } from "node:timers/promises";
    import { createOperator } from "keelson";
    import { ConfigMap } from "keelson/kinds";
    const operator = createOperator({ name: "a", namespaces: ["${w.ns}"], logLevel: "silent" });
    await operator.controller(ConfigMap, { async reconcile(_map, ctx) {
      const read = async () => {
        const [got, [listed]] = [await ctx.get(ConfigMap, { name: "a" }), await ctx.list(ConfigMap)];
        return [new WeakRef(got), got === listed];
      };
      const [weak, isShared] = await read();
      await nextTurn();
      gc();
      console.log(isShared, weak.deref(), (await ctx.get(ConfigMap, { name: "a" })).data.text);
      process.exit();
    } });
    await operator.run();`;
    expect((await w.launch(script(program, "--expose-gc")).ended).stdout).toBe(
      "true undefined 1\n",
    );
  },
);

test.concurrent(
  "a run that only reads the cache lets the event loop turn, and so times out",
  async ({ w }) => {
    await w.widget("a");
    controlled(w, {
      reads: [ConfigMap],
      timeoutMs: 100,
      async reconcile(_widget, ctx) {
        for (;;) await ctx.get(ConfigMap, { name: "a" });
      },
    });
    await eventually(async () => expect((await w.events())[0]?.message).toMatch(/TimeoutError/));
  },
);

test.concurrent(
  "the members that are made on demand survive a spread of the context",
  async ({ w }) => {
    await w.widget("a");
    let seen;
    const { operator } = controlled(w, {
      reconcile: (_widget, ctx) => void (seen = [{ ...ctx }, ctx]),
    });
    await w.settled(operator);
    expect(seen?.[0].signal.aborted).toBe(true);
    for (const name of ["signal", "log", "events", "client"])
      expect(seen[0][name]).toBe(seen[1][name] ?? expect.unreachable(name));
  },
);
