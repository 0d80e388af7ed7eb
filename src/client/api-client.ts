import type { Duplex } from "node:stream";
import { checkNumbers, checkOptionNames, retry } from "../base/index.ts";
import { ListReader, type RawObject } from "../json/index.ts";
import { Pod } from "../kinds/index.ts";
import {
  checkKind,
  type Draft,
  type Kind,
  type KubeObject,
  type ObjectKey,
  type UnknownObject,
} from "../resource/index.ts";
import type { TransportResponse } from "../transport/index.ts";
import { isApiError } from "./api-error.ts";
import type { ApiRequest } from "./api-request.ts";
import { bodyOf, patchBodyOf, scaleOf, typed } from "./bodies.ts";
import {
  actionOn,
  deletion,
  evictionOf,
  rawRequestOf,
  selectorsOf,
  tokenRequestOf,
  unlessNotFound,
} from "./calls.ts";
import type {
  Client,
  DeleteOptions,
  ListOptions,
  LogOptions,
  Patch,
  PortForwardOptions,
  RawRequest,
  RequestOptions,
  Scale,
  TokenOptions,
  UpdateOptions,
  WriteOptions,
} from "./client.ts";
import {
  objectOverheadBytes,
  tooManyObjects,
  openCollection,
  type Collection,
  type CollectionQuery,
} from "./collection.ts";
import { badResponse, untilAborted, type Connection } from "./connection.ts";
import type { Discovery } from "./discovery.ts";
import type { Action } from "./request.ts";
import { nestedScope, type ClientScope, type ScopeOptions } from "./scope.ts";
import { Sender } from "./sender.ts";
import type { StreamAccess } from "./streams/channels.ts";
import { exec, type AnyExecOptions, type ExecOptions, type ExecResult } from "./streams/exec.ts";
import { logLines } from "./streams/logs.ts";
import { portForward } from "./streams/port-forward.ts";
import { afterDelete, type Written } from "./written.ts";

/** What all the clients of one cluster share. It is always a `Cluster`, which is a tier above. */
export interface ClientHome {
  readonly connection: Connection;
  readonly discovery: Discovery;
}

type ReadOptions = { readonly metadataOnly?: boolean };

const selecting = ["namespace", "labels", "fields", "signal", "timeoutMs"];

/** The client behind the public interface, with what the rest of Keelson needs of it. */
export function apiClientOf(client: Client): ApiClient {
  if (client instanceof ApiClient) return client;
  throw new TypeError("client must be the result of `await connect()`, from this copy of keelson");
}

export class ApiClient implements Client {
  readonly home: ClientHome;
  readonly #scope: ClientScope;
  readonly #sender: Sender;

  constructor(home: ClientHome, scope = home.connection.rootScope) {
    this.home = home;
    this.#scope = scope;
    this.#sender = new Sender(home.connection, scope);
  }

  get connection(): Connection {
    return this.home.connection;
  }

  get namespace(): string {
    return this.connection.config.namespace;
  }

