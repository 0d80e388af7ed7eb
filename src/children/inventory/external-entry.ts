import { isRecord } from "../../base/index.ts";

/** What the inventory holds of one child in another system. It has none of that child's values in the clear. */
export interface ExternalEntry {
  readonly type: string;
  readonly key: string;
  /**
   * `creating`: a create may have been sent. `refused`: each that was sent was turned down.
   * `deleting`: the child was seen to exist, and a delete may have been sent.
   */
  readonly state: "creating" | "refused" | "created" | "deleting";
  /** A digest of the cluster's identity. In any other cluster, the child is never deleted. */
  readonly cluster: string;
  /** An adopted child has none. */
  readonly token?: string | undefined;
  /** It is there in the states `created` and `deleting`. */
  readonly id?: string | undefined;
  /** When the ID was learnt, in milliseconds since 1970. */
  readonly createdAt?: number | undefined;
  /** The ID that the reconciler has adopted under this key. */
  readonly adopted?: string | undefined;
  readonly keep?: true | undefined;
  /** It was read from the owner alone, and may be forged. Its child is neither changed nor deleted. */
  readonly unproven?: true | undefined;
  /** With `recover: "retry"`, until the ID is known: each value that `create` was given, encrypted. */
  readonly requests?: readonly string[] | undefined;
}

export function entryInOrder(entry: ExternalEntry): ExternalEntry {
  const { type, key, state, cluster, token, id, createdAt, adopted, keep, unproven, requests } =
    entry;
  return { type, key, state, cluster, token, id, createdAt, adopted, keep, unproven, requests };
}

export function isExternalEntry(value: unknown): value is ExternalEntry {
  if (!isRecord(value)) return false;
  const { type, key, state, cluster, token, id, adopted = "", requests = [] } = value;
  const { createdAt = 0, keep = true, unproven = true } = value;
  const hasId = state === "created" || state === "deleting";
  const isPending = state === "creating" || state === "refused";
  const hasToken = typeof token === "string" && /^[\da-f]{32}$/.test(token);
  return (
    Array.isArray(requests) &&
    [type, key, cluster, adopted, ...requests].every((text) => typeof text === "string") &&
    (hasId
      ? typeof id === "string" && id !== "" && (hasToken || token === undefined)
      : isPending && hasToken && id === undefined) &&
    typeof createdAt === "number" &&
    keep === true &&
    unproven === true
  );
}
