import type { Logger } from "../../base/index.ts";
import type { Client } from "../../client/index.ts";
import type { Cached, CachedListOptions, Declared, KindSource } from "../../reads/index.ts";
import type {
  Frozen,
  KubeObject,
  LabelSelector,
  ObjectKey,
  ObjectOf,
  UnknownObject,
} from "../../resource/index.ts";

/** What a request does, in the terms of a webhook's rules. */
export type AdmissionOperation = "CREATE" | "UPDATE" | "DELETE" | "CONNECT";

/** The object in a review of the scale subresource. */
export type ScaleObject = KubeObject & {
  spec?: { replicas?: number };
  status?: { replicas: number; selector?: string };
};

/** What the server sends for a subresource. Most are objects of another kind, such as an Eviction. */
export type Admitted<T, Subresource> = Subresource extends
  undefined | "status" | "resize" | "ephemeralcontainers"
  ? T
  : Subresource extends "scale"
    ? ScaleObject
    : UnknownObject;

/** The operations that a webhook gets if it names none. */
export type DefaultOperation<Subresource> = Subresource extends
  "exec" | "attach" | "portforward" | "proxy"
  ? "CONNECT"
  : "CREATE" | "UPDATE";

/**
 * What a validator or a mutator gets. Its members work when destructured. It may gain members in
 * any release, so give a test's stand-in the type `Pick<AdmissionContext, ...>`.
 */
export interface AdmissionContext<
  T = KubeObject,
  Read = never,
  Op extends AdmissionOperation = "CREATE" | "UPDATE",
> {
  readonly operation: Op;
  /** The stored object, for an UPDATE or a DELETE. */
  readonly previous: Op extends "UPDATE" | "DELETE" ? Frozen<T> : undefined;
  /** Who made the request. */
  readonly user: {
    readonly username: string;
    readonly uid?: string;
    readonly groups: readonly string[];
    readonly extra?: Readonly<Record<string, readonly string[]>>;
  };
  /** Nothing will be stored, so have no side effect. `client` refuses writes. */
  readonly dryRun: boolean;
  readonly namespace: string | undefined;
  /** Rejects the request with this message. It returns, so that one response can list every problem. */
  readonly deny: (message: string, options?: { readonly field?: string | undefined }) => void;
  /** Shown to the user, whether or not the request is allowed. */
  readonly warn: (message: string) => void;
  /** From the cache, which can lag. The namespace defaults to the request's. */
  readonly get: <K extends Declared<"add the kind to reads", Read>>(
    kind: K,
    key: ObjectKey,
  ) => Promise<Cached<Read, K> | undefined>;
  readonly list: <K extends Declared<"add the kind to reads", Read>>(
    kind: K,
    options?: CachedListOptions,
  ) => Promise<Cached<Read, K>[]>;
  readonly settings: <V>(settings: { readonly current: V }) => V;
  readonly client: Client;
  readonly log: Logger;
  /** Fires on the timeout, and when the response has been sent. */
  readonly signal: AbortSignal;
}

/** The options that validators and mutators share. */
export interface AdmissionOptions<
  Read extends KindSource = KindSource,
  Op extends AdmissionOperation = AdmissionOperation,
  Subresource extends string | undefined = string | undefined,
> {
  /** Part of the webhook's name and path. Default: the kind in lowercase, and any subresource. */
  readonly name?: string | undefined;
  /** Default: CREATE and UPDATE. It is CREATE alone for a mutator of Pods, and for a subresource the one that it has. */
  readonly operations?: readonly Op[] | undefined;
  /** Such as `status` or `scale`. The webhook then gets that alone. */
  readonly subresource?: Subresource;
  readonly labels?: LabelSelector | undefined;
  /** Default: those that the operator watches. For a built-in kind, that leaves out its own namespace and `kube-system`. */
  readonly namespaces?: readonly string[] | undefined;
  readonly namespaceLabels?: LabelSelector | undefined;
  /** CEL expressions that the API server checks before it calls. */
  readonly matchConditions?:
    readonly { readonly name: string; readonly expression: string }[] | undefined;
  /** What the server does when the handler throws, is too slow or cannot be reached. Default: `Fail`. */
  readonly failurePolicy?: "Fail" | "Ignore" | undefined;
  /** At most 30 s. Default: 10 s. */
  readonly timeoutMs?: number | undefined;
  /** Kinds that `ctx.get` and `ctx.list` may read, besides its own if that is from `defineResource`. */
  readonly reads?: readonly Read[] | undefined;
}

/** A webhook's own kind is cached only if it comes from `defineResource`. */
export type ContextFor<K, Read, Op extends AdmissionOperation, Subresource> = NoInfer<
  AdmissionContext<
    Admitted<ObjectOf<K>, Subresource>,
    Read | (K extends { readonly definition: object } ? K : never),
    Op
  >
>;

/** The options of `operator.validator`. */
export interface ValidatorOptions<
  K,
  Read extends KindSource,
  Op extends AdmissionOperation,
  Subresource extends string | undefined,
> extends AdmissionOptions<Read, Op, Subresource> {
  /** Call `ctx.deny` to reject the request. A throw is a failed call. For a DELETE it gets the object that is being deleted. */
  validate?(
    object: NoInfer<Frozen<Admitted<ObjectOf<K>, Subresource>>>,
    ctx: ContextFor<K, Read, Op, Subresource>,
  ): unknown;
}

/** The options of `operator.mutator`. */
export interface MutatorOptions<
  K,
  Read extends KindSource,
  Op extends AdmissionOperation,
  Subresource extends string | undefined,
> extends AdmissionOptions<Read, Op, Subresource> {
  /** With `IfNeeded` it is called once more if a later webhook changes the object. Default: `Never`. */
  readonly reinvocationPolicy?: "Never" | "IfNeeded" | undefined;
  /** Edits its argument. The server has not validated that yet. */
  mutate(
    object: NoInfer<Admitted<ObjectOf<K>, Subresource>>,
    ctx: ContextFor<K, Read, Op, Subresource>,
  ): unknown;
}
