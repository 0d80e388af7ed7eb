import { createInterface } from "node:readline";
import type { Frozen } from "keelson";
import type { Pod } from "keelson/kinds";

export const { NAMESPACE: namespace = "default" } = process.env;
export const count = Number(process.env.COUNT);
export const target = Number(process.env.TARGET);

let commands: AsyncIterator<string> | undefined;

export function say(event: string, message: object = {}): void {
  console.log(JSON.stringify({ event, ...message }));
}

export async function nextCommand(): Promise<string> {
  commands ??= createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  const { done, value } = await commands.next();
  return done ? process.exit(0) : value;
}

/** Returns a function that ends the measurement and gives the longest gap between timer ticks. */
export function measureStalls(): () => number {
  const tickMs = 20;
  let longest = 0;
  let last = performance.now();
  const tick = (): void => {
    longest = Math.max(longest, performance.now() - last - tickMs);
    last = performance.now();
  };
  const timer = setInterval(tick, tickMs);
  return () => {
    tick();
    clearInterval(timer);
    return longest;
  };
}

/** Returns a function that says "converged" when each of `count` keys has been passed once. */
export function progress(): (key: string) => void {
  const done = new Set<string>();
  const stalls = measureStalls();
  return (key) => {
    if (done.has(key)) return;
    done.add(key);
    if (done.size === count) say("converged", { stallMs: stalls() });
  };
}

/** What every contender reads of a Pod: an annotation, and each container's status. */
export function valueOf({ metadata, status }: Frozen<Pod>): number {
  const isReady = status?.containerStatuses?.every(({ ready }) => ready);
  return isReady ? Number(metadata.annotations?.value) : 0;
}

/** Returns a function that sums the Pods' values, and says when it has all, and then `target`. */
export function podTally(): (pod: Frozen<Pod>) => void {
  const values = new Map<string, number>();
  const stalls = measureStalls();
  let sum = 0;
  return (pod) => {
    const before = values.get(pod.metadata.uid);
    const value = valueOf(pod);
    values.set(pod.metadata.uid, value);
    sum += value - (before ?? 0);
    if (before === undefined && values.size === count) say("converged", { sum, stallMs: stalls() });
    else if (sum === target) say("updated");
  };
}
