import { TerminalError } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { captureEvents, ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

const ready = { type: "Ready", status: "True", reason: "Done" };

test.concurrent(
  "status keys replace, and the rest and other writers' conditions stay",
  async ({ w }) => {
    await w.widget("a");
    const foreign = { type: "Foreign", status: "False" };
    await w.admin.patch(Widget, w.key("a"), {
      subresource: "status",
      merge: { status: { size: 9, note: "old", detail: { a: "old" }, conditions: [foreign] } },
    });
    const { operator, stored, runs } = controlled(w, {
      reconcile: (_widget, { setStatus, setCondition }) => {
        setStatus({ note: undefined });
        setStatus({ detail: { b: "new" } });
        return setCondition(ready);
      },
    });
    await w.settled(operator);
    expect((await stored("a")).status).toEqual({
      size: 9,
      detail: { b: "new" },
      conditions: [
        foreign,
        { ...ready, message: "", observedGeneration: 1, lastTransitionTime: expect.any(String) },
      ],
    });
    expect([runs.length, w.proxy.requests(isWrite).length]).toEqual([1, 1]);
  },
);

test.concurrent.for(["reply first", "watch first", "folded by a relist"])(
  "our status write causes no run, and another's change always does: %s",
  async (order, { w }) => {
    await w.widget("a");
    if (order === "reply first") w.proxy.inject({ verb: "watch" }, { type: "delay", delayMs: 300 });
    if (order === "watch first") w.proxy.inject({ verb: "patch" }, { type: "delay", delayMs: 300 });
    const { operator, runs, stored } = controlled(w, {
      async reconcile({ spec }, ctx) {
        ctx.setStatus({ size: spec.size });
        ctx.setCondition(ready);
        if (spec.size !== 2) return;
        if (order === "folded by a relist") w.proxy.freeze({ verb: "watch" });
        await w.edit(Widget, "a", { spec: { size: 3 } });
      },
    });
    await w.settled(operator);
    expect(runs).toHaveLength(1);
    await w.edit(Widget, "a", { spec: { size: 2 } });
    if (order === "folded by a relist") {
      await eventually(async () =>
        expect((await stored("a")).status).toMatchObject({
          size: 2,
          conditions: [{ observedGeneration: 2 }],
        }),
      );
      w.proxy.forceRelist();
    }
    await eventually(async () => expect((await stored("a")).status.size).toBe(3));
    await w.settled(operator);
    expect(runs.map(({ spec }) => spec.size)).toEqual([1, 2, 3]);
  },
);

test.concurrent(
  "the same condition on every pass is one write, with a stable transition time",
  async ({ w }) => {
    await w.widget("a");
    const clock = new ManualClock();
    const { operator, runs } = controlled(
      w,
      {
        reconcile: (_widget, ctx) => {
          ctx.setCondition(ready);
          return { requeueAfterMs: 5_000 };
        },
      },
      { clock },
    );
    for (let pass = 1; pass <= 3; pass++) {
      await w.settled(operator);
      expect(runs).toHaveLength(pass);
      await clock.advance(5_000);
    }
    expect([runs[1].triggers, w.proxy.requests(isWrite).length]).toEqual([
      [{ type: "requeue" }],
      1,
    ]);
  },
);

test.concurrent(
  "failures that write a new status each time follow the backoff, and an edit is handled at once",
  async ({ w }) => {
    await w.widget("a");
    const clock = new ManualClock();
    const reconcile = (_widget, ctx) => {
      ctx.setStatus({ note: `attempt ${runs.length}` });
      throw new Error("failed");
    };
    const { operator, runs, stored } = controlled(
      w,
      { reconcile, backoff: { initialMs: 1_000 }, recorder: captureEvents() },
      { clock },
    );
    for (const [waitMs, count] of [
      [0, 1],
      [999, 1],
      [101, 2],
      [1_899, 2],
      [400, 3],
    ]) {
      await clock.advance(waitMs);
      await w.settled(operator);
      expect(runs).toHaveLength(count);
    }
    expect((await stored("a")).status.note).toBe("attempt 3");
    await w.edit(Widget, "a", { spec: { size: 2 } });
    await w.settled(operator);
    expect(runs.at(-1).spec.size).toBe(2);
    expect(w.logs.matching(/The run failed/)).toMatchObject([
      {
        key: `${w.ns}/a`,
        controller: "widget",
        run: expect.any(String),
        err: { message: "failed" },
      },
    ]);
  },
);

test.concurrent(
  "a failure's Event has the error's class, and only a terminal error's text",
  async ({ w }) => {
    const failures = {
      plain: () => Promise.reject(new RangeError("hunter2")),
      api: (ctx) => ctx.client.create(ConfigMap, { metadata: w.key("HUNTER2") }),
      terminal: () => Promise.reject(new TerminalError("The size cannot shrink")),
    };
    for (const name of Object.keys(failures)) await w.widget(name);
    const { operator, runs } = controlled(w, {
      reconcile: ({ metadata }, ctx) => failures[metadata.name](ctx),
    });
    await eventually(() => expect(runs.length).toBeGreaterThan(8));
    await eventually(async () =>
      expect((await w.events({ type: "Warning" })).map(({ message }) => message)).toEqual([
        expect.stringContaining("ApiError: create configmaps: Invalid (metadata.name)."),
        expect.stringContaining("with RangeError."),
        "The size cannot shrink",
      ]),
    );
    expect(JSON.stringify([await w.events(), operator.inspect()])).not.toMatch(/hunter2/i);
    expect(runs.filter(({ name }) => name === "terminal")).toHaveLength(1);
  },
);

test.concurrent(
  "an object that fails its schema gets a Warning, harms no other, and can be mended or deleted",
  async ({ w }) => {
    for (const name of ["bad", "mended"]) await w.widget(name, { text: "forbidden" });
    await w.widget("good");
    const { operator, runs, stored } = controlled(w, {
      finalizer: { name: "example.com/a", cleanUp() {} },
    });
    await w.settled(operator);
    expect(runs.map(({ name }) => name)).toEqual(["good"]);
    expect(await w.events({ "involvedObject.name": "bad" })).toMatchObject([
      { type: "Warning", reason: "InvalidSpec", message: "spec.text: may not be forbidden" },
    ]);
    expect((await stored("mended")).status.conditions).toMatchObject([
      { status: "False", reason: "InvalidSpec" },
    ]);
    await w.edit(Widget, "mended", { spec: { text: "fine" } });
    await w.admin.delete(Widget, w.key("bad"));
    await w.settled(operator);
    expect([await stored("bad"), (await stored("mended")).status.conditions]).toEqual([
      undefined,
      [],
    ]);
  },
);

test.concurrent.for([
  ["a merge patch", { merge: { status: { note: "busy" } } }],
  ["a JSON patch", { json: [{ op: "add", path: "/status/note", value: "busy" }] }],
])(
  "a run that wrote a field itself by %s still gets its whole status stored",
  async ([, patch], { w }) => {
    for (const name of ["changed", "as-before"]) {
      await w.widget(name);
      await w.admin.patch(Widget, w.key(name), {
        merge: { status: { note: "idle" } },
        subresource: "status",
      });
    }
    const expected = { changed: { note: "done", size: 1 }, "as-before": { note: "idle" } };
    const begun = new Set();
    const { operator, stored } = controlled(w, {
      async reconcile({ metadata }, ctx) {
        if (begun.has(metadata.name)) return;
        begun.add(metadata.name);
        await ctx.client.patch(Widget, metadata, { ...patch, subresource: "status" });
        ctx.setStatus(expected[metadata.name]);
      },
    });
    await w.settled(operator);
    for (const [name, status] of Object.entries(expected))
      expect((await stored(name)).status).toEqual(status);
  },
);

test.concurrent(
  "a status with one field that another has changed meanwhile is not stored in part",
  async ({ w }) => {
    await w.widget("a");
    const seen = [];
    const { operator, stored } = controlled(w, {
      manageReady: true,
      async reconcile({ metadata, status }, ctx) {
        if (seen.push(status) === 1) {
          await w.admin.patch(Widget, metadata, {
            merge: { status: { note: "theirs" } },
            subresource: "status",
          });
          await ctx.client.patch(Widget, metadata, { merge: { metadata: { labels: { a: "1" } } } });
        }
        ctx.setStatus({ note: "ours", size: 1 });
      },
    });
    await eventually(async () =>
      expect((await stored("a")).status).toMatchObject({ note: "ours", size: 1 }),
    );
    await w.settled(operator);
    expect(seen.slice(0, 2)).toEqual([undefined, { note: "theirs" }]);
  },
);
