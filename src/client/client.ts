import type { Duplex } from "node:stream";
import type {
  Draft,
  FieldSelector,
  Kind,
  KubeObject,
  LabelSelector,
  ObjectKey,
  UnknownObject,
} from "../resource/index.ts";
import type { ExecOptions, ExecResult } from "./streams/exec.ts";

/** The options of every request. */
export interface RequestOptions {
  readonly signal?: AbortSignal | undefined;
  /** Default: the client's. */
  readonly timeoutMs?: number | undefined;
}

/** The options of `client.list`. */
export interface ListOptions extends RequestOptions {
  /** Default: all namespaces. */
  readonly namespace?: string | undefined;
  readonly labels?: LabelSelector | undefined;
  readonly fields?: FieldSelector | undefined;
  /** Objects for each request. All pages are read. Default: 500. */
  readonly pageSize?: number | undefined;
}

/** The options of every write. */
export interface WriteOptions extends RequestOptions {
  /** The server checks the write and stores nothing. */
  readonly dryRun?: boolean | undefined;
  readonly fieldManager?: string | undefined;
  /** `Strict` refuses unknown fields. By default they are dropped with a warning. */
  readonly fieldValidation?: "Ignore" | "Warn" | "Strict" | undefined;
}

/** The options of a write to an object that exists. */
export interface UpdateOptions extends WriteOptions {
  /** Writes the status in place of the rest. */
  readonly subresource?: "status" | undefined;
}

/** The options of `client.delete`. */
export interface DeleteOptions extends RequestOptions {
  readonly dryRun?: boolean | undefined;
  /** What happens to the objects that it owns. Default: `Background`. */
  readonly propagationPolicy?: "Background" | "Foreground" | "Orphan" | undefined;
  readonly gracePeriodSeconds?: number | undefined;
  /** Refuses with `Conflict` unless these match. */
  readonly preconditions?: { readonly uid?: string; readonly resourceVersion?: string } | undefined;
}

/** One step of a JSON patch, as in RFC 6902. */
export interface JsonPatchOperation {
  readonly op: "add" | "remove" | "replace" | "move" | "copy" | "test";
  readonly path: string;
  readonly from?: string;
  readonly value?: unknown;
}

/** A draft in which `null` removes a field. */
export type MergePatch<T> = T extends readonly unknown[]
  ? Draft<T>
  : T extends object
    ? { readonly [K in keyof T]?: MergePatch<T[K]> | null | undefined }
    : T;

/** One of the three kinds of patch. The fourth is `apply`. */
export type Patch<T> =
  | { readonly merge: MergePatch<T> }
  | { readonly json: readonly JsonPatchOperation[] }
  /** Built-in kinds only. */
  | { readonly strategic: object };

/** The replica counts of the scale subresource. */
export interface Scale {
  /** How many are wanted. */
  readonly replicas: number;
  readonly currentReplicas: number;
  /** The label selector of the Pods, if the kind has one. */
  readonly selector: string | undefined;
}

/** The options of `client.logs`. */
export interface LogOptions extends Pick<RequestOptions, "signal"> {
  /** Needed if the Pod has several. */
  readonly container?: string | undefined;
  /** Goes on until the container ends. */
  readonly follow?: boolean | undefined;
  /** The log of the container's last run. */
  readonly previous?: boolean | undefined;
  readonly timestamps?: boolean | undefined;
  readonly tailLines?: number | undefined;
  readonly limitBytes?: number | undefined;
  readonly sinceSeconds?: number | undefined;
  /** In RFC 3339. The server cuts it to whole seconds. */
  readonly sinceTime?: string | undefined;
}

/** The options of `client.createToken`. */
export interface TokenOptions extends RequestOptions {
  /** Default: the API server. */
  readonly audiences?: readonly string[] | undefined;
  /** Default: an hour. */
  readonly expirationSeconds?: number | undefined;
  /** A Pod, Secret or Node with which the token ends. */
  readonly boundObjectRef?:
    | {
        readonly apiVersion: string;
        readonly kind: string;
        readonly name: string;
        readonly uid?: string;
      }
    | undefined;
}

/** The option by which a read gives only `metadata`. */
export interface MetadataOnly {
  readonly metadataOnly: true;
}

/** What a metadata-only read gives of an object. */
export type MetadataOf<T extends KubeObject> = Pick<T, "apiVersion" | "kind" | "metadata">;

/**
 * Live reads and writes. A failed request rejects with an `ApiError`. A write that has an integer
 * which JavaScript has rounded rejects with a `RangeError`, and is not sent.
 *
 * It may gain members in any release, so give a test's stand-in the type `Pick<Client, ...>`.
 */
