import { ConfigMap, Pod, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { sleep } from "../../../src/base/waiting.ts";
import { EntryFactory } from "../../../src/cache/storage/entry-factory.ts";
import { declareController } from "../../../src/controller/declaration.ts";
import { Router } from "../../../src/controller/keys/router.ts";
import { captureLogs } from "../../support/logs.ts";
import { schedulerOnManualClock } from "../../support/scheduler.ts";
import { Widget } from "../../support/widget.ts";

const entry = (kind, metadata) =>
  new EntryFactory(kind, {}).fromObject({
    metadata: {
      namespace: "n",
      name: "a",
      uid: "u",
      resourceVersion: "1",
      generation: 1,
      ...metadata,
    },
  });
const ownedBy = (name, more) => ({
  ownerReferences: [
    { apiVersion: Widget.apiVersion, kind: "Widget", name, uid: name, controller: true, ...more },
  ],
});

/** `change` routes one change, and resolves to the runs that it caused, as `key trigger`. */
function routing(options = {}, work) {
  const around = schedulerOnManualClock(work);
  const logs = captureLogs();
  const declaration = declareController(Widget, { reconcile() {}, ...options });
  const router = new Router({
    ...around,
    declaration,
    finalizer: declaration.options.finalizer && { names: [declaration.options.finalizer.name] },
    logger: logs.logger,
  });
  const change = async (kind, before, after) => {
    const [previous, current] = [before, after].map(
      (metadata) => metadata && entry(kind, metadata),
    );
    const source = declaration.sources.find((each) => each.kind === kind);
    router.route(source, { previous, current, origin: "watch" });
    await around.clock.advance(0);
    return around.runs
      .splice(0)
      .map(({ key, triggers }) => [key, triggers.map(({ type }) => type).join()].join(" "));
  };
  return { ...around, change, logs };
}

test("a child's change runs its controlling owner, and both when it moves between two", async () => {
  const { change } = routing({ owns: [ConfigMap] });
  expect([
    await change(ConfigMap, ownedBy("x"), ownedBy("y")),
    await change(ConfigMap, undefined, ownedBy("x", { controller: false })),
    await change(ConfigMap, undefined, ownedBy("x", { apiVersion: "other.example.com/v1" })),
    await change(ConfigMap, ownedBy("x", { apiVersion: "test.example.com/v2" }), undefined),
  ]).toEqual([["n/x owned", "n/y owned"], [], [], ["n/x owned"]]);
});

test("triggerOn filters modifications, and never hides a creation or a deletion", async () => {
  const { change } = routing({ triggerOn: ["generation"] });
  expect([
    await change(Widget, undefined, {}),
    await change(Widget, {}, { labels: { a: "b" } }),
    await change(Widget, {}, { generation: 2 }),
    await change(Widget, {}, { deletionTimestamp: "2030-01-01T00:00:00Z" }),
    await change(Widget, {}, undefined),
  ]).toEqual([["n/a added"], [], ["n/a modified"], ["n/a modified"], ["n/a modified"]]);
});

test("a watched object runs the keys that it maps to before and after, and a read one its readers", async () => {
  const keys = ({ metadata }) => [{ namespace: "n", name: metadata.labels.for }];
  const { change, tracker } = routing({ watches: [{ kind: Pod, keys }], reads: [Secret] });
  tracker.track({ key: "n/reader" }, { kind: Secret, key: "n/a" });
  expect([
    await change(Pod, { labels: { for: "x" } }, { labels: { for: "y" } }),
    await change(Secret, undefined, {}),
    await change(Secret, undefined, { name: "other" }),
  ]).toEqual([["n/x watched", "n/y watched"], ["n/reader read"], []]);
});

test("a user's function that throws is logged, and a broken triggerOn hides nothing", async () => {
  const broken = () => expect.unreachable();
  const { change, logs } = routing({ triggerOn: broken, watches: [{ kind: Pod, keys: broken }] });
  expect([await change(Widget, {}, {}), await change(Pod, {}, {})]).toEqual([["n/a modified"], []]);
  expect(logs.problems().map(({ msg }) => msg)).toEqual([
    "The function triggerOn failed",
    "The function keys failed",
  ]);
});

test("with abortOnChange a new spec aborts the run in progress, and a new label does not", async () => {
  const signals = [];
  const { change, clock } = routing(
    { abortOnChange: true },
    async (_record, { aborting: { signal } }) => {
      signals.push(signal);
      await sleep(100, { clock, signal });
    },
  );
  await change(Widget, undefined, {});
  await change(Widget, {}, { labels: { a: "b" } });
  expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
  await change(Widget, {}, { generation: 2 });
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
});
