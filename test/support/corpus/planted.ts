// Small operators, each with one bug of a shape that studies of real operators have found, and some without.
import { randomUUID } from "node:crypto";
import { setTimeout as wait } from "node:timers/promises";
import {
  createOperator,
  defineResource,
  RetryableError,
  TerminalError,
  withVersion,
} from "keelson";
import { ClusterRole, ConfigMap, Deployment, Job, Secret } from "keelson/kinds";
import { z } from "zod";

const names = { kind: "App", plural: "apps", scope: "Namespaced" };
const status = z.object({ done: z.boolean(), id: z.string(), at: z.string(), extra: z.string() });
const App = defineResource({
  ...names,
  apiVersion: "corpus.example.com/v1",
  spec: z.object({ text: z.string(), extra: z.boolean().default(false) }),
  status,
});
const app = (spec) => ({ apiVersion: App.apiVersion, kind: "App", metadata: { name: "a" }, spec });
const once = [app({ text: "one" })];
const edited = [app({ text: "one", extra: true }), app({ text: "two" })];
const key = (name) => ({ namespace: "default", name });
const map = (name, data = {}) => ({ metadata: key(name), data });
const free = [{ kind: ConfigMap, verbs: ["create", "get", "patch", "delete"] }];
const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => [
  { apiVersion, kind, name, uid, controller: true },
];
const job = {
  metadata: { generateName: "a-" },
  spec: { template: { spec: { restartPolicy: "Never", containers: [{ name: "a", image: "a" }] } } },
};

/** `make` gets the external state, and gives the controller's options. It is called for each life. */
function entry(make, { samples = once, permissions = [], kind = App } = {}) {
  let cloud = {};
  return {
    samples,
    external: { observe: () => cloud, reset: () => (cloud = {}) },
    operator() {
      const operator = createOperator({ name: "corpus", permissions });
      operator.controller(kind, { owns: [ConfigMap, Secret], ...make(cloud) });
      return operator;
    },
  };
}

function versioned(spec) {
  const version = (name, shape) =>
    defineResource({ ...names, apiVersion: `versions.example.com/${name}`, spec: z.object(shape) });
  const kind = withVersion(version("v2", { hosts: z.array(z.string()), seconds: z.int() }), {
    resource: version("v1", { host: z.string(), minutes: z.int() }),
    spec,
  });
  return entry(() => ({ reconcile() {} }), {
    kind,
    samples: [{ ...app({ host: "a", minutes: 2 }), apiVersion: "versions.example.com/v1" }],
  });
}
const up = ({ host, minutes }) => ({
  hosts: host === undefined ? undefined : [host],
  seconds: minutes && 60 * minutes,
});
const down = ({ hosts, seconds }) => ({
  host: hosts?.[0],
  minutes: seconds && Math.floor(seconds / 60),
});

