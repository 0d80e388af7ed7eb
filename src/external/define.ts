import { checkNumbers, checkOptionNames, type Logger } from "../base/index.ts";
import type { Client } from "../client/index.ts";
import { checkRateLimit } from "../cluster/index.ts";
import type { CachedListOptions } from "../reads/index.ts";
import {
  checkQualifiedName,
  type Frozen,
  type Kind,
  type KubeObject,
  type ObjectKey,
  type UnknownObject,
} from "../resource/index.ts";

/** What each handler of an external type gets. `get` and `list` take the kinds that the controller declares. */
export interface ExternalContext {
  /** As it is stored, so its spec is not validated. */
  readonly owner: Frozen<UnknownObject>;
  readonly signal: AbortSignal;
  readonly log: Logger;
  readonly client: Client;
  readonly get: <T extends KubeObject>(
    kind: Kind<T>,
    key: ObjectKey,
  ) => Promise<Frozen<T> | undefined>;
  readonly list: <T extends KubeObject>(
    kind: Kind<T>,
    options?: CachedListOptions,
  ) => Promise<Frozen<T>[]>;
  readonly settings: <V>(settings: { readonly current: V }) => V;
}

/** What `create` and `recover` get. */
export interface CreateContext extends ExternalContext {
  /** 32 hex digits, which stay the same until it is known whether this child was created. */
  readonly token: string;
}

/** The options of `defineExternal`. */
export interface ExternalDefinition<Desired, Found extends { readonly id: string }> {
  /** Such as `example.com/dns-record`. It is stored with each child, so it must never change. */
  readonly name: string;
  /** A `TerminalError`, or a `RetryableError` with `retryAfterMs`, says that nothing was created. After any other error that is unknown. */
  create(desired: Desired, context: CreateContext): Found | Promise<Found>;
  /** Gives `undefined` if the child is gone. */
  get(id: string, context: ExternalContext): Found | undefined | Promise<Found | undefined>;
  /** Called when `matches` is false. If it gives nothing, `get` is called again. Without it, a change is a `TerminalError`. */
  update?(found: Found, desired: Desired, context: ExternalContext): unknown;
  /** It may return before the child is gone, and may be called again meanwhile. */
  delete(id: string, context: ExternalContext): unknown;
  /** For a create whose outcome is unknown: a search for its token, `"retry"` if `create` is idempotent for a token, or `"ask"` for a person. */
  readonly recover:
    ((context: CreateContext) => Found | undefined | Promise<Found | undefined>) | "retry" | "ask";
  /** Default: each field of `desired` equals that of `found`. */
  matches?(found: Found, desired: Desired): boolean;
  /** How often each child is looked at. 0 is never. Default: 5 minutes. */
  readonly pollMs?: number | undefined;
  /** How late `get` and `recover` may show a new child. Default: 30 s. */
  readonly visibleWithinMs?: number | undefined;
  /** For all calls of this type on one replica. Default: none. */
  readonly rateLimit?: { readonly qps: number; readonly burst: number } | undefined;
}

/** Any result of `defineExternal`. */
export interface AnyExternal {
  readonly name: string;
  readonly "~external": object;
}

/** A type of child in another system, for `owns`, `ctx.manage` and `ctx.prune`. */
export interface External<Desired, Found extends { readonly id: string }> extends AnyExternal {
  readonly "~external": ExternalDefinition<Desired, Found>;
}

export interface Identified {
  readonly id: string;
}

/** A definition with its defaults. */
export type Definition = ExternalDefinition<unknown, Identified> & {
  readonly pollMs: number;
  readonly visibleWithinMs: number;
};

/** Says how children of one type are made, read, changed and deleted in another system. */
export function defineExternal<Desired, Found extends { readonly id: string }>(
  definition: ExternalDefinition<Desired, Found>,
): External<Desired, Found> {
  const known = "name create get update delete recover matches pollMs visibleWithinMs rateLimit";
  checkOptionNames(definition, { of: "defineExternal", known: known.split(" ") });
  const { name, recover, pollMs = 300_000, visibleWithinMs = 30_000 } = definition;
  checkQualifiedName(name, "The name of an external type");
  for (const handler of ["create", "get", "delete", "update", "matches"] as const) {
    const isLeftOut =
      definition[handler] === undefined && (handler === "update" || handler === "matches");
    if (!isLeftOut && typeof definition[handler] !== "function")
      throw new TypeError(`${handler} of ${name} must be a function`);
  }
  if (typeof recover !== "function" && recover !== "retry" && recover !== "ask")
    throw new TypeError(
      `${name} needs recover, for a create whose outcome is unknown: a function that looks for the token, "retry" if create is idempotent for a token, or "ask"`,
    );
  checkNumbers({ pollMs, visibleWithinMs }, { min: 0 });
  checkRateLimit(definition.rateLimit);
  return Object.freeze({
    name,
    "~external": Object.freeze({ ...definition, pollMs, visibleWithinMs }),
  });
}

export function isExternal(value: unknown): value is AnyExternal {
  return typeof value === "object" && value !== null && "~external" in value;
}

export function definitionOf(type: AnyExternal): Definition {
  return type["~external"] as Definition;
}