  /** A client with a nested scope. It shares the connections and informers, and cannot close them. */
  with(options: ScopeOptions): ApiClient {
    return new ApiClient(this.home, nestedScope(this.#scope, options));
  }

  /** For a write to another system. It throws if this scope could not write to the API server now. */
  assertMayWrite(action: Action): void {
    for (const signal of this.#scope.signals) signal.throwIfAborted();
    this.#scope.guard?.({ action });
  }

  collection(query: CollectionQuery): Collection {
    const send = (request: ApiRequest): Promise<TransportResponse> => this.#sender.send(request);
    return openCollection(query, { send, connection: this.connection });
  }

  get<T extends KubeObject>(
    kind: Kind<T>,
    key: ObjectKey,
    options: RequestOptions & ReadOptions = {},
  ): Promise<T | undefined> {
    return this.#sender.get(kind, key, options);
  }

  /** A `get` whose result the caches show at once, as they do a write's. */
  refresh<T extends KubeObject>(kind: Kind<T>, key: ObjectKey): Promise<T | undefined> {
    return this.#sender.write(kind, {
      isDryRun: false,
      send: () => this.get(kind, key),
      resultsOf: (object) => [
        object ? { type: "stored", object } : { type: "gone", key, uid: undefined },
      ],
    });
  }

  async list<T extends KubeObject>(
    kind: Kind<T>,
    options: ListOptions & ReadOptions = {},
  ): Promise<T[]> {
    checkKind(kind);
    checkOptionNames(options, { of: "list", known: [...selecting, "pageSize", "metadataOnly"] });
    const { namespace, metadataOnly, pageSize, signal, timeoutMs } = options;
    checkNumbers({ pageSize }, { isInteger: true });
    const collection = this.collection({ kind, namespace, metadataOnly, ...selectorsOf(options) });
    const readAll = async (): Promise<T[]> => {
      const items: T[] = [];
      const { maxCacheBytes = Infinity } = this.connection;
      let bytes = 0;
      const onItem = (item: RawObject): void => {
        bytes += item.end - item.start + objectOverheadBytes;
        if (bytes > maxCacheBytes) throw tooManyObjects(kind, maxCacheBytes);
        items.push(typed(kind, this.#sender.parse(item.text())));
      };
      await collection.list({ pageSize, signal, timeoutMs, onItem });
      return items;
    };
    return retry(readAll, {
      clock: this.connection.clock,
      // After a 410 the pages' resourceVersion has been compacted. Only a new start is consistent.
      delayAfter: (error, failures) =>
        isApiError(error) && error.code === 410 && failures < 3 ? 0 : undefined,
    });
  }

  async create<T extends KubeObject>(
    kind: Kind<T>,
    object: Draft<T>,
    options: WriteOptions = {},
  ): Promise<T> {
    const body = bodyOf(kind, object);
    return this.#sender.store(
      kind,
      { action: actionOn(kind, "create", body.metadata), body },
      options,
    );
  }

  /** Creates an object that has its type, and reads the response only if a cache needs it. */
  post(kind: Kind, body: KubeObject, options: RequestOptions): Promise<unknown> {
    if (this.#scope.writes?.isCached(kind)) return this.create(kind, body, options);
    const action = actionOn(kind, "create", body.metadata);
    return this.#sender.send(this.#sender.writing({ action, body }, options));
  }

  async update<T extends KubeObject>(
    kind: Kind<T>,
    object: Draft<T>,
    options: UpdateOptions = {},
  ): Promise<T> {
    const body = bodyOf(kind, object);
    return this.#sender.store(
      kind,
      { action: actionOn(kind, "update", body.metadata), body },
      options,
    );
  }

  async patch<T extends KubeObject>(
    kind: Kind<T>,
    key: ObjectKey,
    options: Patch<T> & UpdateOptions,
  ): Promise<T> {
    const action = actionOn(kind, "patch", key);
    const { body, contentType } = patchBodyOf(options);
    return this.#sender.store(kind, { action, body, contentType }, options);
  }

  async apply<T extends KubeObject>(
    kind: Kind<T>,
    object: Draft<T>,
    options: UpdateOptions & { readonly force?: boolean | undefined } = {},
  ): Promise<T> {
    const body = bodyOf(kind, object);
    if (body.metadata.managedFields !== undefined)
      body.metadata = { ...body.metadata, managedFields: undefined };
    const action = actionOn(kind, "patch", body.metadata);
    const contentType = "application/apply-patch+yaml";
    return this.#sender.store(kind, { action, body, contentType, force: options.force }, options);
  }

  async delete(kind: Kind, key: ObjectKey, options: DeleteOptions = {}): Promise<boolean> {
    return (await this.remove(kind, key, options)) !== "absent";
  }

  /** A delete that tells whether finalizers or a grace period still hold the object. */
  async remove(
    kind: Kind,
    key: ObjectKey,
    options: DeleteOptions,
  ): Promise<"absent" | "gone" | "held"> {
    const call = deletion(actionOn(kind, "delete", key), options);
    const writtenBy = (response: unknown): Written => {
      const status = response as { kind?: string; details?: { uid?: string } } | undefined;
      if (status && status.kind !== "Status") return afterDelete(typed(kind, response));
      return { type: "gone", key, uid: status?.details?.uid };
    };
    const response = await this.#sender.write(kind, {
      isDryRun: options.dryRun,
      send: () => this.#sender.call(call).catch(unlessNotFound),
      resultsOf: (each) => [writtenBy(each)],
    });
    if (response === undefined) return "absent";
    return writtenBy(response).type === "gone" ? "gone" : "held";
  }

