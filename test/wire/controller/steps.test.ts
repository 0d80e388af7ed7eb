import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { deleted, isReady } from "../../support/records.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const statusWrites = { resource: "widgets/status" };

test.concurrent(
  "saveStatus stores each step at once, and its writes start no run",
  async ({ w }) => {
    const seen = [];
    const { operator, runs, stored } = controlled(w, {
      triggerOn: () => true,
      async reconcile(_, ctx) {
        for (const note of ["one", "two"]) {
          ctx.setStatus({ note });
          await ctx.saveStatus();
          await ctx.saveStatus();
          seen.push((await stored("a")).status.note);
        }
        ctx.setStatus({ size: 1 });
      },
    });
    await w.widget("a");
    await w.settled(operator);
    expect(seen).toEqual(["one", "two"]);
    expect((await stored("a")).status).toMatchObject({ note: "two", size: 1 });
    expect(runs).toHaveLength(1);
    expect(w.proxy.requests(statusWrites)).toHaveLength(3);
  },
);

test.concurrent.for([
  [
    "the server refuses it",
    ({ proxy }) => proxy.inject(statusWrites, { type: "answer", code: 403 }),
    { note: "a" },
  ],
  ["the CRD lacks the field", () => {}, { unknown: "a" }],
  ["the object has gone", (w) => w.admin.delete(Widget, w.key("a")), { note: "a" }],
])("saveStatus rejects if %s", async ([, spoil, status], { w }) => {
  const outcomes = [];
  controlled(w, {
    async reconcile(_, ctx) {
      await spoil(w);
      ctx.setStatus(status);
      outcomes.push(...(await Promise.allSettled([ctx.saveStatus()])));
    },
  });
  await w.widget("a");
  await eventually(() => expect(outcomes[0]?.status).toBe("rejected"));
});

test.concurrent(
  "paused holds reconcile and cleanUp, and leaves Ready and observedGeneration alone",
  async ({ w }) => {
    let cleanUps = 0;
    const { operator, runs, stored } = controlled(w, {
      manageReady: true,
      paused: ({ metadata }) => metadata.annotations?.paused === "true",
      finalizer: { name: "example.com/f", cleanUp: () => void (cleanUps += 1) },
    });
    const pause = async (paused) => {
      await w.edit(Widget, "a", { metadata: { annotations: { paused } } });
      await w.settled(operator);
    };
    await w.widget("a");
    const ready = await isReady(w);
    await pause("true");
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await w.settled(operator);
    expect(runs).toHaveLength(1);
    expect((await stored("a")).status).toMatchObject({
      observedGeneration: 1,
      conditions: expect.arrayContaining([
        ready,
        expect.objectContaining({ type: "Paused", status: "True" }),
      ]),
    });

    await pause(null);
    await isReady(w);
    expect((await stored("a")).status.conditions).toContainEqual(
      expect.objectContaining({ type: "Paused", status: "False" }),
    );
    await pause("true");
    await w.admin.delete(Widget, w.key("a"));
    await w.settled(operator);
    expect(cleanUps).toBe(0);
    await pause(null);
    await deleted(w);
    expect(cleanUps).toBe(1);
  },
);
