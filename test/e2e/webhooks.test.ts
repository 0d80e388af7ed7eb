import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap, Pod, ValidatingWebhookConfiguration } from "keelson/kinds";
import { expect } from "vitest";
import { builtRelease } from "../support/release.ts";
import { test } from "../support/world.ts";
import { isReady, nodeIn, packaged, release, soon } from "./support/pods.ts";

const source = `import { createOperator, defineResource, withVersion } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { z } from "zod";
const names = { kind: "Shop", plural: "shops", scope: "Namespaced" };
const V1 = defineResource({ ...names, apiVersion: "example.com/v1", spec: z.object({ host: z.string() }) });
const V2 = defineResource({ ...names, apiVersion: "example.com/v2", spec: z.object({ domain: z.string() }) });
const Shop = withVersion(V2, { resource: V1, spec: { up: ({ host }) => ({ domain: host }), down: ({ domain }) => ({ host: domain }) } });
const operator = createOperator({ name: "shops" });
operator.mutator(Shop, { mutate({ metadata }) { metadata.labels = { ...metadata.labels, seen: "yes" }; } });
operator.validator(Shop, {
  reads: [ConfigMap],
  async validate({ spec }, ctx) {
    if (spec.domain === "bad") ctx.deny((await ctx.get(ConfigMap, { name: "policy" })).data.reason);
  },
});
operator.controller(Shop, {
  owns: [ConfigMap],
  manageReady: true,
  async reconcile({ metadata: { name }, spec }, ctx) { await ctx.apply(ConfigMap, { metadata: { name }, data: spec }); },
});
export default operator;`;

const [V1, V2] = ["v1", "v2"].map((version) => ({
  apiVersion: `example.com/${version}`,
  kind: "Shop",
  plural: "shops",
  scope: "Namespaced",
}));

/** Creates and edits Shops in both API versions until it is stopped. No write is tried a second time. */
function keepWriting(w) {
  const failures = [];
  const domains = {};
  let count = 0;
  let isStopping = false;
  async function write() {
    const name = `s${count % 25}`;
    const domain = `d${++count}`;
    const [kind, spec] = count % 2 === 0 ? [V1, { host: domain }] : [V2, { domain }];
    const { metadata } = await (name in domains
      ? w.edit(kind, name, { spec })
      : w.admin.create(kind, { metadata: w.key(name), spec }));
    domains[name] = domain;
    expect(metadata.labels.seen).toBe("yes");
  }
  const writing = (async () => {
    // oxlint-disable-next-line no-unmodified-loop-condition -- the function below sets it.
    for (; !isStopping; await sleep(50))
      await write().catch((error) => failures.push(`${new Date().toISOString()} ${error.message}`));
  })();
  const stop = async () => {
    isStopping = true;
    await writing;
    return { failures, domains, count };
  };
  w.defer(stop);
  return stop;
}

test("an upgrade from 1b00b28 fails no write, and then another Pod gets nothing that a webhook reads", async ({
  w,
}) => {
  const old = await packaged(w, { source, tag: "old", keelson: await builtRelease("1b00b28") });
  const chart = await packaged(w, { source });
  const { deploy, ready, uninstall, namespace } = await release(w, "shops");
  await w.map("policy", { reason: "hunter2" });
  const bad = {
    apiVersion: V2.apiVersion,
    kind: "Shop",
    metadata: w.key("bad"),
    spec: { domain: "bad" },
  };
  const isDenied = () => expect(w.admin.create(V2, bad)).rejects.toThrow("hunter2");
  await deploy(old);
  await ready(2);
  await soon(isDenied);
  await soon(() =>
    w.admin.create(V1, { metadata: w.key("a"), spec: { host: "a" } }, { dryRun: true }),
  );

  const stopWriting = keepWriting(w);
  const pathOf = async () =>
    (await w.admin.get(ValidatingWebhookConfiguration, { name: `shops.${namespace}` })).webhooks[0]
      .clientConfig.service.path;
  const plainPath = await pathOf();
  await deploy(chart);
  await ready(2);
  await soon(async () => expect(await pathOf()).toMatch(new RegExp(`^${plainPath}/[0-9a-f]{32}$`)));
  // A second upgrade resets the private paths, and moves the port under the Service.
  await deploy(chart, { webhook: { port: 10_443 } });
  const [replica] = await ready(2);
  const { failures, domains, count } = await stopWriting();
  console.log(`${count} writes during the upgrades`);
  expect([failures, count > 100]).toEqual([[], true]);
  await soon(async () => {
    const maps = await w.admin.list(ConfigMap, { namespace: w.ns });
    expect(
      Object.fromEntries(maps.map(({ metadata, data }) => [metadata.name, data.domain])),
    ).toMatchObject(domains);
  });

  await soon(async () => expect(await pathOf()).not.toBe(plainPath));
  await isDenied();
  const command = ["/nodejs/bin/node", "--eval", "setInterval(() => {}, 1e6)"];
  const neighbour = await w.admin.create(Pod, {
    metadata: w.key("neighbour"),
    spec: {
      containers: [{ name: "a", image: replica.spec.containers[0].image, command }],
      terminationGracePeriodSeconds: 1,
    },
  });
  await soon(async () => expect(isReady(await w.admin.get(Pod, neighbour.metadata))).toBe(true));
  const type = { group: "example.com", version: "v2" };
  const request = {
    uid: "1",
    kind: { ...type, kind: "Shop" },
    resource: { ...type, resource: "shops" },
    operation: "CREATE",
    namespace: w.ns,
    name: "bad",
    userInfo: { username: "a" },
    object: bad,
  };
  const review = JSON.stringify({
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    request,
  });
  function call(path) {
    const options = {
      host: replica.status.podIP,
      port: 10_443,
      path,
      method: "POST",
      headers: { "content-type": "application/json" },
      rejectUnauthorized: false,
    };
    return nodeIn(
      w,
      neighbour,
      `https.request(${JSON.stringify(options)}, (r) => { process.stdout.write(r.statusCode + " "); r.pipe(process.stdout); }).end(${JSON.stringify(review)}) && ""`,
    );
  }
  await soon(async () => expect(await call(plainPath)).toMatch(/^403 (?![^]*hunter2)/));
  expect(await call(`${plainPath}/${"0".repeat(32)}`)).toMatch(/^404 (?![^]*hunter2)/);
  // So it is the path alone that the Pod lacks, and it may not read that.
  await soon(async () => expect(await call(await pathOf())).toMatch(/^200 .*hunter2/));
  const asNeighbour = ["--as", `system:serviceaccount:${w.ns}:default`];
  await expect(
    w.kubectl(["get", "validatingwebhookconfigurations", ...asNeighbour]),
  ).rejects.toThrow("Forbidden");

  await w.admin.deleteAll(V2, { namespace: w.ns, labels: {} });
  await uninstall();
  await w.kubectl(["delete", "crd", "shops.example.com"]);
});
