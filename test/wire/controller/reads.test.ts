import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "what a run read runs it again: absent, entering, leaving, changed mid-run; and only while it is read",
  async ({ w }) => {
    await w.widget("a");
    let during;
    const { operator, runs } = controlled(w, {
      reads: [ConfigMap],
      async reconcile({ spec }, ctx) {
        const seen =
          spec.size === 1
            ? [
                (await ctx.get(ConfigMap, { name: "named" }))?.data.v,
                (await ctx.list(ConfigMap, { labels: "in" })).length,
              ]
            : [];
        runs.at(-1).seen = seen;
        await during?.();
      },
    });
    const expectSeen = async (seen) => {
      await w.settled(operator);
      expect(runs.at(-1)?.seen).toEqual(seen);
    };
    await expectSeen([undefined, 0]);
    during = () => {
      during = undefined;
      return w.map("named", { v: "2" });
    };
    await w.map("named", { v: "1" });
    // The second write comes through another client, and after the wait has begun.
    await eventually(() => expect(runs.at(-1).seen).toEqual(["2", 0]));
    expect(runs[1].triggers).toEqual([{ type: "read", source: `ConfigMap ${w.ns}/named` }]);
    expect(w.logs.matching(/^Reconciled/)[1].triggers).toEqual(runs[1].triggers);
    await w.map("member", {}, { labels: { in: "yes" } });
    await expectSeen(["2", 1]);
    await w.map("member");
    await expectSeen(["2", 0]);
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await expectSeen([]);
    await w.settled(operator);
    const count = runs.length;
    await w.admin.delete(ConfigMap, w.key("named"));
    await w.settled(operator);
    expect(operator.inspect().caches[1].objects).toBe(1);
    expect(runs).toHaveLength(count);
  },
);

test.concurrent(
  "with the watches frozen, reads and the next run still see every kind of write",
  async ({ w }) => {
    await w.widget("a");
    const labels = { in: "yes" };
    for (const name of ["old", "leaves", "bulk"])
      await w.map(name, {}, { labels: { ...labels, name } });
    const result = deferred();
    const seen = [];
    let thaw;
    const { operator } = controlled(w, {
      reads: [{ kind: ConfigMap, labels }],
      async reconcile({ status, spec }, { client, get, list, setStatus }) {
        if (status) return result.resolve([status.note, spec.size]);
        await eventually(() => expect(w.proxy.open({ verb: "watch" })).toHaveLength(2));
        thaw = w.proxy.freeze({ verb: "watch" });
        const note = async () => seen.push((await get(ConfigMap, { name: "new" }))?.data.v);
        const draft = (v) => ({ metadata: { ...w.key("new"), labels }, data: { v } });
        await client.create(ConfigMap, draft("created")).then(note);
        await client.update(ConfigMap, draft("updated")).then(note);
        await client
          .patch(ConfigMap, w.key("new"), { merge: { data: { v: "patched" } } })
          .then(note);
        await client.apply(ConfigMap, draft("dry"), { force: true, dryRun: true }).then(note);
        await client.delete(ConfigMap, w.key("new")).then(note);
        await client.apply(ConfigMap, draft("applied")).then(note);
        await client.delete(ConfigMap, w.key("old"));
        await client.deleteAll(ConfigMap, { namespace: w.ns, labels: "name=bulk" });
        await client.patch(ConfigMap, w.key("leaves"), { merge: { metadata: { labels: null } } });
        seen.push((await list(ConfigMap)).map(({ metadata }) => metadata.name));
        await client.setScale(Widget, w.key("a"), { replicas: 5 });
        setStatus({ note: "written" });
        return { requeueAfterMs: 0 };
      },
    });
    expect(await result.promise).toEqual(["written", 5]);
    expect(seen).toEqual([
      "created",
      "updated",
      "patched",
      "patched",
      undefined,
      "applied",
      ["new"],
    ]);
    thaw();
    await w.settled(operator);
  },
);

test.concurrent("a kind declared both narrowly and as metadata is read whole", async ({ w }) => {
  await w.widget("a");
  await w.map("plain", { v: "1" });
  const seen = deferred();
  controlled(w, {
    owns: [{ kind: ConfigMap, labels: "ours" }],
    reads: [{ kind: ConfigMap, metadataOnly: true }],
    reconcile: async (_widget, ctx) =>
      seen.resolve([await ctx.get(ConfigMap, { name: "plain" }), ...(await ctx.list(ConfigMap))]),
  });
  expect(await seen.promise).toMatchObject([{ data: { v: "1" } }, { data: { v: "1" } }]);
});
