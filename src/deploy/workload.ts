import type {
  Container,
  Deployment,
  DeploymentStrategy,
  EnvVar,
  PodDisruptionBudget,
  PodSpec,
  Service,
  TopologySpreadConstraint,
} from "../kinds/index.ts";
import { serviceName, type Draft } from "../resource/index.ts";
import { privatePathsAnnotation } from "../webhook/index.ts";
import { certDir, defaultPorts, metadataOf, type Install, type Ports } from "./install.ts";
import { when } from "./template.ts";

export const defaultResources = {
  requests: { cpu: "50m", memory: "128Mi" },
  limits: { memory: "512Mi" },
};

/** The restricted Pod Security profile. It names no UID, as OpenShift assigns one and refuses any other. */
export const securityContexts = {
  pod: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
  container: {
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    capabilities: { drop: ["ALL"] as string[] },
  },
} as const;

/** What a chart lets its user set, beyond the install itself. */
interface Tuning {
  readonly replicas: number;
  readonly env: readonly Draft<EnvVar>[];
  readonly container: Draft<Container>;
  readonly pod?: Draft<PodSpec>;
  readonly strategy?: Draft<DeploymentStrategy>;
  /** These follow the operator's own. */
  readonly extra?: Pick<Draft<PodSpec>, "containers" | "volumes"> &
    Pick<Draft<Container>, "volumeMounts">;
  /** Gives a port as the text of a variable. */
  readonly portText?: (name: keyof Ports) => string;
  readonly podMetadata?: (annotations: Readonly<Record<string, string>>) => object;
  readonly spread?: (
    overNodes: Draft<TopologySpreadConstraint>,
  ) => Draft<TopologySpreadConstraint>[];
}

export function deployment(install: Install, tuning: Tuning): Draft<Deployment> {
  const {
    account,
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
    serviceAccountName: account,
    // After the drain come the release of the Lease and the flush of Events. Before it comes the preStop hook.
    terminationGracePeriodSeconds: Math.ceil(shutdownTimeoutMs / 1_000) + (webhooks ? 20 : 15),
    securityContext: securityContexts.pod,
    topologySpreadConstraints: tuning.spread?.(overNodes) ?? [overNodes],
    ...tuning.pod,
    containers: [container(install, tuning), ...(tuning.extra?.containers ?? [])],
    volumes: [
      { name: "tmp", emptyDir: {} },
      ...(webhooks
        ? when(usesCertManager, {
            name: "certificate",
            secret: { secretName: `${webhooks.service.name}-tls` },
          })
        : []),
      ...(tuning.extra?.volumes ?? []),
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
    spec: {
      replicas: tuning.replicas,
      strategy: tuning.strategy,
      selector: { matchLabels: selector },
      template,
    },
  };
}

function container(
  { needs: { webhooks }, ports, usesCertManager, isSharded }: Install,
  tuning: Tuning,
): Draft<Container> {
  const { portText = (name) => String(ports[name]) } = tuning;
  const probe = (path: string) => ({
    httpGet: { path, port: ports.health },
    periodSeconds: 10,
    timeoutSeconds: 5,
  });
  const hasCertificate = webhooks !== undefined && usesCertManager;
  const configuration = webhooks?.configurations[0]?.metadata?.name;
  return {
    name: "operator",
    resources: defaultResources,
    securityContext: securityContexts.container,
    ...tuning.container,
    env: [
      { name: "KEELSON_LEADER_ELECT", value: "true" },
      ...when(isSharded, { name: "KEELSON_SHARD", value: "true" }),
      { name: "KEELSON_HEALTH_PORT", value: portText("health") },
      { name: "KEELSON_METRICS_PORT", value: portText("metrics") },
      ...when(webhooks !== undefined, { name: "KEELSON_WEBHOOK_PORT", value: portText("webhook") }),
      // By default that name follows the namespace, which a Kustomize overlay may change.
      ...when(configuration !== undefined, {
        name: "KEELSON_WEBHOOK_CONFIGURATION",
        value: configuration,
      }),
      ...when(hasCertificate, { name: "KEELSON_WEBHOOK_CERT_DIR", value: certDir }),
      ...tuning.env,
    ],
    ports: [
      { name: "health", containerPort: ports.health },
      { name: "metrics", containerPort: ports.metrics },
      ...(webhooks ? [{ name: "webhooks", containerPort: ports.webhook }] : []),
    ],
    // The API server goes on calling a Pod for a moment after it has been told to stop.
    ...(webhooks && { lifecycle: { preStop: { sleep: { seconds: 5 } } } }),
    livenessProbe: { ...probe("/healthz"), initialDelaySeconds: 10 },
    readinessProbe: probe(webhooks ? "/readyz/webhooks" : "/readyz"),
    volumeMounts: [
      { name: "tmp", mountPath: "/tmp" },
      ...when(hasCertificate, { name: "certificate", mountPath: certDir, readOnly: true }),
      ...(tuning.extra?.volumeMounts ?? []),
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
