import { isRecord, sleep, systemClock } from "../../base/index.ts";
import { differences } from "../compare.ts";
import type { Ledger } from "../ledger.ts";
import type { Snapshot } from "../snapshot.ts";

/** By part of a case, the longest wait after which a requeued run has got further. The first reference finds them. */
export interface Waits {
  isLearning: boolean;
  readonly byPart: Map<string, number>;
}

/** A run that changes something each time, such as a counter, is no progress beyond this. */
const maxSteps = 10;
const maxWaitMs = 4_000;

function isDeleting({ alive }: Ledger): boolean {
  return alive.some(({ object }) => object.metadata.deletionTimestamp);
}

function looksDone(ledger: Ledger): boolean {
  const ready = ledger.alive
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
 * Decides whether keys that have asked for a requeue should run again now. They should as long as that
 * gets them further. One that polls another system may also need some real time to pass.
 */
export class Polling {
  readonly #ledger: Ledger;
  readonly #options: { waits: Waits; ignore: readonly string[] };
  #last: Snapshot | undefined;
  #steps = 0;
  #waitedMs = 0;

  constructor(ledger: Ledger, options: { waits: Waits; ignore: readonly string[] }) {
    this.#ledger = ledger;
    this.#options = options;
  }

  /** Call with the present state, after the operator has come to rest. */
  async goesOn(snapshot: Snapshot): Promise<boolean> {
    const {
      waits: { isLearning, byPart },
      ignore,
    } = this.#options;
    const { part } = this.#ledger;
    const last = this.#last;
    const now = {
      ...snapshot,
      objects: snapshot.objects.map((object) => ({ ...object, states: [] })),
    };
    this.#last = now;
    const knownMs = byPart.get(part) ?? 0;
    if (
      last === undefined ||
      differences([last], now, { ignore, isSameHistory: true }).length > 0
    ) {
      if (isLearning) byPart.set(part, Math.max(knownMs, this.#waitedMs));
      this.#waitedMs = 0;
      return this.#steps++ < maxSteps;
    }
    // To give up on a clean-up leaks what it removes, so it gets all the time however the references went.
    const isCleaningUp = part === "clean-up" && isDeleting(this.#ledger);
    const limitMs = isLearning || isCleaningUp ? maxWaitMs : knownMs && 2 * knownMs + 400;
    if (this.#waitedMs >= limitMs || looksDone(this.#ledger)) return false;
    await sleep(200, { clock: systemClock });
    this.#waitedMs += 200;
    return true;
  }
}
