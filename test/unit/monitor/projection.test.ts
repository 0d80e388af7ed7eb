import fc from "fast-check";
import { expect, test } from "vitest";
import { sleep } from "../../../src/base/waiting.ts";
import { Projection } from "../../../src/monitor/projection.ts";
import { check } from "../../support/property.ts";
import { apiError, scriptedInformer } from "../../support/scripted-source.ts";

function projected({ keepObjects, maxBacklog, filterMs }) {
  const evaluate = async (entries) => {
    if (filterMs) await sleep(filterMs, { clock: source.clock });
    return entries.map((entry) => ({ value: entry.read().data.value }));
  };
  const source = scriptedInformer({ project: keepObjects ? undefined : evaluate });
  const projection = new Projection({
    entries: () => [...source.informer.store.values()],
    evaluate: keepObjects ? evaluate : async (entries) => entries.map(({ projected }) => projected),
    stillExists: async () => false,
    clock: source.clock,
    onSuppressed() {},
    onProblem: expect.unreachable,
    onFailure: expect.unreachable,
    hasFilter: true,
    types: ["added", "modified", "deleted"],
    keepObjects,
    maxBacklog,
  });
  let isSynced = false;
  source.informer.listeners.add({
    onChange: (change) => isSynced && projection.accept(change),
    onState: () => !isSynced && (isSynced = source.informer.isSynced) && projection.rebuild(),
  });
  source.informer.start();
  return { source, projection };
}

test("over any changes, relists and consumer speeds, the updates add up to the server's state", async () => {
  const step = fc.record({
    action: fc.constantFrom("put", "put", "put", "remove", "deliver", "relist", "pause", "resume"),
    name: fc.constantFrom("a", "b", "c"),
    value: fc.nat(2),
    waitMs: fc.constantFrom(0, 5, 500),
  });
  const options = fc.record({
    keepObjects: fc.boolean(),
    maxBacklog: fc.constantFrom(1, 3, 100),
    filterMs: fc.constantFrom(0, 20),
    consumerMs: fc.constantFrom(0, 30, 900),
  });
  await check(
    fc.asyncProperty(
      fc.array(step, { maxLength: 40, size: "max" }),
      options,
      async (steps, how) => {
        const { source, projection } = projected(how);
        const { clock } = source;
        let replayed;
        const consuming = (async () => {
          for (;;) {
            const update = await projection.outbox.take();
            if (update === undefined) return;
            if (update.type === "snapshot")
              replayed = new Map(update.items.map(({ ref, value }) => [ref.uid, value]));
            else {
              const { ref, value } = update.item;
              // Each update follows exactly from the state before it: none is lost or repeated.
              expect(replayed.get(ref.uid)).toBe(
                { added: undefined, modified: update.previous, deleted: value }[update.type],
              );
              expect(value).not.toBe(update.previous);
              if (update.type === "deleted") replayed.delete(ref.uid);
              else replayed.set(ref.uid, value);
            }
            await sleep(how.consumerMs, { clock });
          }
        })();
        for (const { action, name, value, waitMs } of steps) {
          if (action === "put") source.put(name, { value });
          else if (action === "remove") source.remove(name);
          else if (action === "deliver") source.deliver();
          else if (action === "relist") source.end(apiError(410, "Expired"));
          else projection.outbox.setPaused(action === "pause");
          await clock.advance(waitMs);
        }
        projection.outbox.setPaused(false);
        await clock.advance(100_000);
        source.deliver();
        await clock.advance(100_000);
        projection.stop();
        await consuming;
        expect(replayed).toEqual(
          new Map(source.selected().map(({ metadata, data }) => [metadata.uid, data.value])),
        );
      },
    ),
  );
});

test("a paused monitor's backlog is bounded in bytes too", async () => {
  const { source, projection } = projected({ keepObjects: true, maxBacklog: 10_000 });
  await source.clock.advance(0);
  await projection.outbox.take();
  for (let value = 0; value < 80; value++) {
    source.put("a", { value, padding: "x".repeat(1_000_000) });
    source.deliver();
    await source.clock.advance(0);
  }
  expect(await projection.outbox.take()).toMatchObject({
    type: "snapshot",
    items: [{ value: 79 }],
  });
});
