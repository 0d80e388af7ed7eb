import { connect } from "../../cluster/index.ts";
import { typeScriptOf } from "../../deploy/index.ts";
import { CustomResourceDefinition as Crd } from "../../kinds/index.ts";
import type { Field } from "../../yaml/index.ts";
import { print, readObjects } from "../files.ts";
import { UsageError } from "../usage-error.ts";

interface Flags {
  readonly fromCluster?: string[];
  readonly kubeconfig?: string;
  readonly context?: string;
}

export async function types(files: readonly string[], flags: Flags): Promise<void> {
  if (files.length === 0 && flags.fromCluster === undefined) {
    throw new UsageError("Name files that hold CRDs, or use --from-cluster");
  }
  const crds = flags.fromCluster ? await readFromCluster(flags.fromCluster, flags) : [];
  for (const file of files) {
    const found = (await readObjects(file)).filter(
      (object) => object.get("kind").value === Crd.kind,
    );
    crds.push(...found.map(checkCrd));
  }
  if (crds.length === 0) {
    throw new Error(
      `${files.join(", ")} ${files.length > 1 ? "hold" : "holds"} no CustomResourceDefinition`,
    );
  }
  await print(typeScriptOf(crds));
}

async function readFromCluster(
  names: readonly string[],
  { kubeconfig, context }: Flags,
): Promise<Crd[]> {
  const client = await connect({ kubeconfig, context });
  const all = await client.list(Crd, { pageSize: 50 }).finally(() => client.close());
  return names.flatMap((name) => {
    const found = all.filter(({ metadata, spec }) => metadata.name === name || spec.group === name);
    if (found.length > 0) return found;
    throw new Error(`The cluster has no CRD or group named ${name}. See \`kubectl get crds\``);
  });
}

function checkCrd(object: Field): Crd {
  if (object.get("apiVersion").value !== Crd.apiVersion)
    object.get("apiVersion").fail(`must be ${Crd.apiVersion}`);
  const spec = object.get("spec");
  const versions = spec.get("versions").items();
  if (versions.length === 0) spec.get("versions").fail("must list at least one version");
  const names = spec.get("names");
  for (const field of [
    spec.get("group"),
    spec.get("scope"),
    names.get("kind"),
    names.get("plural"),
  ])
    field.requiredText();
  const crd = object.value as Crd;
  crd.spec.versions.forEach((version, index) => {
    const field = versions[index]!;
    field.get("name").requiredText();
    Object.assign(version, {
      served: field.get("served").flag() ?? true,
      storage: field.get("storage").flag() ?? false,
    });
  });
  return crd;
}
