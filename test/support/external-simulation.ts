// One child's protocol against a simulated system, with faults at every step.
import fc from "fast-check";
import { RetryableError, TerminalError } from "keelson";
import { drive, forgetLooks } from "../../src/external/driver.ts";

const visibleWithinMs = 30_000;
const lag = fc.oneof(fc.constant(0), fc.integer({ min: 1, max: visibleWithinMs }));
const often = (weight, arbitrary) => ({ weight, arbitrary });
const fate = fc.oneof(
  often(7, fc.constant("ok")),
  often(4, fc.constantFrom("fail", "lose", "kill-before", "kill-after", "throttle", "refuse")),
);
const event = fc.oneof(
  often(8, fc.record({ type: fc.constant("run") })),
  often(3, fc.record({ type: fc.constant("wait"), ms: fc.constantFrom(1, 9e3, 29e3, 31e3, 2e5) })),
  often(3, fc.record({ type: fc.constant("want"), value: fc.constantFrom("a", "b", undefined) })),
  often(2, fc.record({ type: fc.constantFrom("restart", "edit", "remove", "answer") })),
);

export const histories = fc.record({
  recover: fc.constantFrom("search", "retry", "ask"),
  events: fc.array(event, { minLength: 5, maxLength: 40, size: "max" }),
  fates: fc.array(fate, { minLength: 10, maxLength: 60, size: "max" }),
  lags: fc.array(lag, { minLength: 7, maxLength: 7 }),
  /** How far each process's wall clock is off. */
  skews: fc.array(fc.integer({ min: -30_000, max: 30_000 }), { minLength: 3, maxLength: 3 }),
});

class Fault extends Error {}

/** Throws if the protocol ever has two children, or does not end with what is wanted. Gives what has happened. */
export async function simulate({ recover, events, fates, lags, skews }, decide) {
  const ahead = [...fates];
  const made = [];
  const seen = { creates: 0, recoveries: 0, questions: 0 };
  const world = { now: 1e9, wanted: "a", entry: undefined, lives: 0, draws: 0, tokens: 0 };
  let memory = {};
  let mayAnswer = false;

  const later = () => world.now + lags[world.draws++ % lags.length];
  const alive = () => made.filter(({ goneAt }) => goneAt > world.now);
  const shown = (child) => child && { id: child.id, value: child.value };
  const restart = () => {
    memory = {};
    world.lives += 1;
  };
  const faulty = async (effect, { isCreate = false } = {}) => {
    const next = ahead.shift() ?? "ok";
    world.now += 5;
    if (next === "throttle") throw new RetryableError("Slow down", { retryAfterMs: 1_000 });
    if (next === "refuse" && isCreate) throw new TerminalError("No");
    const result = ["ok", "lose", "kill-after"].includes(next) ? effect() : undefined;
    if (next.startsWith("kill")) restart();
    if (next !== "ok") throw new Fault(next);
    return result;
  };
  const create = (token, value) => {
    const earlier = recover === "retry" && made.find((child) => child.token === token);
    if (earlier && earlier.request !== value)
      throw new TerminalError("The token has another request");
    if (earlier) return shown(earlier);
    seen.creates += 1;
    const times = { readAt: later(), searchAt: later(), goneAt: Infinity };
    made.push({ id: `id-${made.length}`, token, value, request: value, ...times });
    return shown(made.at(-1));
  };

  const port = () => ({
    type: "t",
    key: "k",
    cluster: "c",
    recover,
    visibleWithinMs,
    memory,
    now: () => world.now,
    wallTime: () => world.now + skews[world.lives % skews.length],
    entry: () => world.entry,
    store: (entry, expected) =>
      faulty(() => {
        const isExpected = JSON.stringify(world.entry) === JSON.stringify(expected);
        if (isExpected) world.entry = entry;
        return isExpected;
      }),
    newToken: () => `token-${world.tokens++}`,
    requestsOf: (stored) => ({
      earlierRequests: stored.filter((value) => value !== world.wanted),
      newRequest: recover === "retry" && !stored.includes(world.wanted) ? world.wanted : undefined,
    }),
    admit() {},
    create: (token, request) =>
      faulty(() => create(token, request ?? world.wanted), { isCreate: true }),
    search: (token) =>
      faulty(() => {
        const found = alive().find((child) => child.token === token && child.searchAt <= world.now);
        if (found) seen.recoveries += 1;
        return shown(found);
      }),
    get: (id) =>
      faulty(() => shown(alive().find((each) => each.id === id && each.readAt <= world.now))),
    update: ({ id }) =>
      faulty(() => {
        const child = made.find((each) => each.id === id);
        child.value = world.wanted;
        return shown(child);
      }),
    delete: (id) =>
      faulty(() => {
        const child = made.find((each) => each.id === id);
        child.goneAt = Math.min(child.goneAt, later());
      }),
    async ask({ token }) {
      seen.questions += 1;
      if (!mayAnswer) throw new Fault("no answer");
      mayAnswer = false;
      return alive().find((child) => child.token === token)?.id;
    },
    onLetGo() {
      throw new Error("A child was let go");
    },
  });

  const run = async () => {
    const matches = ({ value }) => value === world.wanted;
    const goal = world.wanted === undefined ? { type: "absent" } : { type: "present", matches };
    const ending = await drive(goal, port(), decide).catch((error) => {
      if (![Fault, RetryableError, TerminalError].some((type) => error instanceof type))
        throw error;
    });
    if (memory.known) forgetLooks(memory.known);
    if (alive().length > 1) throw new Error("A child was made twice");
    if (world.entry === undefined && alive().length > 0) throw new Error("A child was leaked");
    return ending;
  };

  const actions = {
    run,
    restart,
    wait: ({ ms }) => (world.now += ms),
    want: ({ value }) => (world.wanted = value),
    edit: () => alive().map((child) => (child.value = "edited")),
    remove: () => alive().map((child) => (child.goneAt = world.now)),
    answer: () => (mayAnswer = true),
  };
  for (const each of events) await actions[each.type](each);

  ahead.length = 0;
  let ending;
  for (let round = 0; round < 12; round++) {
    // Only a type that asks, or a repeated request that has failed, may need a person.
    mayAnswer = recover !== "search";
    ending = await run();
    world.now += 20_000;
  }
  const values = alive().map(({ value }) => value);
  if (ending?.type !== "done" || values.join() !== (world.wanted ?? ""))
    throw new Error(`It ended with [${values.join()}], and ${world.wanted} was wanted`);
  if (world.wanted === undefined && world.entry) throw new Error("An entry was left");
  return seen;
}
