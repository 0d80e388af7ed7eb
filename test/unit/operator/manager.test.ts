import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { sleep } from "../../../src/base/waiting.ts";
import { Manager } from "../../../src/operator/manager.ts";
import { captureLogs } from "../../support/logs.ts";

/** Services that take 10 ms to start and to stop, unless `more` has other ways for one. */
function managing(names, more = {}) {
  const clock = new ManualClock();
  const order = [];
  const stopping = new AbortController();
  const step = (what) => () => {
    order.push(`${clock.now()} ${what}`);
    return sleep(10, { clock });
  };
  const services = names.map((name) => ({
    stage: name.replace(/-.*/, ""),
    create: () => ({ start: step(`start ${name}`), stop: step(`stop ${name}`), ...more[name] }),
  }));
  const cluster = { closed: new AbortController().signal };
  const manager = new Manager(services, {
    options: {},
    clock,
    cluster,
    logger: captureLogs().logger,
    shutdownTimeoutMs: 30_000,
  });
  const ended = manager.run(stopping.signal).catch(String);
  return { manager, clock, order, ended, stop: () => stopping.abort() };
}

test("services start stage by stage; work stops together, and the rest one by one in reverse", async () => {
  const { clock, order, stop } = managing([
    "leader-a",
    "leader-b",
    "replica",
    "caches",
    "servers-a",
    "servers-b",
  ]);
  await clock.advance(100);
  stop();
  await clock.advance(100);
  expect(order.join(", ")).toBe(
    "0 start servers-a, 0 start servers-b, 10 start caches, 20 start replica, 30 start leader-a, 30 start leader-b, " +
      "100 stop leader-a, 100 stop leader-b, 110 stop replica, 120 stop caches, 130 stop servers-b, 140 stop servers-a",
  );
});

test("after a failed start no later stage starts, all is stopped, and the run rejects", async () => {
  const start = () => Promise.reject(new Error("broke"));
  const { clock, order, ended } = managing(["servers", "settings", "leader"], {
    settings: { start },
  });
  await clock.advance(100);
  expect([await ended, order.map((line) => line.replace(/^\d+ /, ""))]).toEqual([
    "Error: broke",
    ["start servers", "stop leader", "stop settings", "stop servers"],
  ]);
});

test("a service that fails to stop keeps no other from stopping, and the run rejects", async () => {
  const stop = () => Promise.reject(new Error("broke"));
  const running = managing(["servers", "replica", "leader"], { leader: { stop } });
  await running.clock.advance(100);
  running.stop();
  await running.clock.advance(100);
  expect([await running.ended, running.order.slice(3)]).toEqual([
    "Error: broke",
    ["100 stop replica", "110 stop servers"],
  ]);
});

test("a new service's checks and inspection appear beside the others'", async () => {
  const reporting = (name) => ({
    checks: (probe) =>
      probe === "readiness" ? [{ name, problem: name === "b" ? "broken" : undefined }] : [],
    inspect: () => ({ missingPermissions: [name] }),
  });
  const { manager, clock } = managing(["caches", "leader"], {
    caches: reporting("a"),
    leader: reporting("b"),
  });
  await clock.advance(100);
  expect(manager.inspect()).toMatchObject({
    phase: "running",
    isReady: false,
    readiness: [{ name: "started" }, { name: "a" }, { name: "b", problem: "broken" }],
    missingPermissions: ["a", "b"],
  });
});
