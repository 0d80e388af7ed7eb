// A reconciler stops applying `replicas` to hand the count to an autoscaler. The server would then
// remove the field, and its default of 1 would take a busy workload down to one Pod.
import type { ApiClient } from "../../client/index.ts";
import { scalePathOf } from "../../crd/index.ts";
import {
  valueAtPath,
  withValueAt,
  type FieldSet,
  type Kind,
  type KubeObject,
  type ManagedFieldsEntry,
} from "../../resource/index.ts";
import { appliedBy } from "./field-set.ts";

/** Owns a count from when the reconciler drops it until somebody changes it. It is stored in clusters. */
export const handoverManager = "keelson-handover";

interface Count {
  readonly path: readonly string[];
  readonly replicas: number;
}

/** The stored count, if the body leaves it out. No autoscaler raises a count of 0, so that is not kept. */
async function droppedCount(
  kind: Kind,
  { client, body, stored }: { client: ApiClient; body: KubeObject; stored: KubeObject },
  isWorthAsking: (path: readonly string[]) => boolean = () => true,
): Promise<Count | undefined> {
  const known = scalePathOf(kind);
  if (known === "none") return undefined;
  // Discovery tells whether another's CRD has a scale, but not its path.
  const path = known === "unknown" ? ["spec", "replicas"] : known;
  const replicas = valueAtPath(stored, path);
  const isDropped =
    typeof replicas === "number" && replicas > 0 && (valueAtPath(body, path) ?? null) === null;
  if (!isDropped || !isWorthAsking(path)) return undefined;
  return known !== "unknown" || (await client.home.discovery.hasScale(kind))
    ? { path, replicas }
    : undefined;
}

/** Gives a count that the body drops a second owner, so that it stays. Resolves to the child if it has written it. */
export async function handOverReplicas(
  kind: Kind,
  options: {
    client: ApiClient;
    manager: string;
    body: KubeObject;
    stored: KubeObject;
    entries: readonly ManagedFieldsEntry[];
    precondition: { uid: string } | { resourceVersion: string };
  },
): Promise<KubeObject | undefined> {
  const { client, manager, stored, entries, precondition } = options;
  // A third owner would not do: `claimFields` takes a field from one that had it before we did.
  const needsHandover = (path: readonly string[]): boolean =>
    hasField(appliedBy(entries, manager)?.fieldsV1, path) &&
    !hasField(appliedBy(entries, handoverManager)?.fieldsV1, path);
  const count = await droppedCount(kind, options, needsHandover);
  if (count === undefined) return undefined;
  const { namespace, name } = stored.metadata;
  const body = withValueAt(
    { metadata: { namespace, name, ...precondition } },
    count.path,
    count.replicas,
  );
  return client.apply(kind, body, { fieldManager: handoverManager });
}

/** The body with which to create a child again, so that it starts with the count that the old one had. */
export async function withKeptReplicas(
  kind: Kind,
  options: { client: ApiClient; body: KubeObject; stored: KubeObject },
): Promise<KubeObject> {
  const count = await droppedCount(kind, options);
  return count ? withValueAt(options.body, count.path, count.replicas) : options.body;
}

function hasField(set: FieldSet | undefined, path: readonly string[]): boolean {
  return path.reduce((inner, name) => inner?.[`f:${name}`], set) !== undefined;
}
