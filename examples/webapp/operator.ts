import { hash } from "node:crypto";
import { createOperator, defineResource } from "keelson";
import { ConfigMap, Deployment, Service } from "keelson/kinds";
import * as z from "zod";

export const WebApp = defineResource({
  apiVersion: "example.com/v1",
  kind: "WebApp",
  plural: "webapps",
  scope: "Namespaced",
  spec: z.object({
    image: z.string(),
    replicas: z.int().min(0).default(1),
    port: z.int().min(1).max(65_535).default(8080),
    config: z.string().describe("The ConfigMap whose keys become environment variables."),
  }),
  status: z.object({ replicas: z.int(), selector: z.string() }),
  scale: {
    specReplicasPath: ".spec.replicas",
    statusReplicasPath: ".status.replicas",
    labelSelectorPath: ".status.selector",
  },
});

// A directory of all apps, shared between namespaces. No app can own it, hence the finalizer.
// Each app applies its entry as its own field manager, so applying nothing removes just that entry.
const directory = { namespace: "default", name: "webapp-directory" };
const permissions = [
  { kind: ConfigMap, verbs: ["create", "patch"], namespaces: ["default"], names: [directory.name] },
];

const operator = createOperator({ name: "webapp-operator", permissions });

operator.controller(WebApp, {
  owns: [Deployment, Service],
  reads: [ConfigMap],
  finalizer: {
    name: "example.com/directory-entry",
    async cleanUp({ metadata: { uid } }, ctx) {
      await ctx.client.apply(ConfigMap, { metadata: directory }, { fieldManager: uid });
    },
  },
  async reconcile({ metadata: { namespace, name, uid }, spec }, ctx) {
    const config = await ctx.get(ConfigMap, { name: spec.config });
    if (!config)
      return ctx.setCondition({ type: "Ready", status: "False", reason: "ConfigMissing" });

    const labels = { "example.com/webapp": name };
    // A new digest is a new Pod template, which rolls the Deployment out.
    const annotations = { "example.com/config": hash("sha256", JSON.stringify(config.data ?? {})) };
    const containers = [
      { name: "app", image: spec.image, envFrom: [{ configMapRef: { name: spec.config } }] },
    ];
    const template = { metadata: { labels, annotations }, spec: { containers } };
    const { status } = await ctx.apply(Deployment, {
      metadata: { name },
      spec: { replicas: spec.replicas, selector: { matchLabels: labels }, template },
    });
    await ctx.apply(Service, {
      metadata: { name },
      spec: { selector: labels, ports: [{ port: 80, targetPort: spec.port }] },
    });

    const entry = `${namespace}.${name}`;
    const url = `http://${name}.${namespace}.svc`;
    if ((await ctx.get(ConfigMap, directory))?.data?.[entry] !== url) {
      await ctx.client.apply(
        ConfigMap,
        { metadata: directory, data: { [entry]: url } },
        { fieldManager: uid, force: true },
      );
    }
    const isUp = (status?.readyReplicas ?? 0) >= spec.replicas;
    ctx.setStatus({ replicas: status?.replicas ?? 0, selector: `example.com/webapp=${name}` });
    ctx.setCondition({
      type: "Ready",
      status: isUp ? "True" : "False",
      reason: isUp ? "Available" : "RollingOut",
    });
  },
});

export default operator;
