import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createOperator } from "keelson";
import {
  ClusterRoleBinding,
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  Lease,
  Pod,
  Secret,
  Service,
  ValidatingWebhookConfiguration,
} from "keelson/kinds";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { chartOf } from "../../../src/deploy/chart/chart.ts";
import { writeGenerated } from "../../../src/deploy/output-folder.ts";
import { freePort } from "../../../src/testing/servers/servers.ts";
import { keelson, project, runDeployed } from "../../support/cli.ts";
import { helmIn, helmVersions } from "../../support/helm.ts";
import { shops } from "../../support/webhooks.ts";
import { eventually, test } from "../../support/world.ts";

const text = 'Use {{ .Values.a }}, {{{x}}, `$name`, <no value>\n---\n\u2028 and "\\"';
const objectsIn = (yaml) =>
  parseAllDocuments(yaml, { version: "1.1" })
    .map((document) => document.toJS())
    .filter(Boolean);

function source({ name, port, hasV1, validators }) {
  return `import { createOperator, defineResource, withVersion } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { z } from "zod";
const names = { kind: "Shop", plural: "shops", scope: "Namespaced" };
const V1 = defineResource({ ...names, apiVersion: "${name}.example.com/v1", spec: z.object({ host: z.string() }) });
const V2 = defineResource({ ...names, apiVersion: "${name}.example.com/v2", spec: z.object({ domain: z.string().describe(${JSON.stringify(text)}) }) });
const Shop = ${hasV1} ? withVersion(V2, { resource: V1, spec: { up: ({ host }) => ({ domain: host }), down: ({ domain }) => ({ host: domain }) } }) : V2;
// Without a cluster network, the Service's port must be the process's.
const operator = createOperator({ name: "${name}", webhooks: { port: ${port}, host: "127.0.0.1", service: { name: "hooks", port: ${port} } } });
for (const name of ${JSON.stringify(validators)}) operator.validator(Shop, { name, validate: ({ spec }, ctx) => void (spec.domain === "bad" && ctx.deny("is bad")) });
operator.controller(Shop, { owns: [ConfigMap], reconcile: async ({ metadata: { name }, spec }, ctx) => void (await ctx.apply(ConfigMap, { metadata: { name }, data: spec })) });
export default operator;`;
}

