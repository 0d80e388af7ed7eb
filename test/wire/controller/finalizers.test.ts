import { ConfigMap, Namespace } from "keelson/kinds";
import { expect } from "vitest";
import { controlled } from "../../support/controlled.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const name = "example.com/ours";
const noting = (cleaned) => ({ name, cleanUp: ({ metadata }) => void cleaned.push(metadata.name) });

test.concurrent(
  "it is stored before the first run; deleted while the operator is down, the object stays until clean-up succeeds",
  async ({ w }) => {
    await w.widget("a");
    const first = controlled(w, { finalizer: noting([]) });
    await w.settled(first.operator);
    expect(first.runs).toMatchObject([{ finalizers: [name] }]);
    await first.stop();
    await w.admin.delete(Widget, w.key("a"));

    const heldAtEachAttempt = [];
    const cleanUp = async () => {
      if (heldAtEachAttempt.push((await first.stored("a")).metadata.finalizers) < 3)
        throw new Error("not yet");
    };
    const { runs, stored } = controlled(w, { finalizer: { name, cleanUp } });
    await eventually(async () => expect(await stored("a")).toBeUndefined());
    expect([heldAtEachAttempt, runs]).toEqual([[[name], [name], [name]], []]);
  },
);

test.concurrent("other controllers' finalizers are neither lost nor restored", async ({ w }) => {
  await w.widget("a", {}, { finalizers: ["example.com/leaves"] });
  const release = w.proxy.inject({ verb: "patch" }, { type: "hold" });
  const cleanUp = async () => {
    await w.edit(Widget, "a", { metadata: { finalizers: ["example.com/stays", name] } });
  };
  const { stored } = controlled(w, { finalizer: { name, cleanUp } });
  await eventually(() => expect(w.proxy.open({ verb: "patch" })).toHaveLength(1));
  await w.edit(Widget, "a", {
    metadata: { finalizers: ["example.com/leaves", "example.com/stays"] },
  });
  release();
  await eventually(async () =>
    expect((await stored("a")).metadata.finalizers).toEqual([
      "example.com/leaves",
      "example.com/stays",
      name,
    ]),
  );
  await w.admin.delete(Widget, w.key("a"));
  await eventually(async () =>
    expect((await stored("a")).metadata.finalizers).toEqual(["example.com/stays"]),
  );
});

test.concurrent(
  "leaving the scope releases it without a clean-up, also while down; another scope's is left alone",
  async ({ w }) => {
    const cleaned = [];
    for (const [each, shard] of [
      ["live", "a"],
      ["down", "a"],
      ["theirs", "b"],
    ])
      await w.widget(each, {}, { labels: { shard } });
    await w.widget("unstamped", {}, { finalizers: [name] });
    const start = (shard) => controlled(w, { labels: { shard }, finalizer: noting(cleaned) });
    const ours = start("a");
    const theirs = start("b");
    await eventually(() => expect([ours.runs.length, theirs.runs.length]).toEqual([2, 1]));
    await theirs.stop();
    const expectReleased = (each) =>
      eventually(async () =>
        expect((await ours.stored(each)).metadata).not.toHaveProperty("finalizers"),
      );

    await w.edit(Widget, "live", { metadata: { labels: null, annotations: null } });
    await expectReleased("live");
    await ours.stop();
    await w.edit(Widget, "down", { metadata: { labels: null } });
    start("a");
    await expectReleased("down");
    await eventually(async () =>
      expect(await w.events({ reason: "FinalizerReleased" })).toHaveLength(2),
    );
    expect([
      cleaned,
      (await ours.stored("theirs")).metadata.finalizers,
      (await ours.stored("down")).metadata.annotations,
    ]).toEqual([[], [name], undefined]);
    expect(w.logs.matching(/from another scope/).at(-1).keys).toEqual([
      `${w.ns}/theirs`,
      `${w.ns}/unstamped`,
    ]);
  },
);

test.concurrent(
  "a namespace that is toggled in and out strands no finalizer and leaves no watch",
  async ({ w }) => {
    await w.widget("a");
    const label = (value) =>
      w.admin.patch(
        Namespace,
        { name: w.ns },
        { merge: { metadata: { labels: { [w.ns]: value } } } },
      );
    const { stored, runs } = controlled(
      w,
      { namespaceLabels: w.ns, reads: [ConfigMap], finalizer: noting([]) },
      { namespaces: undefined },
    );
    await label("in");
    await eventually(() => expect(runs).toHaveLength(1));
    for (let toggle = 0; toggle <= 20; toggle++) await label(toggle % 2 ? "in" : null);
    await eventually(async () =>
      expect([
        (await stored("a")).metadata.finalizers,
        w.proxy.open().map(({ resource }) => resource),
      ]).toEqual([undefined, ["namespaces"]]),
    );
  },
);

test.concurrent(
  "when a selected namespace is deleted, clean-up runs, it goes, and only then its watch stops",
  async ({ w }) => {
    await w.admin.patch(
      Namespace,
      { name: w.ns },
      { merge: { metadata: { labels: { [w.ns]: "in" } } } },
    );
    await w.widget("a");
    const watchesDuringCleanUp = [];
    const cleanUp = () =>
      void watchesDuringCleanUp.push(w.proxy.open({ verb: "watch", resource: "widgets" }).length);
    const { operator } = controlled(
      w,
      { namespaceLabels: w.ns, finalizer: { name, cleanUp } },
      { namespaces: undefined },
    );
    await w.settled(operator);
    await w.admin.delete(Namespace, { name: w.ns });
    await eventually(
      async () =>
        expect([
          await w.admin.get(Namespace, { name: w.ns }),
          w.proxy.open({ resource: "widgets" }),
        ]).toEqual([undefined, []]),
      120_000,
    );
    expect(watchesDuringCleanUp).toEqual([1]);
  },
);

test.concurrent(
  "a new leader whose cache lags does not reconcile what the last one has cleaned up",
  async ({ w }) => {
    for (const each of ["gone", "stays"]) await w.widget(each);
    const options = { finalizer: noting([]) };
    const leaderElection = { retryPeriodMs: 200 };
    const direct = await w.open({ kubeconfig: w.kubeconfig() });
    const first = controlled(w, options, { leaderElection, client: direct });
    await eventually(() => expect(first.runs).toHaveLength(2));
    const second = controlled(w, options, { leaderElection });
    await eventually(() =>
      expect([second.operator.inspect().phase, w.proxy.open({ verb: "watch" }).length]).toEqual([
        "standby",
        1,
      ]),
    );
    w.proxy.freeze({ verb: "watch" });
    await w.admin.delete(Widget, w.key("gone"));
    await eventually(async () => expect(await first.stored("gone")).toBeUndefined());
    await first.stop();
    await eventually(() => {
      expect(second.runs).not.toEqual([]);
      expect(second.operator.inspect().controllers).toMatchObject([{ queueDepth: 0, running: [] }]);
    });
    expect(second.runs.map((run) => run.name)).toEqual(["stays"]);
  },
);
