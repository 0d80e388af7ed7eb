import { monitor } from "keelson";
import { expect } from "vitest";
import { eventually } from "./world.ts";

/** Consumes a monitor in the background. `lines` are its updates in short, and `state` their sum. */
export function follow(w, kind, options = {}) {
  const watching = monitor(kind, { client: w.client, namespaces: [w.ns], ...options });
  const updates = [];
  const state = new Map<string, unknown>();
  const lines: string[] = [];
  const done = (async () => {
    for await (const update of watching) {
      const { type, item, items = [item] } = update;
      updates.push(update);
      lines.push([update.cause ?? type, ...items.map(({ ref }) => ref.name)].join(" "));
      if (type === "snapshot") state.clear();
      for (const { ref, value } of items)
        state[type === "deleted" ? "delete" : "set"](ref.name, value);
    }
  })();
  done.catch(() => {});
  w.defer(() => watching.close());
  return {
    monitor: watching,
    updates,
    lines,
    state,
    done,
    expectLines: (...expected) => eventually(() => expect(lines).toEqual(expected)),
  };
}
