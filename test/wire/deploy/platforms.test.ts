import { appendFileSync, cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createOperator } from "keelson";
import { ConfigMap, Deployment, Pod, ValidatingWebhookConfiguration } from "keelson/kinds";
import { expect } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { chartOf } from "../../../src/deploy/chart/chart.ts";
import { earlierFiles, writeGenerated } from "../../../src/deploy/output-folder.ts";
import { helmIn } from "../../support/helm.ts";
import { test } from "../../support/world.ts";

/** The chart of an operator whose webhook selects only the test's namespace. */
async function chartIn(w) {
  const folder = join(w.folder, "chart");
  const operator = createOperator({ name: "shop", namespaces: [w.ns] });
  operator.controller(ConfigMap, { reconcile() {} });
  operator.validator(ConfigMap, { failurePolicy: "Ignore", validate() {} });
  const generate = (choices) =>
    writeGenerated(folder, {
      files: chartOf(operator, {
        image: "example.com:5000/team/a:1",
        earlier: earlierFiles(folder),
        ...choices,
      }),
      madeBy: "a test",
    });
  generate();
  const helm = await helmIn(w);
  const valuesFile = (values) => w.file("values.json", JSON.stringify(values));
  async function render(values = {}, line = "a ./chart") {
    const documents = parseAllDocuments(await helm(`template ${line} -f ${valuesFile(values)}`));
    expect(documents.flatMap(({ errors }) => errors)).toEqual([]);
    const objects = documents.map((each) => each.toJS()).filter(Boolean);
    const all = (wanted) => objects.filter(({ kind }) => kind === wanted);
    return { objects, all, pod: all("Deployment")[0].spec.template };
  }
  return { folder, generate, helm, render, valuesFile };
}

test.concurrent(
  "by default no UID is named, and AKS is told to leave the webhooks alone",
  async ({ w }) => {
    const { helm } = await chartIn(w);
    const home = await w.namespace({ "pod-security.kubernetes.io/enforce": "restricted" });
    await helm(`install a ./chart -n ${home}`);
    const key = { namespace: home, name: "a-shop" };
    const { spec } = (await w.admin.get(Deployment, key)).spec.template;
    expect(JSON.stringify(spec)).not.toMatch(/runAsUser|runAsGroup|fsGroup/);
    await w.admin.create(Pod, { metadata: key, spec }, { dryRun: true });
    const { metadata } = await w.admin.get(ValidatingWebhookConfiguration, {
      name: `a-shop.${home}`,
    });
    expect(metadata.annotations).toMatchObject({ "admissions.enforcer/disabled": "true" });
    await helm(`uninstall a -n ${home}`);
  },
);

