import { isInstance } from "../base/index.ts";
import type { ExternalEntry } from "../children/index.ts";
import { RetryableError, TerminalError } from "../resource/index.ts";
import type { Identified } from "./define.ts";
import {
  nextStep,
  withIdOf,
  type Ending,
  type Goal,
  type Known,
  type Look,
  type Situation,
  type Step,
} from "./protocol.ts";

/** All that the protocol does to the world, for one child. */
export interface Port extends Pick<Situation, "recover" | "visibleWithinMs" | "cluster"> {
  readonly type: string;
  readonly key: string;
  /** What this process remembers of the child from run to run. */
  readonly memory: { known?: Known | undefined };
  now(): number;
  wallTime(): number;
  entry(): ExternalEntry | undefined;
  /** It changes nothing unless the stored entry is still the expected one, and resolves to whether it was. */
  store(entry: ExternalEntry | undefined, expected: ExternalEntry | undefined): Promise<boolean>;
  newToken(): string;
  requestsOf(stored: readonly string[]): Pick<Situation, "earlierRequests" | "newRequest">;
  /** Throws if a call could not be made now. After it, the next call does not wait for its turn. */
  admit(operation: "create" | "update" | "delete" | "get" | "recover"): void;
  create(token: string, request: string | undefined): Promise<Identified>;
  search(token: string): Promise<Identified | undefined>;
  get(id: string): Promise<Identified | undefined>;
  update(found: Identified): Promise<Identified | undefined>;
  delete(id: string): Promise<void>;
  /** Resolves to the child's ID, or to `undefined` if there is none. It rejects until a person has answered. */
  ask(entry: ExternalEntry, about: "outcome" | "proof"): Promise<string | undefined>;
  onLetGo(entry: ExternalEntry, why: "keep" | "other-cluster" | "unproven"): void;
}

const noRequests = { earlierRequests: [], newRequest: undefined };

/** Takes steps until the goal is reached, or cannot be for now. */
export async function drive(goal: Goal, port: Port, decide = nextStep): Promise<Ending> {
  const { recover, visibleWithinMs, cluster } = port;
  for (;;) {
    const entry = port.entry();
    const known = knownOf(entry, { goal, port });
    const requests =
      entry?.state === "creating" ? port.requestsOf(entry.requests ?? []) : noRequests;
    const time = { now: port.now(), wallTime: port.wallTime() };
    const step = decide({
      entry,
      known,
      goal,
      recover,
      visibleWithinMs,
      cluster,
      ...requests,
      ...time,
    });
    if (step.type === "wait" || step.type === "stop") forgetLooks(known);
    if (step.type === "done" || step.type === "wait" || step.type === "stop") return step;
    await take(step, { entry, known, goal, port });
  }
}

export function forgetLooks(known: Known): void {
  known.got = undefined;
  known.recovered = undefined;
  known.isUpdated = false;
}

/** Of an entry that is new to this process, a create may have been sent until this very moment. */
function knownOf(
  entry: ExternalEntry | undefined,
  { goal, port }: { goal: Goal; port: Port },
): Known {
  const adopt = goal.type === "present" ? goal.adopt : undefined;
  const subject = (entry ? (entry.token ?? entry.id) : adopt) ?? "";
  if (port.memory.known?.subject !== subject) port.memory.known = { subject, since: port.now() };
  return port.memory.known;
}

interface Taking {
  readonly entry: ExternalEntry | undefined;
  readonly known: Known;
  readonly goal: Goal;
  readonly port: Port;
}

