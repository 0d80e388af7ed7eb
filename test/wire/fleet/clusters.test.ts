import { existsSync, readFileSync } from "node:fs";
import { connect } from "keelson";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { Registry } from "prom-client";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import {
  cutOff,
  eventSays,
  noteIs,
  putSecret,
  spreading,
  testWithEdge,
} from "../../support/fleet.ts";
import { deleted, readyIs } from "../../support/records.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, times } from "../../support/world.ts";

const test = testWithEdge();
const stateIs = (operator, state, timeoutMs) =>
  eventually(() => expect(operator.inspect().clusters[0]?.state).toBe(state), timeoutMs);

test.concurrent(
  "removing a Secret deletes nothing, and an owner whose Secret is back cleans up",
  async ({ w, edge }) => {
    const proxy = await edge.join();
    await w.widget("a");
    spreading(w);
    await noteIs(w, "ok");
    await w.admin.delete(Secret, w.key("edge"));
    await noteIs(w, "");
    await eventSays(w, "ChildrenKept", "as its Secret has gone");
    await eventually(() => expect(proxy.open()).toEqual([]));
    expect(await edge.map()).toBeDefined();

    await w.edit(Widget, "a", { spec: { text: "none" } });
    await edge.join();
    await edge.has(undefined);
  },
);

test.concurrent(
  "a deletion waits for an unreachable cluster, until it is back or its Secret goes",
  async ({ w, edge }) => {
    const proxy = await edge.join();
    await Promise.all([w.widget("a"), w.widget("b")]);
    const { operator } = spreading(w);
    await Promise.all([noteIs(w, "ok"), noteIs(w, "ok", "b")]);
    const waits = async (name) => {
      await noteIs(w, "ClusterUnreachable", name);
      await w.admin.delete(Widget, w.key(name));
      await readyIs(
        w,
        { message: expect.stringContaining(`the cluster ${w.ns}/edge, which is unreachable`) },
        w.key(name),
      );
    };
    const lift = cutOff(proxy);
    await waits("a");
    expect(operator.inspect().isReady).toBe(true);
    lift();
    await deleted(w);
    expect(await edge.map()).toBeUndefined();

    await noteIs(w, "ok", "b");
    cutOff(proxy);
    await waits("b");
    await w.admin.delete(Secret, w.key("edge"));
    await deleted(w, w.key("b"));
    expect(await edge.map("b")).toBeDefined();
    await eventSays(w, "ChildrenKept", `${w.ns}/edge were kept`);
  },
);

test.concurrent(
  "a Secret that leads to a different cluster is noticed, and the earlier one keeps its child",
  async ({ w, edge }) => {
    await edge.join();
    await w.widget("a");
    spreading(w);
    await noteIs(w, "ok");
    await edge.join("edge", { to: w });
    await eventually(async () => expect(await w.admin.get(ConfigMap, w.key("a"))).toBeDefined());
    await eventSays(w, "ChildrenKept", "now leads to a different cluster");
    await eventSays(w, "ClusterChanged", "different cluster");
    await deleted(w);
    expect(await edge.map()).toBeDefined();
  },
);

test.concurrent(
  "an object reaches only its namespace's clusters, and an unused cluster gets no request",
  async ({ w, edge }) => {
    const namespace = await w.namespace();
    const proxy = await edge.join("theirs", { namespace });
    await w.widget("a");
    const { operator } = spreading(w, {
      fleetOptions: { namespaces: [w.ns, namespace] },
      controller: (fleet) => ({
        async reconcile(_, ctx) {
          const lists = await Promise.all(
            [{}, { namespace }, { allNamespaces: true }].map((each) => ctx.clusters(fleet, each)),
          );
          ctx.setStatus({ note: lists.map((list) => list.map(({ name }) => name)).join("|") });
        },
      }),
    });
    await noteIs(w, `|${namespace}/theirs|${namespace}/theirs`);
    await w.settled(operator);
    expect(proxy.requests()).toEqual([]);
  },
);

