import { ConfigMap, Namespace, ResourceQuota } from "keelson/kinds";
import { expect } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { startWebhook } from "../../support/admission.ts";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

test.concurrent(
  "a run that changes nothing sends nothing, where the server rewrites values too; drift is repaired",
  async ({ w }) => {
    await w.widget("a");
    const { operator, runs, handle } = controlled(w, {
      owns: [ResourceQuota],
      async reconcile(_widget, ctx) {
        await ctx.apply(ResourceQuota, {
          metadata: { name: "quota" },
          spec: { hard: { cpu: "2000m" } },
        });
        ctx.setStatus({ detail: { a: "the server adds b" } });
      },
    });
    await w.settled(operator);
    const writes = w.proxy.requests(isWrite).length;
    const reads = w.proxy.requests({ verb: "get" }).length;
    handle.enqueue(w.key("a"));
    await w.settled(operator);
    await w.admin.patch(ResourceQuota, w.key("quota"), {
      subresource: "status",
      merge: { status: { used: { cpu: "1" } } },
    });
    await w.settled(operator);
    expect(runs.map(({ triggers }) => triggers[0].type)).toEqual(["start", "enqueued", "owned"]);
    expect([w.proxy.requests(isWrite).length, w.proxy.requests({ verb: "get" }).length]).toEqual([
      writes,
      reads,
    ]);

    await w.edit(ResourceQuota, "quota", { spec: { hard: { cpu: "9" } } });
    await w.settled(operator);
    expect((await w.admin.get(ResourceQuota, w.key("quota"))).spec.hard).toEqual({ cpu: "2" });
    const { metadata } = await w.admin.get(ResourceQuota, w.key("quota"));
    expect(metadata.managedFields.map(({ manager }) => manager)).toContain("test/widget");
    expect(metadata.ownerReferences).toMatchObject([
      { kind: "Widget", name: "a", controller: true, blockOwnerDeletion: true },
    ]);
  },
);

