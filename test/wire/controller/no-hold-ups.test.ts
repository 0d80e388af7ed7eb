import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "while one run has 500 applies stuck, another key's status is written",
  async ({ w }) => {
    const lift = w.proxy.inject({ verb: "patch", resource: "configmaps" }, { type: "hold" });
    await w.widget("greedy", { size: 500 });
    const { stored } = controlled(w, {
      owns: [ConfigMap],
      async reconcile({ spec }, ctx) {
        if (spec.size === 1) return ctx.setStatus({ note: "done" });
        await Promise.all(
          Array.from({ length: spec.size }, (_, index) =>
            ctx.apply(ConfigMap, { metadata: { name: `m${index}` } }),
          ),
        );
      },
    });
    await eventually(() => expect(w.proxy.open({ verb: "patch" })).toHaveLength(64));
    await w.widget("modest");
    await eventually(
      async () => expect((await stored("modest")).status?.note).toBe("done"),
      15_000,
    );
    expect(w.proxy.requests({ verb: "patch", resource: "configmaps" })).toHaveLength(64);
    lift();
  },
);

test.concurrent("a key waits out a long Retry-After, even if its object changes", async ({ w }) => {
  const clock = new ManualClock();
  const client = await w.open({ kubeconfig: w.proxy.kubeconfigPath, clock });
  const applies = { verb: "patch", resource: "configmaps" };
  w.proxy.inject(applies, {
    type: "answer",
    code: 429,
    headers: { "retry-after": "32" },
    times: 1,
  });
  await w.widget("a");
  const { operator, runs } = controlled(
    w,
    {
      owns: [ConfigMap],
      async reconcile(_widget, ctx) {
        await ctx.apply(ConfigMap, { metadata: { name: "child" } });
      },
    },
    { client, clock },
  );
  await eventually(() => expect(w.logs.problems()).not.toEqual([]));
  await w.edit(Widget, "a", { spec: { size: 2 } });
  await w.widget("b");
  await eventually(() => expect(runs.map(({ name }) => name)).toContain("b"));
  await eventually(() => expect(operator.inspect().controllers[0].running).toEqual([]));
  const runsOfA = () => runs.filter(({ name }) => name === "a").length;
  await clock.advance(31_000);
  expect(runsOfA()).toBe(1);
  await clock.advance(6_000);
  await eventually(() => expect(runsOfA()).toBeGreaterThan(1));
});

test.concurrent("requeueAfterMs: 0 waits the least delay", async ({ w }) => {
  const clock = new ManualClock();
  await w.widget("a");
  const client = await w.open({ kubeconfig: w.proxy.kubeconfigPath, clock });
  const { operator, runs } = controlled(
    w,
    { reconcile: () => ({ requeueAfterMs: 0 }) },
    { client, clock },
  );
  await w.settled(operator);
  expect(runs).toHaveLength(1);
  await clock.advance(25);
  await w.settled(operator);
  expect(runs).toHaveLength(2);
});

test.concurrent(
  "edits of a child whose owner is not selected cost next to no requests",
  async ({ w }) => {
    const { metadata } = await w.widget("other");
    const ownerReferences = [
      {
        apiVersion: Widget.apiVersion,
        kind: "Widget",
        name: "other",
        uid: metadata.uid,
        controller: true,
      },
    ];
    const { operator, runs } = controlled(w, {
      labels: { ours: "yes" },
      owns: [ConfigMap],
      finalizer: { name: "example.com/ours", cleanUp() {} },
    });
    await w.settled(operator);
    for (let edit = 0; edit < 20; edit++)
      await w.map("child", { edit: String(edit) }, { ownerReferences });
    await w.widget("ours", {}, { labels: { ours: "yes" } });
    await w.settled(operator);
    expect(runs).toHaveLength(1);
    expect(w.proxy.requests({ verb: "get", resource: "widgets" }).length).toBeLessThan(2);
  },
);
