import fc from "fast-check";
import { captureEvents, ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { sleep } from "../../../src/base/waiting.ts";
import { eventNamer } from "../../../src/events/event.ts";
import { pipelineOn } from "../../../src/events/pipeline.ts";
import { captureLogs } from "../../support/logs.ts";
import { check } from "../../support/property.ts";
import { apiError } from "../../support/scripted-source.ts";

const pod = (name = "a") => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace: "n", name, uid: name },
});

function pipeline(options = {}, behave = async (_around) => {}) {
  const clock = new ManualClock();
  const logs = captureLogs();
  const attempts = [];
  const stored = new Map();
  const write = async (series, { calls, signal }) => {
    attempts.push(clock.now());
    await behave({ clock, signal });
    signal.throwIfAborted();
    stored.set(series, calls);
  };
  const events = pipelineOn(write, { clock, logger: logs.logger, ...options });
  const recorder = events.recorder({ component: "test", omitReasons: ["Omitted"] });
  const record = (input, subject = pod()) =>
    recorder.about(subject).record({ reason: "Done", message: "text", ...input });
  const shown = () => [...stored].map(([{ event }, count]) => [event.message, count]);
  return { events, record, clock, logs, attempts, stored, shown };
}

test("repeats become one series with a true count, written at a bounded rate", async () => {
  const { record, clock, attempts, shown } = pipeline();
  expect(clock.pendingTimers).toBe(0);
  for (let count = 0; count < 3_000; count++) {
    record();
    await clock.advance(100);
  }
  await clock.advance(60_000);
  expect(shown()).toEqual([["text", 3_000]]);
  expect(attempts.length).toBeLessThanOrEqual(12);
  expect(clock.pendingTimers).toBe(0);
});

test("ten different messages stay visible, and a flood beyond them is combined", async () => {
  const { record, clock, shown } = pipeline();
  for (let index = 0; index < 500; index++) record({ message: `m${index}` });
  await clock.advance(5 * 60_000);
  record({ message: "later" });
  await clock.advance(0);
  expect(shown().slice(9)).toEqual([
    ["m9", 1],
    ["(combined from similar events): m10", 490],
    ["(combined from similar events): later", 1],
  ]);
});

test("a noisy reason uses up only its own budget, which refills, and what it holds back is counted", async () => {
  const { events, record, clock } = pipeline({ series: false });
  for (let index = 0; index < 100; index++) record({ reason: "Noisy" });
  record({ reason: "Rare" });
  await clock.advance(300_000);
  record({ reason: "Noisy" });
  expect(await events.close()).toMatchObject({ delivered: 27, droppedBy: { budget: 75 } });
});

test("without series and budget, each call is one Event", async () => {
  const { events, record, stored } = pipeline({ series: false, budget: false });
  for (let index = 0; index < 100; index++) record();
  await events.close();
  expect(stored.size).toBe(100);
});

test.each([
  [0, "Unreachable", 4, "retries-exhausted"],
  [429, "TooManyRequests", 4, "retries-exhausted"],
  [503, "ServiceUnavailable", 4, "retries-exhausted"],
  [403, "Forbidden", 1, "forbidden"],
  [422, "Invalid", 1, "rejected"],
])("a failure with %i %s gets %i attempts", async (code, reason, count, cause) => {
  const { events, record, clock, attempts } = pipeline({}, () =>
    Promise.reject(apiError(code, reason)),
  );
  record();
  await clock.advance(600_000);
  expect(attempts).toHaveLength(count);
  expect(attempts.at(-1)).toBeGreaterThanOrEqual(count > 1 ? 42_000 : 0);
  expect(events.stats()).toMatchObject({ dropped: 1, droppedBy: { [cause]: 1 } });
});

test("three workers write, and a full backlog sheds Normal before Warning", async () => {
  const { events, record, clock, attempts, shown } = pipeline({ maxBacklog: 5 }, (around) =>
    sleep(1_000, around),
  );
  for (let index = 0; index < 6; index++) record({ message: "normal" }, pod(`n${index}`));
  await clock.advance(0);
  expect(attempts).toHaveLength(3);
  for (let index = 0; index < 3; index++)
    record({ type: "Warning", message: "warning" }, pod(`w${index}`));
  await clock.advance(10_000);
  expect(shown().map(([message]) => message)).toEqual([
    "normal",
    "normal",
    "normal",
    "warning",
    "warning",
  ]);
  expect(events.stats().droppedBy["backlog-full"]).toBe(4);
});

