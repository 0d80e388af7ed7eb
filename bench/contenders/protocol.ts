import { createInterface } from "node:readline";

export const { NAMESPACE: namespace = "default", MARK: mark } = process.env;
export const count = Number(process.env.COUNT);

const commands = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

export function say(event: string, message: object = {}): void {
  console.log(JSON.stringify({ event, ...message }));
}

export async function nextCommand(): Promise<string> {
  const { done, value } = await commands.next();
  return done ? process.exit(0) : (value as string);
}

/** Returns a function that ends the measurement and gives the longest gap between timer ticks. */
export function measureStalls(): () => number {
  const tickMs = 5;
  let [longest, last] = [0, performance.now()];
  const tick = (): void => {
    longest = Math.max(longest, performance.now() - last - tickMs);
    last = performance.now();
  };
  const timer = setInterval(tick, tickMs);
  return () => (tick(), clearInterval(timer), longest);
}

export function sayResult(values: readonly unknown[]): void {
  say("result", {
    count: values.length,
    sum: values.reduce<number>((sum, value) => sum + Number(value), 0),
  });
}
