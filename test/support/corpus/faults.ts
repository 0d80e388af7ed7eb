// Bugs that show only under a fault, in the shapes of those that Sieve has published. Each has its fixed twin.
import { randomUUID } from "node:crypto";
import { compareQuantities, TerminalError } from "keelson";
import {
  ConfigMap,
  Deployment,
  PersistentVolumeClaim,
  Pod,
  Secret,
  StatefulSet,
} from "keelson/kinds";
import { z } from "zod";
import { digest, key, labels, shape, statefulSet, workload } from "./shape.ts";

const replicas = z.int().min(1).max(20);
const ordinalOf = ({ metadata }) => Number(metadata.name.split("-").at(-1));
const ofClaims = [{ kind: PersistentVolumeClaim, verbs: ["delete", "patch"] }];

export const underFaults = {
  "a second certificate that is made only together with the first": shape({
    spec: { host: z.string(), tls: z.boolean().default(false) },
    sample: { host: "a.example.com" },
    replay: "crash:1/spec.tls:true",
    says: "Secret default/internal: is missing",
    controller: ({ isFixed }) => ({
      owns: [Secret],
      async reconcile({ spec }, ctx) {
        if (!spec.tls) return ctx.prune(Secret);
        if (!isFixed && (await ctx.get(Secret, key("public")))) return;
        for (const name of ["public", "internal"])
          await ctx.ensure(Secret, { metadata: key(name), stringData: { key: randomUUID() } });
      },
    }),
  }),

  "a restart that only the run which changed the configuration knows of": shape({
    spec: { logLevel: z.string() },
    status: { startedWith: z.string() },
    sample: { logLevel: "info" },
    permissions: [{ kind: Pod, verbs: ["delete"] }],
    replay: "crash:3/spec.logLevel:change",
    says: "still runs with what the ConfigMap a held before",
    controller: ({ isFixed }) => ({
      owns: [ConfigMap, StatefulSet],
      async reconcile({ spec, status }, ctx) {
        const stored = (await ctx.get(ConfigMap, key("a")))?.data.level;
        await ctx.apply(ConfigMap, { metadata: key("a"), data: { level: spec.logLevel } });
        const container = { envFrom: [{ configMapRef: { name: "a" } }] };
        await ctx.apply(StatefulSet, statefulSet({ container }));
        const running = isFixed ? status?.startedWith : stored;
        if (running !== undefined && running !== spec.logLevel)
          await ctx.client.delete(Pod, key("a-0"));
        if (isFixed) ctx.setStatus({ startedWith: spec.logLevel });
      },
    }),
  }),

  "claims that grow only after the StatefulSet is gone": shape({
    spec: { storage: z.string().regex(/^[1-9]\d*Gi$/) },
    sample: { storage: "10Gi" },
    permissions: [...ofClaims, { kind: StatefulSet, verbs: ["delete"] }],
    replay: "crash:2/spec.storage:change",
    says: 'spec.resources.requests.storage: expected "11Gi", found "10Gi"',
    controller: ({ isFixed }) => ({
      owns: [StatefulSet],
      reads: [PersistentVolumeClaim],
      async reconcile({ spec: { storage } }, ctx) {
        const stored = await ctx.get(StatefulSet, key("a"));
        if (stored?.metadata.deletionTimestamp) return;
        const size =
          stored?.spec.volumeClaimTemplates[0].spec.resources.requests.storage ?? storage;
        if (compareQuantities(storage, size) < 0) throw new TerminalError("It cannot shrink");
        const grow = async () => {
          for (const claim of await ctx.list(PersistentVolumeClaim, { labels })) {
            if (compareQuantities(claim.spec.resources.requests.storage, storage) >= 0) continue;
            const merge = { spec: { resources: { requests: { storage } } } };
            await ctx.client.patch(PersistentVolumeClaim, claim.metadata, { merge });
          }
        };
        if (isFixed) await grow();
        if (size === storage) {
          await ctx.apply(StatefulSet, statefulSet({ storage }));
          return;
        }
        await ctx.client.delete(StatefulSet, key("a"), { propagationPolicy: "Orphan" });
        await grow();
      },
    }),
  }),

  "a claim that is deleted only if its Pod is seen ending": shape({
    spec: { replicas },
    sample: { replicas: 2 },
    permissions: ofClaims,
    replay: "stale-read:folded:pods:1/spec.replicas:less",
    says: "PersistentVolumeClaim default/data-a-1: should not exist",
    controller: ({ isFixed }) => ({
      owns: [StatefulSet],
      reads: [Pod, PersistentVolumeClaim],
      async reconcile({ spec }, ctx) {
        await ctx.apply(StatefulSet, statefulSet({ replicas: spec.replicas }));
        const pods = await ctx.list(Pod, { labels });
        for (const claim of await ctx.list(PersistentVolumeClaim, { labels })) {
          const pod = pods.find((each) => ordinalOf(each) === ordinalOf(claim));
          const isDue = isFixed ? pod === undefined : pod?.metadata.deletionTimestamp;
          if (isDue && ordinalOf(claim) >= spec.replicas)
            await ctx.client.delete(PersistentVolumeClaim, claim.metadata);
        }
      },
    }),
  }),

  "claims that are deleted when the StatefulSet is missing": shape({
    spec: { replicas },
    sample: { replicas: 2 },
    permissions: ofClaims,
    replay: "drift",
    says: "was still wanted",
    controller: ({ isFixed }) => ({
      owns: [StatefulSet],
      reads: [PersistentVolumeClaim],
      async reconcile({ spec }, ctx) {
        const before = (await ctx.get(StatefulSet, key("a")))?.spec.replicas ?? 0;
        const wanted = isFixed ? spec.replicas : before;
        for (const claim of await ctx.list(PersistentVolumeClaim, { labels }))
          if (ordinalOf(claim) >= wanted)
            await ctx.client.delete(PersistentVolumeClaim, claim.metadata);
        await ctx.apply(StatefulSet, statefulSet({ replicas: spec.replicas }));
      },
    }),
  }),

  "a record whose ID is stored after it was created": shape({
    spec: { address: z.string() },
    status: { id: z.string() },
    sample: { address: "192.0.2.1" },
    hasCloud: true,
    replay: "failed-write:2",
    says: "expected 1 entries with generated keys, found 2",
    controller: ({ isFixed, cloud }) => {
      const idOf = ({ metadata, status }) => (isFixed ? cloud.find(metadata.uid) : status?.id);
      return {
        finalizer: { name: "example.com/record", cleanUp: (app) => cloud.delete(idOf(app)) },
        reconcile(app, ctx) {
          const id = idOf(app) ?? cloud.create({ tag: app.metadata.uid });
          cloud.records[id].address = app.spec.address;
          ctx.setStatus({ id });
        },
      };
    },
  }),

  "a spec that is noted as applied before it is": shape({
    spec: { image: z.string() },
    sample: { image: "app:1" },
    replay: "crash:1",
    says: "Deployment default/a: is missing",
    controller: ({ isFixed }) => ({
      owns: [ConfigMap, Deployment],
      async reconcile({ spec }, ctx) {
        const applied = await ctx.get(ConfigMap, key("applied"));
        await ctx.apply(ConfigMap, { metadata: key("applied"), data: { spec: digest(spec) } });
        if (isFixed || applied?.data.spec !== digest(spec))
          await ctx.apply(Deployment, workload(spec));
      },
    }),
  }),

  "a password that is pruned while its input is missing": shape({
    spec: { database: z.string() },
    sample: { database: "shop" },
    replay: "drift",
    says: "Secret default/a was still wanted",
    controller: ({ isFixed }) => ({
      owns: [ConfigMap, Secret],
      async reconcile({ spec }, ctx) {
        const hasSettings = await ctx.get(ConfigMap, key("a"));
        await ctx.apply(ConfigMap, { metadata: key("a"), data: { database: spec.database } });
        if (hasSettings || isFixed)
          await ctx.ensure(Secret, { metadata: key("a"), stringData: { password: randomUUID() } });
        await ctx.prune(Secret);
        return hasSettings ? undefined : { requeueAfterMs: 100 };
      },
    }),
  }),

  "a clean-up that takes an unfinished object to have made nothing": shape({
    spec: { image: z.string() },
    status: { phase: z.string() },
    sample: { image: "app:1" },
    hasCloud: true,
    replay: "clean-up:at-work:2",
    says: "deleted while it was at work",
    controller: ({ isFixed, cloud }) => ({
      owns: [Deployment],
      finalizer: {
        name: "example.com/bucket",
        cleanUp({ metadata, status }) {
          if (isFixed || status?.phase === "Running") cloud.delete(cloud.find(metadata.uid));
        },
      },
      async reconcile({ metadata, spec, status }, ctx) {
        if (!cloud.find(metadata.uid)) cloud.create({ tag: metadata.uid });
        const web = await ctx.apply(Deployment, workload(spec));
        const isUp = status?.phase === "Running" || web.status?.readyReplicas;
        ctx.setStatus({ phase: isUp ? "Running" : "Creating" });
      },
    }),
  }),

  "an edit that is lost if it comes during an upgrade": shape({
    spec: { image: z.string() },
    status: { target: z.string(), handled: z.int() },
    sample: { image: "app:1" },
    replay: "history:at-work:1/spec.image:change",
    says: "while it was at work",
    controller: ({ isFixed }) => ({
      owns: [Deployment],
      async reconcile({ metadata: { generation }, spec, status }, ctx) {
        const stored = await ctx.get(Deployment, key("a"));
        const current = stored?.spec.template.spec.containers[0].image;
        const isNew = status?.handled !== generation;
        const image = isFixed
          ? spec.image
          : (status?.target ?? (isNew ? spec.image : (current ?? spec.image)));
        const web = await ctx.apply(Deployment, workload({ image }));
        const isDone =
          image === current && web.status?.readyReplicas === 1 && web.status.replicas === 1;
        ctx.setStatus({ target: isDone ? undefined : image, handled: generation });
      },
    }),
    ignore: { history: ["status.handled"] },
  }),

  "a new primary that is named before the old one steps down": shape({
    spec: { primary: z.enum(["east", "west"]) },
    sample: { primary: "west" },
    always: {
      "one primary at most": (objects) =>
        objects.filter(({ data }) => data?.role === "primary").length <= 1,
    },
    replay: "history/spec.primary:east",
    says: '"one primary at most" did not hold after it had changed data.role of ConfigMap default/east',
    controller: ({ isFixed }) => ({
      owns: [ConfigMap],
      async reconcile({ spec: { primary } }, ctx) {
        const order = isFixed && primary === "east" ? ["west", "east"] : ["east", "west"];
        for (const name of order) {
          const role = name === primary ? "primary" : "replica";
          await ctx.apply(ConfigMap, { metadata: key(name), data: { role } });
        }
      },
    }),
  }),

  "a certificate that is never renewed": shape({
    spec: { days: z.int().min(2).max(90) },
    sample: { days: 30 },
    replay: "settles/time",
    says: "each run asks to run again at once",
    controller: ({ isFixed }) => ({
      owns: [Secret],
      async reconcile({ spec }, ctx) {
        const dueOf = ({ metadata }) =>
          Date.parse(metadata.creationTimestamp) + spec.days * 86_400_000;
        const stored = await ctx.get(Secret, key("a"));
        if (isFixed && stored && dueOf(stored) <= ctx.now()) await ctx.delete(Secret, key("a"));
        const secret = await ctx.ensure(Secret, {
          metadata: key("a"),
          stringData: { key: randomUUID() },
        });
        return { requeueAfterMs: Math.max(0, dueOf(secret) - ctx.now()) };
      },
    }),
  }),
};
