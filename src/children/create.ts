import { randomInt } from "node:crypto";
import { isApiError } from "../client/index.ts";
import { asCached } from "../reads/index.ts";
import {
  createdMark,
  formatKey,
  kindId,
  type Draft,
  type Kind,
  type KubeObject,
} from "../resource/index.ts";
import { desiredChild } from "./apply/desired.ts";
import type { UnsureCreate } from "./memory.ts";
import { linkTo, newPlace, ownedViews, type ChildrenOptions } from "./options.ts";

/** The server gives up on a request after a minute. */
const lateLandingMs = 120_000;

/** As the server generates one. We do so ourselves, to know the name when the response is lost. */
function generatedName(prefix: string): string {
  const letters = "bcdfghjklmnpqrstvwxz2456789";
  return (
    prefix.slice(0, 58) +
    Array.from({ length: 5 }, () => letters[randomInt(letters.length)]).join("")
  );
}

export async function createChild(
  kind: Kind,
  options: ChildrenOptions & { readonly draft: Draft<KubeObject> },
): Promise<KubeObject> {
  const { memory, client, annotation, draft } = options;
  ownedViews(kind, options); // It throws for a kind that is not owned.
  const link = linkTo(kind, options);
  const { name: given, namespace } = draft.metadata ?? {};
  const generateName = given ? undefined : draft.metadata?.generateName;
  const fresh = link.keyOf({ namespace, name: generateName ? generatedName(generateName) : given });

  // An earlier request may still land. If this one has the same name, only one of them can succeed.
  const earlier = memory.unsureCreates?.find(
    (each) =>
      kindId(each.kind) === kindId(kind) &&
      each.key.namespace === fresh.namespace &&
      (generateName ? each.generateName === generateName : each.key.name === given),
  );
  const key = earlier?.key ?? fresh;
  const { body } = desiredChild(kind, draft, { key, link, annotation });
  body.metadata.annotations![annotation] = createdMark;
  if (link.isByLabel)
    await options.inventory!.add([newPlace({ kind, namespace: key.namespace }, options)]);
  memory.unsureCreates = memory.unsureCreates?.filter((each) => each !== earlier);

  try {
    const stored = await client.with({ dropsManagedFields: true }).create(kind, body);
    memory.noteOwnWrite({
      uid: stored.metadata.uid,
      from: "",
      to: stored.metadata.resourceVersion,
    });
    return asCached(stored);
  } catch (error) {
    if (earlier || !isRefused(error) || isApiError(error, "AlreadyExists"))
      noteUnsure({ kind, key, generateName, isByLabel: link.isByLabel }, options);
    throw error;
  }
}

export function isRefused(error: unknown): boolean {
  return isApiError(error) && error.code >= 400 && error.code < 500;
}

export function noteUnsure(
  create: Omit<UnsureCreate, "until">,
  { memory, client }: ChildrenOptions,
): void {
  const others = memory.unsureCreates?.filter(
    ({ kind, key }) =>
      kindId(kind) !== kindId(create.kind) || formatKey(key) !== formatKey(create.key),
  );
  memory.unsureCreates = [
    ...(others ?? []),
    { ...create, until: client.connection.clock.now() + lateLandingMs },
  ];
}

/** Reads the children of creates whose outcome is unknown, so that cached reads show those that exist. */
export async function settleCreates({
  memory,
  client,
}: Pick<ChildrenOptions, "memory" | "client">): Promise<void> {
  for (const unsure of memory.unsureCreates ?? []) {
    const isLastLook = client.connection.clock.now() >= unsure.until;
    const found = await client.refresh(unsure.kind, unsure.key).catch((error: unknown) => {
      if (!isApiError(error, "KindNotServed")) throw error;
    });
    if (found || isLastLook)
      memory.unsureCreates = memory.unsureCreates?.filter((each) => each !== unsure);
  }
}
