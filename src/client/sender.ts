import { checkNumbers, messageOf } from "../base/index.ts";
import { JsonCursor, parseText, RawObject } from "../json/index.ts";
import type { Kind, KubeObject, ObjectKey } from "../resource/index.ts";
import type { TransportResponse } from "../transport/index.ts";
import { isWrite, type ApiRequest } from "./api-request.ts";
import { typed } from "./bodies.ts";
import { actionOn, unlessNotFound } from "./calls.ts";
import type { RequestOptions, UpdateOptions } from "./client.ts";
import { acceptMetadata } from "./collection.ts";
import { badResponse, type Connection } from "./connection.ts";
import type { ClientScope, WriteOutcome } from "./scope.ts";
import { afterWrite, type Written } from "./written.ts";

type Write = Pick<ApiRequest, "action" | "body" | "contentType"> & {
  readonly force?: boolean | undefined;
};

interface Reading<T> {
  readonly read: (response: TransportResponse) => T;
  readonly objectIn?: (result: T) => KubeObject;
}

/** Sends the requests of one scope, parses their responses, and tells the caches what each write has left. */
export class Sender {
  readonly #connection: Connection;
  readonly #scope: ClientScope;

  constructor(connection: Connection, scope: ClientScope) {
    this.#connection = connection;
    this.#scope = scope;
  }

  async get<T extends KubeObject>(
    kind: Kind<T>,
    key: ObjectKey,
    { metadataOnly, signal, timeoutMs }: RequestOptions & { readonly metadataOnly?: boolean },
  ): Promise<T | undefined> {
    const action = actionOn(kind, "get", key);
    const accept = metadataOnly ? acceptMetadata("PartialObjectMetadata") : undefined;
    const object = await this.call({ action, accept, signal, timeoutMs }).catch(unlessNotFound);
    return object === undefined ? undefined : typed(kind, object);
  }

  /**
   * For a write whose response does not have the object that a cache needs. The write has succeeded
   * even if this read fails, and the cache then has to wait for its watch.
   */
  async readBack(
    kind: Kind,
    key: ObjectKey,
    { signal, timeoutMs }: RequestOptions,
  ): Promise<Written[] | undefined> {
    try {
      const object = await this.get(kind, key, { signal, timeoutMs });
      return object && [afterWrite(object)];
    } catch (error) {
      this.#connection.logger.debug(`A cached read may miss a write. ${messageOf(error)}`);
      return [];
    }
  }

  async store<T extends KubeObject>(
    kind: Kind<T>,
    write: Write,
    options: UpdateOptions,
  ): Promise<T> {
    if (options.subresource !== undefined && options.subresource !== "status") {
      // The response is another kind of object, such as a Scale, which no cache must take for this one.
      const { namespace, name = "" } = write.action;
      return this.write(kind, {
        isDryRun: options.dryRun,
        send: () => this.call(this.writing(write, options)) as Promise<T>,
        resultsOf: async () => (await this.readBack(kind, { namespace, name }, options)) ?? [],
      });
    }
    const isLean = this.#scope.dropsManagedFields;
    const needsScan = isLean || this.#scope.writes?.isCached(kind);
    const read = ({ body }: TransportResponse): { object: T; raw?: RawObject } => {
      if (!needsScan) return { object: typed(kind, this.parse(body.toString())) };
      const raw = new RawObject(new JsonCursor(body));
      return {
        object: typed(kind, this.parse(isLean ? raw.textWithoutManagedFields() : raw.text())),
        raw,
      };
    };
    const request = this.writing(write, options);
    const { object } = await this.write(kind, {
      isDryRun: options.dryRun,
      send: () => this.#exchange(request, { read, objectIn: (stored) => stored.object }),
      resultsOf: (stored) => [afterWrite(stored.object, stored.raw)],
    });
    return object;
  }

  writing({ action, body, contentType, force }: Write, options: UpdateOptions): ApiRequest {
    const { signal, timeoutMs, dryRun, fieldValidation } = options;
    const { verb, target, namespace, name, subresource = options.subresource } = action;
    const fieldManager =
      options.fieldManager ?? this.#scope.fieldManager ?? this.#connection.userAgent;
    return {
      action: { verb, target, namespace, name, subresource },
      query: { force, fieldManager, fieldValidation, dryRun: dryRun ? "All" : undefined },
      body,
      contentType,
      signal,
      timeoutMs,
    };
  }

  async write<T>(
    kind: Kind,
    write: {
      isDryRun: boolean | undefined;
      send: () => Promise<T>;
      resultsOf: (response: T) => Written[] | Promise<Written[]>;
    },
  ): Promise<T> {
    const writes = this.#scope.writes;
    if (write.isDryRun || !writes?.isCached(kind)) return write.send();
    const end = writes.begin(kind);
    let results: Written[] = [];
    try {
      const response = await write.send();
      results = await write.resultsOf(response);
      return response;
    } finally {
      end(results);
    }
  }

  call(request: ApiRequest): Promise<unknown> {
    return this.#exchange(request, { read: ({ body }) => this.parse(body.toString()) });
  }

  parse(json: string): unknown {
    this.#connection.rounded.note(json);
    return parseText(json);
  }

  send(request: ApiRequest): Promise<TransportResponse> {
    return this.#exchange(request, { read: (response) => response });
  }

  async #exchange<T>(request: ApiRequest, { read, objectIn }: Reading<T>): Promise<T> {
    if (request.timeoutMs !== undefined) checkNumbers({ timeoutMs: request.timeoutMs });
    const end = this.#announce(request);
    let response: TransportResponse | undefined;
    let result: T;
    try {
      response = await this.#connection.send(request, this.#scope);
      result = read(response);
    } catch (thrown) {
      const error = response === undefined ? thrown : badResponse(request.action, thrown);
      end?.({ isAccepted: false, error });
      throw error;
    }
    end?.({ isAccepted: true, code: response.code, object: objectIn?.(result) });
    return result;
  }

  #announce(request: ApiRequest): ((outcome: WriteOutcome) => void) | undefined {
    const { onWrite, origin, guard } = this.#scope;
    if (onWrite === undefined || !isWrite(request) || request.query?.dryRun) return undefined;
    // A write that a guard refuses is never sent, so nobody is told of it.
    guard?.(request);
    return onWrite({ request, origin });
  }
}
