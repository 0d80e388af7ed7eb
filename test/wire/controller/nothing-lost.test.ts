import { createOperator, defineKind, runAsLeader } from "keelson";
import { ConfigMap, Lease } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { z } from "zod";
import { deferred } from "../../../src/base/waiting.ts";
import { startWebhook } from "../../support/admission.ts";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent("a child survives an orphaning delete that comes during a run", async ({ w }) => {
  await w.widget("a");
  const paused = deferred();
  const resumed = deferred();
  const { operator, stored } = controlled(w, {
    owns: [ConfigMap],
    async reconcile({ spec }, ctx) {
      if (spec.text) {
        paused.resolve();
        await resumed.promise;
      }
      await ctx.apply(ConfigMap, { metadata: { name: "data" }, data: { a: "1" } }, { adopt: true });
    },
  });
  await w.settled(operator);
  await w.edit(Widget, "a", { spec: { text: "again" } });
  await paused.promise;
  await w.admin.delete(Widget, w.key("a"), { propagationPolicy: "Orphan" });
  await eventually(async () => expect(await stored("a")).toBeUndefined());
  resumed.resolve();
  await w.settled(operator);
  const child = await w.admin.get(ConfigMap, w.key("data"));
  expect([child.data, child.metadata.ownerReferences]).toEqual([{ a: "1" }, undefined]);
  expect(w.logs.problems()).toEqual([]);
});

test.concurrent(
  "an operator on the client of runAsLeader writes nothing once the Lease is lost",
  async ({ w }) => {
    await w.widget("a");
    const running = deferred();
    const outcome = deferred();
    const timing = { leaseDurationMs: 9_000, renewDeadlineMs: 6_000, retryPeriodMs: 200 };
    const leading = runAsLeader(
      { client: w.client, name: "lock", logger: w.logs.logger, ...timing },
      async ({ client, signal }) => {
        const operator = createOperator({
          name: "test",
          namespaces: [w.ns],
          client,
          logger: w.logs.logger,
        });
        operator.controller(Widget, {
          async reconcile(_widget, ctx) {
            running.resolve();
            await eventually(() => expect(signal.aborted).toBe(true));
            await ctx.client
              .create(ConfigMap, { metadata: w.key("late") })
              .then(outcome.resolve, outcome.resolve);
          },
        });
        const { stop } = w.run(operator);
        await outcome.promise;
        await stop();
      },
    ).catch((error) => error);
    await running.promise;
    await w.edit(Lease, "lock", { spec: { holderIdentity: "other" } });
    expect(await outcome.promise).toBeInstanceOf(Error);
    expect((await leading).name).toBe("LeadershipLostError");
    expect(w.proxy.requests({ verb: "create", resource: "configmaps" })).toEqual([]);
  },
);

test.concurrent(
  "cleanUp runs when a slow DELETE ignores the finalizer that was added meanwhile",
  async ({ w }) => {
    await w.widget("a");
    const held = deferred();
    const allowed = deferred();
    const cleaned = [];
    w.defer(
      await startWebhook(w.admin, {
        ...w.plane,
        namespace: w.ns,
        kind: Widget,
        operations: ["DELETE"],
        hold: () => {
          held.resolve();
          return allowed.promise;
        },
        probe: () => w.admin.delete(Widget, w.key("a"), { dryRun: true }),
      }),
    );
    const deleting = w.admin.delete(Widget, w.key("a"));
    await held.promise;
    const cleanUp = ({ metadata }) => {
      if (cleaned.push(metadata.name) === 1) throw new Error("not yet");
    };
    const { operator, runs, stored } = controlled(w, {
      finalizer: { name: "example.com/ours", cleanUp },
    });
    await w.settled(operator);
    expect(runs).toHaveLength(1);
    allowed.resolve();
    await deleting;
    expect(await stored("a")).toBeUndefined();
    await eventually(() => expect(cleaned).toEqual(["a", "a"]));
  },
);

test.concurrent(
  "a status field that changed since the run read it is not overwritten",
  async ({ w }) => {
    const Thing = uniqueResource(z.object({}), {
      status: z.object({ parts: z.record(z.string(), z.string()) }),
    });
    await installCrds(w.admin, [Thing]);
    await w.admin.create(Thing, { metadata: w.key("a"), spec: {} });
    const operator = w.operator();
    operator.controller(Thing, {
      async reconcile({ status }, ctx) {
        await w.admin.patch(Thing, w.key("a"), {
          merge: { status: { parts: { theirs: "y" } } },
          subresource: "status",
        });
        ctx.setStatus({ parts: { ...status?.parts, ours: "x" } });
      },
    });
    w.run(operator);
    await eventually(async () =>
      expect((await w.admin.get(Thing, w.key("a"))).status?.parts).toEqual({
        ours: "x",
        theirs: "y",
      }),
    );
  },
);

test.concurrent("two controllers of one kind prune only their own children", async ({ w }) => {
  const { metadata } = await w.widget("a");
  const owner = {
    apiVersion: Widget.apiVersion,
    kind: "Widget",
    name: "a",
    uid: metadata.uid,
    controller: true,
  };
  await w.map("by-hand", {}, { ownerReferences: [owner] });
  const operator = w.operator();
  for (const name of ["one", "two"])
    operator.controller(Widget, {
      name,
      owns: [ConfigMap],
      async reconcile({ spec }, ctx) {
        await ctx.apply(ConfigMap, { metadata: { name: `${name}-${spec.size}` } });
        await ctx.prune(ConfigMap);
      },
    });
  w.run(operator);
  await w.settled(operator);
  await w.edit(Widget, "a", { spec: { size: 2 } });
  await w.settled(operator);
  const maps = await w.admin.list(ConfigMap, {
    namespace: w.ns,
    fields: "metadata.name!=kube-root-ca.crt",
  });
  expect(maps.map((map) => map.metadata.name)).toEqual(["by-hand", "one-2", "two-2"]);
  await w.settled(operator);
  expect(w.proxy.requests({ verb: "delete" })).toHaveLength(2);
});

test.concurrent(
  "an integer that JavaScript has rounded is refused in any write, and a large float is not",
  async ({ w }) => {
    const Loose = uniqueResource(z.looseObject({}));
    await installCrds(w.admin, [Loose]);
    const Thing = defineKind({
      apiVersion: Loose.apiVersion,
      kind: "Thing",
      plural: "things",
      scope: "Namespaced",
    });
    await w.kubectl(["create", "-n", w.ns, "-f", "-"], {
      input: `{"apiVersion":"${Thing.apiVersion}","kind":"Thing","metadata":{"name":"a"},"spec":{"n":9007199254740993}}`,
    });
    const float = await w.admin.create(Thing, { metadata: w.key("float"), spec: { n: 6.02e23 } });
    expect((await w.admin.update(Thing, float)).spec.n).toBe(6.02e23);
    const operator = w.operator();
    operator.controller(Thing, {
      owns: [Thing],
      async reconcile({ metadata, spec }, ctx) {
        if (metadata.name === "a") await ctx.apply(Thing, { metadata: { name: "copy" }, spec });
      },
    });
    w.run(operator);
    await w.settled(operator);
    expect((await w.events()).map(({ message }) => message).join()).toMatch(/spec\.n/);
    expect(await w.admin.get(Thing, w.key("copy"))).toBeUndefined();
  },
);