test.concurrent(
  "a platform's values reach their places, and the server takes the result",
  async ({ w }) => {
    const { helm, render, valuesFile } = await chartIn(w);
    const sidecar = (name) => [{ name, image: name }];
    const values = {
      fullnameOverride: "custom",
      commonLabels: { team: "no", "app.kubernetes.io/name": "other" },
      commonAnnotations: { "example.com/note": "{{ a }}: #\n" },
      serviceAccount: { name: "runner", annotations: { role: "1" } },
      webhook: { port: 10_250, labels: { hook: "1" }, annotations: { hook: "2" } },
      metrics: { port: 10_251 },
      health: { port: 10_252 },
      hostNetwork: true,
      networkPolicy: { enabled: true },
      podSecurityContext: { runAsUser: 1_000_680_000, seccompProfile: null },
      containerSecurityContext: { readOnlyRootFilesystem: false },
      extraArgs: ["--log-level", "debug"],
      extraVolumes: [{ name: "ca", configMap: { name: "ca" } }],
      extraVolumeMounts: [{ name: "ca", mountPath: "/ca" }],
      extraContainers: sidecar("beside"),
      extraInitContainers: sidecar("before"),
      imagePullSecrets: [{ name: "own" }],
      global: {
        imageRegistry: "mirror.example.com",
        imagePullSecrets: ["text", { name: "object" }],
        commonLabels: { cost: "7" },
        priorityClassName: "high",
        ofTheParent: true,
      },
    };
    await helm(`install a ./chart -n ${w.ns} -f ${valuesFile(values)}`);
    const { strategy, template } = (await w.admin.get(Deployment, w.key("custom"))).spec;
    await helm(`uninstall a -n ${w.ns}`);
    expect(strategy.rollingUpdate).toEqual({ maxSurge: 0, maxUnavailable: 1 });
    expect(template.spec.securityContext).toEqual({ runAsNonRoot: true, runAsUser: 1_000_680_000 });
    expect(template.spec).toMatchObject({
      serviceAccountName: "runner",
      hostNetwork: true,
      dnsPolicy: "ClusterFirstWithHostNet",
      priorityClassName: "high",
      imagePullSecrets: ["own", "text", "object"].map((name) => ({ name })),
      initContainers: values.extraInitContainers,
      volumes: [{ name: "tmp" }, ...values.extraVolumes],
      containers: [
        {
          image: "mirror.example.com/team/a:1",
          args: values.extraArgs,
          ports: [10_252, 10_251, 10_250].map((containerPort) => ({ containerPort })),
          readinessProbe: { httpGet: { port: 10_252 } },
          securityContext: { readOnlyRootFilesystem: false, allowPrivilegeEscalation: false },
          volumeMounts: [{ name: "tmp" }, ...values.extraVolumeMounts],
        },
        ...values.extraContainers,
      ],
    });
    const [{ env, ports }] = template.spec.containers;
    expect(Object.fromEntries(env.map(({ name, value }) => [name, value]))).toMatchObject({
      KEELSON_INSTALL_NAME: "custom",
      KEELSON_WEBHOOK_PORT: "10250",
      KEELSON_METRICS_PORT: "10251",
      KEELSON_HEALTH_PORT: "10252",
      KEELSON_LABELS: expect.stringMatching(/cost=7,team=no,/),
    });

    const { objects, all, pod } = await render(values);
    for (const { metadata } of [...objects, pod])
      expect(metadata).toMatchObject({
        labels: { team: "no", cost: "7", "app.kubernetes.io/name": "shop" },
        annotations: values.commonAnnotations,
      });
    expect(objects.filter(({ metadata }) => metadata.labels.hook)).toMatchObject([
      { kind: "ValidatingWebhookConfiguration", metadata: { annotations: { hook: "2" } } },
    ]);
    expect(all("ServiceAccount")).toMatchObject([{ metadata: values.serviceAccount }]);
    expect(new Set(all("RoleBinding").map(({ subjects }) => subjects[0].name))).toEqual(
      new Set(["runner"]),
    );
    const portOf = (wanted) => ports.find(({ name }) => name === wanted).containerPort;
    expect(all("Service").map(({ spec }) => portOf(spec.ports[0].targetPort))).toEqual([
      10_251, 10_250,
    ]);
    const [{ spec: policy }] = all("NetworkPolicy");
    expect([policy.ingress[0].ports.map(({ port }) => portOf(port)), policy.egress]).toEqual([
      [10_251, 10_250],
      [{}],
    ]);
  },
);

test.concurrent(
  "an administrator's account, rights and network rules replace the chart's",
  async ({ w }) => {
    const { render } = await chartIn(w);
    const rules = { ingress: [{ ports: [{ port: 1 }] }], egress: [{ ports: [{ port: 2 }] }] };
    const { objects, all, pod } = await render({
      rbac: { create: false },
      serviceAccount: { create: false, name: "theirs" },
      networkPolicy: { enabled: true, ...rules },
    });
    expect(objects.filter(({ kind }) => /Role|Account/.test(kind))).toEqual([]);
    expect(pod.spec.serviceAccountName).toBe("theirs");
    expect(all("NetworkPolicy")[0].spec).toMatchObject(rules);
    await expect(render({ serviceAccount: { create: false } })).rejects.toThrow(
      "set serviceAccount.name",
    );
    await expect(render({ env: [{ name: "KEELSON_WEBHOOK_PORT", value: "1" }] })).rejects.toThrow(
      "Set webhook.port",
    );
    await expect(render({ fullnameOverride: 'a"\nb' })).rejects.toThrow("schema");
  },
);

test.concurrent(
  "under two aliases a chart gives two installs that share no name and no Pod",
  async ({ w }) => {
    const { folder, render } = await chartIn(w);
    mkdirSync(join(w.folder, "parent/charts"), { recursive: true });
    cpSync(folder, join(w.folder, "parent/charts/shop"), { recursive: true });
    const dependencies = ["east", "East_2"].map((alias) => ({
      name: "shop",
      version: "0.1.0",
      alias,
    }));
    w.file(
      "parent/Chart.yaml",
      JSON.stringify({ apiVersion: "v2", name: "parent", version: "1.0.0", dependencies }),
    );
    for (const release of ["east-2", "r".repeat(53)]) {
      const { objects, all } = await render({}, `${release} ./parent`);
      const ids = objects.map(
        ({ kind, metadata }) => `${kind} ${metadata.namespace} ${metadata.name}`,
      );
      expect([...new Set(ids)]).toEqual(ids);
      expect(
        all("Deployment")
          .map(({ spec }) => spec.selector.matchLabels["app.kubernetes.io/name"])
          .toSorted((a, b) => a.localeCompare(b)),
      ).toEqual(["east", "east-2"]);
    }
  },
);

