import { isRecord, sleep, systemClock } from "../../base/index.ts";
import { differences } from "../compare/compare.ts";
import type { Snapshot } from "../compare/snapshot.ts";
import type { Rest } from "../operators/operator-under-test.ts";
import { ignoredFor } from "../options.ts";
import type { Ledger } from "./ledger.ts";
import type { CheckSetup } from "./setup.ts";

/** A requeue that is due later than this is far ahead. */
export const horizonMs = 2_000;
/** A run that changes something each time, such as a counter, is no progress beyond this. */
const maxSteps = 10;
const maxPollingMs = 4_000;
/** What has failed may depend on time, such as a call to another system that is still starting. */
const maxFailingMs = 7_000;
const immediateRetries = 2;

function isDeleting({ objects }: Ledger): boolean {
  return objects.some(({ metadata }) => metadata.deletionTimestamp);
}

function looksDone(ledger: Ledger): boolean {
  const ready = ledger.alive
    .filter(({ place }) => place.madeBy === "checker")
    .flatMap(
      ({ object: { status } }) =>
        (isRecord(status) && Array.isArray(status.conditions) ? status.conditions : []) as {
          type?: string;
          status?: string;
        }[],
    )
    .filter(({ type }) => type === "Ready");
  return ready.length > 0 && ready.every(({ status }) => status === "True") && !isDeleting(ledger);
}

/**
 * Decides whether keys that wait for a retry or a requeue should run again now. They should as long as
 * that gets them further. One that depends on another system may also need some real time to pass. A
 * patient case gives it seconds, and the others twice as long as it has ever needed.
 */
export class Polling {
  /** It gave up sooner than a patient case would have. */
  wasCutShort = false;
  readonly #ledger: Ledger;
  readonly #setup: CheckSetup;
  readonly #isPatient: boolean;
  #last: Snapshot | undefined;
  #steps = 0;
  #retries = 0;
  #waited = { topic: "", ms: 0 };

  constructor(ledger: Ledger, { setup, isPatient }: { setup: CheckSetup; isPatient: boolean }) {
    this.#ledger = ledger;
    this.#setup = setup;
    this.#isPatient = isPatient;
  }

  /** Call at a new step, and when the cluster has moved. */
  reset(): void {
    this.#last = undefined;
    this.#steps = 0;
    this.#retries = 0;
    this.#waited = { topic: "", ms: 0 };
  }

  /** Call when the operator has got further. */
  noteProgress(): void {
    const { topic, ms } = this.#waited;
    const { waits } = this.#setup;
    if (this.#isPatient && ms > (waits.get(topic) ?? 0)) waits.set(topic, ms);
    this.#waited = { topic: "", ms: 0 };
  }

  /** Call after the operator has come to rest. While a watch is held back, waiting would not help. */
  async goesOn(
    rest: Rest,
    { snapshot, mayWait }: { snapshot: () => Promise<Snapshot>; mayWait: boolean },
  ): Promise<boolean> {
    if (rest.failing.length > 0) {
      if (this.#retries++ < immediateRetries) return true;
      const isHopeless = rest.failing.every(({ type }) => type === "mistake" || type === "invalid");
      return mayWait && !isHopeless && this.#wait("failing", maxFailingMs);
    }
    if (this.#waited.topic.startsWith("failing") || rest.requeuesInMs.length === 0)
      this.noteProgress();
    if (rest.requeuesInMs.length === 0) return false;

    const last = this.#last;
    const now = await snapshot();
    this.#last = now;
    const ignore = ignoredFor(this.#setup.ignored, "settles");
    if (last === undefined || differences([last], now, { ignore, isSameHistory: true }).length) {
      this.noteProgress();
      return this.#steps++ < maxSteps;
    }
    const isDueSoon = rest.requeuesInMs.some((dueInMs) => dueInMs <= horizonMs);
    if (!mayWait || (looksDone(this.#ledger) && !isDueSoon)) return false;
    return this.#wait("polling", maxPollingMs);
  }

  async #wait(reason: string, maxMs: number): Promise<boolean> {
    const { part } = this.#ledger;
    const topic = `${reason} ${part === "clean-up" ? "deletion" : part}`;
    if (this.#waited.topic !== topic) this.#waited = { topic, ms: 0 };
    const knownMs = this.#setup.waits.get(topic) ?? 0;
    // To give up on a clean-up leaks what it removes, so it gets all the time however the other cases went.
    const isCleaningUp = part === "clean-up" && isDeleting(this.#ledger);
    const limitMs = this.#isPatient || isCleaningUp ? maxMs : knownMs && 2 * knownMs + 400;
    if (this.#waited.ms >= limitMs) {
      this.wasCutShort ||= limitMs < maxMs;
      return false;
    }
    await sleep(200, { clock: systemClock });
    this.#waited.ms += 200;
    this.#setup.used.waitedMs += 200;
    return true;
  }
}
