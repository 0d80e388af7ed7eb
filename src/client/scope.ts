import { callAll, type Signal } from "../base/index.ts";
import type { KubeObject } from "../resource/index.ts";
import type { Flow, Lane } from "../transport/index.ts";
import type { ApiRequest } from "./connection.ts";
import type { Action } from "./request.ts";
import type { WriteFollower } from "./written.ts";

/** Called before a request. What it returns is called after it, with any error. */
export type Trace = (action: Action) => (error?: unknown) => void;

/** What `client.with` adds to a client's scope. */
export interface ScopeOptions {
  /** Ends every request. */
  readonly signal?: Signal | undefined;
  /** Throws to prevent a write. It is called just before the first byte of each attempt. */
  readonly guard?: ((request: ApiRequest) => void) | undefined;
  readonly trace?: Trace | undefined;
  readonly fieldManager?: string | undefined;
  readonly lane?: Lane | undefined;
  readonly flow?: Flow | undefined;
  /** What a write resolves to has no `managedFields`, like what a cache gives. */
  readonly dropsManagedFields?: boolean | undefined;
  readonly writes?: WriteFollower | undefined;
  /** Told of each create, update and patch that has stored an object or its status. */
  readonly onStored?: ((write: { request: ApiRequest; object: KubeObject }) => void) | undefined;
}

/** What applies to every request of a client. */
export interface ClientScope extends Omit<ScopeOptions, "signal"> {
  readonly signals: readonly Signal[];
  readonly flow: Flow;
}

/**
 * A nested scope adds to its parent, and can remove nothing. So an operator that runs on the client
 * of `runAsLeader` is still fenced by that Lease, whatever its own scopes say. Where only one value
 * can apply, as with the field manager, it is the innermost that was given.
 */
export function nestedScope(parent: ClientScope, options: ScopeOptions): ClientScope {
  const { signal, guard, trace, onStored } = options;
  return {
    signals: signal === undefined ? parent.signals : [signal, ...parent.signals],
    guard: guard && parent.guard ? callAll([parent.guard, guard]) : (guard ?? parent.guard),
    trace: trace && parent.trace ? bothTraces(parent.trace, trace) : (trace ?? parent.trace),
    fieldManager: options.fieldManager ?? parent.fieldManager,
    lane: options.lane ?? parent.lane,
    flow: options.flow ?? parent.flow,
    dropsManagedFields: options.dropsManagedFields || parent.dropsManagedFields,
    writes: options.writes ?? parent.writes,
    onStored:
      onStored && parent.onStored
        ? callAll([parent.onStored, onStored])
        : (onStored ?? parent.onStored),
  };
}

function bothTraces(outer: Trace, inner: Trace): Trace {
  return (action) => callAll([outer(action), inner(action)]);
}
