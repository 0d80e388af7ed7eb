import type { Logger } from "../base/index.ts";
import type { SelectionOptions } from "../cache/index.ts";
import type { EventRecorder } from "../events/index.ts";
import type { AnyExternal } from "../external/index.ts";
import type { Fleet, KindSource, TriggerOn, WatchedKind } from "../reads/index.ts";
import type { Frozen, Kind, KubeObject } from "../resource/index.ts";
import type { Context } from "./context.ts";
import type { StatsReporter } from "./stats.ts";

/** What `reconcile` and `cleanUp` return: nothing, or when to run again. */
export type ReconcileResult = void | undefined | { readonly requeueAfterMs: number };

/** The options of `operator.controller`. */
export interface ControllerOptions<
  T extends KubeObject = KubeObject,
  Owned extends KindSource | AnyExternal = never,
  Read extends KindSource = never,
  Watched extends readonly Kind[] = [],
> extends SelectionOptions {
  /** Part of the field manager and of metrics. Default: the kind in lowercase. */
  readonly name?: string | undefined;
  /** Runs for the objects in each of these clusters, and not for those in the operator's. Its context is then that cluster's. */
  readonly in?: Fleet | undefined;
  /** Kinds of children, and external types. A change to a child runs its owner. */
  readonly owns?: readonly Owned[] | undefined;
  /** Further kinds that `ctx.get` and `ctx.list` may read. */
  readonly reads?: readonly Read[] | undefined;
  readonly watches?: { readonly [I in keyof Watched]: WatchedKind<Watched[I]> } | undefined;
  /** Which modifications of the object itself count. Default: all but our own status writes. */
  readonly triggerOn?: TriggerOn<T> | undefined;
  /** An object that fails this is not reconciled. If it has the finalizer already, it is still cleaned up. */
  when?(object: Frozen<T>): boolean;
  /** While this is true of an object, it is neither reconciled nor cleaned up, and has the condition Paused. */
  paused?(object: Frozen<T>): boolean;
  /** A run that does not set Ready itself sets it to True, or to False if it throws. */
  readonly manageReady?: boolean | undefined;
  /** With `false`, it runs on the leader alone although the operator is sharded. Default: true. */
  readonly sharded?: boolean | undefined;
  /** Runs at a time, each for another key. Default: 4. */
  readonly concurrency?: number | undefined;
  /** Runs every object again this often, give or take a tenth. 0 is never. Default: 10 h. */
  readonly resyncMs?: number | undefined;
  /** When `ctx.signal` fires. 0 is never. Default: 10 minutes. */
  readonly timeoutMs?: number | undefined;
  /** The delay after a failure, which doubles. Default: from 50 ms to 5 minutes. */
  readonly backoff?: { readonly initialMs?: number; readonly maxMs?: number } | undefined;
  /** Also fires `ctx.signal` when the object's spec changes, or it is deleted, during a run. */
  readonly abortOnChange?: boolean | undefined;
  readonly finalizer?:
    | {
        /** Such as `example.com/dns-record`. */
        readonly name: string;
        /** Throw, or ask for a requeue, to keep the object. The spec is not validated. */
        cleanUp(
          object: Frozen<T>,
          ctx: NoInfer<Context<T, Owned, Read | Watched[number]>>,
        ): ReconcileResult | Promise<ReconcileResult>;
      }
    | undefined;
  /** Replacements for the operator's. */
  readonly logger?: Logger | undefined;
  readonly recorder?: EventRecorder | undefined;
  readonly stats?: StatsReporter | undefined;
  /** Throw to be retried with backoff, or throw `TerminalError` to wait for the next change. */
  reconcile(
    object: Frozen<T>,
    ctx: NoInfer<Context<T, Owned, Read | Watched[number]>>,
  ): ReconcileResult | Promise<ReconcileResult>;
}
