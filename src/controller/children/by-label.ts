// What the garbage collector does for other children, Keelson does for those that are owned by label.
import { isApiError } from "../../client/index.ts";
import { ControllerRevision } from "../../kinds/index.ts";
import { ownerAnnotation, ownerLabel, type Kind, type ObjectKey } from "../../resource/index.ts";
import { childrenFinalizer } from "../finalizer.ts";
import type { LiveSource } from "../run/reads.ts";
import type { ChildrenOptions } from "./children.ts";
import { deleteIfOurs, isMadeByAnother } from "./prune.ts";

/**
 * The garbage collector takes the `orphan` finalizer off an owner within moments, and then nothing
 * on the owner shows that its children are to stay. If the operator was down meanwhile, it would
 * delete them. So each owner gets one ordinary child as a witness, which that delete orphans. A
 * ControllerRevision has no effect of its own, and no expiry.
 */
export const witnessKind: Kind = ControllerRevision;

function witnessKey({ owner: { metadata }, fieldManager }: ChildrenOptions): ObjectKey {
  const name = `${childrenFinalizer(fieldManager).replace(".dev/", "-")}-${metadata.uid}`;
  return { namespace: metadata.namespace ?? "default", name };
}

export async function createWitness(options: ChildrenOptions): Promise<void> {
  const {
    apiVersion,
    kind,
    metadata: { name, uid },
  } = options.owner;
  const metadata = { ...witnessKey(options), ownerReferences: [{ apiVersion, kind, name, uid }] };
  await options.client
    .create(ControllerRevision, { metadata, data: {}, revision: 1 })
    .catch((error: unknown) => {
      if (!isApiError(error, "AlreadyExists")) throw error;
    });
}

/** Deletes the children, or after an orphaning delete takes their marks off. The cache may lag, so the server is asked. */
export async function releaseChildren(
  sources: readonly LiveSource[],
  options: ChildrenOptions,
): Promise<void> {
  const { client, owner, reads, fieldManager } = options;
  const witness = await client.get(witnessKind, witnessKey(options));
  const isOrphaning =
    owner.metadata.finalizers?.includes("orphan") ||
    (witness !== undefined && !witness.metadata.ownerReferences?.length);
  const labels = { [ownerLabel]: owner.metadata.uid };

  for (const { kind, view } of sources.filter((source) => source.isOwnedByLabel)) {
    for (const namespace of view.selection.namespaces ?? [undefined]) {
      const children = await client
        .list(kind, { namespace, labels, metadataOnly: true })
        .catch((error: unknown) => {
          if (!isApiError(error, "KindNotServed") || view.isServed) throw error;
          return [];
        });
      for (const child of children) {
        if (!isOrphaning)
          await deleteIfOurs(kind, { ...options, key: child.metadata, known: child });
        else if (!isMadeByAnother(child, { link: reads.linkTo(kind), fieldManager })) {
          const { resourceVersion } = child.metadata;
          const metadata = {
            resourceVersion,
            labels: { [ownerLabel]: null },
            annotations: { [ownerAnnotation]: null },
          };
          await client.patch(kind, child.metadata, { merge: { metadata } });
        }
      }
    }
  }
  if (witness !== undefined) await client.delete(witnessKind, witness.metadata);
}
