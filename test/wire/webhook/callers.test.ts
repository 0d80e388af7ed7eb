import { ConfigMap, Deployment, Secret, ValidatingWebhookConfiguration } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { awaitAdmission } from "../../../src/testing/kit/await-admission.ts";
import { call, hookedOperator, reviewOf, serve, serviceTo } from "../../support/webhooks.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const plain = "/validate/widget";
const forged = (w) => ({ body: reviewOf({ metadata: w.key("a"), spec: {} }, { namespace: w.ns }) });

test.concurrent.for([
  ["its reads", (w, ctx) => ctx.get(Secret, w.key("login")), [Secret]],
  ["its own kind", (_w, ctx) => ctx.list(Widget)],
  ["ctx.client", (w, ctx) => ctx.client.get(Secret, w.key("login"))],
  ["settings", (_w, ctx) => ctx.settings({ current: "hunter2" })],
])("a handler that reads %s answers only the API server", async ([, read, reads], { w }) => {
  await w.admin.create(Secret, { metadata: w.key("login"), stringData: { a: "hunter2" } });
  const operator = hookedOperator(w);
  operator.validator(Widget, {
    reads,
    validate: async (_widget, ctx) => ctx.deny(`has read ${JSON.stringify(await read(w, ctx))}`),
  });
  await serve(w, operator);
  await expect(w.widget("a")).rejects.toThrow("has read");
  expect(await call(operator, plain, forged(w))).toMatchObject({
    code: 403,
    body: expect.stringMatching(/only the API server$/),
  });
  expect(await call(operator, `${plain}/${"0".repeat(32)}`, forged(w))).toMatchObject({
    code: 404,
  });
  expect(JSON.stringify(w.logs.lines)).not.toMatch(/widget\/[\da-f]{32}/);
});

/** Two replicas behind a Service, with the derived RBAC, whose long waits follow the test. */
async function deployed(w, { isNew }) {
  const timers = new ManualClock();
  const clock = {
    now: () => timers.now(),
    wallTime: () => Date.now(),
    after: (delayMs, callback) =>
      (delayMs > 20_000 ? timers : systemClock).after(delayMs, callback),
  };
  const { webhooks } = await serviceTo(w, () => replicas);
  const replicas = [0, 1].map(() => w.operator({ name: w.ns, webhooks, clock }));
  for (const replica of replicas) replica.validator(Widget, { reads: [ConfigMap], validate() {} });
  const needs = replicas[0].requirements({ namespace: w.ns });
  const [manifest] = needs.webhooks.configurations;
  const { name } = manifest.metadata;
  await w.applyAll(needs.rbac);
  /** As Helm 4 does, which fails on a conflict. */
  const apply = (object = manifest) =>
    eventually(
      () => w.admin.apply(ValidatingWebhookConfiguration, object, { fieldManager: "helm" }),
      2_000,
    );
  await apply();
  w.defer(() => w.admin.delete(ValidatingWebhookConfiguration, { name }));
  if (!isNew) {
    const json = [
      { op: "add", path: "/webhooks/0/clientConfig/caBundle", value: btoa(w.plane.cert) },
    ];
    await w.admin.patch(ValidatingWebhookConfiguration, { name }, { json });
  }
  const path = async () =>
    (await w.admin.get(ValidatingWebhookConfiguration, { name })).webhooks[0].clientConfig.service
      .path;
  const codes = (at) =>
    Promise.all(replicas.map(async (each) => (await call(each, at, forged(w))).code));

  const failures = [];
  let lastWrite;
  async function start() {
    const kubeconfig = w.kubeconfig({ user: { token: await w.token(w.ns) } });
    for (const replica of replicas) w.run(replica, { client: await w.open({ kubeconfig }) });
    await eventually(() => expect(replicas.every((each) => each.inspect().isReady)).toBe(true));
    await awaitAdmission(w.admin);
    let isWriting = true;
    const writing = (async () => {
      // oxlint-disable-next-line no-unmodified-loop-condition -- The test's end sets it.
      while (isWriting) {
        lastWrite = w.admin
          .create(Widget, { metadata: w.key("a"), spec: {} }, { dryRun: true })
          .catch(({ message }) => failures.push(message));
        await lastWrite;
      }
    })();
    w.defer(() => {
      isWriting = false;
      return writing;
    });
  }
  /** No time passes while the API server has yet to learn of a path, or is still calling the one before. */
  const advance = async (ms) => {
    await awaitAdmission(w.admin);
    await lastWrite;
    await timers.advance(ms);
  };
  return { manifest, apply, path, codes, start, advance, failures };
}

test("paths are private from the first start, through a rotation, an upgrade and until a rollback", async ({
  w,
}) => {
  const { manifest, apply, path, codes, start, advance, failures } = await deployed(w, {
    isNew: true,
  });
  await start();
  const first = await path();
  expect([await codes(plain), await codes(first)]).toEqual([
    [403, 403],
    [200, 200],
  ]);

  await eventually(async () => {
    await advance(30_000);
    expect(await codes(first)).toEqual([404, 404]);
  });
  await apply();
  await eventually(async () => expect(await path()).not.toBe(plain));
  await eventually(async () => {
    await advance(10_000);
    expect(await codes(plain)).toEqual([403, 403]);
  });

  await apply({ ...manifest, metadata: { name: manifest.metadata.name } });
  await eventually(() =>
    expect(w.logs.matching(/manifests are of an earlier release/)).toHaveLength(2),
  );
  await advance(7_200_000);
  expect([await path(), await codes(plain), failures]).toEqual([plain, [200, 200], []]);
});

test("paths become private only when a rollout has replaced every replica, and not after its undo", async ({
  w,
}) => {
  const { path, start, advance, failures } = await deployed(w, { isNew: false });
  const labels = { a: "a" };
  const rollOut = (annotations) =>
    w.admin.apply(Deployment, {
      metadata: w.key(w.ns),
      spec: {
        selector: { matchLabels: labels },
        template: {
          metadata: { labels, annotations },
          spec: { containers: [{ name: "a", image: "a" }] },
        },
      },
    });
  const report = (updatedReplicas) =>
    w.admin.patch(Deployment, w.key(w.ns), {
      merge: { status: { observedGeneration: 2, replicas: 2, updatedReplicas } },
      subresource: "status",
    });
  await rollOut(undefined);
  await rollOut({ "keelson.dev/private-paths": "true" });
  await report(1);
  await start();
  await advance(7_200_000);
  await awaitAdmission(w.admin);
  expect(await path()).toBe(plain);

  await report(2);
  await eventually(async () => {
    await advance(30_000);
    expect(await path()).not.toBe(plain);
  });
  await rollOut(undefined);
  await eventually(async () => expect(await path()).toBe(plain));
  expect(failures).toEqual([]);
});
