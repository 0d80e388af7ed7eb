import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { controlled } from "../../support/controlled.ts";
import { health, probe } from "../../support/probe.ts";
import { eventually, isResumed, isStreamingList, test } from "../../support/world.ts";

test.concurrent(
  "an outage costs readiness and not liveness; a stuck worker costs liveness",
  async ({ w }) => {
    const release = deferred();
    const { operator } = controlled(
      w,
      { timeoutMs: 20, reconcile: () => release.promise },
      { health: { ...health, staleAfterMs: 100, stuckAfterMs: 100 } },
    );
    const expectProbes = (ready, live) =>
      eventually(async () =>
        expect([await probe(operator, "/readyz"), await probe(operator, "/healthz")]).toEqual([
          expect.stringMatching(ready),
          expect.stringMatching(live),
        ]),
      );
    await expectProbes(/^200/, /^200/);
    const restore = w.proxy.inject({}, { type: "answer", code: 503 });
    w.proxy.cut();
    await expectProbes(/^503 .*widgets.* stale/, /^200/);
    restore();
    await w.widget("a");
    await expectProbes(/^200/, /^503 \[-\]workers\/widget failed/);
    release.resolve();
    await expectProbes(/^200/, /^200/);
  },
);

const errorEvent = {
  type: "ERROR",
  object: { kind: "Status", code: 500, reason: "InternalError" },
};

test.concurrent.for([
  ["as the HTTP status", { code: 400 }],
  // That is how a server with an old etcd refuses it.
  ["inside the stream", { code: 200, body: `${JSON.stringify(errorEvent)}\n` }],
])(
  "after a streaming list was refused %s, it is ready only once the watch is open",
  async ([, refusal], { w }) => {
    w.proxy.inject(isStreamingList, { type: "answer", ...refusal });
    const lift = w.proxy.inject(isResumed, { type: "hold" });
    await w.widget("a");
    const { operator, runs } = controlled(w);
    await eventually(() => expect([runs.length, w.proxy.open(isResumed).length]).toEqual([1, 1]));
    expect(operator.inspect()).toMatchObject({ isReady: false, caches: [{ state: "syncing" }] });
    lift();
    await eventually(() => expect(operator.inspect().isReady).toBe(true));
  },
);

test.concurrent(
  "a cache goes stale although the operator and its client have different clocks",
  async ({ w }) => {
    const { operator } = controlled(
      w,
      {},
      { clock: new ManualClock(), health: { ...health, staleAfterMs: 100 } },
    );
    const states = () => operator.inspect().caches.map(({ state }) => state);
    await eventually(() => expect(states()).toEqual(["synced"]));
    w.proxy.inject({}, { type: "answer", code: 503 });
    w.proxy.cut();
    await eventually(() => expect(states()).toEqual(["stale"]));
  },
);
