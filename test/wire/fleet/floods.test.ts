import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { Readable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { labels, noteIs, putSecret, spreading } from "../../support/fleet.ts";
import { eventually, test } from "../../support/world.ts";

const frame = (type, name, version, annotations) =>
  `${JSON.stringify({ type, object: { apiVersion: "v1", kind: "ConfigMap", metadata: { namespace: "a", name, uid: name, resourceVersion: `${version}`, annotations } } })}\n`;

/** A cluster whose watch sends changes as fast as they are read. `nameOf` says which object each is about. */
async function flooding(w, nameOf) {
  const sent = { count: 0 };
  async function* frames({ url }) {
    if (url.includes("sendInitialEvents"))
      yield frame("BOOKMARK", "", 1, { "k8s.io/initial-events-end": "true" });
    for (;;) {
      yield Array.from({ length: 200 }, () =>
        frame("ADDED", nameOf(sent.count), 2 + sent.count++),
      ).join("");
      await nextTurn();
    }
  }
  const server = createServer(w.plane, (request, response) => {
    if (request.url.includes("watch=true")) Readable.from(frames(request)).pipe(response);
    else if (request.url.includes("/secrets"))
      response.end(JSON.stringify({ metadata: { continue: "more" }, items: Array(500).fill({}) }));
    else
      response.end(JSON.stringify({ metadata: { name: "kube-system", uid: "flood" }, items: [] }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  w.defer(() => server.close().closeAllConnections());
  const path = w.kubeconfig({
    user: {},
    cluster: { server: `https://127.0.0.1:${server.address().port}` },
  });
  await putSecret(w, { name: "flood" }, { kubeconfig: readFileSync(path, "utf8") });
  return sent;
}

async function inEach(w, options) {
  await putSecret(w, { name: "calm" }, { kubeconfig: readFileSync(w.kubeconfig(), "utf8") });
  const operator = w.operator({ leaderElection: { retryPeriodMs: 300 } });
  const seen = new Set();
  operator.controller(ConfigMap, {
    in: operator.clusters({ labels, ...options }),
    namespaces: [w.ns],
    concurrency: 1,
    reconcile: ({ metadata }, ctx) => void seen.add(`${ctx.cluster.name} ${metadata.name}`),
  });
  w.run(operator);
  return { operator, seen };
}

test("a cluster that floods its watch costs no other its turn, and no Lease", async ({ w }) => {
  const sent = await flooding(w, (count) => `m${count % 500}`);
  const { operator, seen } = await inEach(w);
  await eventually(() => expect(sent.count).toBeGreaterThan(20_000));
  const renewals = () => w.proxy.requests({ resource: "leases" }).length;
  const before = renewals();
  await w.map("news");
  await eventually(() => expect(seen).toContain(`${w.ns}/calm news`));
  await eventually(() => expect(renewals()).toBeGreaterThan(before + 3));
  expect(operator.inspect()).toMatchObject({ isReady: true, leader: { isLeader: true } });
});

test("a cluster that sends new objects without end gets no more than maxCacheBytes", async ({
  w,
}) => {
  await flooding(w, (count) => `m${count}`);
  const { operator } = await inEach(w, { maxCacheBytes: 600_000 });
  await eventually(() =>
    expect(w.logs.matching(/more than the maxCacheBytes/)).toMatchObject([
      { cluster: `${w.ns}/flood` },
    ]),
  );
  expect(
    operator.inspect().caches.find(({ cluster }) => cluster?.endsWith("flood")).objects,
  ).toBeLessThan(1_200);
  // The limit can be reached before the operator has checked its own permissions.
  await eventually(() =>
    expect(operator.inspect().readiness.map(({ problem }) => problem)).not.toContain(
      "not checked yet",
    ),
  );
  expect(operator.inspect().isReady).toBe(true);
});

test("a live list without end fails at maxCacheBytes", async ({ w }) => {
  await flooding(w, (count) => `m${count}`);
  await w.widget("a");
  spreading(w, {
    fleetOptions: { maxCacheBytes: 600_000 },
    controller: (fleet) => ({
      async reconcile(_, ctx) {
        const [{ client }] = await ctx.clusters(fleet);
        await client.list(Secret).catch(({ message }) => ctx.setStatus({ note: message }));
      },
    }),
  });
  await noteIs(w, expect.stringContaining("more than the maxCacheBytes"));
});