test.concurrent(
  "with only the values that release 0.2 had, the chart gives its defaults",
  async ({ w }) => {
    const { folder, render } = await chartIn(w);
    const clean = ({ objects }) =>
      JSON.stringify(objects, (_key, value) =>
        [null, false, ""].includes(value) || value.length === 0 ? undefined : value,
      );
    const expected = clean(await render());
    const values = parse(readFileSync(join(folder, "values.yaml"), "utf8"));
    const isNew =
      /Override|^common|^extra|SecurityContext|^(rbac|webhook|metrics|health|hostNetwork|networkPolicy|strategy|global)$/;
    const old = Object.fromEntries(Object.entries(values).filter(([name]) => !isNew.test(name)));
    writeFileSync(
      join(folder, "values.yaml"),
      JSON.stringify({ ...old, serviceAccount: { annotations: {} } }),
    );
    expect(clean(await render())).toBe(expected);
  },
);

test.concurrent.for(["\n", "\r\n"])(
  "a user's templates, values and edits survive regeneration, and pass the schema (%j)",
  async (lineEnd, { w }) => {
    const { folder, generate, helm, render } = await chartIn(w);
    const path = join(folder, "values.yaml");
    const own = "# For our dashboard.\ndashboard:\n  # Shown on top.\n  title: &title Shops\n";
    const edited = readFileSync(path, "utf8")
      .replace('pullPolicy: ""', "pullPolicy: Never")
      .replace("interval: 30s", "interval: 30s\n  scrapeTimeout: 5s")
      .replace("replicas: 2", "# Ask first.\nreplicas: 2")
      .replace("memory: 512Mi", "memory: 1Gi # We have many.");
    writeFileSync(path, `${edited}\n${own}heading: *title\n# The end.`.replaceAll("\n", lineEnd));
    appendFileSync(join(folder, "Chart.yaml"), "keywords: [shops]\n");
    w.file(
      "chart/templates/dashboard.yaml",
      'apiVersion: v1\nkind: ConfigMap\nmetadata: { name: {{ include "shop.name" . }} }\ndata: { title: {{ .Values.heading }} }',
    );

    generate({ image: "b:2", shards: 3 });
    const text = readFileSync(path, "utf8");
    for (const part of [own, "1Gi # We have many.", "# Ask first.", "# The end."])
      expect(text).toContain(part);
    generate({ image: "b:2", shards: 3 });
    expect(readFileSync(path, "utf8")).toBe(text);
    await helm("lint --strict chart");
    expect(parse(await helm("show chart chart"))).toMatchObject({
      keywords: ["shops"],
      appVersion: "2",
    });
    const { all, pod } = await render();
    expect(all("ConfigMap")).toMatchObject([
      { metadata: { name: "a-shop" }, data: { title: "Shops" } },
    ]);
    expect([all("Deployment")[0].spec.replicas, pod.spec.containers[0]]).toMatchObject([
      3,
      { image: "b:2", imagePullPolicy: "Never", resources: { limits: { memory: "1Gi" } } },
    ]);
    await expect(render({ dashbord: {} })).rejects.toThrow("schema");

    appendFileSync(path, "broken: [\n");
    expect(generate).toThrow(/values.yaml.*not valid YAML/s);
  },
);

test.concurrent("without the earlier defaults, every value is kept and named", async ({ w }) => {
  const { generate, render } = await chartIn(w);
  w.file(
    "chart/values.yaml",
    "# Generated by a test.\nwatchNamespaces: [a]\nserviceAccount: { annotations: {} }\n",
  );
  rmSync(join(w.folder, "chart/values.schema.json"));
  const kept = [];
  generate({ onKept: (names) => kept.push(...names) });
  expect(kept).toEqual(["watchNamespaces"]);
  const { pod } = await render({
    podSecurityContext: { runAsNonRoot: null, seccompProfile: null },
  });
  expect(pod.spec.containers[0].env).toContainEqual({ name: "KEELSON_NAMESPACES", value: "a" });
  expect(pod.spec.securityContext).toEqual({});
});