test.concurrent(
  "a silent cluster is noticed within 25 s, and calls to it then fail at once",
  async ({ w, edge }) => {
    const proxy = await edge.join();
    await w.widget("a");
    const registry = new Registry();
    const outcomes = [];
    const { operator } = spreading(w, {
      metrics: { registry },
      debug: { port: 0 },
      controller: (fleet) => ({
        async reconcile(_, ctx) {
          const [cluster] = await ctx.clusters(fleet);
          const calls = [
            cluster.apply(ConfigMap, { metadata: { name: "a" } }),
            cluster.client.list(Namespace),
          ];
          outcomes.push((await Promise.allSettled(calls)).map(({ reason }) => reason?.reason));
          ctx.setStatus({ note: cluster.state });
        },
      }),
    });
    const children = async () =>
      (
        await (
          await fetch(
            `http://127.0.0.1:${operator.inspect().ports.debug}/state?controller=widget&key=${w.ns}/a`,
          )
        ).json()
      ).state.object.children.items;
    await noteIs(w, "connected");
    expect(await children()).toEqual([
      { name: `ConfigMap ${w.ns}/a`, place: `in ${w.ns}/edge`, state: "exists", message: "" },
    ]);
    const thaw = proxy.freeze();
    const lift = proxy.inject({}, { type: "hold" });
    await stateIs(operator, "unreachable", 25_000);
    await noteIs(w, "unreachable");
    expect(outcomes.at(-1)).toEqual(["ClusterUnreachable", "Unreachable"]);
    expect(await children()).toEqual([
      {
        name: `Cluster ${w.ns}/edge`,
        state: "failed",
        message: expect.stringContaining("is unreachable"),
      },
    ]);
    expect(await registry.metrics()).toContain(
      `keelson_clusters{cluster="${w.ns}/edge",state="unreachable"} 1`,
    );
    expect(w.logs.matching(/cluster is unreachable/)).toMatchObject([{ cluster: `${w.ns}/edge` }]);
    thaw();
    lift();
    await noteIs(w, "connected");
    await w.admin.delete(Secret, w.key("edge"));
    await eventually(async () => expect(await registry.metrics()).not.toContain(`${w.ns}/edge`));
  },
);

test.concurrent(
  "silent connections to the operator's own cluster are replaced within 25 s",
  async ({ w }) => {
    const { operator, runs } = controlled(w);
    await w.settled(operator);
    w.defer(w.proxy.freeze());
    await w.widget("a");
    await eventually(() => expect(runs).toHaveLength(1), 25_000);
  },
);

test.concurrent(
  "the operator's own cluster is reported within 25 s of going silent",
  async ({ w }) => {
    const { operator } = controlled(w);
    await w.settled(operator);
    const lifts = [w.proxy.freeze(), w.proxy.inject({}, { type: "hold" })];
    await eventually(
      () => expect(w.logs.matching(/API server cannot be reached/)).toHaveLength(1),
      25_000,
    );
    expect(operator.inspect().caches).toMatchObject([
      { error: expect.stringContaining("Timeout") },
    ]);
    for (const lift of lifts) lift();
    await eventually(() => expect(w.logs.matching(/responds again/)).toHaveLength(1));
  },
);

test.concurrent(
  "a cluster that holds every write costs no worker, however many owners use it",
  async ({ w, edge }) => {
    const slow = await edge.join("slow", { to: w });
    await edge.join("well");
    const lift = slow.inject({ verb: "patch" }, { type: "hold" });
    await times(50, (index) => w.widget(`w${index}`));
    spreading(w, { controller: () => ({ concurrency: 1 }) });
    // A request's timeout is 30 s.
    await eventually(
      async () => expect(await edge.admin.list(ConfigMap, { namespace: w.ns })).toHaveLength(50),
      25_000,
    );
    expect(slow.open({ verb: "patch" }).length).toBeLessThanOrEqual(32);
    lift();
    await times(50, (index) => noteIs(w, "ok,ok", `w${index}`));
  },
);

