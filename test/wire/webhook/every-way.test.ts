import { createOperator, defineKind } from "keelson";
import { ConfigMap, Deployment, Job, Pod, ValidatingWebhookConfiguration } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import { startWebhook } from "../../support/admission.ts";
import { controlled } from "../../support/controlled.ts";
import { hookedOperator, serve, serviceTo } from "../../support/webhooks.ts";
import { uniqueResource, Widget } from "../../support/widget.ts";
import { manifestsOf } from "../../../src/deploy/manifests.ts";
import { awaitAdmission } from "../../../src/testing/kit/await-admission.ts";
import { eventually, test } from "../../support/world.ts";

const containers = [{ name: "a", image: "a" }];
const template = { metadata: { labels: { a: "a" } }, spec: { containers } };
const workload = { selector: { matchLabels: { a: "a" } }, template };
const foreign = (resource) => defineKind({ ...resource, definition: undefined });

/** Serves with the derived RBAC, and no other rights. */
async function serveConfined(w, operator) {
  await w.applyAll(operator.requirements({ namespace: w.ns }).rbac);
  const kubeconfig = w.kubeconfig({ user: { token: await w.token(w.ns) } });
  return serve(w, operator, { client: await w.open({ kubeconfig }) });
}

test.concurrent.for([
  ["a resource", Widget, { size: 1 }, "size"],
  ["another's CRD", foreign(Widget), { size: 1 }, "size"],
  ["a Deployment", Deployment, workload, "replicas"],
])("the validator of %s is called for kubectl scale", async ([, kind, spec, field], { w }) => {
  const operator = hookedOperator(w);
  const seen = [];
  operator.validator(kind, {
    labels: { guarded: "true" },
    validate(object, ctx) {
      seen.push([ctx.previous?.spec[field], object.spec[field]]);
      if (object.spec[field] > 10) ctx.deny("is too many", { field: `spec.${field as string}` });
    },
  });
  await serveConfined(w, operator);
  await w.admin.create(kind, { metadata: { ...w.key("a"), labels: { guarded: "true" } }, spec });
  await w.admin.create(kind, { metadata: w.key("free"), spec });
  const scale = (name, replicas) =>
    w.kubectl(["scale", "-n", w.ns, `${kind.plural}/${name}`, `--replicas=${replicas}`]);

  await expect(scale("a", 50)).rejects.toThrow("is too many");
  await scale("a", 0);
  await scale("free", 50);
  expect(seen).toEqual([
    [undefined, 1],
    [1, 50],
    [1, 0],
  ]);
});

test.concurrent(
  "the schema is enforced for a scale, and a failure denies it under Fail",
  async ({ w }) => {
    const spec = z
      .object({ size: z.int(), max: z.int() })
      .refine(({ size, max }) => size <= max, "is over max");
    const Thing = uniqueResource(spec, {
      status: z.object({ size: z.int() }),
      scale: { specReplicasPath: ".spec.size", statusReplicasPath: ".status.size" },
    });
    await installCrds(w.admin, [Thing]);
    const operator = hookedOperator(w);
    operator.validator(Thing, {
      matchConditions: [{ name: "has-max", expression: "has(object.spec.max)" }],
      validate(thing) {
        if (thing.spec.size === 2) throw new Error("broken");
      },
    });
    await serve(w, operator);
    await w.admin.create(Thing, { metadata: w.key("a"), spec: { size: 1, max: 3 } });
    const scale = (replicas) => w.admin.setScale(Thing, w.key("a"), { replicas });
    await expect(scale(4)).rejects.toThrow("is over max");
    await expect(scale(2)).rejects.toThrow("log has the details");
    await scale(3);
  },
);

test.concurrent(
  "a validator of Pods is called for a debug container, an eviction and an exec",
  async ({ w }) => {
    const operator = hookedOperator(w);
    operator.validator(Pod, {
      operations: ["UPDATE", "DELETE"],
      validate(pod, ctx) {
        if (ctx.operation === "DELETE") ctx.deny(`${pod.metadata.name} must stay`);
        if (pod.spec.ephemeralContainers) ctx.deny("no debugging");
      },
    });
    operator.validator(Pod, {
      subresource: "exec",
      validate: ({ command }, ctx) => ctx.deny(`no ${command} by ${ctx.operation}`),
    });
    await serveConfined(w, operator);
    await w.admin.create(Pod, { metadata: w.key("a"), spec: { containers, nodeName: "node" } });
    const merge = { spec: { ephemeralContainers: [{ name: "debug", image: "a" }] } };
    await expect(
      w.admin.patch(Pod, w.key("a"), { merge, subresource: "ephemeralcontainers" }),
    ).rejects.toThrow("no debugging");
    const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: w.key("a") };
    await expect(
      w.admin.request({
        method: "POST",
        path: `/api/v1/namespaces/${w.ns}/pods/a/eviction`,
        body: eviction,
      }),
    ).rejects.toThrow("a must stay");
    await expect(w.kubectl(["exec", "-n", w.ns, "a", "--", "sh"])).rejects.toThrow(
      "no sh by CONNECT",
    );
  },
);

