import type { Entry } from "../../cache/index.ts";
import { findIn } from "../../reads/index.ts";
import {
  createdMark,
  isListed,
  originAnnotation,
  parseKey,
  resourceName,
  type Kind,
} from "../../resource/index.ts";
import { isOrphaning } from "../memory.ts";
import { claimantFor, linkTo, ownedViews, type ChildrenOptions } from "../options.ts";
import { likelyCopies } from "../owning/ownership.ts";
import { removeIfOurs, reportKept } from "./remove.ts";

/** Deletes the children of a kind that this controller has made for the owner, and no longer wants. */
export async function prune(
  kind: Kind,
  options: ChildrenOptions & { readonly wanted: ReadonlySet<string> },
): Promise<void> {
  const { owner, memory, annotation, wanted } = options;
  const candidates = candidatesOf(kind, options);
  // The owner is being deleted with `--cascade=orphan`, so its children are to stay.
  if (isOrphaning(owner, memory)) return;
  const prefix = `${resourceName(kind)} `;
  const claimant = claimantFor(kind, options);
  const foreign = new Set<string>();
  const kept = { unproven: [] as string[], shared: [] as string[] };
  let copies: Set<string> | undefined;

  for (const [key, entry] of candidates) {
    if (wanted.has(prefix + key) || entry?.isDeleting) continue;
    const cached = entry?.read();
    if (cached?.metadata.annotations?.[annotation] === createdMark) continue;
    // It is for `ctx.applyAll` to prune, which may come later in the run.
    if (cached !== undefined && isListed(cached.metadata)) continue;
    // Without an origin, only the server's managedFields tell who made it. That costs a request, so the answer is kept.
    const isOld =
      cached !== undefined && cached.metadata.annotations?.[originAnnotation] === undefined;
    if (isOld && memory.foreignChildren?.get(prefix)?.has(cached.metadata.uid)) {
      foreign.add(cached.metadata.uid);
      continue;
    }
    if (isOld)
      copies ??= likelyCopies(
        [...candidates.values()].flatMap((each) => each?.read() ?? []),
        claimant,
      );
    const outcome =
      isOld && copies?.has(cached.metadata.uid)
        ? "unproven"
        : await removeIfOurs(kind, {
            ...options,
            key: parseKey(key),
            known: isOld ? undefined : cached,
            sparesShared: true,
          });
    if (isOld && outcome !== "gone" && outcome !== "held") foreign.add(cached.metadata.uid);
    if (outcome === "unproven" || outcome === "shared") kept[outcome].push(`${kind.kind} ${key}`);
  }
  if (foreign.size > 0) (memory.foreignChildren ??= new Map()).set(prefix, foreign);
  else memory.foreignChildren?.delete(prefix);
  reportKept(kept.unproven, { why: "they may be copies", options });
  reportKept(kept.shared, { why: "another controller has applied them too", options });
}

/** By key, the owner's children of the kind. */
function candidatesOf(kind: Kind, options: ChildrenOptions): Map<string, Entry | undefined> {
  const { memory } = options;
  const views = ownedViews(kind, options);
  const { query } = linkTo(kind, options);
  const prefix = `${resourceName(kind)} `;
  const candidates = new Map<string, Entry | undefined>();
  // A child outside the cache's selectors is known only from having been applied.
  for (const id of memory.children?.keys() ?? []) {
    const key = id.slice(prefix.length);
    if (id.startsWith(prefix) && !findIn(views, parseKey(key))) candidates.set(key, undefined);
  }
  for (const entry of views.flatMap((view) => view.find(query))) candidates.set(entry.key, entry);
  return candidates;
}
