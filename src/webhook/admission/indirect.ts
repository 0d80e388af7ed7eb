// Some subresources change or delete an object without a review of that object: `kubectl scale` and
// autoscalers send a Scale, and `kubectl drain` an Eviction. Their reviews are turned into the object's.
import { scalePathOf } from "../../crd/index.ts";
import { CustomResourceDefinition } from "../../kinds/index.ts";
import {
  matchesLabels,
  resourceName,
  withValueAt,
  type Kind,
  type KubeObject,
  type LabelRequirement,
} from "../../resource/index.ts";
import type { AdmissionRequest, Call } from "../declarations.ts";
import type { AdmissionOperation } from "./options.ts";

export interface IndirectWrite {
  readonly subresource: "scale" | "eviction";
  readonly operation: AdmissionOperation;
}

/** The other ways to do what a validator of these operations guards. */
export function indirectWrites(
  kind: Kind,
  operations: readonly AdmissionOperation[],
): IndirectWrite[] {
  const writes: IndirectWrite[] = [];
  if (operations.includes("UPDATE") && scalePathOf(kind) !== "none")
    writes.push({ subresource: "scale", operation: "UPDATE" });
  if (operations.includes("DELETE") && resourceName(kind) === "pods")
    writes.push({ subresource: "eviction", operation: "CREATE" });
  return writes;
}

/** Whether a match condition means the same for a subresource as for its object. */
export function isAboutCaller({ expression }: { expression: string }): boolean {
  return !/\b(object|oldObject|requestResource)\b|\brequest\b(?!\.(userInfo|namespace|name|dryRun)\b)/.test(
    expression,
  );
}

/** The review that the server would have sent for the object itself, or `undefined` if none. */
export async function asDirect(
  request: AdmissionRequest,
  options: IndirectWrite & { kind: Kind; labels: readonly LabelRequirement[]; call: Call },
): Promise<AdmissionRequest | undefined> {
  const { subresource, kind, labels, call } = options;
  const { namespace, name = "" } = request;
  const stored = await call.ownClient().get(kind, { namespace, name });
  if (stored === undefined || !matchesLabels(labels, stored.metadata.labels)) return undefined;
  const direct = { ...request, subResource: undefined, oldObject: stored };
  if (subresource === "eviction") {
    // `kubectl drain` asks for a dry run only in the Eviction.
    const { deleteOptions } = request.object as { deleteOptions?: { dryRun?: string[] } };
    const dryRun = request.dryRun === true || Boolean(deleteOptions?.dryRun?.length);
    return { ...direct, operation: "DELETE", object: null, dryRun };
  }

  // A count of 0 is left out of a Scale.
  const { spec } = request.object as KubeObject & { spec?: { replicas?: number } };
  const object = withValueAt(stored, await replicasPathOf(kind, call), spec?.replicas ?? 0);
  return { ...direct, object };
}

async function replicasPathOf(kind: Kind, call: Call): Promise<readonly string[]> {
  const known = scalePathOf(kind);
  if (typeof known !== "string") return known;
  const scale = (await installedVersionOf(kind, call))?.subresources?.scale;
  return scale?.specReplicasPath.split(".").slice(1) ?? ["spec", "replicas"];
}

/** The kind's part of its CRD. An aggregated API has none. */
export async function installedVersionOf(
  kind: Kind,
  call: Call,
): Promise<CustomResourceDefinition["spec"]["versions"][number] | undefined> {
  const crd = await call.ownClient().get(CustomResourceDefinition, { name: resourceName(kind) });
  return crd?.spec.versions.find(({ name }) => kind.apiVersion.endsWith(`/${name}`));
}
