import type {
  Container,
  Deployment,
  EnvVar,
  PodDisruptionBudget,
  PodSpec,
  Service,
  TopologySpreadConstraint,
} from "../kinds/index.ts";
import { serviceName, type Draft } from "../resource/index.ts";
import { privatePathsAnnotation } from "../webhook/index.ts";
import { certDir, defaultPorts, metadataOf, type Install } from "./install.ts";
import { when } from "./template.ts";

export const defaultResources = {
  requests: { cpu: "50m", memory: "128Mi" },
  limits: { memory: "512Mi" },
};

/** What a chart lets its user set, beyond the install itself. */
interface Tuning {
  readonly replicas: number;
  readonly env: readonly Draft<EnvVar>[];
  readonly container: Draft<Container>;
  readonly pod?: Draft<PodSpec>;
  readonly podMetadata?: (annotations: Readonly<Record<string, string>>) => object;
  readonly spread?: (
    overNodes: Draft<TopologySpreadConstraint>,
  ) => Draft<TopologySpreadConstraint>[];
}

export function deployment(install: Install, tuning: Tuning): Draft<Deployment> {
  const {
    name,
    needs: { webhooks, shutdownTimeoutMs },
    selector,
    labels,
    usesCertManager,
  } = install;
  const overNodes = {
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "ScheduleAnyway",
    labelSelector: { matchLabels: selector },
  } as const;
  const spec: Draft<PodSpec> = {
    serviceAccountName: name,
    // After the drain come the release of the Lease and the flush of Events. Before it comes the preStop hook.
    terminationGracePeriodSeconds: Math.ceil(shutdownTimeoutMs / 1_000) + (webhooks ? 20 : 15),
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 1000,
      seccompProfile: { type: "RuntimeDefault" },
    },
    topologySpreadConstraints: tuning.spread?.(overNodes) ?? [overNodes],
    ...tuning.pod,
    containers: [container(install, tuning)],
    volumes: [
      { name: "tmp", emptyDir: {} },
      ...(webhooks
        ? when(usesCertManager, {
            name: "certificate",
            secret: { secretName: `${webhooks.service.name}-tls` },
          })
        : []),
    ],
  };
  const hasPrivatePaths = webhooks?.configurations.some(
    ({ metadata }) => metadata?.annotations?.[privatePathsAnnotation],
  );
  const own = {
    labels,
    annotations: hasPrivatePaths ? { [privatePathsAnnotation]: "true" } : undefined,
  };
  const template = { metadata: tuning.podMetadata?.(own.annotations ?? {}) ?? own, spec };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: metadataOf(install),
    spec: { replicas: tuning.replicas, selector: { matchLabels: selector }, template },
  };
}

function container(
  { needs: { ports, webhooks }, usesCertManager, isSharded }: Install,
  tuning: Tuning,
): Draft<Container> {
  const health = ports.health || defaultPorts.health;
  const metrics = ports.metrics || defaultPorts.metrics;
  const probe = (path: string) => ({
    httpGet: { path, port: health },
    periodSeconds: 10,
    timeoutSeconds: 5,
  });
  const hasCertificate = webhooks !== undefined && usesCertManager;
  const configuration = webhooks?.configurations[0]?.metadata?.name;
  return {
    name: "operator",
    resources: defaultResources,
    ...tuning.container,
    env: [
      { name: "KEELSON_LEADER_ELECT", value: "true" },
      ...when(isSharded, { name: "KEELSON_SHARD", value: "true" }),
      { name: "KEELSON_HEALTH_PORT", value: String(health) },
      { name: "KEELSON_METRICS_PORT", value: String(metrics) },
      // By default that name follows the namespace, which a Kustomize overlay may change.
      ...when(configuration !== undefined, {
        name: "KEELSON_WEBHOOK_CONFIGURATION",
        value: configuration,
      }),
      ...when(hasCertificate, { name: "KEELSON_WEBHOOK_CERT_DIR", value: certDir }),
      ...tuning.env,
    ],
    ports: [
      { name: "metrics", containerPort: metrics },
      ...(webhooks ? [{ name: "webhooks", containerPort: webhooks.port }] : []),
    ],
    // The API server goes on calling a Pod for a moment after it has been told to stop.
    ...(webhooks && { lifecycle: { preStop: { sleep: { seconds: 5 } } } }),
    livenessProbe: { ...probe("/healthz"), initialDelaySeconds: 10 },
    readinessProbe: probe(webhooks ? "/readyz/webhooks" : "/readyz"),
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
    },
    volumeMounts: [
      { name: "tmp", mountPath: "/tmp" },
      ...when(hasCertificate, { name: "certificate", mountPath: certDir, readOnly: true }),
    ],
  };
}

export function metricsService(install: Install): Draft<Service> {
  const ports = [{ name: "metrics", port: defaultPorts.metrics, targetPort: "metrics" }];
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: metadataOf(install, serviceName(install.name, "metrics")),
    spec: { selector: install.selector, ports },
  };
}

/** It never blocks the drain of a node for good, not with one replica, nor with a Pod that is not ready. */
export function disruptionBudget(install: Install): Draft<PodDisruptionBudget> {
  const spec = {
    maxUnavailable: 1,
    unhealthyPodEvictionPolicy: "AlwaysAllow",
    selector: { matchLabels: install.selector },
  } as const;
  return {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: metadataOf(install),
    spec,
  };
}
