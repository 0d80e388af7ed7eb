import type { Query } from "../cache/index.ts";
import type { Trace, WriteObserver } from "../client/index.ts";
import type { Kind } from "../resource/index.ts";

/** Something that a run has read: one object, present or not, or the result of a query. */
export type Read = ({ readonly key: string } | { readonly query: Query }) & {
  readonly kind: Kind;
  /** The caches did not have the one object. */
  readonly isAbsent?: boolean;
  /** Unless it is the controller's own. */
  readonly cluster?: string | undefined;
};

/**
 * Is told of each cached read and each write of one run. A write brings its origin with it, so
 * nothing depends on what else happens between the call that asks for it and its response.
 */
export interface RunObserver {
  /** It is called at the moment of the read, so that no change can fall between the two. */
  readonly onRead: (read: Read) => void;
  readonly onWrite: WriteObserver;
  /** Each request of a client that the user's code was given. */
  readonly onRequest: Trace;
}