  async deleteAll(kind: Kind, options: Parameters<Client["deleteAll"]>[1]): Promise<void> {
    const known = [...selecting, "dryRun", "propagationPolicy", "gracePeriodSeconds"];
    checkOptionNames(options, { of: "deleteAll", known });
    if (options.labels === undefined) {
      throw new TypeError("deleteAll needs labels. To delete every object, pass labels: {}");
    }
    const action = actionOn(kind, "deletecollection", { namespace: options.namespace });
    // The response lists every deleted object, so it is read as a stream, whatever its size.
    const deleted: { key: ObjectKey; uid: string; isHeld: boolean }[] = [];
    const reader = new ListReader(({ name, namespace, uid, finalizersJson }) => {
      const isHeld = finalizersJson !== undefined || kind.kind === "Pod";
      deleted.push({ key: { name, namespace: namespace || undefined }, uid, isHeld });
    });
    const idleMs = options.timeoutMs ?? this.connection.timeoutMs;
    const sink = { idleMs, onChunk: (chunk: Buffer) => reader.push(chunk) };
    await this.#sender.write(kind, {
      isDryRun: options.dryRun,
      send: () =>
        this.#sender.send({ ...deletion(action, options), query: selectorsOf(options), sink }),
      // Those are the objects as they were before, so one that may still be there is read again.
      resultsOf: async () => {
        reader.finish();
        const results = deleted.map(
          async ({ key, uid, isHeld }): Promise<Written[]> =>
            (isHeld && (await this.#sender.readBack(kind, key, options))) || [
              { type: "gone", key, uid },
            ],
        );
        return (await Promise.all(results)).flat();
      },
    });
  }

  async getScale(kind: Kind, key: ObjectKey, options: RequestOptions = {}): Promise<Scale> {
    const action = { ...actionOn(kind, "get", key), subresource: "scale" };
    return scaleOf(
      await this.#sender.call({ action, signal: options.signal, timeoutMs: options.timeoutMs }),
    );
  }

  async setScale(
    kind: Kind,
    key: ObjectKey,
    options: WriteOptions & { readonly replicas: number },
  ): Promise<Scale> {
    const { replicas } = options;
    checkNumbers({ replicas: replicas ?? NaN }, { min: 0, max: 2 ** 31 - 1, isInteger: true });
    const action = { ...actionOn(kind, "patch", key), subresource: "scale" };
    const patch = patchBodyOf({ merge: { spec: { replicas } } });
    const response = await this.#sender.write(kind, {
      isDryRun: options.dryRun,
      send: () => this.#sender.call(this.#sender.writing({ action, ...patch }, options)),
      // The response is only the scale. A cache needs the object.
      resultsOf: async () => (await this.#sender.readBack(kind, key, options)) ?? [],
    });
    return scaleOf(response);
  }

  async evict(pod: ObjectKey, options: DeleteOptions = {}): Promise<void> {
    await this.#sender.write(Pod, {
      isDryRun: options.dryRun,
      send: () => this.#sender.call(evictionOf(pod, options)),
      resultsOf: async () =>
        (await this.#sender.readBack(Pod, pod, options)) ?? [
          { type: "gone", key: pod, uid: undefined },
        ],
    });
  }

  logs(pod: ObjectKey, options: LogOptions = {}): AsyncIterable<string> {
    return logLines(pod, {
      options,
      send: (request) => this.#sender.send(request),
      idleMs: this.connection.timeoutMs,
    });
  }

  exec(pod: ObjectKey, options: ExecOptions & { encoding?: "utf8" }): Promise<ExecResult>;
  exec(pod: ObjectKey, options: ExecOptions & { encoding: "buffer" }): Promise<ExecResult<Buffer>>;
  exec(pod: ObjectKey, options: AnyExecOptions): Promise<ExecResult<string | Buffer>> {
    return exec(pod, options, this.#streamAccess);
  }

  portForward(pod: ObjectKey, options: PortForwardOptions): Promise<Duplex> {
    return portForward(pod, options, this.#streamAccess);
  }

  get #streamAccess(): StreamAccess {
    return {
      send: (request) => this.#sender.send(request),
      signals: this.#scope.signals,
      clock: this.connection.clock,
    };
  }

  async request<T = unknown>(options: RawRequest): Promise<T> {
    const request = rawRequestOf(options);
    const { body, contentType = "" } = await this.#sender.send(request);
    const isJson = body.length > 0 && /^application\/(.+\+)?json\b/.test(contentType);
    try {
      return (isJson ? this.#sender.parse(body.toString()) : body.toString()) as T;
    } catch (error) {
      throw badResponse(request.action, error);
    }
  }

  async createToken(
    account: ObjectKey,
    options: TokenOptions = {},
  ): ReturnType<Client["createToken"]> {
    const response = await this.#sender.call(tokenRequestOf(account, options));
    return (response as { status: Awaited<ReturnType<Client["createToken"]>> }).status;
  }

  resolveKind(
    name: string,
    { apiVersion, signal }: Parameters<Client["resolveKind"]>[1] = {},
  ): Promise<Kind<UnknownObject>> {
    const signals = [signal, ...this.#scope.signals];
    return untilAborted(signals, () => this.home.discovery.resolve(name, apiVersion));
  }

  async close(): Promise<void> {
    if (this.#scope === this.connection.rootScope) this.connection.close();
  }
}
