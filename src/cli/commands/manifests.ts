import {
  chartOf,
  earlierFiles,
  manifestsOf,
  remoteManifestsOf,
  toFiles,
  toStream,
  writeGenerated,
  type Choices,
} from "../../deploy/index.ts";
import { bucketCount } from "../../sharding/index.ts";
import { print } from "../files.ts";
import { loadOperator } from "../load-operator.ts";
import { UsageError } from "../usage-error.ts";

interface Flags extends Partial<Choices> {
  readonly format: "yaml" | "kustomize" | "helm";
  readonly out?: string;
  readonly only?: "crds" | "rbac" | "remote-rbac";
}

function checkFlags({ image, shards, format, out, only }: Flags): void {
  if (only === undefined && !/^\S+$/.test(image ?? ""))
    throw new UsageError(
      "--image is required, and must be an image, such as example.com/operator:1",
    );
  if (shards !== undefined && !(Number.isInteger(shards) && shards >= 1 && shards <= bucketCount))
    throw new UsageError("--shards must be a number of replicas, from 1 to 256");
  if (out === "" || (format !== "yaml" && out === undefined))
    throw new UsageError(`--format ${format} writes a folder. Name it with --out`);
  if (format === "helm" && only !== undefined)
    throw new UsageError(
      "A chart is always whole, and its value crds.install leaves the CRDs out. Use --only with another format",
    );
}

function onKept(names: readonly string[]): void {
  console.error(`Your edits of values.yaml are kept, and win over flags: ${names.join(", ")}`);
}

export async function manifests(file: string, flags: Flags): Promise<void> {
  checkFlags(flags);
  const { format, out, only, image = "", namespaces } = flags;
  const operator = await loadOperator(file);
  const choices = { ...flags, image, namespaces: namespaces?.length ? namespaces : undefined };
  const all = manifestsOf(operator, choices);
  const isRemote = only === "remote-rbac";
  const chosen = isRemote
    ? remoteManifestsOf(operator, choices)
    : only
      ? { [only]: all[only] }
      : all;

  const warnings = [...operator.requirements({ namespace: "default" }).warnings];
  if (format === "helm" && flags.namespace)
    warnings.push("A chart has no namespace of its own. Pass --namespace to helm install");
  for (const warning of warnings) console.error(`keelson: warning: ${warning}`);

  if (out === undefined) return print(toStream(chosen));
  const files =
    format === "helm"
      ? chartOf(operator, { ...choices, earlier: earlierFiles(out), onKept })
      : toFiles(chosen, { forKustomize: format === "kustomize" });
  console.error(
    `Wrote to ${out}: ${writeGenerated(out, { files, madeBy: `keelson manifests for ${operator.name}` }).join(", ")}`,
  );
}
