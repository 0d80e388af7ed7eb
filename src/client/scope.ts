import { callAll, type Signal } from "../base/index.ts";
import type { KubeObject } from "../resource/index.ts";
import type { Flow, Lane } from "../transport/index.ts";
import type { ApiRequest } from "./api-request.ts";
import type { Action } from "./request.ts";
import type { WriteFollower } from "./written.ts";

/** Called before a request. What it returns is called after it, with any error. */
export type Trace = (
  action: Omit<Action, "verb"> & { readonly verb: string },
) => (error?: unknown) => void;

/** Which part of a run has asked for a write. */
type WriteOrigin =
  /** The user's code, through `ctx.client`. */
  | { readonly type: "reconciler" }
  /** Keelson, for the status or a finalizer of the object that is reconciled. */
  | { readonly type: "primary" }
  /** Keelson, to apply a whole child. `previous` is the stored child that it has checked. */
  | { readonly type: "apply"; readonly previous?: KubeObject };

export interface ObservedWrite {
  readonly request: ApiRequest;
  readonly origin: WriteOrigin | undefined;
}

/** `object` is there if a create, an update or a patch has stored an object or its status. */
export type WriteOutcome =
  | { readonly isAccepted: true; readonly code: number; readonly object?: KubeObject | undefined }
  | { readonly isAccepted: false; readonly error: unknown };

/** Called once before a write is sent, unless it is a dry run. What it returns is called after it. */
export type WriteObserver = (write: ObservedWrite) => (outcome: WriteOutcome) => void;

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
  readonly onWrite?: WriteObserver | undefined;
  readonly origin?: WriteOrigin | undefined;
  /** The user as whom every request is made, in place of any that the kubeconfig impersonates. */
  readonly impersonate?: string | undefined;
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
  const { signal, guard, trace, onWrite } = options;
  return {
    signals: signal === undefined ? parent.signals : [signal, ...parent.signals],
    guard: guard && parent.guard ? callAll([parent.guard, guard]) : (guard ?? parent.guard),
    trace: both(parent.trace, trace),
    fieldManager: options.fieldManager ?? parent.fieldManager,
    lane: options.lane ?? parent.lane,
    flow: options.flow ?? parent.flow,
    dropsManagedFields: options.dropsManagedFields || parent.dropsManagedFields,
    writes: options.writes ?? parent.writes,
    onWrite: both(parent.onWrite, onWrite),
    origin: options.origin ?? parent.origin,
    impersonate: options.impersonate ?? parent.impersonate,
  };
}

type BeforeAndAfter<Before, After> = (before: Before) => (after: After) => void;

function both<Before, After>(
  outer: BeforeAndAfter<Before, After> | undefined,
  inner: BeforeAndAfter<Before, After> | undefined,
): BeforeAndAfter<Before, After> | undefined {
  return outer && inner ? (before) => callAll([outer(before), inner(before)]) : (outer ?? inner);
}
