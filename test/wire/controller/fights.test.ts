import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, isWrite, test } from "../../support/world.ts";

/** Another controller, which acts whenever it sees the object in a state that it dislikes. */
function startRival(w, { kind, name, undo }) {
  let isOn = true;
  const acting = (async () => {
    // oxlint-disable-next-line no-unmodified-loop-condition -- `stop` sets it.
    while (isOn) {
      const object = await w.admin.get(kind, w.key(name));
      if (object) await undo(object);
    }
  })();
  const stop = () => {
    isOn = false;
    return acting;
  };
  w.defer(stop);
  return stop;
}

const asRival = { fieldManager: "rival" };
const putBack = (w) => (map) =>
  map.data.a !== "theirs" &&
  w.admin.patch(ConfigMap, map.metadata, { merge: { data: { a: "theirs" } }, ...asRival });
const body = (w, { size }) => ({ metadata: w.key("child"), data: { a: "ours", size: `${size}` } });
const apply = (w) => (widget, ctx) => ctx.apply(ConfigMap, body(w, widget.spec));

const fights = {
  "a child's field": (w) => ({ write: apply(w), undo: putBack(w), says: /"rival".* data\.a of/ }),
  "a child's existence": (w) => ({
    write: apply(w),
    undo: (map) => w.admin.delete(ConfigMap, map.metadata),
    says: /^Another writer keeps undoing our write to ConfigMap/,
  }),
  "a write through ctx.client": (w) => ({
    async write({ spec }, ctx) {
      const map = await ctx.get(ConfigMap, w.key("child"));
      if (map?.data.a !== "ours" || map.data.size !== `${spec.size}`)
        await ctx.client.apply(ConfigMap, body(w, spec), { force: true });
    },
    undo: putBack(w),
    says: /"rival".* data\.a/,
  }),
  "the status": (w) => ({
    kind: Widget,
    name: "a",
    write: ({ spec }, ctx) => ctx.setStatus({ note: "ours", size: spec.size }),
    undo: ({ metadata, status }) =>
      status?.note === "ours" &&
      w.admin.patch(Widget, metadata, {
        merge: { status: { note: "theirs" } },
        subresource: "status",
        ...asRival,
      }),
    says: /"rival".* status\.note of Widget/,
  }),
};

test.concurrent.for(Object.keys(fights))(
  "a fight over %s is braked and named, and a new spec does not wait",
  async (what, { w }) => {
    const { kind = ConfigMap, name = "child", write, undo, says } = fights[what](w);
    const clock = new ManualClock();
    await w.widget("a");
    const { operator, runs } = controlled(
      w,
      {
        owns: [ConfigMap],
        async reconcile(widget, ctx) {
          await write(widget, ctx);
        },
      },
      { clock },
    );
    const stop = startRival(w, { kind, name, undo });
    const isPaused = () => expect(operator.explain(w.key("a")).state).toBe("scheduled");
    const writes = () =>
      w.proxy.requests((each) => isWrite(each) && each.resource !== "events").length;
    await eventually(isPaused);

    const before = writes();
    for (let step = 0; step < 3; step++) {
      const count = runs.length;
      await clock.advance(3_000);
      await eventually(() => expect(runs.length).toBeGreaterThan(count));
      await eventually(isPaused);
    }
    expect(writes() - before).toBeLessThan(9);
    expect(w.logs.matching(/^(?!Event).*keeps undoing/)).toMatchObject([
      { msg: expect.stringMatching(says) },
    ]);
    await eventually(async () => expect(await w.events({ reason: "WriteFight" })).toHaveLength(1));

    await w.edit(Widget, "a", { spec: { size: 2 } });
    await eventually(() => expect(runs.at(-1).spec.size).toBe(2));
    await stop();
    await eventually(async () => {
      await clock.advance(3_000);
      const { data, status } = (await w.admin.get(kind, w.key(name))) ?? {};
      expect(data?.a ?? status?.note).toBe("ours");
    });
  },
);
