// Compiled by test/unit/project/checks.test.ts. An expected error that does not occur is itself an error.
import {
  createOperator,
  defineKind,
  defineExternal,
  defineResource,
  monitor,
  type Client,
  type Context,
  type ObjectOf,
} from "keelson";
import { ConfigMap, Deployment, Namespace, Pod, Secret } from "keelson/kinds";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const Shop = defineResource({
  apiVersion: "example.com/v1",
  kind: "Shop",
  plural: "shops",
  scope: "Namespaced",
  spec: z.object({ size: z.int().default(1), tags: z.array(z.string()) }),
  status: z.object({ url: z.string() }),
});
const Certificate = defineKind<{ spec: { secretName: string } }>({
  apiVersion: "cert-manager.io/v1",
  kind: "Certificate",
  plural: "certificates",
  scope: "Namespaced",
});

createOperator({ name: "types" }).controller(Shop, {
  owns: [Deployment],
  reads: [ConfigMap, { kind: Secret, metadataOnly: true }, { kind: Certificate, optional: true }],
  watches: [
    {
      kind: Pod,
      keys: ({ metadata, spec }) => [{ namespace: metadata.namespace, name: spec?.nodeName ?? "" }],
    },
  ],
  finalizer: {
    name: "example.com/a",
    cleanUp: (shop, { prune }) => (shop.spec.size > 0 ? prune(Deployment) : undefined),
  },
  async reconcile(shop, ctx) {
    expectTypeOf(shop.spec.size).toEqualTypeOf<number>();
    expectTypeOf(shop.metadata.namespace).toEqualTypeOf<string>();
    expectTypeOf((await ctx.list(Certificate))[0]!.spec.secretName).toEqualTypeOf<string>();
    const [pod] = await ctx.list(Pod);
    const map = await ctx.get(ConfigMap, { name: "a" });
    await ctx.apply(Deployment, {
      metadata: { name: "a" },
      spec: { template: { spec: pod?.spec } },
    });
    await helper(ctx);
    ctx.setStatus({ url: undefined });

    // @ts-expect-error The object is readonly.
    shop.spec.size = 2;
    // @ts-expect-error So are its lists.
    shop.spec.tags.push("a");
    // @ts-expect-error So is what the cache gives.
    map!.data!.key = "value";
    // @ts-expect-error Namespace is not declared.
    await ctx.get(Namespace, { name: "a" });
    // @ts-expect-error Nor can it be listed.
    await ctx.list(Namespace);
    // @ts-expect-error ConfigMap is read, not owned.
    await ctx.apply(ConfigMap, { metadata: { name: "a" } });
    // @ts-expect-error A child's fields are checked.
    await ctx.apply(Deployment, { spec: { replicas: "2" } });
    // @ts-expect-error Only the metadata of Secrets is cached.
    console.log((await ctx.get(Secret, { name: "a" }))?.data);
    // @ts-expect-error The status has no such field.
    ctx.setStatus({ address: "a" });
    // @ts-expect-error The field has another type.
    ctx.setStatus({ url: 1 });
    // @ts-expect-error Conditions have their own method.
    ctx.setStatus({ conditions: [] });
    // @ts-expect-error A condition's status is one of three words.
    ctx.setCondition({ type: "Ready", status: true, reason: "Done" });
  },
});

async function helper(
  ctx: Context<ObjectOf<typeof Shop>, typeof Deployment, typeof ConfigMap>,
): Promise<void> {
  await ctx.get(ConfigMap, { name: "a" });
}

export function monitors(client: Client): void {
  const valueOf = <V>(source: { snapshot(): { value: V }[] }): V => source.snapshot()[0]!.value;
  expectTypeOf(
    valueOf(monitor(Pod, { client, select: (pod) => pod.metadata.name.length })),
  ).toEqualTypeOf<number>();
  expectTypeOf(
    valueOf(monitor(Pod, { client, jq: ".status.phase", keepObjects: false })),
  ).toEqualTypeOf<unknown>();
  expectTypeOf(valueOf(monitor(Pod, { client })).kind).toEqualTypeOf<"Pod">();
}

createOperator({ name: "a" }).controller(Pod, {
  metadataOnly: true,
  when: ({ metadata }) => metadata.annotations?.backup === "true",
  reads: [{ kind: Secret, triggerOn: ["labels"] }],
  reconcile(pod) {
    // @ts-expect-error -- Only the metadata is cached.
    console.log(pod.spec);
  },
});

const hooks = createOperator({ name: "a" });
hooks.validator(Shop, {
  operations: ["DELETE"],
  async validate(shop, ctx) {
    expectTypeOf(ctx.previous.spec.size).toEqualTypeOf<number>();
    // @ts-expect-error A validator cannot edit.
    shop.spec.size = 1;
    // @ts-expect-error Secret is not in reads.
    await ctx.get(Secret, { name: "a" });
  },
});
hooks.validator(Deployment, {
  subresource: "scale",
  // @ts-expect-error A Scale has no template.
  validate: (scale) => scale.spec?.template,
});
hooks.mutator(Pod, {
  operations: ["CREATE"],
  async mutate(pod, ctx) {
    expectTypeOf(ctx.previous).toEqualTypeOf<undefined>();
    pod.spec?.containers.push({ name: "proxy" });
    // @ts-expect-error A built-in kind is not cached for its own webhook.
    await ctx.list(Pod);
  },
});

const handlers = { get: () => undefined, delete() {}, recover: "ask" } as const;
const Bucket = defineExternal<{ region: string }, { id: string; url: string }>({
  ...handlers,
  name: "example.com/bucket",
  create: () => ({ id: "1", url: "" }),
});
const User = defineExternal<{ login: string }, { id: string }>({
  ...handlers,
  name: "example.com/user",
  create: () => ({ id: "1" }),
});
createOperator({ name: "a" }).controller(Shop, {
  owns: [Bucket, Secret],
  async reconcile(_, ctx) {
    expectTypeOf((await ctx.manage(Bucket, { region: "eu" })).url).toEqualTypeOf<string>();
    await ctx.prune(Bucket);
    await ctx.prune(Secret);
    // @ts-expect-error A bucket needs a region.
    await ctx.manage(Bucket, {});
    // @ts-expect-error User is not in owns.
    await ctx.manage(User, { login: "a" });
  },
});

const hub = createOperator({ name: "a" });
const fleet = hub.clusters({ labels: { "example.com/cluster": "true" } });
hub.controller(Shop, {
  owns: [{ kind: Secret, in: fleet }],
  async reconcile(_, ctx) {
    const [cluster] = await ctx.clusters(fleet, { labels: undefined });
    expectTypeOf(
      (await cluster!.apply(Secret, { metadata: { name: "a" } })).kind,
    ).toEqualTypeOf<"Secret">();
    // @ts-expect-error Pod is not in owns.
    await cluster!.apply(Pod, { metadata: { name: "a" } });
  },
});
hub.controller(Pod, { in: fleet, reconcile: (_pod, ctx) => ctx.log.info(ctx.cluster.name) });
