// How one child in another system is brought into being, or out of it. These are pure functions from
// what is stored and what this process has seen to the next step, and driver.ts takes that step.
//
// Three rules keep a child from being leaked or made twice. Its token is stored before `create` is
// called. A second create follows only once the first is known to have made nothing. And its entry
// goes only when `get` has shown it gone, at a time when it would have been visible.
import type { ExternalEntry } from "../children/index.ts";
import type { Identified } from "./define.ts";

export type Goal =
  | { readonly type: "absent" }
  | {
      readonly type: "present";
      readonly matches: (found: Identified) => boolean;
      readonly keep: boolean | undefined;
      readonly adopt: string | undefined;
    };

/** What `get` or `recover` has given, and when it was called. */
export interface Look {
  readonly found: Identified | undefined;
  readonly at: number;
  readonly wallTime: number;
}

/** What this process knows of one entry beyond what is stored. Times are on its monotonic clock. */
export interface Known {
  /** The token or the adopted ID that the rest is about. */
  readonly subject: string;
  /** No create can have been sent since then. */
  since: number;
  /** This process has stored the token, and has not called `create` since. */
  isUnsent?: boolean;
  /** What `create` or `recover` has given. */
  made?: Identified | undefined;
  /** The one create that was sent was turned down. */
  isRefused?: boolean;
  /** How many of the earlier requests have been sent again, and have failed, since the present one was. */
  failedRepeats?: number;
  /** One of those has failed without a refusal, and so may have made the child. */
  hasUnclearRepeat?: boolean;
  /** `get` has shown the child, so that its absence means that it has gone. */
  isSeen?: boolean;
  deletedAt?: number | undefined;
  /** These three outlast a run only if that was postponed. */
  got?: Look | undefined;
  recovered?: Look | undefined;
  isUpdated?: boolean;
}

export interface Situation {
  readonly entry: ExternalEntry | undefined;
  readonly known: Known;
  readonly goal: Goal;
  readonly recover: "search" | "retry" | "ask";
  readonly visibleWithinMs: number;
  readonly cluster: string;
  readonly now: number;
  readonly wallTime: number;
  /** The entry's requests that can be read and are not what is desired now. */
  readonly earlierRequests: readonly string[];
  /** What is desired now, if the type needs that stored and the entry lacks it. */
  readonly newRequest: string | undefined;
}

export type Step =
  /** Stores an entry with a new token, in place of any. */
  | { readonly type: "begin" }
  /** Stores that a create is about to be sent after a refusal. */
  | { readonly type: "rearm" }
  | { readonly type: "store"; readonly entry: ExternalEntry | undefined }
  | { readonly type: "create"; readonly earlierRequest?: string }
  | { readonly type: "recover" }
  | { readonly type: "get" | "delete"; readonly id: string }
  | { readonly type: "update"; readonly found: Identified }
  /** Drops the entry, and leaves its child. */
  | { readonly type: "let-go"; readonly why: "keep" | "other-cluster" | "unproven" }
  /** Takes a person's answer, or stops until there is one. */
  | { readonly type: "ask"; readonly about: "outcome" | "proof" }
  | Ending;

export type Ending =
  /** `ms`: `get` has not shown the child yet, and after that time its absence will mean that it has gone. */
  | { readonly type: "done"; readonly found?: Identified; readonly ms?: number }
  | {
      readonly type: "wait";
      readonly for: "outcome" | "visibility" | "deletion";
      readonly ms: number;
    }
  | { readonly type: "stop"; readonly why: "nothing-to-adopt" | "key-taken" };

const drop: Step = { type: "store", entry: undefined };
/** A delete that has had no effect for this long is sent again. */
const repeatDeleteMs = 60_000;
const maxRequests = 4;

export function nextStep(situation: Situation): Step {
  const { entry, goal, cluster } = situation;
  if (entry === undefined)
    return goal.type === "absent" ? { type: "done" } : withoutEntry(situation, goal);
  const isForeign = entry.cluster !== cluster;
  if (goal.type === "absent" && (isForeign || entry.keep))
    return { type: "let-go", why: entry.keep ? "keep" : "other-cluster" };
  // The other cluster was deleting it, or had made nothing. Neither is ours to go on with.
  if (isForeign && (entry.state === "deleting" || entry.state === "refused")) return drop;

  if (goal.type === "present") {
    const { adopt } = goal;
    const isOther = adopt !== undefined && adopt !== entry.id && adopt !== entry.adopted;
    if (isOther && entry.state !== "refused")
      return entry.keep || isForeign || entry.unproven ? drop : { type: "stop", why: "key-taken" };
    // An update may have replaced it since. One that was deleted and made again has a token.
    const isAdopted = entry.adopted !== undefined && entry.token === undefined;
    const keep = (goal.keep ?? isAdopted) || undefined;
    if (keep !== entry.keep && entry.state !== "deleting")
      return { type: "store", entry: { ...entry, keep } };
  }
  if (entry.id === undefined) return withoutId(situation, entry);
  return entry.unproven
    ? towardProof(situation, { ...entry, id: entry.id })
    : withId(situation, { ...entry, id: entry.id });
}

