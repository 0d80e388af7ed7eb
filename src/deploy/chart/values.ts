import { isRecord, isSameData } from "../../base/index.ts";
import { bucketCount } from "../../sharding/index.ts";
import type { Choices, Ports } from "../install.ts";
import type { EarlierFile } from "../output-folder.ts";
import { defaultResources, securityContexts } from "../workload.ts";
import { withUserValues } from "./user-values.ts";

const text = { type: "string" };
const flag = { type: "boolean" };
const object = { type: "object" };
const texts = { type: "object", additionalProperties: text };
const objects = { type: "array", items: object };
const named = { type: "array", items: { ...object, required: ["name"] } };
const port = { type: "integer", minimum: 1, maximum: 65_535 };
const label = { ...text, pattern: "^([a-z0-9]([-a-z0-9]{0,53}[a-z0-9])?)?$" };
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
function valuesOf(
  { image, namespaces = [], shards, certManager = false }: Choices,
  ports: Ports,
): Record<string, [string, unknown, object]> {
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
    nameOverride: [
      "Takes the place of the chart's name, in the objects' names and labels.",
      "",
      label,
    ],
    fullnameOverride: ["Names the Deployment, the Lease and the rest.", "", label],
    commonLabels: ["Added to all objects, and to the Pods.", {}, texts],
    commonAnnotations: ["Added to all objects, and to the Pods.", {}, texts],
    serviceAccount: [
      "To use an existing one, turn create off and give its name. The annotations are such as for a cloud's workload identity.",
      { create: true, name: "", annotations: {} },
      only({ create: flag, name: { ...text, pattern: "^[-a-z0-9.]{0,253}$" }, annotations: texts }),
    ],
    rbac: [
      "Turn this off if an administrator grants the operator's rights.",
      { create: true },
      only({ create: flag }),
    ],
    webhook: [
      "The Pods' port, which the Service follows, and what is added to the webhook configurations.",
      { port: ports.webhook, labels: {}, annotations: {} },
      only({ port, labels: texts, annotations: texts }),
    ],
    metrics: ["The Pods' port for /metrics.", { port: ports.metrics }, only({ port })],
    health: ["The Pods' port for the probes.", { port: ports.health }, only({ port })],
    hostNetwork: [
      "For an API server that cannot reach Pods. The three ports must then be free on the nodes.",
      false,
      flag,
    ],
    networkPolicy: [
      "If ingress is empty, anyone may reach the webhooks and the metrics, and no other port. If egress is empty, all is allowed.",
      { enabled: false, ingress: [], egress: [] },
      only({ enabled: flag, ingress: objects, egress: objects }),
    ],
    podSecurityContext: [
      "The image must name a user other than root by number. If it does not, set runAsUser.",
      securityContexts.pod,
      object,
    ],
    containerSecurityContext: ["Of the operator's container.", securityContexts.container, object],
    strategy: ["As in a Deployment.", {}, object],
    extraArgs: ["Flags of keelson run.", [], { type: "array", items: text }],
    extraVolumes: ["Added to the Pods.", [], named],
    extraVolumeMounts: ["Added to the operator's container.", [], named],
    extraContainers: ["Added to the Pods.", [], named],
    extraInitContainers: ["Added to the Pods.", [], named],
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
    global: [
      "Shared with a parent chart. imageRegistry replaces the image's, and the others add to the values above.",
      { imageRegistry: "", imagePullSecrets: [], commonLabels: {}, priorityClassName: "" },
      // A parent chart has its own values here too.
      object,
    ],
  };
}

/** Lets a closed schema take the fields that the user has added. */
function withFieldsOf(schema: object, value: unknown): object {
  if (!("properties" in schema) || !isRecord(value)) return schema;
  const added = Object.fromEntries(Object.keys(value).map((name) => [name, {}]));
  return { ...schema, properties: { ...added, ...(schema.properties as object) } };
}

export interface Regeneration {
  /** The files that are about to be replaced. What their user has changed in them is kept. */
  readonly earlier: EarlierFile;
  /** Told of the values that differ from their defaults, and so from what the flags ask for. */
  readonly onKept: (names: string[]) => void;
}

export function valuesFiles(
  choices: Choices,
  { ports, earlier, onKept }: Regeneration & { readonly ports: Ports },
): Record<string, string> {
  const values = Object.entries(valuesOf(choices, ports));
  const { text: yaml, kept } = withUserValues(
    values.map(([name, [comment, value]]) => ({ name, comment, value })),
    earlier,
  );
  const changed = values.filter(([name, [, value]]) => !isSameData(kept[name], value));
  if (changed.length > 0) onKept(changed.map(([name]) => name));
  const known = values.map(([name, [description, value, each]]) => [
    name,
    { description, default: value, ...withFieldsOf(each, kept[name]) },
  ]);
  // A parent chart may switch this one on with `enabled`.
  const schema = withFieldsOf(only({ ...Object.fromEntries(known), enabled: flag }), kept);
  return {
    "values.yaml": yaml,
    "values.schema.json": JSON.stringify({
      $schema: "http://json-schema.org/draft-07/schema#",
      ...schema,
    }),
  };
}
