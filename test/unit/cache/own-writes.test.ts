import fc from "fast-check";
import { expect, test } from "vitest";
import { parseLabelSelector } from "../../../src/resource/label-selector.ts";
import { check } from "../../support/property.ts";
import { apiError } from "../../support/scripted-source.ts";
import { started } from "../../support/scripted-source.ts";

test("however late the watch, reads are at least as new as our writes, which are then forgotten", async () => {
  const step = fc.record({
    action: fc.constantFrom("put", "put", "unselect", "remove", "deliver", "relist", "cut"),
    name: fc.constantFrom("a", "b"),
    isOurs: fc.boolean(),
    seenFirst: fc.boolean(),
  });
  await check(
    fc.asyncProperty(fc.array(step, { maxLength: 30, size: "max" }), async (steps) => {
      const source = await started({ labels: parseLabelSelector({ in: "yes" }) });
      const { informer, clock } = source;
      const floor = new Map();
      const deleted = new Set();
      for (const { action, name, isOurs, seenFirst } of steps) {
        if (action === "deliver") source.deliver(1);
        else if (action === "relist" || action === "cut") {
          source.end(action === "cut" ? apiError(0, "Unreachable") : apiError(410, "Expired"));
          await clock.advance(70_000);
        } else {
          const end = isOurs ? informer.beginWrite() : undefined;
          const object =
            action === "remove"
              ? source.remove(name)
              : source.put(name, {}, { labels: { in: action === "put" ? "yes" : "no" } });
          if (seenFirst) source.deliver();
          if (end && action === "remove") deleted.add(object?.metadata.uid);
          else if (end) floor.set(name, Number(object.metadata.resourceVersion));
          end?.([
            action === "remove"
              ? { type: "gone", key: { namespace: "n", name }, uid: object?.metadata.uid }
              : { type: "stored", object },
          ]);
          if (end && action === "put")
            expect(informer.latest.get(`n/${name}`).read()).toEqual(object);
        }
        const listed = informer.latest.find({});
        expect(listed.toSorted((a, b) => a.key.localeCompare(b.key))).toEqual(
          ["n/a", "n/b"].flatMap((key) => informer.latest.get(key) ?? []),
        );
        for (const entry of listed) {
          expect(Number(entry.resourceVersion)).toBeGreaterThanOrEqual(floor.get(entry.name) ?? 0);
          expect(deleted.has(entry.uid)).toBe(false);
        }
      }
      for (let watches = 0; watches < 2; watches++) {
        source.bookmark();
        source.end();
        await clock.advance(2_000);
      }
      expect(new Set(informer.latest.find({}).map((entry) => entry.read()))).toEqual(
        new Set(source.selected()),
      );
      expect(informer.latest.size).toBe(0);
    }),
    400,
  );
});