export interface Client {
  /** The namespace of the kubeconfig's context, or the Pod's own. */
  readonly namespace: string;

  /** The object, or `undefined` if it does not exist. A kind that is not served is an error. */
  get<T extends KubeObject>(
    kind: Kind<T>,
    key: ObjectKey,
    options: RequestOptions & MetadataOnly,
  ): Promise<MetadataOf<T> | undefined>;
  get<T extends KubeObject>(
    kind: Kind<T>,
    key: ObjectKey,
    options?: RequestOptions,
  ): Promise<T | undefined>;

  list<T extends KubeObject>(
    kind: Kind<T>,
    options: ListOptions & MetadataOnly,
  ): Promise<MetadataOf<T>[]>;
  list<T extends KubeObject>(kind: Kind<T>, options?: ListOptions): Promise<T[]>;

  create<T extends KubeObject>(
    kind: Kind<T>,
    object: NoInfer<Draft<T>>,
    options?: WriteOptions,
  ): Promise<T>;

  /** Replaces the whole object. */
  update<T extends KubeObject>(
    kind: Kind<T>,
    object: NoInfer<Draft<T>>,
    options?: UpdateOptions,
  ): Promise<T>;

  patch<T extends KubeObject>(
    kind: Kind<T>,
    key: ObjectKey,
    options: NoInfer<Patch<T>> & UpdateOptions,
  ): Promise<T>;

  /** Server-side apply. `force` takes over fields that another manager has set. */
  apply<T extends KubeObject>(
    kind: Kind<T>,
    object: NoInfer<Draft<T>>,
    options?: UpdateOptions & { readonly force?: boolean | undefined },
  ): Promise<T>;

  /** Whether there was such an object. One with finalizers stays until they are removed. */
  delete(kind: Kind, key: ObjectKey, options?: DeleteOptions): Promise<boolean>;

  /** Deletes all that match. The labels are required: `{}` says that everything is meant. */
  deleteAll(
    kind: Kind,
    options: Omit<DeleteOptions, "preconditions"> &
      Pick<ListOptions, "namespace" | "fields"> & { readonly labels: LabelSelector },
  ): Promise<void>;

  /** For any kind with the scale subresource. */
  getScale(kind: Kind, key: ObjectKey, options?: RequestOptions): Promise<Scale>;
  setScale(
    kind: Kind,
    key: ObjectKey,
    options: WriteOptions & { readonly replicas: number },
  ): Promise<Scale>;

  /** Deletes a Pod if its disruption budget allows. A refusal is an `ApiError` with code 429, at once. */
  evict(pod: ObjectKey, options?: Omit<DeleteOptions, "propagationPolicy">): Promise<void>;

  /** A container's log, line by line. Leaving the loop ends the request. */
  logs(pod: ObjectKey, options?: LogOptions): AsyncIterable<string>;

  /** Runs a command in a container. An exit code other than 0 is a result, and not an error. */
  exec(pod: ObjectKey, options: ExecOptions & { encoding?: "utf8" }): Promise<ExecResult>;
  /** Gives the output as bytes, for a command that prints anything but UTF-8 text. */
  exec(pod: ObjectKey, options: ExecOptions & { encoding: "buffer" }): Promise<ExecResult<Buffer>>;
  /** One connection to a port of a Pod. Call `destroy` to close it. */
  portForward(pod: ObjectKey, options: PortForwardOptions): Promise<Duplex>;
  /** Any other request. It gives parsed JSON, or else text. Caches show its writes only by their watch. */
  request<T = unknown>(options: RawRequest): Promise<T>;
  createToken(
    serviceAccount: ObjectKey,
    options?: TokenOptions,
  ): Promise<{ token: string; expirationTimestamp: string }>;

  /** Finds a kind by its kind, plural, singular or short name, in any letter case. */
  resolveKind(
    name: string,
    options?: {
      readonly apiVersion?: string | undefined;
      readonly signal?: AbortSignal | undefined;
    },
  ): Promise<Kind<UnknownObject>>;

  /** Ends all requests and watches, and closes the connections. */
  close(): Promise<void>;
}

/** The options of `client.request`. */
export interface RawRequest extends RequestOptions {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** From the server's root, such as `/version`. Encode any name in it with `encodeURIComponent`. */
  readonly path: string;
  readonly query?:
    Readonly<Record<string, string | number | boolean | readonly string[] | undefined>> | undefined;
  /** Text and bytes are sent as they are, and anything else as JSON. */
  readonly body?: unknown;
  /** Default: JSON, and for a PATCH a merge patch. */
  readonly contentType?: string | undefined;
}

/** The options of `client.portForward`. */
export interface PortForwardOptions extends RequestOptions {
  readonly port: number;
}
