import type { Entry } from "../../cache/index.ts";
import { isApiError } from "../../client/index.ts";
import {
  createdMark,
  kindId,
  parseKey,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../../resource/index.ts";
import { findIn } from "../run/reads.ts";
import type { ChildrenOptions } from "./children.ts";
import type { ManagedFieldsEntry } from "./field-set.ts";
import type { Link } from "./link.ts";
import { deleteChecked } from "./recreate.ts";

const maxAttempts = 5;

/** Deletes the children of a kind that this controller has made for the owner, and no longer wants. */
export async function prune(
  kind: Kind,
  options: ChildrenOptions & { readonly wanted: ReadonlySet<string> },
): Promise<void> {
  const { reads, owner, record, annotation, wanted } = options;
  const views = reads.ownedViews(kind);
  // The owner is being deleted with `--cascade=orphan`, so its children are to stay.
  if (owner.metadata.finalizers?.includes("orphan")) return;
  const prefix = `${kindId(kind)} `;
  const { query } = reads.linkTo(kind);
  const candidates = new Map<string, Entry | undefined>();
  // A child outside the cache's selectors is known only from having been applied.
  for (const id of record.children?.keys() ?? []) {
    const key = id.slice(prefix.length);
    if (id.startsWith(prefix) && !findIn(views, parseKey(key))) candidates.set(key, undefined);
  }
  for (const entry of views.flatMap((view) => view.find(query))) candidates.set(entry.key, entry);

  const foreign = new Set<string>();
  for (const [key, entry] of candidates) {
    if (wanted.has(prefix + key) || entry?.isDeleting) continue;
    const cached = entry?.read();
    const mark = cached?.metadata.annotations?.[annotation];
    if (mark === createdMark) continue;
    // A copy of a child has its labels and annotations too, so there only the server's managedFields count.
    const isMarked = mark !== undefined && query.ownerUid !== undefined;
    const isForeign =
      (!isMarked && entry !== undefined && record.foreignChildren?.get(prefix)?.has(entry.uid)) ||
      (await deleteIfOurs(kind, {
        ...options,
        key: parseKey(key),
        known: isMarked ? cached : undefined,
      })) === "foreign";
    if (isForeign && entry !== undefined) foreign.add(entry.uid);
  }
  if (foreign.size > 0) (record.foreignChildren ??= new Map()).set(prefix, foreign);
  else record.foreignChildren?.delete(prefix);
}

/**
 * The delete demands the resourceVersion that was checked. A child that has been orphaned or handed
 * to another owner since then has the same UID, and must not be deleted.
 */
export async function deleteIfOurs(
  kind: Kind,
  options: ChildrenOptions & { readonly key: ObjectKey; readonly known: KubeObject | undefined },
): Promise<"done" | "foreign"> {
  const { client, key, reads, fieldManager } = options;
  const link = reads.linkTo(kind);
  let child = options.known;
  for (let attempt = 1; ; attempt++, child = undefined) {
    child ??= await client.get(kind, key, { metadataOnly: true });
    if (!child || !link.holds(child.metadata)) return "done";
    if (isMadeByAnother(child, { link, fieldManager })) return "foreign";
    try {
      await deleteChecked(kind, { client, object: child });
      return "done";
    } catch (error) {
      if (!isApiError(error, "Conflict") || attempt === maxAttempts) throw error;
    }
  }
}

/** Several controllers can serve one owner. A child belongs to those that set its owner's mark. */
export function isMadeByAnother(
  { metadata }: KubeObject,
  { link, fieldManager }: { link: Link; fieldManager: string },
): boolean {
  const makers = ((metadata.managedFields ?? []) as ManagedFieldsEntry[]).filter(({ fieldsV1 }) =>
    link.isMarkedIn(fieldsV1),
  );
  return makers.length > 0 && !makers.some(({ manager }) => manager === fieldManager);
}
