import { ConfigMap, Deployment, Namespace } from "keelson/kinds";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { eventually, test } from "../../support/world.ts";

const hostile = new Proxy(
  {},
  {
    get() {
      throw new Error("trap");
    },
    getPrototypeOf() {
      throw new Error("trap");
    },
  },
);

test.concurrent.for([
  ["an error whose message is null", () => Object.assign(new Error(), { message: null })],
  ["an object without a prototype", () => Object.create(null)],
  ["undefined", () => undefined],
  ["a symbol", () => Symbol("s")],
  ["an object that throws when it is looked at", () => hostile],
])("throwing %s gives a log line, an Event and a retry", async ([, make], { w }) => {
  await w.widget("a");
  const { runs } = controlled(w, {
    reconcile() {
      throw make();
    },
  });
  await eventually(async () => expect(await w.events()).toMatchObject([{ type: "Warning" }]));
  expect(w.logs.problems()[0].level).toBe("error");
  await eventually(() => expect(runs.length).toBeGreaterThan(1));
});

test.concurrent("slips in a reconciler are named", async ({ w }) => {
  await w.widget("a");
  let kept, listing;
  const { operator } = controlled(w, {
    reads: [ConfigMap],
    async reconcile(_widget, ctx) {
      kept = ctx;
      listing = await (async () => ctx.list(ConfigMap, { namespace: "*" }))().catch(
        (error) => error,
      );
      return { requeueAfter: 100 };
    },
  });
  await w.settled(operator);
  kept.setStatus({ note: "late" });
  expect(listing.message).toMatch(/allNamespaces/);
  expect(w.logs.problems().map(({ msg }) => msg)).toEqual([
    expect.stringMatching(/requeueAfterMs/),
    expect.stringMatching(/setStatus|status/),
  ]);
});

test.concurrent("after a patch of the scale, the cache gives the Deployment", async ({ w }) => {
  const labels = { app: "a" };
  await w.admin.create(Deployment, {
    metadata: w.key("web"),
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: "a", image: "a" }] } },
    },
  });
  await w.widget("a");
  const seen = [];
  const { operator } = controlled(w, {
    reads: [Deployment],
    async reconcile(_widget, ctx) {
      await ctx.client.patch(Deployment, w.key("web"), {
        merge: { spec: { replicas: 3 } },
        subresource: "scale",
      });
      seen.push((await ctx.get(Deployment, w.key("web"))).spec);
    },
  });
  await w.settled(operator);
  expect(seen[0]).toMatchObject({ replicas: 3, template: { metadata: { labels } } });
});

test.concurrent(
  "the log is quiet while a namespace with owners in it is deleted",
  async ({ w }) => {
    await w.widget("a");
    const { operator, runs } = controlled(w, {
      owns: [ConfigMap],
      async reconcile(_widget, ctx) {
        await w.admin.delete(Namespace, { name: w.ns }).catch(() => {});
        // Admission learns of the deletion a moment later.
        await eventually(() =>
          expect(
            w.admin.create(ConfigMap, { metadata: w.key("x") }, { dryRun: true }),
          ).rejects.toThrow(/terminated/),
        );
        await ctx.apply(ConfigMap, { metadata: { name: "child" } });
      },
    });
    await eventually(() => expect(runs).not.toEqual([]));
    await w.settled(operator);
    expect(w.proxy.requests({ verb: "patch", resource: "configmaps" })).not.toEqual([]);
    expect(w.logs.problems()).toEqual([]);
  },
);
