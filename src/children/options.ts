import type { RecentMap } from "../base/index.ts";
import type { View } from "../cache/index.ts";
import type { ApiClient } from "../client/index.ts";
import type { LiveSource, RunObserver, Subset, Target } from "../reads/index.ts";
import {
  appliedPrefix,
  inventoryPrefix,
  isSubdomain,
  listedAnnotation,
  type Kind,
  type KubeObject,
} from "../resource/index.ts";
import type { InventoryAccess } from "./inventory/access.ts";
import { placeOf, type NewPlace } from "./inventory/format.ts";
import type { ChildMemory } from "./memory.ts";
import { isLoose, Link } from "./owning/link.ts";
import { isCopy, type Claimant } from "./owning/ownership.ts";

/** What one run has for its work on the owner itself, and on what is stored beside it. */
export interface OwnerOptions extends Omit<Target, "client"> {
  /** The owner's kind. */
  readonly kind: Kind;
  readonly owner: KubeObject;
  /** These two act as the operator, whoever writes the children: in the owner's cluster, and in theirs. */
  readonly ownerClient: ApiClient;
  readonly operatorClient: ApiClient;
  readonly fieldManager: string;
  /** The key of this field manager's annotation on a child. */
  readonly annotation: string;
  /** The install's. */
  readonly labels: Readonly<Record<string, string>>;
  readonly memory: ChildMemory;
}

/** What one run has for its work on an owner's children. */
export interface ChildrenOptions extends Target, OwnerOptions {
  /** Only if the owner can have children that the garbage collector does not reach. */
  readonly inventory: InventoryAccess | undefined;
  /** The account in the owner's namespace as which `client` acts. */
  readonly serviceAccount?: string | undefined;
  /** For children in another cluster: the ID of the owner's. */
  readonly hub?: string | undefined;
  /** For work that goes by the inventory, whatever the controller now declares of a kind. */
  readonly tiesByLabel?: boolean | undefined;
  /** The field sets of the controller's recent applies, so that children with equal ones share them. */
  readonly fieldSets: RecentMap<string, string>;
  /** Told of an object that is in the way, whose change is worth another run. */
  readonly observer: RunObserver;
  /** Logs a warning, and records it as an Event on the owner. */
  readonly report: (warning: { reason: string; message: string }) => void;
  /** Whether another owner has yet to run for a change that came before now. If so, this one runs again shortly. */
  readonly mustAwaitOtherOwners: () => boolean;
}

type Owning = Pick<ChildrenOptions, "owner" | "sources" | "tiesByLabel" | "hub">;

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
  const { owner, hub } = options;
  if (options.tiesByLabel)
    return new Link({ owner, hub, kind, byLabel: { namespaces: undefined } });
  const owned = ownedSources(kind, options);
  const labelled = owned.filter(({ isOwnedByLabel }) => isOwnedByLabel).map(({ view }) => view);
  const byLabel = labelled.length > 0 ? { namespaces: namespacesOf(labelled) } : undefined;
  const selectors = owned.map(({ view }) => view.selection.labels);
  return new Link({ owner, hub, kind, byLabel, selectors });
}

/** The owner's children of a kind, as a cached read finds them. */
export function ownedSubset(kind: Kind, options: Owning): Subset {
  const { query, isByLabel } = linkTo(kind, options);
  return { query, spansNamespaces: isByLabel, has: (child) => !isCopy(child, options.owner) };
}

/** Without `child`, it holds for those children that are tied as their kind is declared. */
export function claimantFor(kind: Kind, options: ChildrenOptions, child?: KubeObject): Claimant {
  const { owner, fieldManager, annotation, hub } = options;
  const isByLabel =
    (child !== undefined && isLoose(child.metadata)) || linkTo(kind, options).isByLabel;
  const earlierUids = hub === undefined ? undefined : options.inventory?.data.earlierUids;
  return { owner, fieldManager, annotation, isByLabel, hub, earlierUids };
}

export function newPlace(
  { kind, namespace }: { kind: Kind; namespace?: string | undefined },
  options: Owning,
): NewPlace {
  return { kind, namespace, isClusterWide: namespacesOf(ownedViews(kind, options)) === undefined };
}

export function inventoryAnnotation({ annotation }: Pick<OwnerOptions, "annotation">): string {
  return inventoryPrefix + annotation.slice(appliedPrefix.length);
}

/** With an empty name or none, the options stay as they are. */
export function actingAs<T extends ChildrenOptions>(
  serviceAccount: string | undefined,
  options: T,
): T {
  if (!serviceAccount) return options;
  const impersonate = `system:serviceaccount:${options.owner.metadata.namespace}:${serviceAccount}`;
  return { ...options, serviceAccount, client: options.client.with({ impersonate }) };
}

/**
 * For a write to a stored child outside `ctx.applyAll`. It is made as the account that has applied the
 * child. Whoever can write the child can take that mark off, so the inventory stands behind it.
 */
export function actingFor<T extends ChildrenOptions>(
  { kind, object }: { kind: Kind; object: KubeObject },
  options: T,
): T {
  if (options.serviceAccount !== undefined) return options;
  const marked = object.metadata.annotations?.[listedAnnotation];
  const place = options.inventory && placeOf(options.inventory.data, kind);
  const mayBeListed = place?.listedIn?.includes(object.metadata.namespace ?? "") ?? true;
  const recorded = mayBeListed ? place?.listedAs : undefined;
  return actingAs(marked && isSubdomain(marked) ? marked : recorded, options);
}

/** `undefined` if any of the views may reach all namespaces. */
function namespacesOf(views: readonly View[]): string[] | undefined {
  const lists = views.map(({ selection }) => selection.namespaces);
  return lists.includes(undefined) ? undefined : [...new Set(lists.flatMap((list) => list ?? []))];
}
