import {
  checkOptionNames,
  digest,
  ignore,
  isInstance,
  mapInParallel,
  quote,
} from "../base/index.ts";
import {
  isOrphaning,
  propagationOf,
  type ChildrenOptions,
  type ExternalEntry,
} from "../children/index.ts";
import {
  ExpectedWaitError,
  PostponedError,
  RetryableError,
  TerminalError,
} from "../resource/index.ts";
import type { Calling } from "./caller.ts";
import { nameOf, phaseOf } from "./naming.ts";
import {
  definitionOf,
  isExternal,
  type AnyExternal,
  type Definition,
  type Identified,
} from "./define.ts";
import { drive, forgetLooks } from "./driver.ts";
import { HiddenValues } from "./hidden-values.ts";
import type { ExternalHost } from "./host.ts";
import {
  differingFields,
  entryIn,
  portFor,
  reportLetGo,
  store,
  type ExternalMemory,
} from "./port.ts";
import type { Ending, Goal } from "./protocol.ts";

/** The options of `ctx.manage`. */
export interface ManageOptions {
  /** Tells an owner's children of one type apart. It is stored and shown, so it must be no secret. */
  readonly key?: string | undefined;
  /** The ID of an existing child to take over. It is then kept, unless `keep` is false. */
  readonly adopt?: string | undefined;
  /** Lets the child go, when it is pruned or its owner is deleted, in place of deleting it. */
  readonly keep?: boolean | undefined;
}

interface Options extends Calling {
  readonly host: ExternalHost;
  readonly children: ChildrenOptions;
  /** The controller's external types, by name. */
  readonly types: ReadonlyMap<string, Definition>;
  /** By type and key. */
  readonly memory: Map<string, ExternalMemory>;
}

const waits = {
  outcome: "it is known whether it was created",
  visibility: "the other system shows it",
  deletion: "the one before it has been deleted",
};

/** One run's work on its owner's children in other systems. */
export class Externals {
  readonly hidden = new HiddenValues();
  /** When the key must run again, for a poll or for something that it waits for. */
  againAfterMs: number | undefined;
  readonly #options: Options;
  /** By type and key, the digest of what is desired. */
  readonly #wanted = new Map<string, string>();
  /** By type and key, the last piece of work on each child. The next waits for it. */
  readonly #working = new Map<string, Promise<unknown>>();
  #isPostponed = false;

  constructor(options: Options) {
    this.#options = options;
  }

