// What a call says of its list. All of it may be published, so it has names and paths, and no values.
import { isInstance, messageOf } from "../base/index.ts";
import { OwnerDeletedError, OwnershipError, type ChildrenOptions } from "../children/index.ts";
import { classOf, isApiError, isNamespaceTerminating } from "../client/index.ts";
import { readiness, RetryableError, type KubeObject, type Readiness } from "../resource/index.ts";
import { nameOf } from "./check-list.ts";
import type { Item } from "./plan.ts";

function andMore(count: number): string {
  return count > 1 ? ` (and ${count - 1} more)` : "";
}

/** The error for the items that have failed. It names the first. */
export function failureOf(failed: readonly Item[], options: ChildrenOptions): unknown {
  const { owner, serviceAccount } = options;
  // The run is given up for these, as its owner is about to go.
  const moot = failed.find(
    ({ error }) =>
      isInstance(error, OwnerDeletedError) ||
      isNamespaceTerminating(error, owner.metadata.namespace),
  );
  if (moot !== undefined) return moot.error;
  const first = failed[0]!;
  const { error: cause, index } = first;
  const { reason, text } = describe(cause, serviceAccount);
  return new RetryableError(
    `Manifest ${index} (${nameOf(first)}) was not applied${andMore(failed.length)}, and nothing was pruned. ${text}`,
    { reason, cause },
  );
}

function describe(
  error: unknown,
  serviceAccount: string | undefined,
): { reason: string; text: string } {
  if (isInstance(error, RetryableError))
    return { reason: error.reason ?? "ApplyFailed", text: error.message };
  if (isInstance(error, OwnershipError)) return { reason: "ChildTaken", text: messageOf(error) };
  const details = "The operator's log has the details";
  if (!isApiError(error))
    return { reason: "ApplyFailed", text: `It failed with ${classOf(error)}. ${details}` };
  if (error.reason === "Forbidden" && /cannot impersonate/.test(error.message))
    return {
      reason: "Forbidden",
      text: "The operator may not impersonate the ServiceAccount. Declare that in its permissions",
    };
  if (error.reason === "Forbidden") {
    const who = serviceAccount ? `The ServiceAccount ${serviceAccount}` : "The operator";
    return {
      reason: "Forbidden",
      text: `${who} was forbidden to ${error.verb} ${error.resource}, by RBAC or by admission. ${details}`,
    };
  }
  const fields = [...new Set(error.causes.flatMap(({ field }) => field || []))]
    .slice(0, 5)
    .join(", ");
  return {
    reason: "ApplyFailed",
    text: `The server's response was ${error.reason}${fields && ` (${fields})`}. ${details}`,
  };
}

/** A failed object counts before one that is progressing. */
export async function readinessOf(
  stored: ReadonlyMap<Item, KubeObject>,
  options: ChildrenOptions,
): Promise<Readiness> {
  const unready = [...stored]
    .map(([item, object]) => ({ item, ...readiness(object) }))
    .filter(({ state }) => state !== "ready");
  const inOrder = unready.toSorted((a, b) => a.item.index - b.item.index);
  const worst = inOrder.find(({ state }) => state === "failed") ?? inOrder[0];
  if (worst === undefined)
    return {
      state: "ready",
      message: stored.size === 1 ? "1 object is ready" : `${stored.size} objects are ready`,
    };
  const { item, state, message } = worst;
  const why = (await mayRead(item, options)) ? `: ${message}` : "";
  return { state, message: `${nameOf(item)} is not ready${andMore(unready.length)}${why}` };
}

/** A message comes from the object's status, which the operator's cache has whatever the account may do. */
function mayRead(
  { listed, key }: Item,
  { client, serviceAccount }: ChildrenOptions,
): Promise<boolean> {
  if (serviceAccount === undefined) return Promise.resolve(true);
  return client.get(listed!.child.kind, key, { metadataOnly: true }).then(
    () => true,
    (error: unknown) => {
      if (!isApiError(error, "Forbidden")) throw error;
      return false;
    },
  );
}
