import { defaultNamespace, type Operator } from "../operator/index.ts";
import { toYaml } from "../yaml/index.ts";
import { certDir, portsOf, type Choices, type Install } from "./install.ts";
import { when } from "./template.ts";
import { crdObjects, webhookObjects } from "./webhook-objects.ts";
import { deployment, disruptionBudget, metricsService } from "./workload.ts";

/** The objects of an install, in the order in which they are applied. */
export type Manifests = Partial<Record<(typeof parts)[number], readonly object[]>>;
const parts = ["crds", "namespace", "rbac", "deployment", "webhooks"] as const;

export function manifestsOf(operator: Operator, choices: Choices): Required<Manifests> {
  const { name } = operator;
  const {
    image,
    namespace = defaultNamespace(name),
    namespaces,
    shards,
    certManager = false,
  } = choices;
  const needs = operator.requirements({
    namespace,
    namespaces,
    leaderElection: true,
    sharding: shards === undefined ? undefined : true,
    webhooks: certManager ? { certDir } : undefined,
  });
  const labels = { "app.kubernetes.io/name": name };
  const install: Install = {
    name,
    namespace,
    account: name,
    needs,
    ports: portsOf(needs),
    labels,
    selector: labels,
    usesCertManager: certManager,
    isSharded: shards !== undefined,
  };
  const env = namespaces ? [{ name: "KEELSON_NAMESPACES", value: namespaces.join(",") }] : [];
  const restricted = {
    name: namespace,
    labels: { "pod-security.kubernetes.io/enforce": "restricted" },
  };
  return {
    crds: crdObjects(install),
    namespace: when(choices.namespace === undefined, {
      apiVersion: "v1",
      kind: "Namespace",
      metadata: restricted,
    }),
    rbac: [
      { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace } },
      ...needs.rbac,
    ],
    deployment: [
      deployment(install, { replicas: shards ?? 2, env, container: { image } }),
      metricsService(install),
      disruptionBudget(install),
    ],
    webhooks: webhookObjects(install),
  };
}

/** For each other cluster: an account with the rights that the operator needs there. A token of it goes into that cluster's Secret. */
export function remoteManifestsOf(operator: Operator, choices: Choices): Manifests {
  const { name } = operator;
  const { namespace = defaultNamespace(name) } = choices;
  const { remoteRbac } = operator.requirements({ namespace });
  if (remoteRbac.length === 0)
    throw new Error(`${name} uses no other clusters, as it does not call operator.clusters`);
  return {
    namespace: when(choices.namespace === undefined, {
      apiVersion: "v1",
      kind: "Namespace",
      metadata: { name: namespace },
    }),
    rbac: [
      { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace } },
      ...remoteRbac,
    ],
  };
}

export function toStream(manifests: Manifests): string {
  return parts
    .flatMap((part) => manifests[part] ?? [])
    .map(toYaml)
    .join("---\n");
}

/** A file for each part, numbered since `kubectl apply -f DIR` goes by name. A part without objects has no text. */
export function toFiles(
  manifests: Manifests,
  { forKustomize }: { forKustomize: boolean },
): Record<string, string> {
  const files = parts.flatMap((part, index) =>
    manifests[part]
      ? [[`${index + 1}-${part}.yaml`, toStream({ [part]: manifests[part] })] as const]
      : [],
  );
  const resources = files.filter(([, text]) => text !== "").map(([name]) => name);
  const kustomization = toYaml({
    apiVersion: "kustomize.config.k8s.io/v1beta1",
    kind: "Kustomization",
    resources,
  });
  const isWhole = files.length === parts.length;
  return {
    ...Object.fromEntries(files),
    ...((forKustomize || isWhole) && { "kustomization.yaml": forKustomize ? kustomization : "" }),
  };
}
