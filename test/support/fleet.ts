import { readFileSync } from "node:fs";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { afterAll, beforeAll, expect } from "vitest";
import { ownWorld } from "./own-plane.ts";
import { Widget } from "./widget.ts";
import { eventually, test } from "./world.ts";

export const labels = { "example.com/cluster": "true" };

/** Gives the file a second control plane. `w` is the hub, and `edge` is that plane, with a namespace of the same name. */
export function testWithEdge() {
  let plane;
  beforeAll(async () => (plane = await ownWorld()));
  afterAll(() => plane.end());
  return test.extend({
    async edge({ w }, use) {
      await plane.admin.create(Namespace, { metadata: { name: w.ns } });
      const map = (name = "a") => plane.admin.get(ConfigMap, w.key(name));
      await use({
        ...plane,
        map,
        has: (data, name) => eventually(async () => expect((await map(name))?.data).toEqual(data)),
        /** Makes or replaces the Secret of a cluster, and gives the proxy through which it leads. */
        async join(name = "edge", { to = plane, user, more = {}, namespace = w.ns } = {}) {
          const proxy = await to.startProxy();
          const kubeconfig = readFileSync(
            to.kubeconfig({ user, cluster: { server: proxy.url } }),
            "utf8",
          );
          await putSecret(w, { namespace, name, labels: more }, { kubeconfig });
          return proxy;
        },
      });
    },
  });
}

export function putSecret(w, metadata, texts) {
  const data = Object.fromEntries(
    Object.entries(texts).map(([key, text]) => [key, Buffer.from(text).toString("base64")]),
  );
  return w.admin.apply(Secret, {
    metadata: { namespace: w.ns, ...metadata, labels: { ...labels, ...metadata.labels } },
    data,
  });
}

/** Each Widget has a ConfigMap in the clusters that its text selects, and notes the outcomes in its status. */
export function spreading(w, { run = w.run, fleetOptions, controller, ...options } = {}) {
  const operator = w.operator(options);
  const fleet = operator.clusters({ labels, ...fleetOptions });
  const runs = [];
  operator.controller(Widget, {
    owns: [{ kind: ConfigMap, in: fleet }],
    manageReady: true,
    async reconcile({ metadata: { name }, spec }, ctx) {
      runs.push(name);
      const clusters = await ctx.clusters(fleet, { labels: spec.text });
      const child = { metadata: { name }, data: { size: `${spec.size}` } };
      const results = await Promise.allSettled(
        clusters.map((cluster) => cluster.apply(ConfigMap, child)),
      );
      await ctx.prune(ConfigMap);
      ctx.setStatus({
        note: results.map(({ reason }) => (reason ? (reason.reason ?? reason.name) : "ok")).join(),
      });
    },
    ...controller?.(fleet),
  });
  return { operator, fleet, runs, running: run(operator) };
}

export const noteIs = (w, note, name = "a") =>
  eventually(async () =>
    expect((await w.admin.get(Widget, w.key(name))).status?.note).toEqual(note),
  );

export const eventSays = (w, reason, text) =>
  eventually(async () =>
    expect((await w.events({ reason })).map(({ message }) => message)).toContainEqual(
      expect.stringMatching(text),
    ),
  );

/** Makes the server refuse connections, as far as its client can tell. Gives the way back. */
export function cutOff(proxy) {
  const lift = proxy.inject({}, { type: "answer", code: 502 });
  proxy.cut();
  return lift;
}
