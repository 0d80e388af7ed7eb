// Operators that are right, in ways that look like bugs. `accept` is the one line that a finding may ask for.
import { randomUUID } from "node:crypto";
import { readiness, TerminalError } from "keelson";
import {
  ConfigMap,
  Deployment,
  HorizontalPodAutoscaler,
  Pod,
  Secret,
  Service,
  StatefulSet,
} from "keelson/kinds";
import { z } from "zod";
import { key, labels, shape, statefulSet, workload } from "./shape.ts";

const right = ({ accept, only, ...options }) => ({ accept, only, options: shape(options).fixed });
const setReady = (ctx, child) => {
  const { state, message } = readiness(child);
  const isReady = state === "ready";
  ctx.setCondition({
    type: "Ready",
    status: isReady ? "True" : "False",
    reason: isReady ? "Up" : "RollingOut",
    message,
  });
};

export const rightOnes = {
  "a status that records history on purpose": right({
    spec: { version: z.string() },
    status: { version: z.string(), previousVersion: z.string() },
    sample: { version: "1.0.0" },
    accept: { history: ["status.previousVersion"] },
    controller: () => ({
      reconcile({ spec: { version }, status }, ctx) {
        if (status?.version !== version)
          ctx.setStatus({ version, previousVersion: status?.version });
      },
    }),
  }),

  "a value whose only store is the child": right({
    spec: { user: z.enum(["shop", "blog"]) },
    sample: { user: "shop" },
    only: ["drift", "history", "crash"],
    controller: () => ({
      owns: [Secret],
      async reconcile({ spec }, ctx) {
        const password = (await ctx.get(Secret, key("a")))?.data.password ?? btoa(randomUUID());
        await ctx.apply(Secret, { metadata: key("a"), data: { password, user: btoa(spec.user) } });
      },
    }),
  }),

  "IDs that another system counts up": right({
    spec: { hosts: z.array(z.string()).max(3) },
    status: { ids: z.array(z.string()) },
    sample: { hosts: ["a", "b"] },
    hasCloud: true,
    only: ["history/spec.hosts:drop-first", "history:recreate"],
    controller: ({ cloud }) => {
      const keep = ({ metadata: { uid } }, hosts) => {
        const tags = hosts.map((host) => `${uid} ${host}`);
        for (const [id, { tag }] of Object.entries(cloud.records))
          if (tag.startsWith(uid) && !tags.includes(tag)) cloud.delete(id);
        return tags.map((tag) => cloud.find(tag) ?? cloud.create({ tag }));
      };
      return {
        finalizer: { name: "example.com/records", cleanUp: (app) => void keep(app, []) },
        reconcile: (app, ctx) => ctx.setStatus({ ids: keep(app, app.spec.hosts) }),
      };
    },
  }),

  "claims that a StatefulSet retains": right({
    spec: {
      replicas: z.int().min(0).max(5),
      storage: z.string().regex(/^\d+Gi$/),
      image: z.string().min(1),
    },
    sample: { replicas: 2, storage: "1Gi", image: "app:1" },
    only: [
      "history/spec.replicas:less",
      "history/spec.storage:change",
      "recovery/spec.image:change",
    ],
    controller: () => ({
      owns: [StatefulSet],
      reconcile: async ({ spec }, ctx) =>
        setReady(ctx, await ctx.apply(StatefulSet, statefulSet(spec))),
    }),
  }),

  "a primary that moves in a rollout": right({
    spec: { image: z.string().min(1) },
    status: { primary: z.string() },
    sample: { image: "app:1" },
    permissions: [{ kind: Pod, verbs: ["patch"] }],
    only: ["history/spec.image:change"],
    controller: () => ({
      owns: [StatefulSet],
      reads: [Pod],
      async reconcile({ spec, status }, ctx) {
        await ctx.apply(StatefulSet, statefulSet({ ...spec, replicas: 3 }));
        const up = (await ctx.list(Pod, { labels })).filter(
          (pod) => !pod.metadata.deletionTimestamp && readiness(pod).state === "ready",
        );
        const names = up.map(({ metadata }) => metadata.name);
        const primary = names.includes(status?.primary) ? status.primary : names[0];
        for (const { metadata } of up) {
          const role = metadata.name === primary ? "primary" : "replica";
          const merge = { metadata: { labels: { role } } };
          if (metadata.labels.role !== role) await ctx.client.patch(Pod, metadata, { merge });
        }
        ctx.setStatus({ primary });
      },
    }),
  }),

  "a count that is handed over to an autoscaler": right({
    spec: { replicas: z.int().min(1).max(4).optional(), autoscale: z.boolean().default(false) },
    status: { replicas: z.int() },
    sample: { replicas: 3 },
    only: ["history/spec.replicas:drop", "history/spec.autoscale:true"],
    controller: () => ({
      owns: [Deployment, HorizontalPodAutoscaler],
      async reconcile({ spec }, ctx) {
        const web = await ctx.apply(
          Deployment,
          workload({ replicas: spec.autoscale ? undefined : spec.replicas }),
        );
        const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "a" };
        const scaling = { scaleTargetRef, minReplicas: 2, maxReplicas: 5 };
        if (spec.autoscale)
          await ctx.apply(HorizontalPodAutoscaler, { metadata: key("a"), spec: scaling });
        await ctx.prune(HorizontalPodAutoscaler);
        ctx.setStatus({ replicas: web.status?.readyReplicas ?? 0 });
      },
    }),
  }),

  "a sample that ends in a TerminalError": right({
    spec: { size: z.int().min(1).max(6) },
    sample: [{ size: 3 }, { size: 2 }],
    only: ["drift", "history:recreate", "stale-read:folded", "history/1:spec.size:more"],
    controller: () => ({
      owns: [ConfigMap],
      manageReady: true,
      async reconcile({ spec: { size } }, ctx) {
        const stored = Number((await ctx.get(ConfigMap, key("a")))?.data.size ?? 0);
        if (size < stored) throw new TerminalError("It may only grow");
        await ctx.apply(ConfigMap, { metadata: key("a"), data: { size: String(size) } });
      },
    }),
  }),

  "a pause, a missing input, a refusal by condition and a retention policy": right({
    spec: {
      paused: z.boolean().default(false),
      settings: z.string(),
      zone: z.enum(["east", "west"]),
      deletionPolicy: z.enum(["Delete", "Retain"]).default("Delete"),
    },
    samples: [
      { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "settings" }, data: { a: "1" } },
    ],
    sample: { settings: "settings", zone: "east" },
    hasCloud: true,
    only: [
      "spec.paused:true",
      "spec.settings:change",
      "spec.zone:west",
      "spec.deletionPolicy:Retain",
    ].map((edit) => `history/2:${edit}`),
    controller: ({ cloud }) => ({
      owns: [Service],
      reads: [ConfigMap],
      finalizer: {
        name: "example.com/disk",
        cleanUp({ metadata, spec }) {
          if (spec.deletionPolicy === "Delete") cloud.delete(cloud.find(metadata.uid));
        },
      },
      async reconcile({ metadata: { uid: tag }, spec }, ctx) {
        const notReady = (reason) => ctx.setCondition({ type: "Ready", status: "False", reason });
        if (spec.paused) return;
        if (!(await ctx.get(ConfigMap, key(spec.settings)))) return notReady("SettingsMissing");
        const disk = cloud.records[cloud.find(tag) ?? cloud.create({ tag, zone: spec.zone })];
        await ctx.apply(Service, {
          metadata: key("a"),
          spec: { selector: labels, ports: [{ port: 80 }] },
        });
        if (disk.zone !== spec.zone) return notReady("ZoneIsFixed");
        ctx.setCondition({ type: "Ready", status: "True", reason: "Up" });
      },
    }),
  }),
};
