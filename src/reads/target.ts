import type { ApiClient } from "../client/index.ts";
import type { Cluster } from "../cluster/index.ts";
import type { Kind, KindName, ObjectKey } from "../resource/index.ts";
import type { LiveSource } from "./source-set.ts";

/** Where reads and writes go. Whatever works on one knows nothing of who has made it. */
export interface Target {
  readonly cluster: Cluster;
  /** It has the signals, guards and field manager of the work that it is for. */
  readonly client: ApiClient;
  readonly sources: Sources;
}

/** The caches that a piece of work can use. */
export interface Sources {
  readonly all: readonly LiveSource[];
  ofKind(kind: Kind): LiveSource[];
  /** With `anyKind`: adds to the sources. */
  readonly onDemand?: OnDemand;
}

/** Each method resolves when the sources have what the call needs, and rejects if that cannot be had now. */
export interface OnDemand {
  /** Whether `anyKind` is in `owns`. */
  readonly ownsAny: boolean;
  mayOwn(kind: KindName): boolean;
  /** For work on children of the kind. Resolves to `undefined` if nothing lets them be owned. */
  own(kind: KindName | Kind): Promise<Kind | undefined>;
  /** For a read of one object, or without a key of any. */
  read(kind: Kind, key?: ObjectKey): Promise<void>;
}
