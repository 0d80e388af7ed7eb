import { bucketCount } from "../../sharding/index.ts";
import { toYaml } from "../../yaml/index.ts";
import type { Choices } from "../install.ts";
import { defaultResources } from "../workload.ts";

const text = { type: "string" };
const flag = { type: "boolean" };
const object = { type: "object" };
const texts = { type: "object", additionalProperties: text };
const objects = { type: "array", items: object };
const named = { type: "array", items: { ...object, required: ["name"] } };
const only = (properties: object): object => ({
  type: "object",
  additionalProperties: false,
  properties,
});

export function imageParts(image: string): { repository: string; tag: string } {
  const [, repository = "", tag = ""] = /^(.+?)(?:(?::(?=[^/]*$)|@)(.+))?$/.exec(image)!;
  return { repository, tag };
}

/** Each value with its comment, its default and its schema. */
function valuesOf({
  image,
  namespaces = [],
  shards,
  certManager = false,
}: Choices): Record<string, [string, unknown, object]> {
  const namespace = { ...text, pattern: "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$" };
  return {
    image: [
      "The tag may also be a digest.",
      { ...imageParts(image), pullPolicy: "" },
      only({
        repository: { ...text, minLength: 1 },
        tag: { type: ["string", "integer"] },
        pullPolicy: { enum: ["", "Always", "IfNotPresent", "Never"] },
      }),
    ],
    imagePullSecrets: ["Such as [{ name: registry }].", [], named],
    replicas: [
      "One replica leads and the others stand by, unless sharding is enabled.",
      shards ?? 2,
      { type: "integer", minimum: 0, maximum: bucketCount },
    ],
    sharding: [
      "Every replica works, each on its own share of the objects.",
      { enabled: shards !== undefined },
      only({ enabled: flag }),
    ],
    watchNamespaces: [
      "Confines the operator, and its RBAC, to these. If empty, the operator's code decides.",
      namespaces,
      { type: "array", uniqueItems: true, items: namespace },
    ],
    crds: [
      "They are upgraded with the chart, and kept on uninstall. Only one release on a cluster installs them.",
      { install: true },
      only({ install: flag }),
    ],
    certManager: [
      "Takes the webhooks' certificate from cert-manager. Otherwise the operator makes its own.",
      { enabled: certManager },
      only({ enabled: flag }),
    ],
    serviceMonitor: [
      "For the Prometheus Operator.",
      { enabled: false, interval: "30s", labels: {} },
      only({ enabled: flag, interval: text, labels: texts }),
    ],
    podDisruptionBudget: [
      "Lets one replica be evicted at a time.",
      { enabled: true },
      only({ enabled: flag }),
    ],
    serviceAccount: [
      "Such as for a cloud's workload identity.",
      { annotations: {} },
      only({ annotations: texts }),
    ],
    resources: [
      "The operator's caches are in memory, so it needs more in a large cluster.",
      defaultResources,
      object,
    ],
    env: [
      "Further variables, as in a container, such as [{ name: KEELSON_LOG_LEVEL, value: debug }].",
      [],
      named,
    ],
    envFrom: ["As in a container.", [], objects],
    podAnnotations: ["Added to the Pods.", {}, texts],
    podLabels: ["Added to the Pods.", {}, texts],
    nodeSelector: ["As in a Pod.", {}, texts],
    tolerations: ["As in a Pod.", [], objects],
    affinity: ["As in a Pod.", {}, object],
    priorityClassName: ["As in a Pod.", "", text],
    topologySpreadConstraints: [
      "If empty, the replicas are spread over nodes where that is possible.",
      [],
      objects,
    ],
  };
}

export function valuesFiles(choices: Choices): Record<string, string> {
  const values = Object.entries(valuesOf(choices));
  // Helm passes `global` to a subchart, and its parent may switch it on with `enabled`.
  const schema = only({
    ...Object.fromEntries(
      values.map(([name, [description, , each]]) => [name, { description, ...each }]),
    ),
    global: object,
    enabled: flag,
  });
  return {
    "values.yaml": values
      .map(([name, [comment, value]]) => `\n# ${comment}\n${toYaml({ [name]: value })}`)
      .join(""),
    "values.schema.json": JSON.stringify({
      $schema: "http://json-schema.org/draft-07/schema#",
      ...schema,
    }),
  };
}
