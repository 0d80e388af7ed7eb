// Bugs that show only with another spec, in the shapes of those that Acto has published. Each has its fixed twin.
import { readiness, TerminalError } from "keelson";
import {
  ConfigMap,
  Deployment,
  Pod,
  PodDisruptionBudget,
  Service,
  StatefulSet,
} from "keelson/kinds";
import { z } from "zod";
import { digest, key, labels, shape, statefulSet, workload } from "./shape.ts";

const texts = z.record(z.string(), z.string());
const service = (metadata) => ({
  metadata: { ...key("a"), ...metadata },
  spec: { selector: labels, ports: [{ port: 80 }] },
});
const budget = (minAvailable) => ({
  metadata: key("a"),
  spec: { minAvailable, selector: { matchLabels: labels } },
});

export const underEdits = {
  "annotations that are merged, and so never removed": shape({
    spec: { annotations: texts.optional() },
    sample: {},
    replay: "history/spec.annotations:add",
    says: 'metadata.annotations.edited: expected nothing, found "edited"',
    controller: ({ isFixed }) => ({
      owns: [ConfigMap],
      async reconcile({ spec: { annotations } }, ctx) {
        const metadata = { ...key("a"), annotations };
        if (isFixed) await ctx.apply(ConfigMap, { metadata });
        else if (!(await ctx.get(ConfigMap, key("a")))) await ctx.create(ConfigMap, { metadata });
        else if (annotations) await ctx.client.patch(ConfigMap, key("a"), { merge: { metadata } });
      },
    }),
  }),

  "an optional block that is taken to be there": shape({
    spec: { exporter: z.object({ port: z.int().min(1) }).optional() },
    sample: { exporter: { port: 9100 } },
    replay: "history/spec.exporter:drop",
    says: "at test/support/corpus/edits.ts:",
    controller: ({ isFixed }) => ({
      owns: [ConfigMap],
      async reconcile({ spec }, ctx) {
        const port = isFixed ? spec.exporter?.port : spec.exporter.port;
        await ctx.apply(ConfigMap, { metadata: key("a"), data: { port: String(port ?? "") } });
      },
    }),
  }),

  "a Service that stays when its feature is switched off": shape({
    spec: { expose: z.boolean() },
    sample: { expose: true },
    replay: "history/spec.expose:false",
    says: "Service default/a: is left over from an earlier spec",
    controller: ({ isFixed }) => ({
      owns: [Service],
      async reconcile({ spec }, ctx) {
        if (spec.expose) await ctx.apply(Service, service());
        if (isFixed) await ctx.prune(Service);
      },
    }),
  }),

  "a disruption budget that is created and never updated": shape({
    spec: { budget: z.object({ minAvailable: z.int().min(0) }).optional() },
    sample: {},
    replay: "history/spec.budget:add/spec.budget.minAvailable:more",
    says: "spec.minAvailable: expected 3, found 2",
    controller: ({ isFixed }) => ({
      owns: [PodDisruptionBudget],
      async reconcile({ spec }, ctx) {
        const make = isFixed ? ctx.apply : ctx.ensure;
        if (spec.budget) await make(PodDisruptionBudget, budget(spec.budget.minAvailable));
        await ctx.prune(PodDisruptionBudget);
      },
    }),
  }),

  "a spec that is applied only once the last rollout is over": shape({
    spec: { image: z.string().min(1) },
    sample: { image: "app:1" },
    replay: "recovery/spec.image:change",
    says: "Apply the spec first",
    controller: ({ isFixed }) => ({
      owns: [Deployment],
      async reconcile({ spec }, ctx) {
        const stored = await ctx.get(Deployment, key("a"));
        if (isFixed || !stored || readiness(stored).state === "ready")
          await ctx.apply(Deployment, workload(spec));
      },
    }),
  }),

  "a Pod that stays broken after its StatefulSet is corrected": shape({
    spec: { image: z.string().min(1) },
    sample: { image: "app:1" },
    permissions: [{ kind: Pod, verbs: ["delete"] }],
    replay: "recovery/spec.image:change",
    says: "does not replace a Pod that has never become ready",
    controller: ({ isFixed }) => ({
      owns: [StatefulSet],
      reads: [Pod],
      async reconcile({ spec: { image } }, ctx) {
        const podManagementPolicy = "OrderedReady";
        await ctx.apply(StatefulSet, statefulSet({ image, replicas: 2, podManagementPolicy }));
        for (const pod of isFixed ? await ctx.list(Pod, { labels }) : []) {
          const isBroken = pod.status?.containerStatuses?.[0].state.waiting;
          if (isBroken && pod.spec.containers[0].image !== image)
            await ctx.client.delete(Pod, pod.metadata);
        }
      },
    }),
  }),

  "the user's labels in a selector": shape({
    spec: { labels: texts },
    sample: { labels: { team: "web" } },
    replay: "history/spec.labels:append",
    says: "set only once",
    controller: ({ isFixed }) => ({
      owns: [Deployment],
      async reconcile({ spec }, ctx) {
        const all = { ...spec.labels, ...labels };
        const web = workload({ selector: { matchLabels: isFixed ? labels : all } });
        web.spec.template.metadata.labels = all;
        await ctx.apply(Deployment, web);
      },
    }),
  }),

  "a count of 0 that makes a child invalid": shape({
    spec: { replicas: z.int().min(0) },
    sample: { replicas: 3 },
    replay: "history/spec.replicas:min",
    says: "Make the child valid for every spec",
    controller: ({ isFixed }) => ({
      owns: [PodDisruptionBudget],
      async reconcile({ spec: { replicas } }, ctx) {
        await ctx.apply(PodDisruptionBudget, budget(Math.max(isFixed ? 0 : -1, replicas - 1)));
      },
    }),
  }),

  "an image that is taken to have a tag": shape({
    spec: { image: z.string() },
    status: { major: z.string() },
    sample: { image: "db:21.1" },
    replay: "history/spec.image:short",
    says: "Cannot read properties of undefined",
    controller: ({ isFixed }) => ({
      reconcile({ spec }, ctx) {
        const [, tag = isFixed ? "latest" : undefined] = spec.image.split(":");
        ctx.setStatus({ major: tag.split(".")[0] });
      },
    }),
  }),

  "a list that cannot be emptied": shape({
    spec: { seeds: z.array(z.string()) },
    sample: { seeds: ["192.0.2.1"] },
    hasCloud: true,
    replay: "history/spec.seeds:empty",
    says: "Compare what the other system has",
    controller: ({ isFixed, cloud }) => ({
      finalizer: {
        name: "example.com/ring",
        cleanUp: ({ metadata }) => cloud.delete(cloud.find(metadata.uid)),
      },
      reconcile({ metadata: { uid: tag }, spec: { seeds } }) {
        const id = cloud.find(tag) ?? cloud.create({ tag });
        if (isFixed || seeds.length > 0) cloud.records[id].seeds = seeds;
      },
    }),
  }),

  "a failure that is final": shape({
    spec: { members: z.int().min(1).max(9) },
    status: { phase: z.string() },
    sample: { members: 3 },
    replay: "history/spec.members:more",
    says: "let no failure be final",
    controller: ({ isFixed }) => ({
      owns: [ConfigMap],
      async reconcile({ spec: { members }, status }, ctx) {
        if (members % 2 === 0 || (!isFixed && status?.phase === "Failed")) {
          ctx.setStatus({ phase: "Failed" });
          throw new TerminalError("The number of members must be odd");
        }
        await ctx.apply(ConfigMap, { metadata: key("a"), data: { members: String(members) } });
        ctx.setStatus({ phase: "Running" });
      },
    }),
  }),

  "members that are removed in the order of their names": shape({
    spec: { members: z.int().min(1) },
    sample: { members: 2 },
    replay: "history/spec.members:many/spec.members:less",
    says: "ConfigMap default/a-11: is left over",
    controller: ({ isFixed }) => ({
      owns: [ConfigMap],
      async reconcile({ spec: { members } }, ctx) {
        for (let index = 0; index < members; index++)
          await ctx.apply(ConfigMap, { metadata: key(`a-${index}`) });
        if (isFixed) return ctx.prune(ConfigMap);
        const [last] = (await ctx.list(ConfigMap, { owned: true })).slice(-1);
        if (Number(last.metadata.name.slice(2)) < members) return;
        await ctx.delete(ConfigMap, last.metadata);
        return { requeueAfterMs: 0 };
      },
    }),
  }),

  "an update that compares only some of the fields": shape({
    spec: { image: z.string().min(1), nodeSelector: texts.optional() },
    sample: { image: "app:1" },
    replay: "history/spec.nodeSelector:add",
    says: "spec.template.spec.nodeSelector",
    controller: ({ isFixed }) => ({
      owns: [Deployment],
      async reconcile({ spec: { image, nodeSelector } }, ctx) {
        const stored = await ctx.get(Deployment, key("a"));
        const { containers, nodeSelector: kept } = stored?.spec.template.spec ?? {};
        const isSame = !isFixed && containers?.[0].image === image;
        await ctx.apply(
          Deployment,
          workload({ image, pod: { nodeSelector: isSame ? kept : nodeSelector } }),
        );
      },
    }),
  }),
};

