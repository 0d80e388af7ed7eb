import { defineExternal } from "keelson";
import { expect } from "vitest";
import { controlled } from "./controlled.ts";
import { Widget } from "./widget.ts";
import { eventually } from "./world.ts";

/** A system that assigns its own IDs. `before` and `after` hold a test's code around each operation. */
export function recordSystem({ lagMs = 0 } = {}) {
  const records = new Map();
  const calls = [];
  const before = {};
  const after = {};
  let made = 0;
  const visible = (record) =>
    record && record.at + lagMs <= performance.now() ? { ...record } : undefined;
  const around =
    (operation, effect) =>
    async (...given) => {
      calls.push({ operation, at: performance.now(), owner: given.at(-1).owner.metadata.name });
      await before[operation]?.(...given);
      const result = effect(...given);
      await after[operation]?.(...given);
      return result;
    };
  const add = (fields) => {
    const record = { ...fields, id: `id-${++made}`, at: performance.now() };
    records.set(record.id, record);
    return { ...record };
  };
  const handlers = {
    create: around("create", (desired, { token }) => add({ ...desired, token })),
    get: around("get", (id) => visible(records.get(id))),
    update: around("update", ({ id }, desired) => ({ ...Object.assign(records.get(id), desired) })),
    delete: around("delete", (id) => records.get(id)?.isSlow || records.delete(id)),
    recover: around("recover", ({ token }) =>
      visible([...records.values()].find((record) => record.token === token)),
    ),
  };
  return {
    records,
    before,
    after,
    add,
    calls: (...operations) => calls.filter(({ operation }) => operations.includes(operation)),
    ids: () => [...records.keys()],
    values: () => [...records.values()].map(({ value }) => value),
    type: (options) =>
      defineExternal({ name: "example.com/record", ...handlers, visibleWithinMs: 300, ...options }),
  };
}

/** Each Widget has as many records as its size, with its text as their value. */
export const withRecords = (type, options) => ({
  owns: [type],
  manageReady: true,
  async reconcile({ spec }, ctx) {
    for (let index = 0; index < spec.size; index++)
      await ctx.manage(type, { value: spec.text ?? "first" }, { key: `r${index}`, ...options });
    await ctx.prune(type);
  },
});

export const runRecords = (w, type, options) => controlled(w, withRecords(type, options));

/** Waits for the condition Ready of the Widget's present generation, and gives it. */
export const readyIs = (w, expected, key = w.key("a")) =>
  eventually(async () => {
    const { metadata, status } = await w.admin.get(Widget, key);
    const ready = status?.conditions?.find(({ type }) => type === "Ready");
    expect(ready).toMatchObject({ observedGeneration: metadata.generation, ...expected });
    return ready;
  });

export const isReady = (w, key) => readyIs(w, { status: "True" }, key);

export async function deleted(w, key = w.key("a")) {
  await w.admin.delete(Widget, key);
  await eventually(async () => expect(await w.admin.get(Widget, key)).toBeUndefined());
}

export const once = (act) => {
  let isDone = false;
  return (...given) => {
    if (isDone) return undefined;
    isDone = true;
    return act(...given);
  };
};

export const loseResponse = () => once(() => Promise.reject(new Error("socket hang up")));
