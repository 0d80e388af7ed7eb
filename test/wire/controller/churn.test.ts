import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { script } from "../../support/processes.ts";
import { eventually, test, times } from "../../support/world.ts";

// `unit/operator/churn` has the same at a size at which a leak of memory would show.
test("after 10 cuts while objects came and went, no socket or timer has piled up", async ({
  w,
}) => {
  const program = `import { createOperator } from "keelson";
    import { ConfigMap } from "keelson/kinds";
    const operator = createOperator({ name: "a", namespaces: ["${w.ns}"], logLevel: "silent" });
    operator.controller(ConfigMap, { async reconcile({ metadata }, ctx) {
      await ctx.get(ConfigMap, { name: "for-" + metadata.name });
      return { requeueAfterMs: 1e6 };
    } });
    void operator.run();
    process.stdin.on("data", () => {
      gc();
      const { controllers: [{ state, stateSize } = {}], isReady } = operator.inspect();
      const resources = process.getActiveResourcesInfo().filter((type) => /TCP|Timeout/.test(type)).length;
      console.log(JSON.stringify({ state, isReady, stateSize, resources, heap: process.memoryUsage().heapUsed }));
    });`;
  const run = w.launch(script(program, "--expose-gc"), {
    env: { KUBECONFIG: w.proxy.kubeconfigPath },
  });
  const atRest = async () => {
    const count = run.json().length;
    run.child.stdin.write("\n");
    const reading = await eventually(() => run.json()[count] ?? expect.unreachable(run.stderr));
    expect([reading, w.proxy.open().length]).toMatchObject([
      { state: "running", isReady: true, stateSize: 0 },
      1,
    ]);
    return reading;
  };
  const before = await eventually(atRest);
  for (let round = 0; round < 10; round++) {
    await times(10, (index) =>
      w.admin.create(ConfigMap, { metadata: w.key(`m-${round}-${index}`) }),
    );
    await eventually(() => expect(w.proxy.open({ verb: "watch" })).toHaveLength(1));
    await w.admin.deleteAll(ConfigMap, { namespace: w.ns, labels: {} });
    w.proxy.cut();
  }
  await eventually(async () => {
    const after = await atRest();
    expect(after.resources).toBeLessThanOrEqual(before.resources);
    expect(after.heap - before.heap).toBeLessThan(4e6);
  });
  await eventually(() => expect(w.proxy.requests({ verb: "watch" }).length).toBeGreaterThan(10));
});
