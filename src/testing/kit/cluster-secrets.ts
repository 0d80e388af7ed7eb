import { readFileSync } from "node:fs";
import type { Filter } from "../../cache/index.ts";
import type { Client } from "../../client/index.ts";
import { Namespace, Secret } from "../../kinds/index.ts";
import type { Labels } from "../../resource/index.ts";

/** Makes a local control plane a cluster of all the fleets. Resolves to the cluster's name. */
export async function putClusterSecret(
  client: Client,
  cluster: {
    readonly fleets: readonly Filter[];
    readonly metadata: {
      readonly namespace?: string | undefined;
      readonly name: string;
      readonly labels?: Labels | undefined;
    };
    readonly kubeconfigPath: string;
  },
): Promise<string> {
  const { fleets, kubeconfigPath } = cluster;
  const { namespace = fleets[0]?.namespaces?.[0] ?? "default", name } = cluster.metadata;
  const required = fleets
    .flatMap(({ labels }) => labels)
    .filter(({ operator }) => operator === "In" || operator === "Exists")
    .map(({ key, values }) => [key, values[0] ?? "true"] as const);
  const labels = cluster.metadata.labels ?? Object.fromEntries(required);
  const data = { kubeconfig: readFileSync(kubeconfigPath, "base64") };
  // With a field manager of its own, a sample of the same name can add labels.
  const options = { fieldManager: "keelson-clusters", force: true };
  await client.apply(Namespace, { metadata: { name: namespace } }, options);
  await client.apply(Secret, { metadata: { namespace, name, labels }, data }, options);
  return `${namespace}/${name}`;
}
