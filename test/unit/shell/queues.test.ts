import fc from "fast-check";
import { expect, test } from "vitest";
import { parseCrontab, parseDuration } from "../../../src/shell/config/schedule.ts";
import { retryDelayMs } from "../../../src/shell/queues/dispatcher.ts";
import { maxWaiting, taskOf, TaskQueue } from "../../../src/shell/queues/task-queue.ts";
import { OutputLog } from "../../../src/shell/run/output-log.ts";
import { captureLogs } from "../../support/logs.ts";
import { check } from "../../support/property.ts";

const hooks = [{ name: "a" }, { name: "b" }];
const bindings = [{ name: "plain" }, { name: "g1", group: "g" }, { name: "g2", group: "g" }];

test("however tasks are combined, a hook gets its ungrouped events in order, and a group after its last event", () =>
  check(
    fc.property(
      fc.array(fc.tuple(fc.nat(1), fc.nat(2), fc.nat(30)), { maxLength: 400, size: "max" }),
      (steps) => {
        const queue = new TaskQueue();
        const pushed = [[], []];
        const got = [[], []];
        const runHead = () => {
          const task = queue.take();
          if (task && steps.length % 2 === 0) queue.splitHead(3);
          if (task) got[hooks.indexOf(task.hook)].push(...task.causes);
          if (task) queue.finish();
        };
        for (const [id, [hook, binding, luck]] of steps.entries()) {
          const cause = { type: "event", binding: bindings[binding], id, bytes: 1 };
          pushed[hook].push(cause);
          queue.push(taskOf(hooks[hook], cause, 0));
          if (luck === 0) runHead();
          if (luck === 1 && queue.take()) queue.fail();
          expect(queue.length).toBeLessThanOrEqual(200);
        }
        while (queue.length > 0) runHead();
        const summary = (causes) => [
          causes.filter(({ binding }) => !binding.group),
          causes.findLast(({ binding }) => binding.group),
        ];
        expect(got.map(summary)).toEqual(pushed.map(summary));
      },
    ),
    100,
  ));

test.for([
  { bytes: 1, count: 25_000 },
  { bytes: 1_000_000, count: 300 },
])(
  "beyond its bounds, a Synchronization takes the place of events ($bytes bytes each)",
  ({ bytes, count }) => {
    const queue = new TaskQueue();
    for (let index = 0; index < count; index++)
      queue.push(taskOf(hooks[0], { type: "event", binding: bindings[0], bytes }, 0));
    const causes = [];
    for (; queue.length > 0; queue.finish()) causes.push(...queue.take().causes);
    expect([
      causes[0].type,
      causes.length <= maxWaiting.causes + 100,
      causes.length * bytes <= 1.1 * maxWaiting.bytes,
    ]).toEqual(["synchronization", true, true]);
  },
);

test("retries come after 5, 6, 7, 9, 13, 21 and then 32 s", () => {
  expect(
    [1, 2, 3, 4, 5, 6, 7, 99].map((failures) => Math.floor(retryDelayMs(failures) / 1_000)),
  ).toEqual([5, 6, 7, 9, 13, 21, 32, 32]);
});

test.for([
  ["5/20 * * * *", "01T00:05:00"],
  ["*/10 * * * * *", "01T00:00:10"],
  ["*/90 * * * *", "01T01:00:00"],
  ["0 0 15 * mon", "04T00:00:00"],
  ["0 0 */2 jan-mar 1", "11T00:00:00"],
  ["0 0 ? * 0", "03T00:00:00"],
  ["@weekly", "03T00:00:00"],
  ["@every 90s", "01T00:01:30"],
])("%s is next due on 2027-01-%s", ([crontab, due]) => {
  expect(new Date(parseCrontab(`TZ=UTC ${crontab}`)(Date.parse("2027-01-01T00:00:00Z")))).toEqual(
    new Date(`2027-01-${due}Z`),
  );
});

test("a duration is the sum of its parts, and anything else is refused", () => {
  for (const text of ["5", "1d", "s", "1s ", ""])
    expect(() => parseDuration(text)).toThrow("not a duration");
  for (const text of ["* * * *", "TZ=Nowhere * * * * *", "@sometimes"])
    expect(() => parseCrontab(text)).toThrow(/./);
  return check(
    fc.property(fc.nat(99), fc.nat(99), fc.nat(999), (h, m, ms) => {
      expect(parseDuration(`${h}h${m}m${ms}ms`)).toBe(3_600_000 * h + 60_000 * m + ms);
    }),
  );
});

test("output gives the same lines however it is cut into chunks", () =>
  check(
    fc.property(fc.array(fc.nat(60), { maxLength: 6 }), (cuts) => {
      const bytes = Buffer.from(' é \r\n\n{\n"msg":"joined",\n"a":1}\n{not json\nlast');
      const logs = captureLogs();
      const log = new OutputLog(logs.logger, { joinsJson: true });
      for (const [index, from, all] of [0, ...cuts]
        .toSorted((a, b) => a - b)
        .map((each, at, list) => [at, each, list]))
        log.push(bytes.subarray(from, all[index + 1]));
      log.end();
      expect(logs.lines.map(({ msg }) => msg)).toEqual(["é", "joined", "{not json", "last"]);
    }),
  ));

test("a run that may fail never has the events of a binding that may not", () =>
  check(
    fc.property(fc.array(fc.boolean(), { maxLength: 400, size: "max" }), (allowed) => {
      const queue = new TaskQueue();
      const strict = { name: "strict" };
      const lenient = { name: "lenient", allowFailure: true };
      for (const mayFail of allowed)
        queue.push(
          taskOf(hooks[0], { type: "event", binding: mayFail ? lenient : strict, bytes: 1 }, 0),
        );
      let retried = 0;
      for (; queue.length > 0; queue.finish()) {
        const { allowFailure, causes } = queue.take();
        if (!allowFailure) retried += causes.filter(({ binding }) => binding === strict).length;
      }
      expect(retried).toBe(allowed.filter((mayFail) => !mayFail).length);
    }),
    100,
  ));

test("when a run is split, a binding's events wait for the part that has its Synchronization", () => {
  const queue = new TaskQueue();
  const early = { name: "early" };
  const late = { name: "late" };
  queue.push(taskOf(hooks[0], { type: "event", binding: bindings[0], bytes: 1 }, 0));
  for (const binding of [early, late])
    queue.push(taskOf(hooks[0], { type: "synchronization", binding }, 0));
  const head = queue.take();
  queue.splitHead(2);
  queue.finish();
  expect([head.unlocks, queue.take().unlocks]).toEqual([[early], [late]]);
});

test("a hook that takes one context gets every cause in order, however far behind it is", () => {
  const queue = new TaskQueue();
  const hook = { takesOneContext: true };
  const all = [...bindings, { name: "may fail", allowFailure: true }];
  const causes = Array.from({ length: 400 }, (_, id) => ({
    type: "event",
    binding: all[id % 4],
    id,
    bytes: 1e6,
  }));
  for (const cause of causes) queue.push(taskOf(hook, cause, 0));
  queue.take();
  queue.fail();
  const runs = [];
  for (; queue.length > 0; queue.finish()) runs.push(queue.take().causes);
  expect(runs).toEqual(causes.map((cause) => [cause]));
});