test.for([
  [Widget, { subresource: "scale", labels: { a: "1" } }, "is called for scale too"],
  [Pod, { subresource: "exec", labels: { a: "1" } }, "has no labels to match"],
  [Pod, { subresource: "exec", operations: ["CREATE"] }, "only operation of exec is CONNECT"],
  [Pod, { subresource: "log" }, "no subresource log"],
  [Pod, { operations: ["CONNECT"] }, "only a subresource"],
  [ConfigMap, { subresource: "scale" }, "no subresource scale"],
  [ValidatingWebhookConfiguration, {}, "exempts that kind"],
])("a validator that would never be called is refused (%#)", ([kind, options, why]) => {
  expect(() =>
    createOperator({ name: "a" }).validator(kind, { ...options, validate() {} }),
  ).toThrow(new RegExp(`would never be called.*${why as string}`));
});

test.concurrent(
  "with reinvocationPolicy, a mutator sees what a later webhook adds",
  async ({ w }) => {
    const operator = hookedOperator(w, { name: `0${w.ns}` });
    operator.mutator(ConfigMap, {
      reinvocationPolicy: "IfNeeded",
      mutate: (map) => void (map.metadata.labels = { keys: `${Object.keys(map.data).length}` }),
    });
    await serve(w, operator, { webhooks: { configurationName: `0.${w.ns}` } });
    const create = (options) =>
      w.admin.create(ConfigMap, { metadata: w.key("a"), data: { a: "1" } }, options);
    const later = {
      ...w.plane,
      namespace: w.ns,
      kind: ConfigMap,
      operations: ["CREATE"],
      mutate: () => [{ op: "add", path: "/data/sidecar", value: "1" }],
      probe: () => create({ dryRun: true }),
    };
    w.defer(await startWebhook(w.admin, later));
    expect((await create()).metadata.labels).toEqual({ keys: "2" });
  },
);

test.concurrent.for(["defineResource", "defineKind"])(
  "the server's validation answers when a mutator meets a missing field (%s)",
  async (how, { w }) => {
    const db = z.object({ host: z.string() });
    const Thing = uniqueResource(z.object({ db, extra: db.optional() }));
    await installCrds(w.admin, [Thing]);
    const operator = hookedOperator(w);
    operator.mutator(how === "defineKind" ? foreign(Thing) : Thing, {
      mutate: ({ spec }) => void (spec.db.host = spec.db.host.trim() + spec.extra.host),
    });
    operator.mutator(Pod, {
      mutate: ({ spec }) => void spec.containers.push({ name: "b", image: "b" }),
    });
    await serveConfined(w, operator);
    const create = (kind, spec) => w.admin.create(kind, { metadata: w.key("a"), spec });
    for (const [kind, spec, field] of [
      [Thing, undefined, "spec"],
      [Thing, { db: {} }, "spec.db.host"],
      [Pod, undefined, "spec.containers"],
    ])
      await expect(create(kind, spec)).rejects.toMatchObject({
        code: 422,
        causes: expect.arrayContaining([
          expect.objectContaining({ field, reason: "FieldValueRequired" }),
        ]),
      });
    // The server would take this one, so the mutator's bug must not let it through.
    await expect(create(Thing, { db: { host: "a" } })).rejects.toThrow("failed with TypeError");
  },
);

test.concurrent.for(["up", "down"])(
  "an orphaning delete is not held up by webhooks that are %s",
  async (state, { w }) => {
    const owner = await w.map("owner");
    const reference = {
      apiVersion: "v1",
      kind: "ConfigMap",
      name: "owner",
      uid: owner.metadata.uid,
    };
    await w.admin.create(Job, {
      metadata: { ...w.key("a"), ownerReferences: [reference], finalizers: ["example.com/a"] },
      spec: { template: { spec: { containers, restartPolicy: "Never" } } },
    });
    const { webhooks } = await serviceTo(w, () => [operator]);
    const operator = hookedOperator(w, { webhooks });
    operator.mutator(Job, {
      mutate: ({ spec }) => void (spec.template.spec.containers[0].image = "b"),
    });
    operator.validator(Job, { validate: (_job, ctx) => ctx.deny("no") });
    const needs = operator.requirements({ namespace: "elsewhere" });
    for (const { webhooks: entries } of needs.webhooks.configurations)
      for (const entry of entries) entry.namespaceSelector.matchExpressions.length = 1;
    await w.applyAll(needs.webhooks.configurations);
    if (state === "up")
      await serve(w, operator, {
        webhooks: { configurationName: needs.webhooks.configurations[0].metadata.name },
      });
    else await awaitAdmission(w.admin);

    await expect(
      w.edit(Job, "a", { metadata: { finalizers: [], labels: { b: "1" } } }),
    ).rejects.toThrow();
    await w.admin.delete(ConfigMap, w.key("owner"), { propagationPolicy: "Orphan" });
    await eventually(async () =>
      expect(await w.admin.get(ConfigMap, w.key("owner"))).toBeUndefined(),
    );
    const job = await w.edit(Job, "a", { metadata: { finalizers: [] } });
    expect([job.metadata.ownerReferences, job.spec.template.spec.containers[0].image]).toEqual([
      undefined,
      "a",
    ]);
  },
);