  async manage(
    type: AnyExternal,
    desired: unknown,
    options: ManageOptions = {},
  ): Promise<Identified> {
    const { key = "", adopt, keep } = checked(options);
    const definition = this.#tapped(this.#declared(type), key);
    const name = nameOf({ type: definition.name, key });
    this.hidden.add(desired, key);
    const desiredDigest = digest(desired);
    if ((this.#wanted.get(name) ?? desiredDigest) !== desiredDigest)
      throw new TypeError(
        `${name} is managed twice in one run, with other values. Give each child a key of its own`,
      );
    this.#wanted.set(name, desiredDigest);

    const matches = (found: Identified): boolean =>
      definition.matches?.(found, desired) ?? differingFields(found, desired).length === 0;
    const schedulePoll = (): void => {
      if (definition.pollMs > 0) this.#runAgainIn(this.#untilPoll(definition.pollMs));
    };
    // An edit outside can end the run with a TerminalError, and no Event tells when it is undone.
    if (entryIn(this.#options.children.inventory!.data, { type: definition.name, key })?.id)
      schedulePoll();
    const ending = await this.#drive(
      { type: "present", matches, keep, adopt },
      { definition, key, desired, desiredDigest },
    );
    if (ending.type === "stop") throw stopError(ending.why, { name, adopt });
    if (ending.type === "wait") {
      this.#runAgainIn(ending.ms);
      const seconds = Math.ceil(definition.visibleWithinMs / 1_000);
      const limit = ending.for === "deletion" ? "" : `, for ${seconds} s at most`;
      throw new ExpectedWaitError(`${name} waits until ${waits[ending.for]}${limit}`, {
        reason: "WaitingForChild",
        retryAfterMs: ending.ms,
      });
    }
    schedulePoll();
    if (ending.ms !== undefined) this.#runAgainIn(ending.ms);
    return ending.found!;
  }

  async prune(type: AnyExternal): Promise<void> {
    const { name } = this.#declared(type);
    const { owner, memory } = this.#options.children;
    if (isOrphaning(owner, memory)) return;
    await this.#remove(
      this.#entries.filter((entry) => entry.type === name && !this.#wanted.has(nameOf(entry))),
    );
  }

  /** For a deleted owner. It goes by the inventory alone, and resolves to what it still waits for, if anything. */
  async release(): Promise<string | undefined> {
    const { children, types } = this.#options;
    const entries = this.#entries;
    if (entries.length === 0) return undefined;
    const propagation = await propagationOf(children, { hasOrigins: true });
    const isLetGo = (entry: ExternalEntry): boolean =>
      propagation !== "cascade" || (entry.keep === true && !types.has(entry.type));
    const letGo = async (entry: ExternalEntry): Promise<void> => {
      await store({ ...entry, entry: undefined, expected: entry }, children);
      if (propagation === "unknown" && !entry.keep)
        reportLetGo(entry, { why: "unknown", children });
    };
    await Promise.all(entries.filter(isLetGo).map(letGo));
    await this.#remove(this.#entries.filter(({ type }) => types.has(type)));

    const [first, ...more] = this.#entries;
    const unhandled = this.#entries.find(({ type }) => !types.has(type));
    if (unhandled !== undefined)
      throw new RetryableError(
        `This object has children of the external type ${quote(unhandled.type)}, whose handlers are missing. Put that type back into the controller's owns`,
        { reason: "HandlersMissing" },
      );
    return (
      first &&
      `the deletion of ${nameOf(first)}${more.length > 0 ? ` and ${more.length} more` : ""}`
    );
  }

  /** The end of a run fires its signal. That must not cut a create short only because another call has failed beside it. */
  async finish(): Promise<void> {
    await Promise.all(this.#working.values());
    const { memory } = this.#options;
    const names = new Set([...this.#entries.map(nameOf), ...this.#wanted.keys()]);
    for (const [name, { known }] of memory) {
      // A postponed run starts again from its top, and must get further with each turn that it is given.
      if (known && !this.#isPostponed) forgetLooks(known);
      if (!names.has(name) && !known?.isUnsent) memory.delete(name);
    }
  }

  get #entries(): readonly ExternalEntry[] {
    return this.#options.children.inventory?.data.externals ?? [];
  }

  #declared(type: AnyExternal): Definition {
    if (!isExternal(type)) throw new TypeError("ctx.manage needs a type from defineExternal");
    const definition = definitionOf(type);
    if (this.#options.types.has(definition.name)) return definition;
    throw new TypeError(
      `${definition.name} is not a declared child. Add it to the controller's owns`,
    );
  }

  #tapped(definition: Definition, key: string): Definition {
    const { host, children } = this.#options;
    const isKept = (): boolean =>
      this.#entries.some((each) => each.keep && each.type === definition.name && each.key === key);
    return (
      host.tap?.wrap(definition, { owner: children.inventory!.data.owner, key, isKept }) ??
      definition
    );
  }

  /** One that fails does not keep the others from being deleted. */
  async #remove(entries: readonly ExternalEntry[]): Promise<void> {
    const errors: unknown[] = [];
    const work = async ({ type, key }: ExternalEntry): Promise<void> => {
      try {
        const ending = await this.#drive(
          { type: "absent" },
          { definition: this.#tapped(this.#options.types.get(type)!, key), key },
        );
        if (ending.type === "wait") this.#runAgainIn(ending.ms);
      } catch (error) {
        if (!isInstance(error, PostponedError)) errors.push(error);
      }
    };
    await mapInParallel(entries, { limit: 4, work });
    if (errors.length > 0) throw errors[0];
  }

  #drive(
    goal: Goal,
    child: { definition: Definition; key: string; desired?: unknown; desiredDigest?: string },
  ): Promise<Ending> {
    const name = nameOf({ type: child.definition.name, key: child.key });
    const memory = this.#options.memory.get(name) ?? {};
    this.#options.memory.set(name, memory);
    const work = async (): Promise<Ending> => {
      if (memory.known && memory.desiredDigest !== child.desiredDigest)
        memory.known.isUpdated = false;
      memory.desiredDigest = child.desiredDigest;
      try {
        return await drive(
          goal,
          portFor({ ...this.#options, ...child, memory, hidden: this.hidden }),
        );
      } catch (error) {
        if (isInstance(error, PostponedError)) this.#postpone(error);
        throw error;
      }
    };
    const working = (this.#working.get(name) ?? Promise.resolve()).then(work);
    this.#working.set(name, working.catch(ignore));
    return working;
  }

  /** It holds also if the reconciler catches the error. */
  #postpone({ retryAfterMs = 0 }: PostponedError): void {
    this.#isPostponed = true;
    this.#runAgainIn(retryAfterMs);
  }

  #runAgainIn(delayMs: number): void {
    this.againAfterMs = Math.min(this.againAfterMs ?? Infinity, Math.max(20, Math.ceil(delayMs)));
  }

  /** Each owner has its own moment in the period, by the wall clock, so a restart does not bring them into step. */
  #untilPoll(pollMs: number): number {
    const { clock, children } = this.#options;
    const offsetMs = phaseOf(children.owner.metadata.uid) * pollMs;
    const delayMs = pollMs - ((clock.wallTime() + offsetMs) % pollMs);
    return delayMs < pollMs / 10 ? delayMs + pollMs : delayMs;
  }
}

function checked(options: ManageOptions): ManageOptions {
  checkOptionNames(options, { of: "ctx.manage", known: ["key", "adopt", "keep"] });
  const { key = "", adopt = "any", keep = false } = options;
  if (typeof key !== "string" || key.length > 512)
    throw new TypeError("The key of an external child must be text of up to 512 characters");
  if (typeof adopt !== "string" || adopt === "" || adopt.length > 1_024)
    throw new TypeError("adopt must be the ID of a child, as text of 1 to 1,024 characters");
  if (typeof keep !== "boolean") throw new TypeError("keep must be true or false");
  return options;
}

function stopError(
  why: "nothing-to-adopt" | "key-taken",
  { name, adopt }: { name: string; adopt: string | undefined },
): Error {
  const cannot = `${name} cannot adopt the ID ${quote(adopt)}`;
  return why === "key-taken"
    ? new TerminalError(`${cannot}, as it has another child already. Adopt it under a new key`, {
        reason: "ChildExists",
      })
    : new RetryableError(`${cannot}, as there is no such child. Check the ID`, {
        reason: "ChildNotFound",
      });
}
