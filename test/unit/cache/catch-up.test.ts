import fc from "fast-check";
import { expect, test } from "vitest";
import { check } from "../../support/property.ts";
import { started } from "../../support/scripted-source.ts";

const steps = fc.array(
  fc.tuple(fc.constantFrom("put", "remove", "deliver"), fc.constantFrom("a", "b", "c")),
  { maxLength: 12 },
);

test("after a catch-up, a cache never again shows anything older than the server was at the call", () =>
  check(
    fc.asyncProperty(steps, steps, async (before, after) => {
      const source = await started();
      const play = async (list) => {
        for (const [step, name] of list) {
          source[step](step === "deliver" ? 1 : name);
          await source.clock.advance(0);
          if (since) states.add(onServer());
          if (isCaughtUp) expect([...states]).toContain(cached());
        }
      };
      const text = (items) =>
        items
          .map((each) => each.resourceVersion)
          .toSorted((a, b) => a - b)
          .join();
      const onServer = () => text(source.selected().map(({ metadata }) => metadata));
      const cached = () => text([...source.informer.store.values()]);
      const states = new Set();
      let since = false;
      let isCaughtUp = false;

      await play(before);
      states.add(onServer());
      since = true;
      void source.informer.catchUp(new AbortController().signal).then(() => (isCaughtUp = true));
      await play(after);
      await source.clock.advance(1_000);
      expect(isCaughtUp).toBe(true);
      await play(Array.from({ length: 25 }, () => ["deliver"]));
      expect(cached()).toBe(onServer());
    }),
  ));