test.concurrent.for(helmVersions)(
  "Helm %s installs, upgrades and uninstalls an operator with webhooks and two versions",
  async (version, { w }) => {
    project(w);
    const helm = await helmIn(w, version);
    const name = w.ns;
    const port = await freePort();
    const generate = async (options) => {
      w.file(
        "operator.ts",
        source({ name, port, hasV1: true, validators: ["a", "b"], ...options }),
      );
      expect(
        await keelson(
          w,
          "manifests operator.ts --image example.com:5000/a:1 --format helm --out chart".split(" "),
        ).ended,
      ).toMatchObject({ code: 0 });
      return readdirSync(join(w.folder, "chart"), { recursive: true })
        .filter((path) => path.includes("."))
        .map((path) => readFileSync(join(w.folder, "chart", path), "utf8"));
    };
    expect(await generate()).toEqual(await generate());
    await helm("lint --strict chart");
    const home = await w.namespace({ "pod-security.kubernetes.io/enforce": "restricted" });
    await helm(`install first ./chart -n ${home} --set watchNamespaces={${w.ns}}`);
    const key = { namespace: home, name: `first-${name}` };
    await w.admin.patch(
      Service,
      { ...key, name: "hooks" },
      { merge: { spec: { type: "ExternalName", externalName: "localhost" } } },
    );
    const podSpec = async () => (await w.admin.get(Deployment, key)).spec.template.spec;
    await w.admin.create(Pod, { metadata: key, spec: await podSpec() }, { dryRun: true });

    const owner = { apiVersion: `${name}.example.com/v2`, kind: "Shop" };
    const run = await runDeployed(w, { key, owner });
    const create = (version_, shop, spec) =>
      w.kubectl(["create", "-f", "-"], {
        input: JSON.stringify({
          apiVersion: `${name}.example.com/${version_}`,
          kind: "Shop",
          metadata: w.key(shop),
          spec,
        }),
      });
    await eventually(() => create("v1", "a", { host: "good" }));
    await expect(create("v2", "b", { domain: "bad" })).rejects.toThrow("is bad");
    await eventually(async () =>
      expect((await w.admin.get(ConfigMap, w.key("a")))?.data, run.stderr).toEqual({
        domain: "good",
      }),
    );
    expect(await w.admin.get(Secret, { ...key, name: `${key.name}-webhook` })).toBeDefined();
    const crd = () => w.admin.get(CustomResourceDefinition, { name: `shops.${name}.example.com` });
    const configuration = () =>
      w.admin.get(ValidatingWebhookConfiguration, { name: `${key.name}.${home}` });
    const bundles = async () =>
      [(await crd()).spec.conversion.webhook, ...(await configuration()).webhooks].map(
        (each) => each?.clientConfig.caBundle,
      );
    const [bundle] = await bundles();
    expect([
      bundle,
      (await crd()).spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.domain
        .description,
    ]).toEqual([expect.any(String), text]);
    const { code } = await run.stop();
    expect([code, run.stderr.split("\n").filter((line) => line.includes("Forbidden"))]).toEqual([
      0,
      [],
    ]);

    // The operator is down, so that it cannot put back what an upgrade has wiped.
    await generate({ validators: ["a"] });
    await helm(`upgrade first ./chart -n ${home} --reuse-values --set image.tag=2`);
    expect([await bundles(), (await podSpec()).containers[0].image]).toEqual([
      [bundle, bundle],
      "example.com:5000/a:2",
    ]);

    await generate({ validators: ["a"], port: await freePort() });
    const elsewhere = await w.namespace();
    await expect(helm(`install first ./chart -n ${elsewhere}`)).rejects.toThrow(
      /CustomResourceDefinition.*cannot be imported/,
    );
    await helm(
      `install first ./chart -n ${elsewhere} --set crds.install=false --set watchNamespaces={${elsewhere}}`,
    );
    const conversion = (await crd()).spec.conversion;
    await (await runDeployed(w, { key: { ...key, namespace: elsewhere } })).stop();
    expect((await crd()).spec.conversion).toEqual(conversion);
    await helm(`uninstall first -n ${elsewhere}`);

    await generate({ validators: ["a"], hasV1: false });
    await helm(`upgrade first ./chart -n ${home} --reuse-values`);
    expect((await crd()).spec).toMatchObject({
      conversion: { strategy: "None" },
      versions: [{ name: "v2" }],
    });
    await helm(`uninstall first -n ${home}`);
    expect([
      await configuration(),
      await w.admin.get(Deployment, key),
      await w.admin.get(ClusterRoleBinding, { name: `${key.name}:${home}` }),
    ]).toEqual([undefined, undefined, undefined]);
    expect(
      await w.kubectl(["get", `shops.${name}.example.com`, "-n", w.ns, "-o", "name"]),
    ).toContain("/a");
  },
);

test.concurrent(
  "two releases in one namespace each lead, and one of them shards",
  async ({ w }) => {
    w.file("operator.ts", project(w).replace("example.com/v1", `${w.ns}.example.com/v1`));
    const helm = await helmIn(w);
    await keelson(w, "manifests operator.ts --image a --format helm --out chart".split(" ")).ended;
    await helm(`install ${w.ns} ./chart -n ${w.ns} --set watchNamespaces={${w.ns}}`);
    await helm(
      `install 2.b ./chart -n ${w.ns} --set crds.install=false,sharding.enabled=true,watchNamespaces={${await w.namespace()}}`,
    );
    const names = [w.ns, `x2-b-${w.ns}`];
    await Promise.all(names.map((name) => runDeployed(w, { key: w.key(name) })));
    await eventually(async () =>
      expect(
        (await w.admin.list(Lease, { namespace: w.ns }))
          .filter(({ spec }) => spec.holderIdentity)
          .map(({ metadata }) => metadata.name),
      ).toEqual([...names, expect.stringContaining(`${names[1]}-shard-`)]),
    );
  },
);

function chartIn(w) {
  const operator = createOperator({ name: "shop", statusMap: true });
  operator.controller(shops({ group: "example.com" }).Shop, {
    owns: [Deployment],
    reads: [{ kind: Secret, namespaces: ["vault"] }],
    reconcile() {},
  });
  operator.mutator(Pod, { mutate() {} });
  writeGenerated(join(w.folder, "chart"), {
    files: chartOf(operator, { image: "a@sha256:00" }),
    madeBy: "a test",
  });
  return operator;
}