/** By property: what is wrong, the operator, and a part of the finding's message. */
export const planted = {
  settles: [
    [
      "a timestamp in a child that it reads",
      entry(() => ({
        async reconcile(_app, ctx) {
          await ctx.get(ConfigMap, key("a"));
          await ctx.apply(ConfigMap, map("a", { at: String(performance.now()) }));
        },
      })),
      "data.at of ConfigMap default/a",
    ],
    [
      "a child that is never valid",
      entry(() => ({
        reconcile: async (_app, ctx) => {
          await ctx.apply(ConfigMap, map("a", { "not a key": "" }));
        },
      })),
      "keeps failing",
    ],
  ],
  permissions: [
    [
      "a live read that is not declared",
      entry(() => ({
        reconcile: async (_app, ctx) => {
          await ctx.client.get(Deployment, key("a"));
        },
      })),
      'cannot get resource "deployments"',
    ],
    [
      "a right that only the clean-up needs",
      entry(() => ({
        reconcile() {},
        finalizer: {
          name: "example.com/a",
          cleanUp: async (_app, ctx) => {
            await ctx.client.delete(Job, key("a"));
          },
        },
      })),
      'cannot delete resource "jobs"',
    ],
  ],
  restart: [
    [
      "a password that is applied anew",
      entry(() => ({
        reconcile: async (_app, ctx) => {
          await ctx.apply(Secret, {
            metadata: key("a"),
            stringData: { password: randomUUID() },
          });
        },
      })),
      "data.password of Secret",
    ],
    [
      "an external resource that only memory knows",
      entry((cloud) => {
        const made = new Set();
        return {
          reconcile({ metadata: { uid } }) {
            if (made.has(uid)) return;
            made.add(uid);
            cloud[randomUUID()] = made.size;
          },
        };
      }),
      "external state",
    ],
  ],
  crash: [
    [
      "a second step that only follows a new first one",
      entry(() => ({
        async reconcile(_app, ctx) {
          if (await ctx.get(ConfigMap, key("first"))) return;
          await ctx.apply(ConfigMap, map("first"));
          await ctx.apply(ConfigMap, map("second"));
        },
      })),
      "ConfigMap default/second: is missing",
    ],
    [
      "one password in two places",
      entry(() => ({
        async reconcile(_app, ctx) {
          const stringData = { password: randomUUID() };
          for (const name of ["server", "client"])
            await ctx.ensure(Secret, { metadata: key(name), stringData });
        },
      })),
      "should equal Secret",
    ],
    [
      "an external resource whose ID is recorded too late",
      entry((cloud) => ({
        async reconcile({ status }, ctx) {
          const id = status?.id ?? randomUUID();
          cloud[id] = true;
          await ctx.apply(ConfigMap, map("a"));
          ctx.setStatus({ id });
        },
      })),
      "expected 1 entries with generated keys, found 2",
    ],
  ],
  "lost-reply": [
    [
      "a create that is repeated without a look",
      entry(() => ({
        owns: [Job],
        async reconcile({ status }, ctx) {
          if (!status?.id) ctx.setStatus({ id: (await ctx.create(Job, job)).metadata.name });
        },
      })),
      "expected 1, found 2",
    ],
    [
      "an error that is swallowed",
      entry(() => ({
        async reconcile({ status }, ctx) {
          if (status?.done === undefined)
            ctx.setStatus({
              done: await ctx.apply(ConfigMap, map("a")).then(
                () => true,
                () => false,
              ),
            });
        },
      })),
      "status.done: expected true, found false",
    ],
  ],
  "stale-read": [
    [
      "a step for each generation, which must all be seen",
      entry(
        () => {
          return {
            async reconcile({ metadata, spec }, ctx) {
              if (
                metadata.generation === 1 ||
                (await ctx.get(ConfigMap, key("a")))?.data.step === String(metadata.generation - 1)
              )
                await ctx.apply(
                  ConfigMap,
                  map("a", { step: String(metadata.generation), text: spec.text }),
                );
            },
          };
        },
        { samples: [...edited, app({ text: "three" })] },
      ),
      "folded together",
    ],
    [
      "a default that is chosen for good while the input is late",
      entry(
        () => ({
          async reconcile({ spec }, ctx) {
            // It is slower than the delay of a late watch, as any operator is on a busy machine.
            await wait(300);
            const input = await ctx.get(ConfigMap, key(spec.text));
            await ctx.ensure(Secret, {
              metadata: key(spec.text),
              stringData: { mode: input ? "given" : "default" },
            });
          },
        }),
        { samples: [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "one" } }, ...once] },
      ),
      "configmaps",
    ],
  ],
  drift: [
    [
      "a child that is applied only while it is missing",
      entry(() => ({
        async reconcile(_app, ctx) {
          if (!(await ctx.get(ConfigMap, key("a"))))
            await ctx.apply(ConfigMap, map("a", { a: "1" }));
        },
      })),
      "an edit of data.a was not undone",
    ],
    [
      "a child that nothing watches",
      entry(
        () => ({
          owns: [],
          reconcile: async (owner, ctx) => {
            await ctx.client.apply(ConfigMap, {
              metadata: { ...key("a"), ownerReferences: ownedBy(owner) },
            });
          },
        }),
        { permissions: free },
      ),
      "was deleted, and not made again",
    ],
  ],
  history: [
    [
      "a child that is never pruned",
      entry(
        () => ({
          async reconcile({ spec }, ctx) {
            if (spec.extra) await ctx.apply(ConfigMap, map("extra"));
          },
        }),
        { samples: edited },
      ),
      "ConfigMap default/extra",
    ],
    [
      "a status field that is never cleared",
      entry(
        () => ({
          reconcile({ spec }, ctx) {
            if (spec.extra) ctx.setStatus({ extra: "on" });
          },
        }),
        { samples: edited },
      ),
      "status.extra",
    ],
    [
      "memory by name",
      entry(() => {
        const done = new Set();
        return {
          async reconcile({ metadata: { name } }, ctx) {
            if (!done.has(name)) await ctx.apply(ConfigMap, map("a"));
            done.add(name);
          },
        };
      }),
      "deleted and created again",
    ],
  ],
  "clean-up": [
    [
      "an object without an owner",
      entry(
        () => ({
          reconcile: async (_app, ctx) => {
            await ctx.client.apply(ConfigMap, map("loose", { a: "1" }));
          },
        }),
        { permissions: free },
      ),
      "ConfigMap default/loose is left behind",
    ],
    [
      "a clean-up that waits for a child that outlives it",
      entry(() => ({
        reconcile: async (_app, ctx) => {
          await ctx.apply(ConfigMap, map("a"));
        },
        finalizer: {
          name: "example.com/a",
          cleanUp: async (_app, ctx) =>
            (await ctx.get(ConfigMap, key("a"))) ? { requeueAfterMs: 60_000 } : undefined,
        },
      })),
      "held by the finalizer example.com/a",
    ],
    [
      "an external resource without a finalizer",
      entry((cloud) => ({ reconcile: ({ metadata }) => void (cloud[metadata.name] = true) })),
      "external state",
    ],
  ],
  conversion: [
    [
      "a converter that needs a required field",
      versioned({ up, down: ({ hosts, seconds }) => ({ ...down({ seconds }), host: hosts[0] }) }),
      "a converter throws",
    ],
    [
      "a unit that is converted one way",
      versioned({ up, down: (hub) => ({ ...down(hub), minutes: hub.seconds }) }),
      "changes spec.",
    ],
    [
      "a misspelt field",
      versioned({ up: (old) => ({ host: [old.host], seconds: up(old).seconds }), down }),
      "lacks spec.hosts",
    ],
  ],
};

