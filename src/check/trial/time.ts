import { sleep, systemClock, timestamp } from "../../base/index.ts";

const serverTimes =
  /("(?:creationTimestamp|deletionTimestamp|startTime|completionTime|startedAt|finishedAt)": ?")([\d-]{10}T[\d:]{8}Z)"/g;

/**
 * The operator's time during one case. The servers keep the real time, so what they stamp after a move
 * is moved too before the operator reads it. Otherwise a Secret that it has just renewed would look old.
 */
export class MovedTime {
  readonly #moves: { readonly at: number; readonly aheadMs: number }[] = [];

  get aheadMs(): number {
    return this.#moves.at(-1)?.aheadMs ?? 0;
  }

  /** A stamp has whole seconds, so the move waits for the next one. Resolves to how long that took. */
  async move(byMs: number): Promise<number> {
    const now = systemClock.wallTime();
    const at = Math.floor(now / 1_000) * 1_000 + 1_000;
    await sleep(at - now + 2, { clock: systemClock });
    this.#moves.push({ at, aheadMs: this.aheadMs + Math.ceil(byMs / 1_000) * 1_000 });
    return at - now;
  }

  readonly rewrite = (json: string): string =>
    json.replace(serverTimes, (whole, start: string, text: string) => {
      const time = Date.parse(text);
      const move = this.#moves.findLast(({ at }) => at <= time);
      // A time that lies in the future is the operator's own.
      if (move === undefined || time > systemClock.wallTime()) return whole;
      return `${start}${timestamp(time + move.aheadMs)}"`;
    });
}
