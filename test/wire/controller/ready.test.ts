import { RetryableError, TerminalError, withCondition } from "keelson";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

test.concurrent("under manageReady, Ready follows how the run ended", async ({ w }) => {
  const endings = {
    fine() {},
    own: (ctx) => ctx.setCondition({ type: "Ready", status: "False", reason: "Own" }),
    retryable: () => Promise.reject(new RetryableError("It is down", { reason: "Down" })),
    terminal: () => Promise.reject(new TerminalError("It is wrong", { reason: "Wrong" })),
    other: () => Promise.reject(new RangeError("hunter2")),
  };
  for (const name of Object.keys(endings)) await w.widget(name);
  const { operator } = controlled(w, {
    manageReady: true,
    reconcile: ({ metadata }, ctx) => endings[metadata.name](ctx),
  });
  const line = ({ status, reason, message }) => `${status} ${reason} ${message}`.trim();
  await w.settled(operator);
  expect(
    (await w.admin.list(Widget, { namespace: w.ns })).map(
      ({ status }) => status && line(status.conditions[0]),
    ),
  ).toEqual([
    "True Reconciled",
    "False ReconcileFailed The run failed with RangeError. The operator's log has the details",
    "False Own",
    "False Down It is down",
    "False Wrong It is wrong",
  ]);
  expect((await w.events()).map(({ reason }) => reason).toSorted()).toEqual([
    "Down",
    "ReconcileFailed",
    "Wrong",
  ]);
});

test.concurrent(
  "retryAfterMs takes the place of the backoff, and a change still runs the key",
  async ({ w }) => {
    await w.widget("a");
    const clock = new ManualClock();
    const times = [];
    const { operator } = controlled(
      w,
      {
        reconcile(_widget, ctx) {
          times.push(ctx.now().toISOString().slice(14, 19));
          throw new RetryableError("Later", { retryAfterMs: 30_000 });
        },
      },
      { clock },
    );
    const settled = (count) =>
      eventually(() =>
        expect([times.length, operator.inspect().controllers[0].running]).toEqual([count, []]),
      );
    await settled(1);
    await clock.advance(30_000);
    await settled(2);
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await settled(3);
    expect(times).toEqual(["00:00", "00:30", "00:30"]);
  },
);

test.concurrent(
  "controllers share a status field through functions, each in one run",
  async ({ w }) => {
    await w.widget("a");
    const operator = w.operator();
    const runs = [];
    for (const name of ["one", "two", "three"])
      operator.controller(Widget, {
        name,
        triggerOn: ["generation"],
        reconcile(_widget, ctx) {
          runs.push(name);
          ctx.setStatus((status) => ({
            ...status,
            note: [...(status.note?.split(" ") ?? []), name].join(" "),
          }));
        },
      });
    w.run(operator);
    await w.settled(operator);
    expect([
      (await w.admin.get(Widget, w.key("a"))).status.note.split(" ").toSorted(),
      runs.length,
    ]).toEqual([["one", "three", "two"], 3]);
  },
);

test("withCondition keeps the transition time while the status stays", () => {
  const set = (list, status, year) =>
    withCondition(
      list,
      { type: "Accepted", status, reason: "R" },
      { generation: year, now: new Date(`${year}`) },
    );
  const first = set(undefined, "True", 2030);
  expect(set(first, "True", 2031)).toEqual([{ ...first[0], observedGeneration: 2031 }]);
  expect(set(first, "False", 2031)[0].lastTransitionTime).toBe("2031-01-01T00:00:00Z");
});

test.concurrent(
  "Ready turns False when `when` throws, or a status function does",
  async ({ w }) => {
    const failsIn = ({ spec }, place) => {
      if (spec.text === place) throw new RangeError(place);
      return true;
    };
    const { operator, stored } = controlled(w, {
      manageReady: true,
      when: (widget) => failsIn(widget, "when"),
      reconcile: (widget, ctx) => ctx.setStatus(() => failsIn(widget, "status") && {}),
    });
    const becomes = async (name, status) => {
      await w.settled(operator);
      expect((await stored(name)).status?.conditions[0].status).toBe(status);
    };
    for (const text of ["when", "status"]) {
      await w.widget(text);
      await becomes(text, "True");
      await w.edit(Widget, text, { spec: { text } });
      await becomes(text, "False");
    }
  },
);

test.concurrent(
  "a run that throws is not ready, although its own status is refused",
  async ({ w }) => {
    await w.widget("a");
    const { operator, stored } = controlled(w, {
      manageReady: true,
      reconcile(_widget, ctx) {
        ctx.setStatus({ size: "no number" });
        throw new TerminalError("It is wrong", { reason: "Wrong" });
      },
    });
    await w.settled(operator);
    expect((await stored("a")).status?.conditions[0]).toMatchObject({
      status: "False",
      reason: "Wrong",
    });
  },
);