test.concurrent(
  "a controller that waits for its CRD does not take the webhooks down",
  async ({ w }) => {
    const operator = hookedOperator(w, { health: { port: 0, host: "127.0.0.1" } });
    operator.mutator(Pod, { mutate() {} });
    operator.controller(uniqueResource(), { reconcile() {} });
    const probe = async (path) =>
      (await fetch(`http://127.0.0.1:${operator.inspect().ports.health}${path}`)).status;
    w.run(operator);
    await eventually(async () => expect(await probe("/readyz/webhooks")).toBe(200));
    expect(await probe("/readyz")).toBe(503);
    const [deployment] = manifestsOf(operator, { image: "a" }).deployment;
    expect(deployment.spec.template.spec.containers[0].readinessProbe.httpGet.path).toBe(
      "/readyz/webhooks",
    );
  },
);

test.concurrent(
  "a scale or an eviction is validated only if the object meets the conditions",
  async ({ w }) => {
    const operator = hookedOperator(w);
    operator.validator(Widget, {
      operations: ["UPDATE"],
      matchConditions: [
        {
          name: "large",
          expression: "object.spec.size > 5 && object.spec.?text.orValue('') == 'guarded'",
        },
      ],
      validate: (_widget, ctx) => ctx.deny("is guarded"),
    });
    operator.validator(Pod, {
      operations: ["DELETE"],
      matchConditions: [{ name: "db", expression: "oldObject.metadata.name.startsWith('db-')" }],
      validate: (_pod, ctx) => ctx.deny(`is protected, in a dry run: ${ctx.dryRun}`),
    });
    await serve(w, operator);
    await w.widget("free");
    await w.widget("guarded", { text: "guarded" });
    const scale = (name, replicas) => w.admin.setScale(Widget, w.key(name), { replicas });
    await scale("free", 9);
    await scale("guarded", 2);
    await expect(scale("guarded", 9)).rejects.toThrow("is guarded");

    for (const name of ["db-0", "web"])
      await w.admin.create(Pod, { metadata: w.key(name), spec: { containers } });
    await w.admin.evict(w.key("web"));
    const body = {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: w.key("db-0"),
      deleteOptions: { dryRun: ["All"] },
    };
    await expect(
      w.admin.request({
        method: "POST",
        path: `/api/v1/namespaces/${w.ns}/pods/db-0/eviction`,
        body,
      }),
    ).rejects.toThrow("is protected, in a dry run: true");
  },
);

test.concurrent("a validator with labels that runs out of time denies a scale", async ({ w }) => {
  const operator = hookedOperator(w);
  operator.validator(Widget, {
    operations: ["UPDATE"],
    labels: "!free",
    timeoutMs: 1_000,
    validate: () => new Promise(() => {}),
  });
  await serve(w, operator);
  await w.widget("a");
  await expect(w.admin.setScale(Widget, w.key("a"), { replicas: 9 })).rejects.toThrow(
    "TimeoutError",
  );
});

test.concurrent.for(["reference", "label"])(
  "a Job that is older than a mutator is orphaned and taken back by %s",
  async (ownedBy, { w }) => {
    const { operator } = controlled(w, {
      owns: [{ kind: Job, ownedBy }],
      async reconcile(_widget, ctx) {
        const spec = { template: { spec: { containers, restartPolicy: "Never" } } };
        await ctx.ensure(Job, { metadata: { name: "a", labels: { a: "1" } }, spec });
      },
    });
    const ownerOfJob = async () => {
      const { metadata } = (await w.admin.get(Job, w.key("a"))) ?? {};
      return metadata?.labels["keelson.dev/owner-uid"] ?? metadata?.ownerReferences?.[0].uid;
    };
    const isOwnedBy = ({ metadata }) =>
      eventually(async () => expect(await ownerOfJob()).toBe(metadata.uid));
    await isOwnedBy(await w.widget("a"));
    await w.settled(operator);
    const injector = hookedOperator(w);
    injector.mutator(Job, {
      mutate: ({ spec }) => void spec.template.spec.containers.push({ name: "b", image: "b" }),
    });
    await serve(w, injector);
    await w.admin.delete(Widget, w.key("a"), { propagationPolicy: "Orphan" });
    await eventually(async () => expect(await w.admin.get(Widget, w.key("a"))).toBeUndefined());
    expect(await ownerOfJob()).toBeUndefined();
    await isOwnedBy(await w.widget("a"));
  },
);
