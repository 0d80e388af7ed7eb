import type { Operator } from "../../operator/index.ts";
import { toYaml } from "../../yaml/index.ts";
import { metadataOf, type Choices, type Install } from "../install.ts";
import { computed, placeholders, toTemplate, when, within } from "../template.ts";
import { crdObjects, webhookObjects } from "../webhook-objects.ts";
import { deployment, disruptionBudget, metricsService } from "../workload.ts";
import { imageParts, valuesFiles } from "./values.ts";
import { configurationsOf, rbacOf, switches, variantsOf } from "./variants.ts";

/** The name leaves room for the Services' suffixes, and like theirs it begins with a letter. */
function helpers(operator: string): string {
  return `{{- define "${operator}.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (contains "${operator}" $name) }}{{ $name = print $name "-${operator}" }}{{ end -}}
{{- regexReplaceAll "^([0-9])" $name "x\${1}" | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "${operator}.image" -}}
{{- $tag := .Values.image.tag | default "" -}}
{{- $tag = kindIs "string" $tag | ternary $tag (int64 $tag | toString) -}}
{{ .Values.image.repository }}{{ if hasPrefix "sha256:" $tag }}@{{ else if $tag }}:{{ end }}{{ $tag }}
{{- end -}}
`;
}

/** A value that is laid under fixed fields, which therefore win. */
function withFixed(value: string, fixed: Readonly<Record<string, string>>): never {
  const pairs = Object.entries(fixed).map(
    ([key, text]) => `"${key}" ${text === instance ? "$.Release.Name" : `"${text}"`}`,
  );
  return computed(`merge (dict ${pairs.join(" ")}) (default dict ${value})`);
}
const instance = computed("$.Release.Name");

function workloadOf(install: Install, operator: string): unknown[] {
  const values = (...names: string[]): object =>
    Object.fromEntries(names.map((name) => [name, computed(`$.Values.${name}`)]));
  const spread = "$.Values.topologySpreadConstraints";
  return [
    deployment(install, {
      replicas: computed("$.Values.replicas"),
      container: {
        image: computed(`include "${operator}.image" $`),
        imagePullPolicy: computed("$.Values.image.pullPolicy | default nil"),
        ...values("resources", "envFrom"),
      },
      env: [
        { name: "KEELSON_INSTALL_NAME", value: install.name },
        {
          name: "KEELSON_LABELS",
          value: computed(
            'printf "app.kubernetes.io/instance=%s,app.kubernetes.io/managed-by=%s" $.Release.Name $.Release.Service',
          ),
        },
        ...when(switches.confined, {
          name: "KEELSON_NAMESPACES",
          value: computed(`join "," ${switches.confined}`),
        }),
        ...within("range $.Values.env", [computed(".")]),
      ],
      pod: values(
        "imagePullSecrets",
        "nodeSelector",
        "tolerations",
        "affinity",
        "priorityClassName",
      ),
      spread: (fallback) => [
        ...when(`not ${spread}`, fallback),
        ...within(`range ${spread}`, [computed(".")]),
      ],
      podMetadata: (annotations) => ({
        labels: withFixed("$.Values.podLabels", install.selector),
        annotations: withFixed("$.Values.podAnnotations", annotations),
      }),
    }),
    ...when("$.Values.podDisruptionBudget.enabled", disruptionBudget(install)),
  ];
}

function metricsOf(install: Install): unknown[] {
  const endpoints = [{ port: "metrics", interval: computed("$.Values.serviceMonitor.interval") }];
  const metadata = {
    ...metadataOf(install),
    labels: withFixed("$.Values.serviceMonitor.labels", install.selector),
  };
  const monitor = {
    apiVersion: "monitoring.coreos.com/v1",
    kind: "ServiceMonitor",
    metadata,
    spec: { selector: { matchLabels: install.selector }, endpoints },
  };
  return [metricsService(install), ...when("$.Values.serviceMonitor.enabled", monitor)];
}

/** A Helm chart, by path. A template that would have no object has no text. */
export function chartOf(operator: Operator, choices: Choices): Record<string, string> {
  const { name } = operator;
  const variants = variantsOf(operator);
  const [plain] = variants;
  const selector = { "app.kubernetes.io/name": name, "app.kubernetes.io/instance": instance };
  const labels = { ...selector, "app.kubernetes.io/managed-by": computed("$.Release.Service") };
  const needs = {
    ...plain!,
    webhooks: plain!.webhooks && { ...plain!.webhooks, configurations: configurationsOf(variants) },
  };
  const install: Install = {
    ...placeholders,
    needs,
    selector,
    labels,
    usesCertManager: switches.certManager,
    isSharded: switches.sharded,
  };
  const account = {
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: {
      ...metadataOf(install),
      annotations: computed("$.Values.serviceAccount.annotations"),
    },
  };
  const templates = {
    // Helm never upgrades what is in a chart's crds/ folder, so they are templates.
    crds: when(
      "$.Values.crds.install",
      ...crdObjects(install, { "helm.sh/resource-policy": "keep" }),
    ),
    rbac: [account, ...rbacOf(variants, labels)],
    deployment: workloadOf(install, name),
    metrics: metricsOf(install),
    webhooks: webhookObjects(install),
  };
  const textOf = (documents: readonly unknown[]): string =>
    documents.length === 0
      ? ""
      : `{{- $name := include "${name}.name" . }}\n${toTemplate(documents)}`;
  return {
    "Chart.yaml": toYaml({
      apiVersion: "v2",
      name,
      description: `The ${name} operator`,
      type: "application",
      version: "0.1.0",
      appVersion: imageParts(choices.image).tag || undefined,
    }),
    ...valuesFiles(choices),
    "templates/_keelson.tpl": helpers(name),
    ...Object.fromEntries(
      Object.entries(templates).map(([part, documents]) => [
        `templates/${part}.yaml`,
        textOf(documents),
      ]),
    ),
  };
}
