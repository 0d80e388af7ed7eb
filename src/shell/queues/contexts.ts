import { canonicalJson } from "../../base/index.ts";
import { bindingContext, snapshotsFor } from "../binding-context.ts";
import type { Hook } from "../config/discover.ts";
import { v0Events, type AnyBinding } from "../config/hook-config.ts";
import type { RunCause } from "./task-queue.ts";
import type { BindingWatch } from "./watches.ts";

/** A hook with its `kubernetes` bindings at work. */
export interface LiveHook {
  readonly hook: Hook;
  readonly watches: readonly BindingWatch[];
}

/** Returns a function that gives a binding's snapshots. Each is read once, however many contexts include it. */
export function snapshotReader({
  watches,
}: LiveHook): (binding: AnyBinding) => ReturnType<typeof snapshotsFor> {
  const shown = watches.map((watch) => ({ ...watch.binding, monitor: watch }));
  const read = new Map<AnyBinding, ReturnType<typeof snapshotsFor>>();
  return (binding) =>
    (read.has(binding) ? read : read.set(binding, snapshotsFor(binding, shown))).get(binding);
}

/** Each context repeats its binding's snapshots, so a run's file grows with events times objects. */
const maxLengthPerRun = 64 * 1024 * 1024;

/**
 * The binding contexts as JSON, with objects and snapshots as of this call. They are those of the
 * first `count` causes, which are as many as fit into one run.
 */
export function contextsOf(
  live: LiveHook,
  causes: readonly RunCause[],
): { json: string; count: number } {
  const snapshotsOf = snapshotReader(live);
  const contexts: string[] = [];
  let length = 0;
  for (const cause of causes) {
    const json = canonicalJson(contextOf(cause, { live, snapshotsOf }));
    length += json.length;
    if (length > maxLengthPerRun && contexts.length > 0) break;
    contexts.push(json);
  }
  return { json: `[${contexts.join(",")}]`, count: contexts.length };
}

function contextOf(
  cause: RunCause,
  { live, snapshotsOf }: { live: LiveHook; snapshotsOf: ReturnType<typeof snapshotReader> },
): object {
  if (cause.type === "onStartup") return { binding: "onStartup" };
  const { name: binding, group: groupName } = cause.binding;
  if (live.hook.isV0) {
    if (cause.type !== "event" || cause.update.type === "snapshot") return { binding };
    const {
      namespace: resourceNamespace = "",
      kind: resourceKind,
      name: resourceName,
    } = cause.update.item.ref;
    return {
      binding,
      resourceEvent: v0Events[cause.update.type],
      resourceNamespace,
      resourceKind,
      resourceName,
    };
  }
  const snapshots = snapshotsOf(cause.binding);
  if (groupName !== undefined) return { binding, type: "Group", groupName, snapshots };
  if (cause.type === "schedule") return { binding, type: "Schedule", snapshots };
  if (cause.type === "event") return bindingContext(cause, snapshots);
  const items = live.watches.find((watch) => watch.binding === cause.binding)!.snapshot();
  return bindingContext({ binding: cause.binding, update: { type: "snapshot", items } }, snapshots);
}
