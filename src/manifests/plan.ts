// From a list of manifests to children whose kinds are known and cached.
import { isInstance, messageOf } from "../base/index.ts";
import { Child, type ChildrenOptions, type Listed } from "../children/index.ts";
import { declaredChildKind } from "../reads/index.ts";
import {
  isSameType,
  PostponedError,
  resourceName,
  RetryableError,
  type Kind,
  type KindName,
} from "../resource/index.ts";
import { CustomResourceDefinition, Namespace } from "../kinds/index.ts";
import {
  checkManifests,
  invalidItem,
  kindsDefinedIn,
  nameOf,
  placeManifests,
  type Placed,
} from "./check-list.ts";
import type { Rights } from "./options.ts";

/** One manifest, and how far it has got. */
export interface Item extends Placed {
  /** If a CRD of the list defines its kind. It is looked at only once that CRD is established. */
  readonly definedAs: Kind | undefined;
  listed: Listed | undefined;
  /** Why it is not applied. */
  error: unknown;
}

export interface Planning extends ChildrenOptions {
  readonly adopt: boolean;
}

type Resolved = { readonly kind: Kind } | { readonly error: unknown };

function idOf({ apiVersion, kind }: KindName): string {
  return `${apiVersion} ${kind}`;
}

/** Throws for a mistake in the list. A kind that cannot be had now fails only its own items. */
export async function planList(
  list: readonly unknown[],
  options: Planning & { readonly rights: Rights },
): Promise<Item[]> {
  const { rights, owner, sources } = options;
  const manifests = checkManifests(list, rights.serviceAccount ?? "");
  const undeclared = manifests.find(
    (each) => !(sources.onDemand?.mayOwn(each) ?? declaredChildKind(sources, each)),
  );
  if (undeclared)
    throw invalidItem(
      undeclared.index,
      `is a ${undeclared.kind} of ${undeclared.apiVersion}, which is not a declared child. Add that kind or anyKind to the controller's owns`,
    );

  const defined = kindsDefinedIn(manifests);
  const kinds = await resolveAll(
    manifests.filter((each) => !defined.has(idOf(each))),
    options,
  );
  const scopeOf = (name: KindName): Kind["scope"] | undefined => {
    const resolved = kinds.get(idOf(name));
    return (resolved && "kind" in resolved ? resolved.kind : defined.get(idOf(name)))?.scope;
  };
  const items = placeManifests(manifests, {
    scopeOf,
    home: owner.metadata.namespace,
    isConfined: rights.isConfined,
  }).map((placed): Item =>
    Object.assign(placed, {
      definedAs: defined.get(idOf(placed)),
      listed: undefined,
      error: undefined,
    }),
  );
  for (const item of items)
    if (!item.definedAs) attach(item, { resolved: kinds.get(idOf(item))!, options });
  return items;
}

/** For items whose CRD is now established. */
export async function planDefined(items: readonly Item[], options: Planning): Promise<void> {
  const kinds = await resolveAll(
    items.map(({ definedAs }) => definedAs!),
    options,
  );
  for (const item of items) attach(item, { resolved: kinds.get(idOf(item))!, options });
}

async function resolveAll(
  names: readonly KindName[],
  { sources }: Planning,
): Promise<Map<string, Resolved>> {
  const resolve = async (name: KindName): Promise<Resolved> => {
    try {
      return {
        kind: (sources.onDemand
          ? await sources.onDemand.own(name)
          : declaredChildKind(sources, name))!,
      };
    } catch (error) {
      if (!isInstance(error, RetryableError) || isInstance(error, PostponedError)) throw error;
      return { error };
    }
  };
  const distinct = new Map(names.map((name) => [idOf(name), name]));
  return new Map(
    await Promise.all([...distinct].map(async ([id, name]) => [id, await resolve(name)] as const)),
  );
}

function attach(
  item: Item,
  { resolved, options }: { resolved: Resolved; options: Planning },
): void {
  if ("error" in resolved) {
    item.error = resolved.error;
    return;
  }
  try {
    const child = new Child({ kind: resolved.kind, key: item.key }, options);
    item.listed = { child, draft: item.draft, adopt: options.adopt };
  } catch (error) {
    throw invalidItem(item.index, `(${nameOf(item)}) is out of reach. ${messageOf(error)}`);
  }
}

/** Gives a test of whether an item lies in one of these Namespaces, or is of one of these CRDs. */
export function restsOnAnyOf(foundations: readonly Item[]): (item: Item) => boolean {
  const namesOf = (kind: Kind): Set<string | undefined> =>
    new Set(foundations.filter((each) => isSameType(each, kind)).map(({ key }) => key.name));
  const namespaces = namesOf(Namespace);
  const crds = namesOf(CustomResourceDefinition);
  return ({ key, definedAs }) =>
    namespaces.has(key.namespace) || (definedAs !== undefined && crds.has(resourceName(definedAs)));
}