test.concurrent(
  "apply takes over nothing that is not ours, even what the cache has not seen",
  async ({ w }) => {
    const other = await w.widget("other", { size: 2 });
    await w.widget("a");
    for (const name of ["foreign", "adopted"]) await w.map(name);
    await w.map(
      "controlled",
      {},
      {
        ownerReferences: [
          {
            apiVersion: other.apiVersion,
            kind: "Widget",
            name: "other",
            uid: other.metadata.uid,
            controller: true,
          },
        ],
      },
    );
    const outcomes = deferred();
    controlled(w, {
      owns: [ConfigMap, Namespace],
      async reconcile({ spec }, { apply }) {
        if (spec.size === 2) return;
        w.proxy.inject({ verb: "watch" }, { type: "hold" });
        w.proxy.freeze({ verb: "watch" });
        await w.map("unseen");
        const attempt = (metadata, options, kind = ConfigMap) =>
          apply(kind, { metadata }, options).then(() => "applied", String);
        outcomes.resolve(
          await Promise.all([
            attempt({ name: "foreign" }),
            attempt({ name: "unseen" }),
            attempt({ name: "controlled" }, { adopt: true }),
            attempt({ name: "a", namespace: "default" }),
            attempt({ name: "a" }, {}, Namespace),
            attempt({ name: "adopted" }, { adopt: true }),
          ]),
        );
      },
    });
    expect(await outcomes.promise).toEqual(
      [
        /not ours/,
        /not ours/,
        /Widget other .* controls it/,
        /only within its own namespace/,
        /cannot own Namespace/,
        /^applied$/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
    const maps = await w.admin.list(ConfigMap, { namespace: w.ns });
    expect(
      maps.map(({ metadata }) => `${metadata.name} ${metadata.ownerReferences?.[0].name}`),
    ).toEqual(["adopted a", "controlled other", "foreign undefined", "unseen undefined"]);
  },
);

test.concurrent(
  "a child that loses its cache's label gets it back, and prune deletes only unwanted children",
  async ({ w }) => {
    await w.widget("a", { size: 3 });
    const labels = { managed: "yes" };
    await w.map("foreign", {}, { labels });
    const { operator, runs } = controlled(w, {
      owns: [{ kind: ConfigMap, labels }],
      async reconcile({ spec }, ctx) {
        if (spec.size === 0) return;
        for (let index = 0; index < spec.size; index++)
          await ctx.apply(ConfigMap, { metadata: { name: `c${index}`, labels } });
        await ctx.prune(ConfigMap);
      },
    });
    const expectMaps = async (names) => {
      await w.settled(operator);
      expect(
        (await w.admin.list(ConfigMap, { namespace: w.ns, labels })).map(
          ({ metadata }) => metadata.name,
        ),
      ).toEqual(names);
    };
    await w.settled(operator);
    await w.edit(ConfigMap, "c0", { metadata: { labels: null } });
    await expectMaps(["c0", "c1", "c2", "foreign"]);
    await w.settled(operator);
    expect(runs.length).toBeLessThanOrEqual(3);
    await w.edit(Widget, "a", { spec: { size: 0 } });
    await w.settled(operator);
    expect(runs.at(-1).spec.size).toBe(0);
    await expectMaps(["c0", "c1", "c2", "foreign"]);
    await w.edit(Widget, "a", { spec: { size: 1 } });
    await expectMaps(["c0", "foreign"]);
  },
);

test.concurrent(
  "an owner runs as soon as the object in its way goes, and prunes a child that its cache never held",
  async ({ w }) => {
    await w.widget("a");
    const labels = { managed: "yes" };
    const strip = ({ metadata }) =>
      metadata.ownerReferences ? [{ op: "remove", path: "/metadata/labels" }] : [];
    await w.map("child", {}, { labels });
    w.defer(
      await startWebhook(w.admin, {
        ...w.plane,
        namespace: w.ns,
        kind: ConfigMap,
        operations: ["CREATE"],
        mutate: strip,
        probe: () => w.admin.create(ConfigMap, { metadata: w.key("probe") }, { dryRun: true }),
      }),
    );
    const { operator } = controlled(w, {
      owns: [{ kind: ConfigMap, labels }],
      backoff: { initialMs: 1e6, maxMs: 1e6 },
      reconcile: async ({ spec }, ctx) => {
        await (spec.size === 1
          ? ctx.apply(ConfigMap, { metadata: { name: "child" } })
          : ctx.prune(ConfigMap));
      },
    });
    await eventually(() =>
      expect(operator.inspect().controllers[0].lastError).toBe("OwnershipError"),
    );
    await w.admin.delete(ConfigMap, w.key("child"));
    await eventually(async () =>
      expect(await w.admin.get(ConfigMap, w.key("child"))).toBeDefined(),
    );
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await eventually(async () =>
      expect(await w.admin.get(ConfigMap, w.key("child"))).toBeUndefined(),
    );
  },
);

test.concurrent("a child gets the labels by which owns selects it", async ({ w }) => {
  await w.widget("a");
  const { operator } = controlled(w, {
    owns: [{ kind: ConfigMap, labels: { managed: "yes" } }],
    async reconcile(_widget, ctx) {
      if ((await ctx.list(ConfigMap, { owned: true })).length === 0)
        await ctx.create(ConfigMap, { metadata: { generateName: "created-" } });
      await ctx.ensure(ConfigMap, { metadata: { name: "ensured" } });
      await ctx.apply(ConfigMap, {
        metadata: { name: "applied", labels: { a: "1" } },
        data: { a: "1" },
      });
    },
  });
  await w.settled(operator);
  await w.edit(ConfigMap, "applied", { data: { a: "edited" } });
  await w.settled(operator);
  expect((await w.admin.get(ConfigMap, w.key("applied"))).data).toEqual({ a: "1" });
  expect(
    (await w.admin.list(ConfigMap, { namespace: w.ns })).map(({ metadata }) => metadata.labels),
  ).toEqual([{ a: "1", managed: "yes" }, { managed: "yes" }, { managed: "yes" }]);
});

test.concurrent.for([
  ["tier in (a,b)", undefined],
  ["tier=a", { tier: "b" }],
])("a child that %s cannot select is refused", async ([selector, labels], { w }) => {
  await w.widget("a");
  const { operator } = controlled(w, {
    owns: [{ kind: ConfigMap, labels: selector }],
    async reconcile(_widget, ctx) {
      await ctx.apply(ConfigMap, { metadata: { name: "child", labels } });
    },
  });
  await w.settled(operator);
  expect(w.logs.problems()[0]?.err.message).toMatch(/by which owns selects/);
  expect(await w.admin.get(ConfigMap, w.key("child"))).toBeUndefined();
});
