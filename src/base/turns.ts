import { setImmediate } from "node:timers";
import { Fifo } from "./collections.ts";

/** Our own work gives way after this long, so that watches, probes and Lease renewals get through. */
const turnMs = 10;

// The event loop belongs to the process, and so does this state.
let turnStartedAt: number | undefined;
const waiting = new Fifo<() => void>();

/** Whether the work that asks this has had its share of the present turn of the event loop. */
export function isTurnSpent(): boolean {
  if (turnStartedAt !== undefined) return performance.now() - turnStartedAt >= turnMs;
  beginTurn();
  return false;
}

/** Resolves on a later turn. Those who wait get one turn each, in the order in which they came. */
export function laterTurn(): Promise<void> {
  if (turnStartedAt === undefined) beginTurn();
  return new Promise((resolve) => waiting.push(resolve));
}

function beginTurn(): void {
  turnStartedAt = performance.now();
  setImmediate(endTurn);
}

function endTurn(): void {
  turnStartedAt = undefined;
  const resume = waiting.shift();
  if (resume === undefined) return;
  beginTurn();
  resume();
}
