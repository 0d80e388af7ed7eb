import type { RecentMap } from "../base/index.ts";
import type { View } from "../cache/index.ts";
import type { LiveSource, RunObserver, Subset, Target } from "../reads/index.ts";
import type { Kind, KubeObject } from "../resource/index.ts";
import type { ChildMemory } from "./memory.ts";
import { Link } from "./owning/link.ts";
import { isCopy, type Claimant } from "./owning/ownership.ts";

/** What one run has for its work on an owner's children. */
export interface ChildrenOptions extends Target {
  /** The owner's kind. */
  readonly kind: Kind;
  readonly owner: KubeObject;
  readonly fieldManager: string;
  /** The key of this field manager's annotation on a child. */
  readonly annotation: string;
  /** The install's. */
  readonly labels: Readonly<Record<string, string>>;
  readonly memory: ChildMemory;
  /** The field sets of the controller's recent applies, so that children with equal ones share them. */
  readonly fieldSets: RecentMap<string, string>;
  /** Told of an object that is in the way, whose change is worth another run. */
  readonly observer: RunObserver;
  /** Logs a warning, and records it as an Event on the owner. */
  readonly report: (warning: { reason: string; message: string }) => void;
}

type Owning = Pick<ChildrenOptions, "owner" | "sources">;

function ownedSources(kind: Kind, { sources }: Owning): LiveSource[] {
  return sources.ofKind(kind).filter(({ role }) => role === "owns");
}

/** The caches of an owned kind. Throws for any other. */
export function ownedViews(kind: Kind, options: Owning): View[] {
  const views = ownedSources(kind, options).map(({ view }) => view);
  if (views.length > 0) return views;
  throw new TypeError(`${kind.kind} is not a declared child. Add it to the controller's owns`);
}

export function linkTo(kind: Kind, options: Owning): Link {
  const owned = ownedSources(kind, options);
  const labelled = owned.filter(({ isOwnedByLabel }) => isOwnedByLabel).map(({ view }) => view);
  const byLabel = labelled.length > 0 ? { namespaces: namespacesOf(labelled) } : undefined;
  const selectors = owned.map(({ view }) => view.selection.labels);
  return new Link({ owner: options.owner, kind, byLabel, selectors });
}

/** The owner's children of a kind, as a cached read finds them. */
export function ownedSubset(kind: Kind, options: Owning): Subset {
  const { query, isByLabel } = linkTo(kind, options);
  return { query, spansNamespaces: isByLabel, has: (child) => !isCopy(child, options.owner) };
}

export function claimantFor(kind: Kind, options: ChildrenOptions): Claimant {
  const { owner, fieldManager, annotation } = options;
  return { owner, fieldManager, annotation, isByLabel: linkTo(kind, options).isByLabel };
}

/** `undefined` if any of the views may reach all namespaces. */
function namespacesOf(views: readonly View[]): string[] | undefined {
  const lists = views.map(({ selection }) => selection.namespaces);
  return lists.includes(undefined) ? undefined : [...new Set(lists.flatMap((list) => list ?? []))];
}
