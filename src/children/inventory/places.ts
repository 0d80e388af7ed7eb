// What is in a place of the inventory, as the server has it now.
import { isApiError } from "../../client/index.ts";
import { CustomResourceDefinition, Namespace } from "../../kinds/index.ts";
import type { LiveSource, Sources } from "../../reads/index.ts";
import {
  groupOf,
  isSameType,
  RetryableError,
  type Kind,
  type KindName,
  type KubeObject,
} from "../../resource/index.ts";
import type { OwnerOptions } from "../options.ts";
import type { Place } from "./stored-places.ts";

/** A child, or an object that may be one. */
export interface Found {
  readonly kind: Kind;
  readonly object: KubeObject;
}

/** The caches that hold children of the kind by label, in whichever API version. */
export function labelSources(kind: KindName, { all }: Sources): LiveSource[] {
  return all.filter((source) => source.isOwnedByLabel && isSameType(source.kind, kind));
}

/** The place's kind in a version that is served now. It resolves to `undefined` if the kind has gone, and its objects with it. */
export async function servedKind(place: Place, options: OwnerOptions): Promise<Kind | undefined> {
  const versions = await options.cluster.discovery.versionsOf(place);
  if (versions.length > 0)
    return versions.find(({ apiVersion }) => apiVersion === place.apiVersion) ?? versions[0];
  const name = `${place.plural}.${groupOf(place)}`;
  const crd = await options.operatorClient
    .get(CustomResourceDefinition, { name }, { metadataOnly: true })
    .catch(unlessForbidden);
  if (crd === undefined) return undefined;
  throw new RetryableError(
    `This object has children of the CRD ${name}, which serves no version now. Serve one, or delete the CRD`,
    { reason: "KindNotServed" },
  );
}

function unlessForbidden(error: unknown): undefined {
  if (!isApiError(error, "Forbidden")) throw error;
}

/** The metadata of the place's objects that have these labels. */
export async function listPlace(
  place: Place,
  options: OwnerOptions & { readonly selector: string },
): Promise<Found[]> {
  const { cluster, sources } = options;
  try {
    const [watched] = labelSources(place, sources);
    const kind = watched?.kind ?? (await cluster.discovery.resolve(place.kind, place.apiVersion));
    return await listKind(kind, { ...options, place });
  } catch (error) {
    if (!isApiError(error, "KindNotServed")) throw error;
  }
  const kind = await servedKind(place, options);
  return kind ? listKind(kind, { ...options, place }) : [];
}

async function listKind(
  kind: Kind,
  options: OwnerOptions & { readonly selector: string; readonly place: Place },
): Promise<Found[]> {
  const { operatorClient: client, selector: labels, place } = options;
  const found: Found[][] = [];
  for (const namespace of (kind.scope === "Namespaced" && place.namespaces) || [undefined]) {
    const objects = await client
      .list(kind, { namespace, labels, metadataOnly: true })
      .catch(async (error: unknown) => {
        // A namespace that is deleted takes the operator's Role there along, and the children too.
        if (isApiError(error, "Forbidden") && (await isDeleted(namespace, options))) return [];
        throw error;
      });
    found.push(objects.map((object) => ({ kind, object })));
  }
  return found.flat();
}

function isDeleted(name: string | undefined, { operatorClient }: OwnerOptions): Promise<boolean> {
  if (name === undefined) return Promise.resolve(false);
  return operatorClient.get(Namespace, { name }, { metadataOnly: true }).then(
    (found) => found === undefined || found.metadata.deletionTimestamp !== undefined,
    (error: unknown) => unlessForbidden(error) ?? false,
  );
}
