// An operator with ten fields, whose sample takes ten writes. The benchmark runs `keelson check` on it.
import { randomUUID } from "node:crypto";
import { createOperator, defineResource } from "keelson";
import { ConfigMap, NetworkPolicy, Secret, Service, ServiceAccount } from "keelson/kinds";
import * as z from "zod";

const Shop = defineResource({
  apiVersion: "bench.example.com/v1",
  kind: "Shop",
  plural: "shops",
  scope: "Namespaced",
  spec: z.object({
    title: z.string(),
    plan: z.enum(["free", "paid"]),
    port: z.int().min(1).max(65_535),
    shards: z.int().min(1).max(5),
    isPrivate: z.boolean().default(false),
    hosts: z.array(z.string()).default([]),
    labels: z.record(z.string(), z.string()).optional(),
    motto: z.string().optional(),
    currency: z.string().default("EUR"),
    logLevel: z.enum(["info", "debug"]).default("info"),
  }),
  status: z.object({ shards: z.int() }),
});

const operator = createOperator({ name: "shop-operator" });

operator.controller(Shop, {
  owns: [ConfigMap, Secret, Service, ServiceAccount, NetworkPolicy],
  manageReady: true,
  async reconcile({ metadata: { name }, spec }, ctx) {
    const { title, plan, port, shards, hosts, labels, motto = "", currency, logLevel } = spec;
    const selector = { shop: name };
    await ctx.ensure(Secret, { metadata: { name }, stringData: { password: randomUUID() } });
    await ctx.apply(ServiceAccount, { metadata: { name, labels } });
    await ctx.apply(ConfigMap, { metadata: { name }, data: { title, motto, currency, logLevel } });
    await ctx.apply(ConfigMap, {
      metadata: { name: `${name}-routes` },
      data: { plan, hosts: hosts.join() },
    });
    for (let shard = 0; shard < shards; shard++)
      await ctx.apply(ConfigMap, { metadata: { name: `${name}-${shard}` }, data: { plan } });
    await ctx.apply(Service, { metadata: { name }, spec: { selector, ports: [{ port }] } });
    if (spec.isPrivate) {
      const podSelector = { matchLabels: selector };
      await ctx.apply(NetworkPolicy, { metadata: { name }, spec: { podSelector } });
    }
    await ctx.prune(ConfigMap);
    await ctx.prune(NetworkPolicy);
    ctx.setStatus({ shards });
  },
});

export default operator;
