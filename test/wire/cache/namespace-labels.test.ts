import { monitor } from "keelson";
import { ConfigMap, Namespace } from "keelson/kinds";
import { expect } from "vitest";
import { clusterOf } from "../../../src/cluster/cluster.ts";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

/** Namespaces that each have a ConfigMap, and a monitor whose updates are replayed. */
async function tenants(w, { selected, keepObjects }) {
  const labels = { [w.ns]: "yes" };
  const wanted = new Map();
  const replayed = new Map();
  const all = new Map();
  const put = async (namespace, text) => {
    await w.map("m", { text }, { namespace, labels });
    all.set(namespace, text);
    if (wanted.has(namespace)) wanted.set(namespace, text);
  };
  const add = async (isSelected) => {
    const namespace = await w.namespace(isSelected ? labels : undefined);
    if (isSelected) wanted.set(namespace, "");
    await put(namespace, "first");
    return namespace;
  };
  const select = async (name, isSelected) => {
    await w.admin.patch(
      Namespace,
      { name },
      { merge: { metadata: { labels: { [w.ns]: isSelected ? "yes" : null } } } },
    );
    if (isSelected) wanted.set(name, all.get(name));
    else wanted.delete(name);
  };
  for (let count = 0; count < selected; count++) await add(true);
  const start = () => {
    const live = monitor(ConfigMap, {
      client: w.client,
      labels,
      namespaceLabels: labels,
      keepObjects,
      select: ({ data }) => data.text,
    });
    const done = (async () => {
      for await (const { type, item, items = [item] } of live) {
        if (type !== "snapshot")
          expect(replayed.has(item.ref.namespace), type).toBe(type !== "added");
        for (const { ref, value } of items)
          replayed[type === "deleted" ? "delete" : "set"](ref.namespace, value);
      }
    })();
    w.defer(() => {
      void live.close();
      return done;
    });
  };
  return {
    labels,
    all,
    put,
    add,
    select,
    start,
    converges: () => eventually(() => expect(replayed).toEqual(wanted)),
  };
}

const watches = (w) => w.proxy.open({ verb: "watch", resource: "configmaps" });

test.concurrent.for([true, false])(
  "beyond 16 namespaces one watch serves all, and keeps nothing of the others (keepObjects: %s)",
  async (keepObjects, { w }) => {
    const { all, put, add, select, start, converges } = await tenants(w, {
      selected: 16,
      keepObjects,
    });
    const outside = await add(false);
    start();
    await converges();
    await eventually(() => expect(watches(w)).toHaveLength(16));

    const [first, second] = all.keys();
    const lift = w.proxy.inject({ resource: "configmaps" }, { type: "hold" });
    await add(true);
    await eventually(() => expect(watches(w)).toHaveLength(1));
    await Promise.all([put(first, "meanwhile"), select(second, false)]);
    lift();
    await converges();
    const [informer] = clusterOf(w.client)
      .informers.all()
      .filter(({ filter }) => filter);
    expect([informer.store.size, informer.counts.lists]).toEqual([16, 1]);

    // Seeded steps, which race with the lists that they cause.
    const names = [first, second, outside];
    let random = 1;
    for (let step = 0; step < 60; step++) {
      random = (random * 48_271) % 0x7fffffff;
      const name = names[random % 3];
      await ((random >> 4) % 2 ? put(name, `t${step}`) : select(name, (random >> 8) % 3 > 0));
      if (step % 15 === 14) await converges();
    }
    await eventually(() => expect(watches(w)).toHaveLength(1));
    expect(informer.counts.lists).toBe(1);
  },
);

test.concurrent(
  "if the cluster-wide watch is forbidden, each namespace gets its own",
  async ({ w }) => {
    const { labels, add, start, converges } = await tenants(w, { selected: 16, keepObjects: true });
    w.proxy.inject(({ url }) => url.pathname === "/api/v1/configmaps", {
      type: "answer",
      code: 403,
    });
    start();
    await converges();
    await add(true);
    await converges();
    await eventually(() => expect(watches(w)).toHaveLength(17));
    const second = monitor(ConfigMap, { client: w.client, labels, namespaceLabels: labels });
    await eventually(() => expect(second.snapshot()).toHaveLength(17));
    await second.close();
  },
);

test.concurrent(
  "a controller runs each object once as its namespaces grow past 16, and reads those that enter",
  async ({ w }) => {
    const { labels, all, add, select } = await tenants(w, { selected: 16 });
    for (const namespace of all.keys()) await w.widget("a", {}, { namespace });
    const read = [];
    const { operator } = controlled(
      w,
      {
        namespaceLabels: labels,
        reads: [ConfigMap],
        async reconcile({ metadata }, ctx) {
          read.push([metadata.namespace, (await ctx.get(ConfigMap, { name: "m" }))?.data.text]);
        },
      },
      { namespaces: undefined },
    );
    await w.settled(operator);
    expect(read).toHaveLength(16);
    const late = [await add(false), await add(false)];
    for (const namespace of late) {
      await w.widget("a", {}, { namespace });
      await select(namespace, true);
      await eventually(() => expect(read).toContainEqual([namespace, "first"]));
    }
    expect(
      read.filter(([namespace, text]) => !late.includes(namespace) || text !== "first"),
    ).toHaveLength(16);
    await eventually(() =>
      expect(w.proxy.open({ verb: "watch", resource: Widget.plural })).toHaveLength(1),
    );
  },
);
