// What surrounds each call of a handler: its turn, the fence, its context, and the record of it.
import { isInstance, type Clock } from "../base/index.ts";
import type { ApiClient } from "../client/index.ts";
import {
  ExpectedWaitError,
  formatKey,
  PostponedError,
  RetryableError,
  TerminalError,
  thrownIn,
} from "../resource/index.ts";
import type { Definition, ExternalContext } from "./define.ts";
import type { Gate, Ticket } from "./gate.ts";
import type { HiddenValues } from "./hidden-values.ts";
import { nameOf } from "./naming.ts";

export type Operation = "create" | "update" | "delete" | "get" | "recover";

/** One call, for `explain`, spans and metrics. It has no values. */
export interface ExternalCall {
  readonly operation: Operation;
  readonly type: string;
  readonly key: string;
  /** For an update, the desired fields that differ. */
  readonly paths: readonly string[];
}

export interface Calling {
  readonly clock: Clock;
  /** Its guards and signals fence the calls too. */
  readonly client: ApiClient;
  readonly context: () => ExternalContext;
  /** Called before a handler. What it returns is called after it, with any error. */
  readonly onCall: (call: ExternalCall) => (error?: unknown) => void;
}

interface Options extends Calling {
  readonly definition: Definition;
  readonly key: string;
  readonly gate: Gate;
  readonly ticket: Ticket;
  readonly hidden: HiddenValues;
}

/** Makes the calls for one child in one run. */
export class Caller {
  readonly #options: Options;
  #hasTurn = false;

  constructor(options: Options) {
    this.#options = options;
  }

  admit(operation: Operation): void {
    const { client, clock, gate, ticket, definition } = this.#options;
    if (operation !== "get" && operation !== "recover")
      client.assertMayWrite({ verb: operation, target: definition.name });
    const retryAfterMs = this.#hasTurn ? 0 : gate.pass(ticket, clock.now());
    if (retryAfterMs > 0)
      throw new PostponedError(`The calls of ${definition.name} are held back`, {
        reason: "RateLimited",
        retryAfterMs,
      });
    this.#hasTurn = true;
  }

  /** Nothing is awaited between the fence and the handler. */
  async call<T>(
    operation: Operation,
    {
      handler,
      paths = [],
    }: { handler: (context: ExternalContext) => T | Promise<T>; paths?: readonly string[] },
  ): Promise<T> {
    const { definition, key, onCall } = this.#options;
    const base = this.#options.context();
    base.signal.throwIfAborted();
    this.admit(operation);
    this.#hasTurn = false;
    const missing: string[] = [];
    const get: ExternalContext["get"] = async (kind, objectKey) => {
      const object = await base.get(kind, objectKey);
      const namespace =
        kind.scope === "Cluster"
          ? undefined
          : (objectKey.namespace ?? base.owner.metadata.namespace);
      if (object === undefined)
        missing.push(`${kind.kind} ${formatKey({ namespace, name: objectKey.name })}`);
      return object;
    };
    const end = onCall({ operation, type: definition.name, key, paths });
    try {
      const result = await handler({ ...base, get });
      end();
      return result;
    } catch (error) {
      end(error ?? new Error("A handler has thrown nothing"));
      throw this.#explained(error, { operation, missing });
    }
  }

  #explained(
    cause: unknown,
    { operation, missing }: { operation: Operation; missing: readonly string[] },
  ): unknown {
    const { definition, key, gate, clock, hidden } = this.#options;
    const isPublished = isInstance(cause, RetryableError) || isInstance(cause, TerminalError);
    // Its message goes into an Event and the status, and may be the other system's response.
    if (isPublished) Reflect.set(cause, "message", hidden.hideIn(cause.message));
    if (isInstance(cause, RetryableError) && cause.retryAfterMs !== undefined) {
      const { message, reason, retryAfterMs } = cause;
      gate.closeUntil(clock.now() + retryAfterMs);
      return new ExpectedWaitError(message, { reason, retryAfterMs, cause });
    }
    const call = `${operation} of ${nameOf({ type: definition.name, key })}`;
    if (isInstance(cause, Error))
      Reflect.defineProperty(cause, thrownIn, { value: `the ${call}`, configurable: true });
    if (missing.length === 0 || isPublished) return cause;
    const message = `The ${call} has failed, and ${missing.at(-1)}, which it reads, does not exist. Create or restore that`;
    return new RetryableError(message, { reason: "CredentialsMissing", cause });
  }
}