test.concurrent(
  "a bad Secret is invalid, runs nothing, and gets an Event without its values",
  async ({ w, edge }) => {
    const marker = `${w.folder}/ran`;
    const exec = {
      apiVersion: "client.authentication.k8s.io/v1",
      command: "touch",
      args: [marker, "hunter"],
    };
    const proxy = await edge.join("edge", { user: { exec } });
    await w.widget("a");
    const { operator } = spreading(w, {
      fleetOptions: { allowExec: { commands: ["touch"], namespaces: ["trusted"] } },
    });
    await noteIs(w, "ClusterInvalid");
    await eventSays(w, "ClusterInvalid", /kubeconfig:1: users\[0\].user.exec would run a command/);
    expect(JSON.stringify([await w.events(), w.logs.lines, operator.inspect()])).not.toContain(
      "hunter",
    );
    expect([existsSync(marker), proxy.requests()]).toEqual([false, []]);
    await edge.join();
    await noteIs(w, "ok");
  },
);

test.concurrent(
  "an allowed plugin gives the credentials in a trusted namespace",
  async ({ w, edge }) => {
    const apiVersion = "client.authentication.k8s.io/v1";
    const args = [JSON.stringify({ apiVersion, status: { token: edge.adminUser.token } })];
    await edge.join("edge", { user: { exec: { apiVersion, command: "echo", args } } });
    await w.widget("a");
    spreading(w, { fleetOptions: { allowExec: { commands: ["echo"], namespaces: [w.ns] } } });
    await noteIs(w, "ok");
  },
);

test.concurrent(
  "credentials that the cluster refuses make it unreachable, with that reason",
  async ({ w, edge }) => {
    await edge.join("edge", { user: { token: "wrong" } });
    await w.widget("a");
    const { operator } = spreading(w);
    await stateIs(operator, "unreachable");
    expect(operator.inspect().clusters[0].problem).toBe("Unauthorized");
  },
);

test.concurrent(
  "Cluster API's, Flux's and Argo CD's Secrets work, and so does kubeconfigText",
  async ({ w, edge }) => {
    const text = readFileSync(edge.kubeconfig(), "utf8");
    const config = JSON.stringify({
      bearerToken: edge.adminUser.token,
      tlsClientConfig: { insecure: false, caData: btoa(edge.plane.cert) },
    });
    const forms = [
      { value: text },
      { "value.yaml": text },
      { name: "edge", server: edge.plane.url, config },
    ];
    for (const [index, data] of forms.entries()) await putSecret(w, { name: `c${index}` }, data);
    await w.widget("a");
    spreading(w);
    await noteIs(w, "ok,ok,ok");
    const client = await connect({ kubeconfigText: text });
    w.defer(() => client.close());
    expect(await client.get(ConfigMap, w.key("a"))).toBeDefined();
  },
);

test.concurrent(
  "without manageReady, a held deletion names its cluster in a condition of its own",
  async ({ w, edge }) => {
    const proxy = await edge.join();
    await w.widget("a");
    spreading(w, { controller: () => ({ manageReady: false }) });
    await noteIs(w, "ok");
    cutOff(proxy);
    await w.admin.delete(Widget, w.key("a"));
    await eventually(async () =>
      expect((await w.admin.get(Widget, w.key("a"))).status.conditions).toMatchObject([
        { type: "Deleting", message: expect.stringContaining(`${w.ns}/edge`) },
      ]),
    );
  },
);

test.concurrent("an operator is not settled while it connects again", async ({ w, edge }) => {
  const proxy = await edge.join();
  await w.widget("a");
  const { operator } = spreading(w);
  await noteIs(w, "ok");
  const lift = cutOff(proxy);
  await noteIs(w, "ClusterUnreachable");
  proxy.inject({ name: "kube-system" }, { type: "delay", delayMs: 1_000 });
  const attempts = () => proxy.requests({ name: "kube-system" }).length;
  lift();
  const before = attempts();
  await eventually(() => expect(attempts()).toBeGreaterThan(before));
  await w.settled(operator);
  expect(operator.inspect().clusters).toMatchObject([{ state: "connected" }]);
});
