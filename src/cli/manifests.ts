import type { Deployment } from "../kinds/index.ts";
import { defaultNamespace, type Requirements } from "../operator/index.ts";
import type { Draft } from "../resource/index.ts";
import { bucketCount } from "../sharding/index.ts";
import { toYaml } from "../yaml/index.ts";
import { print } from "./files.ts";
import { loadOperator } from "./load-operator.ts";
import { defaultPorts } from "./run.ts";
import { UsageError } from "./usage-error.ts";
import { certDir, certificateObjects, serviceObject, withInjectedCa } from "./webhook-manifests.ts";

interface Flags {
  readonly image: string;
  readonly namespace?: string;
  readonly namespaces?: string[];
  readonly certManager?: boolean;
  readonly shards?: number;
}

interface Deploying extends Flags {
  readonly name: string;
  readonly ports: typeof defaultPorts;
  readonly graceSeconds: number;
  readonly webhooks: Requirements["webhooks"];
}

export async function manifests(file: string, flags: Flags): Promise<void> {
  if (!/^\S+$/.test(flags.image))
    throw new UsageError("--image must be an image, such as example.com/operator:1");
  const { shards } = flags;
  if (shards !== undefined && !(Number.isInteger(shards) && shards >= 1 && shards <= bucketCount))
    throw new UsageError("--shards must be a number of replicas, from 1 to 256");
  const operator = await loadOperator(file);
  const { name } = operator;
  const { namespace = defaultNamespace(name) } = flags;
  const namespaces = flags.namespaces?.length ? flags.namespaces : undefined;
  const needs = operator.requirements({
    namespace,
    namespaces,
    leaderElection: true,
    sharding: shards === undefined ? undefined : true,
    webhooks: flags.certManager ? { certDir } : undefined,
  });
  const { webhooks } = needs;
  const inject = <T extends { metadata?: object }>(object: T): T =>
    flags.certManager && webhooks ? withInjectedCa(object, webhooks) : object;
  for (const warning of needs.warnings) console.error(`keelson: warning: ${warning}`);

  const ports = {
    health: needs.ports.health || defaultPorts.health,
    metrics: needs.ports.metrics || defaultPorts.metrics,
  };
  // After the drain come the release of the Lease and the flush of Events.
  const graceSeconds = Math.ceil(needs.shutdownTimeoutMs / 1_000) + 15;
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  const objects = [
    ...needs.crds.map((crd) => ("conversion" in crd.spec ? inject(crd) : crd)),
    ...(flags.namespace
      ? []
      : [{ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } }]),
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace } },
    ...needs.rbac,
    deployment({ ...flags, name, namespace, namespaces, ports, graceSeconds, webhooks }),
    ...(webhooks
      ? [
          serviceObject(name, webhooks),
          ...(flags.certManager ? certificateObjects(webhooks) : []),
          ...webhooks.configurations.map(inject),
        ]
      : []),
  ];
  await print(objects.map(toYaml).join("---\n"));
}

function deployment({
  name,
  namespace,
  namespaces,
  image,
  ports,
  graceSeconds,
  webhooks,
  certManager,
  shards,
}: Deploying): Draft<Deployment> {
  const labels = { "app.kubernetes.io/name": name };
  const probe = (path: string) => ({
    httpGet: { path, port: ports.health },
    periodSeconds: 10,
    timeoutSeconds: 5,
  });
  const hasCertificate = certManager && webhooks !== undefined;
  const container = {
    name: "operator",
    image,
    env: [
      { name: "KEELSON_LEADER_ELECT", value: "true" },
      ...(shards ? [{ name: "KEELSON_SHARD", value: "true" }] : []),
      { name: "KEELSON_HEALTH_PORT", value: String(ports.health) },
      { name: "KEELSON_METRICS_PORT", value: String(ports.metrics) },
      ...(namespaces ? [{ name: "KEELSON_NAMESPACES", value: namespaces.join(",") }] : []),
      ...(hasCertificate ? [{ name: "KEELSON_WEBHOOK_CERT_DIR", value: certDir }] : []),
    ],
    ports: [
      { name: "metrics", containerPort: ports.metrics },
      ...(webhooks ? [{ name: "webhooks", containerPort: webhooks.port }] : []),
    ],
    // The API server goes on calling a Pod for a moment after it has been told to stop.
    ...(webhooks && { lifecycle: { preStop: { sleep: { seconds: 5 } } } }),
    livenessProbe: { ...probe("/healthz"), initialDelaySeconds: 10 },
    readinessProbe: probe("/readyz"),
    resources: { requests: { cpu: "50m", memory: "128Mi" }, limits: { memory: "512Mi" } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
    },
    volumeMounts: [
      { name: "tmp", mountPath: "/tmp" },
      ...(hasCertificate ? [{ name: "certificate", mountPath: certDir, readOnly: true }] : []),
    ],
  };
  const spec = {
    serviceAccountName: name,
    terminationGracePeriodSeconds: graceSeconds,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 1000,
      seccompProfile: { type: "RuntimeDefault" },
    },
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: "kubernetes.io/hostname",
        whenUnsatisfiable: "ScheduleAnyway",
        labelSelector: { matchLabels: labels },
      },
    ],
    containers: [container],
    volumes: [
      { name: "tmp", emptyDir: {} },
      ...(hasCertificate
        ? [{ name: "certificate", secret: { secretName: `${webhooks.service.name}-tls` } }]
        : []),
    ],
  } as const;
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name, namespace, labels },
    spec: {
      replicas: shards ?? 2,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec },
    },
  };
}
