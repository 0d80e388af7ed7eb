import { randomUUID } from "node:crypto";
import { ConfigMap, Job, ResourceQuota, Secret, Service } from "keelson/kinds";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent(
  "ensure makes a password once, through a lost response and a restart, and prune spares it",
  async ({ w }) => {
    await w.widget("a");
    await w.admin.create(Secret, {
      metadata: w.key("adopted"),
      stringData: { password: "theirs" },
    });
    const seen = new Set();
    const options = {
      owns: [Secret],
      async reconcile(_widget, ctx) {
        for (const name of ["login", "adopted"]) {
          const { data } = await ctx.ensure(
            Secret,
            { metadata: { name }, stringData: { password: randomUUID() } },
            { adopt: true },
          );
          seen.add(atob(data.password));
        }
        await ctx.prune(Secret);
      },
    };
    w.proxy.inject({ verb: "patch", resource: "secrets" }, { type: "lose-reply", times: 1 });
    for (let start = 0; start < 2; start++) {
      const { operator, stop } = controlled(w, options);
      await eventually(() => expect(seen.size).toBe(2));
      await w.settled(operator);
      await stop();
    }
    const secrets = await w.admin.list(Secret, { namespace: w.ns });
    expect(new Set(secrets.map(({ data }) => atob(data.password)))).toEqual(seen);
    expect([
      seen.has("theirs"),
      ...secrets.map(({ metadata }) => metadata.ownerReferences[0].name),
    ]).toEqual([true, "a", "a"]);
  },
);

test.concurrent("delete removes a child, and refuses any other object", async ({ w }) => {
  await w.map("theirs");
  await w.widget("a");
  const results = [];
  const { operator } = controlled(w, {
    owns: [ConfigMap],
    async reconcile(_widget, ctx) {
      if (results.length > 0) return;
      await ctx.apply(ConfigMap, { metadata: { name: "ours" } });
      for (const name of ["ours", "ours", "theirs"])
        results.push(await ctx.delete(ConfigMap, { name }).catch((error) => error.name));
    },
  });
  await w.settled(operator);
  expect(results).toEqual([true, false, "OwnershipError"]);
  expect(await w.admin.get(ConfigMap, w.key("theirs"))).toBeDefined();
});

test.concurrent(
  "recreate replaces an immutable child once it has gone, and never for an invalid body",
  async ({ w }) => {
    await w.widget("a", { text: "first" });
    controlled(w, {
      owns: [ConfigMap],
      async reconcile({ spec }, ctx) {
        await ctx.apply(
          ConfigMap,
          { metadata: { name: "child" }, immutable: true, data: { [spec.text]: "1" } },
          { recreate: true },
        );
      },
    });
    const child = () => w.admin.get(ConfigMap, w.key("child"));
    const says = (reason) =>
      eventually(async () => expect(await w.events({ reason })).not.toEqual([]));
    await eventually(async () => expect((await child())?.data).toEqual({ first: "1" }));
    await w.edit(Widget, "a", { spec: { text: "not a key" } });
    await says("ReconcileFailed");
    expect(w.proxy.requests({ verb: "delete" })).toEqual([]);

    await w.edit(ConfigMap, "child", { metadata: { finalizers: ["example.com/slow"] } });
    await w.edit(Widget, "a", { spec: { text: "second" } });
    await says("RecreatingChild");
    await w.edit(ConfigMap, "child", { metadata: { finalizers: [] } });
    await eventually(async () => expect((await child())?.data).toEqual({ second: "1" }));
    expect(w.proxy.requests({ verb: "delete" })).toHaveLength(1);
  },
);

test.concurrent(
  "recreate is not held up by the node port or the quota that the old child uses",
  async ({ w }) => {
    const jobSpec = (image) => ({
      template: { spec: { restartPolicy: "Never", containers: [{ name: "a", image }] } },
    });
    const hard = { "count/jobs.batch": "1" };
    await w.widget("a", { text: "first" });
    const {
      metadata,
      spec: { ports },
    } = await w.admin.create(Service, {
      metadata: w.key("finds-a-port"),
      spec: { type: "NodePort", ports: [{ port: 80 }] },
    });
    await w.admin.delete(Service, metadata);
    controlled(w, {
      owns: [Service, Job],
      async reconcile({ spec: { text } }, ctx) {
        const name = "child";
        const recreate = true;
        await ctx.apply(
          Service,
          {
            metadata: { name },
            spec: { type: "LoadBalancer", loadBalancerClass: `example.com/${text}`, ports },
          },
          { recreate },
        );
        await ctx.apply(
          Job,
          {
            metadata: { name },
            spec: jobSpec(text),
          },
          { recreate },
        );
      },
    });
    const has = (image) =>
      eventually(
        async () =>
          expect(
            (await w.admin.get(Job, w.key("child")))?.spec.template.spec.containers[0].image,
          ).toBe(image),
        60_000,
      );
    await has("first");
    await w.admin.create(ResourceQuota, { metadata: w.key("jobs"), spec: { hard } });
    // No controller counts for quotas here.
    const count = (used) =>
      w.admin.patch(ResourceQuota, w.key("jobs"), {
        merge: { status: { hard, used: { "count/jobs.batch": used } } },
        subresource: "status",
      });
    await count("1");
    await eventually(() =>
      expect(
        w.admin.create(Job, { metadata: w.key("probe"), spec: jobSpec("a") }, { dryRun: true }),
      ).rejects.toThrow("exceeded quota"),
    );
    await w.edit(Widget, "a", { spec: { text: "second" } });
    await has(undefined);
    await count("0");
    await has("second");
  },
);