planted["clean-up"].push([
  "a cluster-scoped child with a namespaced owner",
  entry(
    () => ({
      async reconcile(owner, ctx) {
        await ctx.client.apply(ClusterRole, {
          metadata: { name: "leak", ownerReferences: ownedBy(owner) },
        });
      },
    }),
    { permissions: [{ kind: ClusterRole, verbs: ["create", "patch"] }] },
  ),
  "ClusterRole leak is left behind",
]);
planted.crash.push([
  "a time that is chosen again",
  entry(() => ({
    async reconcile({ status }, ctx) {
      if (!status?.done) await ctx.apply(ConfigMap, map("a", { issued: ctx.now().toISOString() }));
      ctx.setStatus({ done: true });
    },
  })),
  "should stay put",
]);
planted.history.push([
  "a child that is never pruned, beside a sample that is refused",
  entry(
    () => ({
      async reconcile({ spec }, ctx) {
        if (spec.text === "bad") throw new TerminalError("It is bad");
        await ctx.apply(ConfigMap, map(spec.text));
      },
    }),
    { samples: [{ ...app({ text: "bad" }), metadata: { name: "bad" } }, ...edited] },
  ),
  "default/one",
]);

export const sound = {
  "phases, and a deletion that is polled": {
    only: "restart",
    ...entry((cloud) => ({
      finalizer: {
        name: "example.com/a",
        cleanUp() {
          cloud.goneAt ??= Date.now() + 500;
          if (Date.now() < cloud.goneAt) return { requeueAfterMs: 5_000 };
          delete cloud.goneAt;
        },
      },
      reconcile({ status }, ctx) {
        ctx.setStatus({ id: `${status?.id ?? ""}x`.slice(0, 4) });
        return status?.id === "xxxx" ? undefined : { requeueAfterMs: 5_000 };
      },
    })),
  },
  "a system that takes seconds to start": {
    only: "settles",
    ...entry((cloud) => ({
      reconcile() {
        cloud.upAt ??= Date.now() + 2_500;
        if (Date.now() < cloud.upAt)
          throw new RetryableError("It is starting", { retryAfterMs: 5_000 });
      },
    })),
  },
  "a value that may only grow": {
    only: "stale-read:folded:apps",
    ...entry(
      () => ({
        reconcile({ spec, status }, ctx) {
          if (spec.text < status?.id) throw new TerminalError("It may only grow");
          ctx.setStatus({ id: spec.text });
        },
      }),
      { samples: ["1", "3", "2"].map((text) => app({ text })) },
    ),
  },
  "a poller whose field is ignored": {
    only: "settles",
    ignore: ["status.at"],
    ...entry(() => ({
      manageReady: true,
      reconcile: (_app, ctx) => {
        ctx.setStatus({ at: String(Date.now()) });
        return { requeueAfterMs: 50 };
      },
    })),
  },
  "a password, a Job after a rollout, a time and an external resource": entry(
    (cloud) => ({
      owns: [ConfigMap, Secret, Deployment, Job],
      manageReady: true,
      finalizer: {
        name: "example.com/a",
        cleanUp: ({ metadata }) => {
          delete cloud[metadata.uid];
        },
      },
      async reconcile({ metadata, spec, status }, ctx) {
        cloud[metadata.uid] = spec.text;
        const { data } = await ctx.ensure(Secret, {
          metadata: key("a"),
          stringData: { password: randomUUID() },
        });
        await ctx.apply(Secret, { metadata: key("copy"), data });
        if (spec.extra) await ctx.apply(ConfigMap, map(`extra-${metadata.uid}`, { a: "1" }));
        await ctx.prune(ConfigMap);
        const template = {
          metadata: { labels: { a: "1" } },
          spec: { containers: [{ name: "a", image: spec.text }] },
        };
        const web = await ctx.apply(Deployment, {
          metadata: key("a"),
          spec: { selector: { matchLabels: { a: "1" } }, template },
        });
        if (!web.status?.readyReplicas) throw new Error("not yet");
        const [running = await ctx.create(Job, job)] = await ctx.list(Job, { owned: true });
        ctx.setStatus({
          id: running.metadata.name,
          at: status?.at ?? String(Math.floor(Date.now() / 1_000)),
          done: Boolean(running.status?.succeeded),
        });
        return { requeueAfterMs: 30_000 };
      },
    }),
    { samples: edited },
  ),
  "lossy converters": versioned({ up, down }),
};