function withoutEntry(
  { known: { got }, cluster }: Situation,
  { adopt: id, keep = true }: Goal & { type: "present" },
): Step {
  if (id === undefined) return { type: "begin" };
  if (got === undefined) return { type: "get", id };
  if (got.found === undefined) return { type: "stop", why: "nothing-to-adopt" };
  // The driver gives each entry its type and key.
  return {
    type: "store",
    entry: {
      type: "",
      key: "",
      state: "created",
      cluster,
      id,
      adopted: id,
      keep: keep || undefined,
    },
  };
}

export function withIdOf(
  entry: ExternalEntry,
  { id, createdAt }: { id: string; createdAt?: number },
): ExternalEntry {
  return { ...entry, state: "created", id, createdAt, requests: undefined, unproven: undefined };
}

function withoutId(situation: Situation, entry: ExternalEntry): Step {
  const { known, goal, recover, wallTime, earlierRequests } = situation;
  const isWanted = goal.type === "present";
  if (known.made)
    return { type: "store", entry: withIdOf(entry, { id: known.made.id, createdAt: wallTime }) };
  if (entry.state === "creating" && known.isUnsent)
    return isWanted ? createAsDesired(situation, entry) : drop;
  if (entry.state === "creating" && known.isRefused)
    return { type: "store", entry: { ...entry, state: "refused", requests: undefined } };
  // A refusal is only the handler's word, and a search costs little.
  if (recover === "search" && known.recovered === undefined) return { type: "recover" };
  const isToBeMade = isWanted && (goal.adopt === undefined || goal.adopt === entry.adopted);
  if (entry.state === "refused") return isToBeMade ? { type: "rearm" } : drop;

  if (recover === "search") {
    const leftMs = known.since + situation.visibleWithinMs - known.recovered!.at;
    if (leftMs > 0)
      return {
        type: "wait",
        for: "outcome",
        ms: Math.min(leftMs, pauseAfter(situation, known.since)),
      };
    return isWanted && entry.cluster === situation.cluster ? { type: "create" } : drop;
  }
  // The same token must come with the same request, although the spec may have changed since.
  const earlierRequest = earlierRequests[known.failedRepeats ?? 0];
  if (recover === "retry" && earlierRequest !== undefined)
    return { type: "create", earlierRequest };
  return recover === "retry" && isWanted
    ? createAsDesired(situation, entry)
    : { type: "ask", about: "outcome" };
}

function createAsDesired({ newRequest }: Situation, entry: ExternalEntry): Step {
  if (newRequest === undefined) return { type: "create" };
  const requests = [...(entry.requests ?? []), newRequest].slice(-maxRequests);
  return { type: "store", entry: { ...entry, requests } };
}

/** A token is made from its owner's name, so a child that is found by it was made for this owner. */
function towardProof({ known, goal, recover }: Situation, entry: ExternalEntry & Identified): Step {
  const { id, token } = entry;
  const isAdopted = goal.type === "present" && goal.adopt === id;
  if (isAdopted || known.recovered?.found?.id === id)
    return { type: "store", entry: { ...entry, unproven: undefined } };
  if (token !== undefined && recover === "search" && known.recovered === undefined)
    return { type: "recover" };
  if (known.got === undefined) return { type: "get", id };
  if (known.got.found === undefined) return drop;
  return goal.type === "absent"
    ? { type: "let-go", why: "unproven" }
    : { type: "ask", about: "proof" };
}

function withId(situation: Situation, entry: ExternalEntry & Identified): Step {
  const { known, goal, now } = situation;
  const { id } = entry;
  const { got, deletedAt = -Infinity } = known;
  if (got === undefined) return { type: "get", id };
  if (got.found === undefined) return whenAbsent(situation, { entry, got });
  if (entry.state === "deleting")
    return now - deletedAt >= repeatDeleteMs
      ? { type: "delete", id }
      : { type: "wait", for: "deletion", ms: pauseAfter(situation, known.since) };
  // Until `get` itself has shown the child, its absence after a delete would prove nothing.
  if (goal.type === "absent")
    return known.isSeen
      ? { type: "store", entry: { ...entry, state: "deleting" } }
      : { type: "get", id };
  if (!known.isUpdated && !goal.matches(got.found)) return { type: "update", found: got.found };
  return { type: "done", found: got.found };
}

function whenAbsent(
  situation: Situation,
  { entry, got }: { entry: ExternalEntry; got: Look },
): Step {
  const { known, goal, visibleWithinMs } = situation;
  const leftMs = known.since + visibleWithinMs - got.at;
  // Another replica's clock has set that time, so it gets a margin.
  const isOld = got.wallTime - (entry.createdAt ?? -Infinity) >= 2 * visibleWithinMs + 60_000;
  if (entry.state === "deleting" || known.isSeen || isOld || leftMs <= 0)
    return goal.type === "present" ? { type: "begin" } : drop;
  const { made } = known;
  if (goal.type === "present" && made && goal.matches(made))
    return { type: "done", found: made, ms: leftMs };
  return {
    type: "wait",
    for: "visibility",
    ms: Math.min(leftMs, pauseAfter(situation, known.since)),
  };
}

/** The longer it has taken, the less often it is looked at. */
function pauseAfter({ now }: Situation, since: number): number {
  return Math.min(30_000, Math.max(250, (now - since) / 4));
}