async function take(step: Exclude<Step, Ending>, taking: Taking): Promise<void> {
  const { entry, known, port } = taking;
  const { type, key } = port;
  const store = async (next: ExternalEntry | undefined): Promise<void> => {
    await port.store(next && { ...next, type, key }, entry);
  };
  const look = async (call: () => Promise<Identified | undefined>): Promise<Look> => {
    const began = { at: port.now(), wallTime: port.wallTime() };
    return { ...began, found: await call() };
  };
  switch (step.type) {
    case "begin":
    case "rearm":
      return arm(step.type, taking);
    case "store":
      if (step.entry?.state === "deleting") known.since = port.now();
      return store(step.entry);
    case "create":
      return create(step, taking);
    case "recover":
      known.recovered = await look(() => port.search(entry!.token!));
      if (entry!.id === undefined && known.recovered.found) noteMade(known.recovered.found, taking);
      return;
    case "get":
      known.got = await look(() => port.get(step.id));
      known.isSeen ||= known.got.found !== undefined;
      return;
    case "update":
      return update(step.found, taking);
    case "delete":
      port.admit("delete");
      known.got = undefined;
      await port.delete(step.id);
      known.deletedAt = port.now();
      return;
    case "let-go":
      await store(undefined);
      return port.onLetGo(entry!, step.why);
    case "ask": {
      known.failedRepeats = 0;
      const id = await port.ask(entry!, step.about);
      return store(
        id === undefined ? undefined : withIdOf(entry!, { id, createdAt: port.wallTime() }),
      );
    }
  }
}

/** The call's turn is taken first, so that no token waits in the inventory behind a rate limit. */
async function arm(how: "begin" | "rearm", { entry, goal, port }: Taking): Promise<void> {
  const { type, key, cluster } = port;
  port.admit("create");
  const { newRequest } = port.requestsOf([]);
  const token = how === "rearm" ? entry!.token! : port.newToken();
  const keep = (goal.type === "present" && goal.keep) || undefined;
  const armed = {
    type,
    key,
    state: "creating",
    cluster,
    token,
    adopted: entry?.adopted,
    keep,
    requests: newRequest === undefined ? undefined : [newRequest],
  } as const;
  // A new token is this process's alone, so it is known to be unsent even if the response to its write is lost.
  if (how === "begin") port.memory.known = { subject: token, since: port.now(), isUnsent: true };
  const isStored = await port.store(armed, entry);
  if (how === "rearm" && isStored)
    port.memory.known = { subject: token, since: port.now(), isUnsent: true };
}

async function create(
  { earlierRequest }: { earlierRequest?: string },
  taking: Taking,
): Promise<void> {
  const { entry, known, port } = taking;
  port.admit("create");
  const isFirst = known.isUnsent === true;
  known.isUnsent = false;
  forgetLooks(known);
  try {
    noteMade(await port.create(entry!.token!, earlierRequest), taking);
  } catch (error) {
    const isThrottled = isInstance(error, RetryableError) && error.retryAfterMs !== undefined;
    // After a search, each earlier create is known to have made nothing too.
    known.isRefused =
      (isFirst || port.recover === "search") && (isThrottled || isInstance(error, TerminalError));
    const isRepeat = earlierRequest !== undefined;
    if (!isThrottled) known.failedRepeats = isRepeat ? (known.failedRepeats ?? 0) + 1 : 0;
    known.since = port.now();
    if (known.isRefused)
      await port.store({ ...entry!, state: "refused", requests: undefined }, entry);
    // That would stop the object until its next change, although the present spec may be good.
    if (isRepeat && isInstance(error, TerminalError)) return;
    const followsUnclearRepeat = !isRepeat && known.hasUnclearRepeat;
    if (!isThrottled) known.hasUnclearRepeat = isRepeat;
    // The other system may object only to the token's reuse, so the earlier request is tried again.
    if (followsUnclearRepeat && isInstance(error, TerminalError))
      throw new RetryableError(error.message, { reason: error.reason, cause: error });
    throw error;
  }
}

function noteMade(found: Identified, { known, port }: Taking): void {
  known.made = found;
  known.since = port.now();
  known.got = { found, at: known.since, wallTime: port.wallTime() };
}

async function update(found: Identified, { entry, known, port }: Taking): Promise<void> {
  port.admit("update");
  const { got } = known;
  known.got = undefined;
  known.made = undefined;
  const updated = await port.update(found);
  known.isUpdated = true;
  known.got = updated && { ...got!, found: updated };
  if (updated === undefined || updated.id === entry!.id) return;
  // The other system has replaced the child by a new one.
  known.isSeen = false;
  known.since = port.now();
  await port.store(withIdOf(entry!, { id: updated.id, createdAt: port.wallTime() }), entry);
}
