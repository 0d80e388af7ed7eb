import { fitBytes, isRecord } from "../../base/index.ts";
import type { Entry, View } from "../../cache/index.ts";
import { readiness, statusOf, type KubeObject } from "../../resource/index.ts";
import type { Child, ShownCondition } from "./model.ts";

/** All that the page takes from an object's content. */
export interface ObjectFacts extends Pick<Child, "state" | "message"> {
  readonly conditions: readonly ShownCondition[];
  readonly deletedAt: number | undefined;
  readonly finalizers: readonly string[];
}

const maxConditions = 50;
const maxMessageBytes = 4_096;

/** Parses each state of an object once, however often the page asks. */
export class FactsCache {
  readonly #known = new WeakMap<Entry, ObjectFacts>();

  of(entry: Entry, { selection }: View): ObjectFacts {
    let facts = this.#known.get(entry);
    if (facts === undefined) this.#known.set(entry, (facts = factsOf(entry.read(), selection)));
    return facts;
  }
}

export function factsOf(
  object: KubeObject,
  { metadataOnly }: { readonly metadataOnly?: boolean },
): ObjectFacts {
  const { deletionTimestamp, finalizers = [] } = object.metadata;
  const conditions = conditionsOf(object);
  const deletedAt = deletionTimestamp === undefined ? undefined : Date.parse(deletionTimestamp);
  const known = { conditions, deletedAt, finalizers };
  if (metadataOnly && deletedAt === undefined) return { state: "exists", message: "", ...known };

  const { state, message } = readiness(object);
  const ready = conditions.find(({ type }) => type === "Ready");
  if (state === "ready" && ready?.isOutdated)
    return { state: "progressing", message: "Ready was set for an earlier generation", ...known };
  // An object that says nothing of itself counts as ready, which is no reason to show it in green.
  if (state === "ready" && ready === undefined && message === "It exists")
    return { state: "exists", message: "", ...known };
  return { state, message: textOf(message), ...known };
}

function conditionsOf(object: KubeObject): ShownCondition[] {
  const { generation = 0 } = object.metadata;
  const { conditions, observedGeneration: ofStatus } = statusOf(object) ?? {};
  return (Array.isArray(conditions) ? (conditions as unknown[]) : [])
    .filter(isRecord)
    .slice(0, maxConditions)
    .map(({ type, status, reason, message, observedGeneration = ofStatus }) => ({
      type: textOf(type),
      status: textOf(status),
      reason: textOf(reason),
      message: textOf(message),
      isOutdated: typeof observedGeneration === "number" && observedGeneration < generation,
    }));
}

/** A CRD that preserves unknown fields lets anything be in a condition. */
function textOf(value: unknown): string {
  return fitBytes(
    typeof value === "string" ? value : (JSON.stringify(value ?? undefined) ?? ""),
    maxMessageBytes,
  );
}
