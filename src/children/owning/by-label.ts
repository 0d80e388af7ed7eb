// What the garbage collector does for other children, Keelson does for those that are owned by label.
import { isApiError, mayBeDenial } from "../../client/index.ts";
import type { LiveSource } from "../../reads/index.ts";
import {
  formatKey,
  originAnnotation,
  ownerAnnotation,
  ownerLabel,
  type Kind,
  type KubeObject,
} from "../../resource/index.ts";
import { claimantFor, linkTo, type ChildrenOptions } from "../options.ts";
import { deleteIfOurs, reportKept, tooLate } from "../prune.ts";
import { deleteMarkers, propagationOf } from "./deletion-markers.ts";
import { isNotOursAs, likelyCopies, ownershipOf } from "./ownership.ts";

/** Deletes the children of a deleted owner, or after an orphaning delete lets them go. */
export async function releaseChildren(options: ChildrenOptions): Promise<void> {
  const found: { kind: Kind; children: KubeObject[] }[] = [];
  for (const source of options.sources.all.filter(({ isOwnedByLabel }) => isOwnedByLabel))
    found.push({ kind: source.kind, children: await listLabelled(source, options) });
  const hasOrigins = found.some(({ children }) =>
    children.some(({ metadata }) => metadata.annotations?.[originAnnotation]),
  );
  const propagation = await propagationOf(options, { hasOrigins });

  const inDoubt: string[] = [];
  for (const { kind, children } of found) {
    const claimant = claimantFor(kind, options);
    const copies = likelyCopies(children, claimant);
    for (const child of children) {
      const ownership = ownershipOf(child, claimant);
      const isUnproven = isNotOursAs(ownership, "unproven");
      if (ownership.verdict !== "ours" && !isUnproven) continue;
      const mayBeCopy = isUnproven || copies.has(child.metadata.uid);
      if (propagation === "orphan") await removeLabel(kind, { ...options, child });
      else if (propagation === "unknown" || mayBeCopy)
        inDoubt.push(`${kind.kind} ${formatKey(child.metadata)}`);
      else await deleteIfOurs(kind, { ...options, key: child.metadata, known: child });
    }
  }
  const why =
    propagation === "unknown"
      ? "nothing shows whether the delete was meant to orphan them"
      : "they may be copies";
  reportKept(inDoubt, { why, options });
  if (propagation !== "orphan") reportKept(notTakenBack(options), { why: tooLate, options });
  await deleteMarkers(options);
}

/** The children of a restored owner that was deleted before any run took them back. */
function notTakenBack(options: ChildrenOptions): string[] {
  return options.sources.all
    .filter(({ role }) => role === "owns")
    .flatMap(({ kind, view }) => view.find({ claimant: linkTo(kind, options).identity }))
    .filter((entry) =>
      isNotOursAs(ownershipOf(entry.read(), claimantFor(entry.kind, options)), "too-late"),
    )
    .map(({ kind, key }) => `${kind.kind} ${key}`);
}

/** The cache may lag, so the server is asked. */
async function listLabelled(
  { kind, view }: LiveSource,
  { client, owner }: ChildrenOptions,
): Promise<KubeObject[]> {
  const labels = { [ownerLabel]: owner.metadata.uid };
  const lists: KubeObject[][] = [];
  for (const namespace of view.selection.namespaces ?? [undefined]) {
    const listing = client.list(kind, { namespace, labels, metadataOnly: true });
    lists.push(
      await listing.catch((error: unknown) => {
        if (!isApiError(error, "KindNotServed") || view.isServed) throw error;
        return [];
      }),
    );
  }
  return lists.flat();
}

/** Its origin stays, by which a new owner of the name takes it back. */
async function removeLabel(
  kind: Kind,
  { client, child }: ChildrenOptions & { readonly child: KubeObject },
): Promise<void> {
  const metadata = {
    resourceVersion: child.metadata.resourceVersion,
    labels: { [ownerLabel]: null },
    annotations: { [ownerAnnotation]: null },
  };
  await client.patch(kind, child.metadata, { merge: { metadata } }).catch((error: unknown) => {
    // Admission may refuse any update of an older child. The label of an owner that has gone does no harm.
    if (!mayBeDenial(error)) throw error;
  });
}
