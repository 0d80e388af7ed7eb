import {
  Fifo,
  isTurnSpent,
  laterTurn,
  logError,
  LogLimiter,
  type Clock,
  type Logger,
} from "../../base/index.ts";
import type { Change, Entry } from "../../cache/index.ts";
import type { DeclaredSource } from "../../reads/index.ts";
import { checkName, formatKey, kindId, type Kind, type ObjectKey } from "../../resource/index.ts";
import type { Trigger } from "../context.ts";
import type { Declaration } from "../declaration.ts";
import { deletionIn, noteDeparture } from "../finalizing/deletions.ts";
import type { Finalizer } from "../finalizing/finalizer.ts";
import { inCluster } from "../notes.ts";
import type { Scheduler } from "./scheduler.ts";
import type { Tracker } from "./tracker.ts";
import { claimantKeyOf, isNews, isRelevant, ownerKeyOf, transitionOf } from "./triggers.ts";

interface Options {
  readonly declaration: Declaration;
  readonly finalizer: Finalizer | undefined;
  readonly scheduler: Pick<Scheduler, "request" | "abortRun" | "record">;
  readonly tracker: Tracker;
  readonly logger: Logger;
  readonly clock: Clock;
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
  readonly #backlog = new Fifo<() => void>();

  constructor(options: Options) {
    this.#options = options;
    this.#limiter = new LogLimiter(options.clock);
  }

  /** Changes that wait to be routed. */
  get backlog(): number {
    return this.#backlog.size;
  }

  /** A relist brings all its changes at once, and routing may parse each, so the rest can wait a turn. */
  route(source: DeclaredSource, change: Change, cluster?: string): void {
    const mustWait = this.#backlog.size > 0 || (change.origin !== "watch" && isTurnSpent());
    if (!mustWait) return this.#route(source, change, cluster);
    this.#backlog.push(() => this.#route(source, change, cluster));
    if (this.#backlog.size === 1) void this.#workOffBacklog();
  }

  async #workOffBacklog(): Promise<void> {
    await laterTurn();
    while (this.#backlog.size > 0) {
      if (isTurnSpent()) await laterTurn();
      this.#backlog.shift()?.();
    }
  }

  #route(source: DeclaredSource, change: Change, cluster: string | undefined): void {
    const { declaration, tracker } = this.#options;
    const { previous, current } = change;
    const entries = previous && current ? [previous, current] : [(previous ?? current)!];
    const changedKey = entries[0]!.key;
    if (source.triggerOn !== undefined && previous && current) {
      const counts = this.#guarded("triggerOn", changedKey, () =>
        isRelevant({ previous, current }, source),
      );
      if (counts === false) return;
    }
    if (source.role === "primary" && this.#concernsPrimary(changedKey, change)) {
      this.#request([changedKey], { type: previous === undefined ? "added" : "modified", change });
    } else if (source.role === "owns") {
      const owners = entries.flatMap(
        (entry) =>
          (cluster ? undefined : ownerKeyOf(entry, declaration.kind)) ??
          claimantKeyOf(entry, declaration.kind) ??
          [],
      );
      this.#request(new Set(owners), { type: "owned", change, cluster });
    } else if (source.role === "watches") {
      const mapped = entries.flatMap((entry) => this.#mappedKeys(source, entry));
      this.#request(new Set(mapped), { type: "watched", change });
    }
    this.#request(tracker.readersOf(entries, cluster), { type: "read", change, cluster });
  }

  #request(
    keys: Iterable<string>,
    {
      type,
      change,
      cluster,
    }: { type: Trigger["type"]; change: Change; cluster?: string | undefined },
  ): void {
    const { declaration, scheduler } = this.#options;
    const { kind, key: changedKey } = (change.previous ?? change.current)!;
    const priority = change.origin === "scope" ? "low" : "high";
    for (const key of keys) {
      const isItself = !cluster && key === changedKey && kindId(kind) === kindId(declaration.kind);
      const changed = (): string => inCluster(`${kind.kind} ${changedKey}`, cluster);
      const trigger = isItself ? { type } : { type, source: changed() };
      // A key's own write to a child does not run it as the owner. But if the run had read that
      // child first, it acted on a value that no longer holds, and so runs again as a reader.
      const transition = isItself || type === "owned" ? transitionOf(change) : undefined;
      const contested = (): string | undefined =>
        isItself && isNews(change) ? undefined : changed();
      scheduler.request(key, { trigger, priority, transition, contested });
    }
  }

  /** Whether a change of one of the controller's own objects runs that object's key. */
  #concernsPrimary(key: string, { previous, current, origin }: Change): boolean {
    const { declaration, finalizer, scheduler } = this.#options;
    const { options } = declaration;
    if (previous === undefined) return true;
    const deletion = finalizer && deletionIn({ previous, current, origin });
    const record = deletion && scheduler.record(key);
    if (record !== undefined) record.deletion = deletion;
    if (options.abortOnChange && isNews({ previous, current }))
      scheduler.abortRun(key, new Error("The object has changed"));
    if (current === undefined) {
      this.#noteDeletion(previous, origin);
      return true;
    }
    // No filter may hide that an object is paused or resumed.
    const isToggled = (): boolean =>
      Boolean(options.paused!(previous.read())) !== Boolean(options.paused!(current.read()));
    if (options.paused && options.triggerOn && (this.#guarded("paused", key, isToggled) ?? true))
      return true;
    return (
      this.#guarded("triggerOn", key, () =>
        isRelevant({ previous, current }, { triggerOn: options.triggerOn, finalizer }),
      ) ?? true
    );
  }

  /** The key runs once more after this. If nothing is left to do, that run drops its record. */
  #noteDeletion(last: Entry, origin: Change["origin"]): void {
    const { finalizer, scheduler, clock } = this.#options;
    const record = scheduler.record(last.key);
    if (record === undefined) return;
    // A new object of this name must not inherit the backoff.
    record.retries = 0;
    if (finalizer !== undefined)
      noteDeparture(record, { last, origin, finalizer, now: clock.now() });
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
      const allowed = this.#limiter.allow(option);
      if (allowed)
        logError(this.#options.logger, { key, err, ...allowed }, `The function ${option} failed`);
      return undefined;
    }
  }
}
