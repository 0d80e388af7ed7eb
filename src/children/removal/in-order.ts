// How many children are removed at once: those that `ctx.applyAll` no longer lists, or all of a deleted owner.
import { mapInParallel } from "../../base/index.ts";
import { isApiError } from "../../client/index.ts";
import { CustomResourceDefinition, Namespace } from "../../kinds/index.ts";
import {
  formatKey,
  isKept,
  isListed,
  isSameType,
  keptAnnotation,
  resourceName,
  RetryableError,
  type Kind,
} from "../../resource/index.ts";
import type { Found } from "../inventory/places.ts";
import { actingFor, type ChildrenOptions } from "../options.ts";
import { stageOf, stages } from "./order.ts";
import { outlivesOwner, removeIfOurs, type Outcome } from "./remove.ts";

interface Options extends ChildrenOptions {
  /** The owner's other children. Their Namespaces and CRDs are not deleted. */
  readonly staying: readonly Located[];
  /** Its Namespaces and CRDs that stay. */
  readonly containers?: readonly Found[];
  /** Asked about a child that cannot be removed for lack of a right. */
  readonly mayGiveUp?: (child: Found) => Promise<boolean>;
}

interface Located {
  readonly kind: Kind;
  readonly namespace: string | undefined;
}

const atATime = 16;

/** Gives a test of whether the deletion of an object would take any of these along. */
function holdsAnyOf(objects: readonly Located[]): (container: Found) => boolean {
  const namespaces = new Set(objects.map(({ namespace }) => namespace));
  const resources = new Set(objects.map(({ kind }) => resourceName(kind)));
  return ({ kind, object: { metadata } }) =>
    (isSameType(kind, Namespace) && namespaces.has(metadata.name)) ||
    (isSameType(kind, CustomResourceDefinition) && resources.has(metadata.name));
}

function located({ kind, object }: Found): Located {
  return { kind, namespace: object.metadata.namespace };
}

/** Those that are not let go, and do not hold an object that stays. */
export function toBeDeleted(children: readonly Found[], staying: readonly Located[]): Found[] {
  const outliving = children.filter(({ object }) => outlivesOwner(object));
  const isNeeded = holdsAnyOf([...staying, ...outliving.map(located)]);
  return children.filter((each) => !outlivesOwner(each.object) && !isNeeded(each));
}

/**
 * Lets these children go. Nothing records afterwards that they were there, so the owner's own
 * Namespaces and CRDs that hold them are first marked never to be deleted. Resolves to those.
 */
export async function letGoAll(
  children: readonly Found[],
  options: Omit<Options, "staying"> & { readonly containers: readonly Found[] },
): Promise<Found[]> {
  const holders = options.containers.filter(holdsAnyOf(children.map(located)));
  const marked: Found[] = [];
  for (const holder of holders.filter(({ object }) => !isKept(object.metadata))) {
    const {
      kind,
      object: { metadata },
    } = holder;
    const merge = {
      metadata: { uid: metadata.uid, annotations: { [keptAnnotation]: "holds-others" } },
    };
    await asItsAccount(holder, options, async ({ client }) => {
      marked.push({ kind, object: await client.patch(kind, metadata, { merge }) });
    });
  }
  await mapInParallel(children, {
    limit: atATime,
    work: (child) => remove(child, { ...options, neverDeletes: true }),
  });
  return marked;
}

/** A stage is deleted only when the one before it has gone. Resolves to what it still waits for, if anything. */
export async function removeInOrder(
  children: readonly Found[],
  options: Options,
): Promise<string | undefined> {
  const doomed = toBeDeleted(children, options.staying);
  const mayBeMoving = doomed.some(
    ({ object }) => isListed(object.metadata) && !object.metadata.deletionTimestamp,
  );
  if (mayBeMoving && options.mustAwaitOtherOwners())
    return "other owners to run, as one may list what this one has dropped";

  const outliving = children.filter(({ object }) => outlivesOwner(object));
  const going = new Set(children.map(({ object }) => object.metadata.uid));
  const staying = (options.containers ?? []).filter(
    ({ object }) => !going.has(object.metadata.uid),
  );
  const marked = await letGoAll(outliving, { ...options, containers: [...children, ...staying] });
  await letGoAll(
    marked.filter(({ object }) => going.has(object.metadata.uid)),
    { ...options, containers: [] },
  );
  for (const stage of stages.toReversed()) {
    const ofStage = doomed.filter(({ kind }) => stageOf(kind) === stage);
    const work = async (child: Found): Promise<Outcome | undefined> =>
      child.object.metadata.deletionTimestamp ? "held" : remove(child, options);
    const outcomes = await mapInParallel(ofStage, { limit: atATime, work });
    const held = ofStage.filter((_child, index) => outcomes[index] === "held");
    if (held.length === 0) continue;
    const more = held.length > 1 ? ` and ${held.length - 1} more` : "";
    return `the deletion of ${held[0]!.kind.kind} ${formatKey(held[0]!.object.metadata)}${more}`;
  }
  return undefined;
}

function remove(
  child: Found,
  options: Omit<Options, "staying"> & { neverDeletes?: boolean },
): Promise<Outcome | undefined> {
  const { kind, object: known } = child;
  // An owner that is deleted takes a child along that another of its controllers has too.
  const sparesShared = options.owner.metadata.deletionTimestamp === undefined;
  return asItsAccount(child, options, (acting) =>
    removeIfOurs(kind, { ...options, ...acting, key: known.metadata, known, sparesShared }),
  );
}

async function asItsAccount<T>(
  child: Found,
  options: Omit<Options, "staying">,
  act: (acting: ChildrenOptions) => Promise<T>,
): Promise<T | undefined> {
  const acting = actingFor(child, options);
  try {
    return await act(acting);
  } catch (cause) {
    if (!isApiError(cause, "Forbidden") || acting.serviceAccount === undefined) throw cause;
    if (await options.mayGiveUp?.(child)) return undefined;
    throw new RetryableError(
      `${child.kind.kind} ${formatKey(child.object.metadata)} cannot be removed: the ServiceAccount ${acting.serviceAccount} was forbidden to ${cause.verb} ${cause.resource}. Give it that right, or remove the child yourself`,
      { reason: "ChildNotRemoved", cause },
    );
  }
}
