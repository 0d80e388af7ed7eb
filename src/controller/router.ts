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

  /** Whether the change concerns any key. */
  route(source: DeclaredSource, change: Change): boolean {
    const { declaration, tracker } = this.#options;
    const { previous, current } = change;
    const entries = previous && current ? [previous, current] : [(previous ?? current)!];
    const changedKey = entries[0]!.key;
    let isHeeded = false;
    if (source.role === "primary" && this.#concernsPrimary(changedKey, change)) {
      const type = previous === undefined ? "added" : "modified";
      isHeeded = this.#request([changedKey], { type, change });
    } else if (source.role === "owns") {
      const owners = entries.flatMap((entry) => ownerKeyOf(entry, declaration.kind) ?? []);
      isHeeded = this.#request(new Set(owners), { type: "owned", change });
    } else if (source.role === "watches") {
      const mapped = entries.flatMap((entry) => this.#mappedKeys(source, entry));
      isHeeded = this.#request(new Set(mapped), { type: "watched", change });
    }
    return this.#request(tracker.readersOf(entries), { type: "read", change }) || isHeeded;
  }

  /** Whether there was any key. */
  #request(
    keys: Iterable<string>,
    { type, change }: { type: Trigger["type"]; change: Change },
  ): boolean {
    const { declaration, scheduler } = this.#options;
    const { kind, key: changedKey } = (change.previous ?? change.current)!;
    const priority = change.origin === "scope" ? "low" : "high";
    let hasKeys = false;
    for (const key of keys) {
      hasKeys = true;
      const isItself = key === changedKey && kindId(kind) === kindId(declaration.kind);
      const trigger = isItself ? { type } : { type, source: `${kind.kind} ${changedKey}` };
      // A run that read a child and then wrote it has acted on a value that no longer holds.
      const transition = isItself || type === "owned" ? transitionOf(change) : undefined;
      scheduler.request(key, { trigger, priority, transition });
    }
    return hasKeys;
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