test("close writes pending counts at once, and is harmless twice, unused or before a record", async () => {
  const { events, record, clock, shown } = pipeline();
  record();
  await clock.advance(0);
  record();
  expect(await Promise.all([events.close(), events.close()])).toMatchObject([
    { delivered: 2 },
    { delivered: 2 },
  ]);
  record();
  expect([shown(), events.stats().droppedBy.closed, clock.pendingTimers]).toEqual([
    [["text", 2]],
    1,
    0,
  ]);
  expect(await pipeline().events.close()).toMatchObject({ recorded: 0 });
});

test("every call ends as delivered, skipped or dropped, and the delivered are really counted", async () => {
  const input = fc.record({
    type: fc.constantFrom("Normal", "Warning", "Odd", undefined),
    reason: fc.constantFrom("A", "B", "Omitted", ""),
    message: fc.nat(14).map(String),
  });
  const step = fc.record({
    input,
    name: fc.constantFrom("a", "b", ""),
    waitMs: fc.constantFrom(0, 0, 700, 700_000),
  });
  const options = fc.record({
    maxBacklog: fc.constantFrom(2, 100),
    series: fc.boolean(),
    budget: fc.constantFrom(false, { burst: 2 }, undefined),
  });
  const replies = fc.array(
    fc.record({ code: fc.constantFrom(200, 200, 0, 403), ms: fc.constantFrom(0, 900, 60_000) }),
    { minLength: 1 },
  );
  await check(
    fc.asyncProperty(
      fc.array(step, { maxLength: 60, size: "max" }),
      options,
      replies,
      async (steps, settings, script) => {
        const { events, record, clock, attempts, stored } = pipeline(settings, async (around) => {
          const { code, ms } = script[attempts.length % script.length];
          await sleep(ms, around);
          if (code !== 200) throw apiError(code, "Failed");
        });
        for (const { input: event, name, waitMs } of steps) {
          record(event, pod(name));
          await clock.advance(waitMs);
          const { recorded, delivered, skipped, dropped, pending } = events.stats();
          expect(delivered + skipped + dropped + pending).toBe(recorded);
        }
        const closing = events.close({ timeoutMs: 2_000 });
        await clock.advance(2_000);
        const { delivered, skipped, dropped, pending } = await closing;
        expect([delivered + skipped + dropped, pending, clock.pendingTimers]).toEqual([
          steps.length,
          0,
          0,
        ]);
        expect([...stored.values()].reduce((sum, count) => sum + count, 0)).toBe(delivered);
      },
    ),
  );
});

test("Events go to the debug log and to subscribers, and record never throws", () => {
  const { events, record, logs } = pipeline();
  const seen = [];
  events.subscribe(() => expect.unreachable());
  const unsubscribe = events.subscribe(({ message }) => seen.push(message));
  record({ message: "one" });
  unsubscribe();
  record({ message: "two" });
  for (const subject of [null, { name: "a" }]) record({}, subject);
  record({ reason: "Omitted" });
  record({}, { apiVersion: "v1", kind: "Pod", metadata: { generateName: "a-" } });
  expect([seen, logs.matching(/^Event: /).map(({ level }) => level)]).toEqual([
    ["one"],
    ["debug", "debug"],
  ]);
  expect(events.stats()).toMatchObject({
    droppedBy: { invalid: 2 },
    skippedBy: { omitted: 1, unnamed: 1 },
  });
});

test("an unusable component fails at set-up, and names never collide", () => {
  for (const component of ["", "has space", "a:b", "x".repeat(64), undefined]) {
    expect(() => pipeline().events.recorder({ component })).toThrow(/component/);
  }
  const namers = [eventNamer(), eventNamer()];
  const names = Array.from({ length: 50_000 }, (_, index) => namers[index % 2]("a", 1));
  expect(new Set(names).size).toBe(50_000);
  for (const time of [1_798_000_000_000, 107_170 * 2 ** 24 + 5.5]) {
    expect(namers[0]("a", time).slice(0, 13)).toBe(`a.${Math.floor(time).toString(16)}`);
  }
});

test("the capturing recorder applies the same defaults", () => {
  const recorder = captureEvents({
    defaultType: (reason) => (reason === "Passed" ? "Normal" : "Warning"),
  });
  for (const input of [
    { reason: "Passed" },
    { reason: "Failed" },
    { reason: "Failed", type: "Normal", action: "Check" },
  ]) {
    recorder.about(pod()).record({ message: "", ...input });
  }
  expect(recorder.events.map(({ type, action }) => `${type} ${action}`)).toEqual([
    "Normal Passed",
    "Warning Failed",
    "Normal Check",
  ]);
  expect(() => recorder.about(pod()).record({ message: "" })).toThrow(/needs a reason/);
});
