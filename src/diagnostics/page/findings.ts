// What is wrong with one object, and why. This only decides, from what it is given.
import type { KeySnapshot } from "../../controller/index.ts";
import { errorOf } from "./errors.ts";
import type { ObjectFacts } from "./facts.ts";
import { troubles, type Finding } from "./model.ts";

/** A deletion, a run or a wait for a worker that takes longer than this needs attention. */
const patienceMs = 5_000;

export interface Evidence {
  readonly facts: ObjectFacts;
  readonly snapshot: KeySnapshot | undefined;
  /** Why this replica does not run the object, and is not going to. */
  readonly passedOver: "excluded" | { readonly holder: string | undefined } | undefined;
  /** What keeps its controller from starting any run. */
  readonly obstacle: string | undefined;
  /** For each of its other clusters that is not connected, a sentence. */
  readonly cutOff: readonly string[];
  readonly now: number;
}

/** The gravest comes first. */
export function findingsOf(evidence: Evidence): Finding[] {
  const { passedOver, snapshot } = evidence;
  // Such an object is another controller's business, whatever state it is in.
  if (passedOver === "excluded")
    return [{ title: "Not served", text: 'The option "when" of its controller excludes it' }];
  const found = [
    failure(evidence),
    deletion(evidence),
    snapshot?.loop && { trouble: "looping" as const, title: "In a loop", text: snapshot.loop },
    unreadiness(evidence),
    wait(evidence),
    snapshot?.isPaused && pause,
    passedOver && elsewhere(passedOver),
  ];
  return found.filter((each): each is Finding => Boolean(each)).sort((a, b) => rank(a) - rank(b));
}

export function rank(finding: Finding | undefined): number {
  return finding?.trouble === undefined ? troubles.length : troubles.indexOf(finding.trouble);
}

const pause: Finding = {
  trouble: "paused",
  title: "Paused",
  text: 'The option "paused" of its controller holds it, so it is neither reconciled nor cleaned up',
};

function failure({ facts, snapshot }: Evidence): Finding | undefined {
  if (snapshot?.failure === undefined || snapshot.failure.note.waitsFor) return undefined;
  const { failures, isTerminal, note } = snapshot.failure;
  const what = facts.deletedAt === undefined ? "The run" : "The clean-up";
  const times = failures === 1 ? "once" : `${failures} times in a row`;
  const title = isTerminal
    ? `${what} has failed, and is not retried`
    : `${what} has failed ${times}`;
  return { trouble: "failing", title, ...errorOf(note) };
}

function deletion({ facts, snapshot, now }: Evidence): Finding | undefined {
  const { deletedAt, finalizers } = facts;
  if (deletedAt === undefined) return undefined;
  const isStuck = now - deletedAt >= patienceMs || snapshot?.failure !== undefined;
  const holders = finalizers.length === 1 ? "the finalizer" : "the finalizers";
  const lines = [
    finalizers.length > 0
      ? `It is held by ${holders} ${finalizers.join(", ")}`
      : "No finalizer holds it",
    snapshot?.runs[0]?.waitsFor,
  ];
  return {
    trouble: isStuck ? "stuck" : undefined,
    title: "Being deleted",
    // The timestamp of a Pod is the end of its grace period.
    since: deletedAt <= now ? deletedAt : undefined,
    text: lines.filter(Boolean).join("\n"),
  };
}

function unreadiness({ facts, snapshot }: Evidence): Finding | undefined {
  const { state, message, conditions, deletedAt } = facts;
  if (deletedAt !== undefined || state === "ready" || state === "exists") return undefined;
  const ready = conditions.find(({ type }) => type === "Ready");
  const reason = ready?.status !== "True" && !ready?.isOutdated && ready?.reason;
  return {
    trouble: "not-ready",
    title: reason ? `Not Ready: ${reason}` : "Not Ready",
    // Under `manageReady` the condition only repeats the failure.
    text: [reason, snapshot?.failure?.note.error].includes(message) ? undefined : message,
  };
}

function wait(evidence: Evidence): Finding | undefined {
  const { facts, snapshot, obstacle, passedOver, cutOff, now } = evidence;
  const waiting = (title: string, more?: Partial<Finding>): Finding => ({
    trouble: "waiting",
    title,
    ...more,
  });
  const { running, dueInMs, failure, runs = [], unseenForMs = 0 } = snapshot ?? {};
  if (passedOver !== undefined) return undefined;
  if (running !== undefined && now - running.startedAt >= patienceMs)
    return waiting("A run is in progress", { since: running.startedAt, text: hanging(snapshot!) });
  if (obstacle !== undefined && (snapshot === undefined || dueInMs !== undefined))
    return waiting("Its controller is waiting", { text: obstacle });
  // A deletion's own finding says what it waits for.
  const waitsFor = facts.deletedAt === undefined && (failure?.note ?? runs[0])?.waitsFor;
  if (waitsFor) return waiting("Waiting", { text: waitsFor });
  if (cutOff.length > 0) return waiting("Waiting for a cluster", { text: cutOff.join("\n") });
  if (dueInMs !== 0 || unseenForMs < patienceMs) return undefined;
  return waiting("Waiting for a worker", {
    since: now - unseenForMs,
    text: 'All workers of its controller are busy. The option "concurrency" sets their number',
  });
}

function hanging({ running, isAborted }: KeySnapshot): string {
  if (isAborted) return "It has timed out or been aborted, but the reconciler ignores ctx.signal";
  return running?.writes?.some(({ outcome }) => outcome === "pending")
    ? "One of its writes has had no response yet"
    : "The reconciler has not returned yet";
}

function elsewhere({ holder }: { readonly holder: string | undefined }): Finding {
  const text = holder ? `The replica ${holder} works on it` : "No replica is known to work on it";
  return { title: "Not run here", text };
}