test.concurrent(
  "under each combination of values, the chart grants and selects just what the operator then needs",
  async ({ w }) => {
    const operator = chartIn(w);
    const helm = await helmIn(w);
    const grantsIn = (objects) =>
      objects
        .flatMap(({ metadata, rules = [] }) =>
          rules.map(
            (rule) =>
              `${metadata.namespace} ${JSON.stringify(rule, ["apiGroups", "resources", "resourceNames", "verbs"])}`,
          ),
        )
        .toSorted((a, b) => a.localeCompare(b));
    const selectedIn = (objects) =>
      new Set(
        objects.find(({ webhooks }) => webhooks).webhooks[0].namespaceSelector.matchExpressions,
      );
    for (let index = 0; index < 8; index++) {
      const namespaces = index & 1 ? ["123", "no"] : undefined;
      const sharding = Boolean(index & 2);
      const hasCertManager = Boolean(index & 4);
      const values = w.file(
        "values.json",
        JSON.stringify({
          watchNamespaces: namespaces,
          sharding: { enabled: sharding },
          certManager: { enabled: hasCertManager },
        }),
      );
      const objects = objectsIn(await helm(`template a ./chart -n 7 -f ${values}`));
      const { rbac, webhooks } = operator.requirements({
        namespace: "7",
        installName: "a-shop",
        leaderElection: true,
        namespaces,
        sharding,
        webhooks: { configurationName: "a-shop.7", certDir: hasCertManager ? "/" : undefined },
      });
      expect([grantsIn(objects), selectedIn(objects)]).toEqual([
        grantsIn(rbac),
        selectedIn(webhooks.configurations),
      ]);
      expect(
        objects.filter(
          ({ metadata }) =>
            metadata.annotations?.["cert-manager.io/inject-ca-from"] === "7/a-shop-webhook",
        ),
      ).toHaveLength(hasCertManager ? 2 : 0);
    }
    const ids = objectsIn(
      await helm("template a ./chart -n vault --set watchNamespaces={vault}"),
    ).map(({ kind, metadata }) => `${kind} ${metadata.namespace} ${metadata.name}`);
    expect([...new Set(ids)]).toEqual(ids);
  },
);

test.concurrent(
  "values reach the Pod as text, and the schema refuses a wrong one",
  async ({ w }) => {
    chartIn(w);
    const helm = await helmIn(w);
    const pod = {
      imagePullSecrets: [{ name: "a" }],
      nodeSelector: { a: "no" },
      tolerations: [{ operator: "Exists" }],
      affinity: { nodeAffinity: {} },
      priorityClassName: "high",
      topologySpreadConstraints: [{ maxSkew: 2 }],
    };
    const env = [{ name: "A", value: "{{ a }}: #\n" }];
    const values = {
      ...pod,
      env,
      replicas: 3,
      resources: { limits: { memory: "1Gi" } },
      podLabels: { a: "b", "app.kubernetes.io/name": "other" },
      serviceMonitor: { enabled: true },
    };
    const objects = objectsIn(
      await helm(`template a ./chart -f ${w.file("values.json", JSON.stringify(values))}`),
    );
    const [deployment, monitor] = ["Deployment", "ServiceMonitor"].map(
      (wanted) => objects.find(({ kind }) => kind === wanted).spec,
    );
    const container = {
      image: "a@sha256:00",
      env: expect.arrayContaining(env),
      resources: values.resources,
    };
    expect(deployment).toMatchObject({
      replicas: 3,
      template: {
        metadata: { labels: { a: "b", ...deployment.selector.matchLabels } },
        spec: { ...pod, containers: [container] },
      },
    });
    expect(objects.find(({ metadata }) => metadata.name === "a-shop-metrics")).toMatchObject({
      metadata: { labels: monitor.selector.matchLabels },
      spec: { ports: [{ name: monitor.endpoints[0].port }] },
    });
    expect(
      await helm(`template a ./chart -f ${w.file("tag.yaml", "image: { tag: 20261226 }")}`),
    ).toContain('"a:20261226"');
    for (const wrong of ["replica=1", "replicas=many", "watchNamespaces={A_}"])
      await expect(helm(`template a ./chart --set ${wrong}`)).rejects.toThrow("schema");
  },
);