/** Bugs that give no finding. `says` is a part of the note that they give, if any. */
export const missed = {
  "a field that is never read": shape({
    spec: { image: z.string().min(1), priorityClass: z.string().optional() },
    sample: { image: "app:1" },
    says: "A change of spec.priorityClass altered nothing",
    controller: ({ isFixed }) => ({
      owns: [ConfigMap],
      async reconcile({ spec }, ctx) {
        await ctx.apply(ConfigMap, {
          metadata: key("a"),
          data: isFixed ? spec : { image: spec.image },
        });
      },
    }),
  }),

  "a new configuration that restarts no Pod": shape({
    spec: { logLevel: z.enum(["info", "debug"]) },
    sample: { logLevel: "info" },
    says: "the Pods that have it in their environment were not restarted",
    controller: ({ isFixed }) => ({
      owns: [ConfigMap, Deployment],
      async reconcile({ spec }, ctx) {
        await ctx.apply(ConfigMap, { metadata: key("a"), data: spec });
        const container = { envFrom: [{ configMapRef: { name: "a" } }] };
        const annotations = isFixed ? { config: digest(spec) } : undefined;
        await ctx.apply(Deployment, workload({ container, annotations }));
      },
    }),
  }),

  "a field that goes to the wrong place": shape({
    spec: { readers: z.int().min(1).max(3), writers: z.int().min(1).max(3) },
    sample: { readers: 2, writers: 1 },
    controller: ({ isFixed }) => ({
      owns: [ConfigMap],
      async reconcile({ spec }, ctx) {
        const [readers, writers] = (
          isFixed ? [spec.readers, spec.writers] : [spec.writers, spec.readers]
        ).map(String);
        await ctx.apply(ConfigMap, { metadata: key("a"), data: { readers, writers } });
      },
    }),
  }),
};
