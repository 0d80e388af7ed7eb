// What a run brings to its work in other clusters, and what is remembered of that work.
import type { Cancellation } from "../../base/index.ts";
import type { ChildMemory, ChildrenOptions } from "../../children/index.ts";
import type { Trace } from "../../client/index.ts";
import type { DeclaredSource } from "../../reads/index.ts";
import type { Sites } from "../sites.ts";
import type { Waiter } from "../waits.ts";

/** Of one owner's children in one cluster. */
interface ClusterMemory extends Pick<
  ChildMemory,
  "children" | "foreignChildren" | "unsureCreates"
> {
  readonly id: string | undefined;
}

export interface RemoteMemory {
  /** By the name of the cluster. */
  readonly clusters: Map<string, ClusterMemory>;
  /** Runs in a row in which a call to a connected cluster has failed. */
  failures: number;
}

export interface RunSetting extends Waiter {
  readonly key: string;
  readonly sites: Sites;
  /** The items of `owns` and `reads` that have `in`. */
  readonly items: readonly DeclaredSource[];
  /** Those for the owner's own cluster. Their client's fence holds in all others too. */
  readonly home: ChildrenOptions;
  readonly memory: RemoteMemory;
  readonly aborting: Cancellation;
  readonly trace: Trace | undefined;
  /** Logs each message at most once a minute. */
  readonly warn: (message: string, error: unknown) => void;
  /** Records a Warning on the owner. */
  readonly record: (warning: { reason: string; message: string }) => void;
}
