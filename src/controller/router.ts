import { LogLimiter, type Clock, type Logger } from "../base/index.ts";
import type { Change, Entry } from "../cache/index.ts";
import { checkName, formatKey, kindId, type Kind, type ObjectKey } from "../resource/index.ts";
import type { Trigger } from "./context.ts";
import type { Declaration, DeclaredSource } from "./declaration.ts";
import type { Scheduler } from "./scheduler.ts";
import type { Tracker } from "./tracker.ts";
import { hasNewSpec, isRelevant, ownerKeyOf, transitionOf } from "./triggers.ts";

interface Options {
  readonly declaration: Declaration;
  readonly scheduler: Scheduler;
  readonly tracker: Tracker;
  readonly logger: Logger;
  readonly clock: Clock;
  /** Calls off the key's run in progress. */
  readonly supersede: (key: string) => void;
}

/** The queue's key for an object of the kind. */
export function keyFor(kind: Kind, key: ObjectKey): string {
  const name = checkName(key?.name, `The name in a key of ${kind.kind}`);
  if (kind.scope === "Cluster") return name;
  return formatKey({
    namespace: checkName(key.namespace, `The namespace in a key of ${kind.kind}`),
    name,
  });
}

/** Turns a change in any of a controller's caches into the keys to run. */
export class Router {
  readonly #options: Options;
  readonly #limiter: LogLimiter;

  constructor(options: Options) {
    this.#options = options;
    this.#limiter = new LogLimiter(options.clock);
  }

  route(source: DeclaredSource, change: Change): void {
    const { declaration, scheduler, tracker } = this.#options;
    const entries = [change.previous, change.current].filter((entry) => entry !== undefined);
    const { kind, key: changedKey } = entries[0]!;
    const priority = change.origin === "scope" ? "low" : "high";
    const transition = transitionOf(change);
    const request = (key: string, type: Trigger["type"]): void => {
      const isItself = key === changedKey && kindId(kind) === kindId(declaration.kind);
      const trigger = isItself ? { type } : { type, source: `${kind.kind} ${changedKey}` };
      // A run that read a child and then wrote it has acted on a value that no longer holds.
      const mayBeEcho = isItself || type === "owned";
      scheduler.request(key, { trigger, priority, transition: mayBeEcho ? transition : undefined });
    };

    if (source.role === "primary" && this.#concernsPrimary(changedKey, change)) {
      request(changedKey, change.previous === undefined ? "added" : "modified");
    }
    if (source.role === "owns") {
      for (const key of new Set(entries.map((entry) => ownerKeyOf(entry, declaration.kind)))) {
        if (key !== undefined) request(key, "owned");
      }
    }
    if (source.role === "watches") {
      for (const key of new Set(entries.flatMap((entry) => this.#mappedKeys(source, entry))))
        request(key, "watched");
    }
    for (const key of tracker.readersOf(entries)) request(key, "read");
  }

  #concernsPrimary(key: string, { previous, current }: Change): boolean {
    const {
      declaration: { options },
      scheduler,
      supersede,
    } = this.#options;
    if (previous === undefined) return true;
    if (options.abortOnChange) {
      const isObsolete =
        current === undefined ||
        current.isDeleting !== previous.isDeleting ||
        hasNewSpec(previous, current);
      if (isObsolete) supersede(key);
    }
    if (current === undefined) {
      // A new object of this name must not inherit the backoff. The run that follows forgets the rest.
      scheduler.queue.remove(key);
      return true;
    }
    return (
      this.#guarded("triggerOn", key, () => isRelevant({ previous, current }, options)) ?? true
    );
  }

  #mappedKeys({ keys }: DeclaredSource, entry: Entry): string[] {
    const { kind } = this.#options.declaration;
    return (
      this.#guarded("keys", entry.key, () =>
        keys?.(entry.read()).map((key) => keyFor(kind, key)),
      ) ?? []
    );
  }

  #guarded<T>(option: string, key: string, userCode: () => T): T | undefined {
    try {
      return userCode();
    } catch (err) {
      const admitted = this.#limiter.admit(option);
      if (admitted)
        this.#options.logger.error({ key, err, ...admitted }, `The function ${option} failed`);
      return undefined;
    }
  }
}
