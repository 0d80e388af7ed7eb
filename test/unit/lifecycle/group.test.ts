import fc from "fast-check";
import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { aborted, sleep } from "../../../src/base/waiting.ts";
import { ServiceGroup } from "../../../src/lifecycle/group.ts";
import { Registry } from "../../../src/lifecycle/registry.ts";
import { stages } from "../../../src/lifecycle/service.ts";
import { captureLogs } from "../../support/logs.ts";
import { check } from "../../support/property.ts";

function groupOnManualClock() {
  const clock = new ManualClock();
  const logs = captureLogs();
  const failures = [];
  const order = [];
  const shared = { clock, logger: logs.logger, shutdownTimeoutMs: 5_000, cluster: "home" };
  const group = new ServiceGroup(shared, { onFailure: (error) => failures.push(error.message) });
  /** Its name begins with its stage. */
  const service = (name, more = () => ({})) => ({
    stage: name.replace(/-.*/, ""),
    create: (host) => ({
      start: () => void order.push(`start ${name}`),
      stop: () => void order.push(`stop ${name}`),
      checks: () => [{ name }],
      inspect: () => `${name} in ${host.cluster}`,
      ...more(host),
    }),
  });
  return { group, service, clock, logs, failures, order };
}

test("a service that is added to a running group starts at once, and is removed alone", async () => {
  const { group, service, order } = groupOnManualClock();
  const hosts = {};
  const noting = (name) => service(name, (host) => void (hosts[name] = host));
  group.add(noting("caches-kept"));
  await group.start();
  const remove = group.add(noting("caches-late"));
  expect(group.inspect()).toEqual(["caches-kept in home", "caches-late in home"]);
  await remove();
  await remove();
  expect(order).toEqual(["start caches-kept", "start caches-late", "stop caches-late"]);
  expect(group.checks("readiness")).toEqual([{ name: "caches-kept" }]);
  expect([hosts["caches-kept"].stopping.aborted, hosts["caches-late"].halted.aborted]).toEqual([
    false,
    true,
  ]);
});

test("a service that is removed gets the deadline, and what fails after that is no failure", async () => {
  const { group, service, clock, logs, failures } = groupOnManualClock();
  const registry = new Registry();
  const remove = group.add(
    service("replica", ({ halted, fail, untilStop }) => {
      untilStop(registry.add("announced"));
      return { stop: () => aborted(halted).then(() => fail(new Error("aborted"))) };
    }),
  );
  await group.start();
  const removed = remove();
  await clock.advance(4_999);
  expect(registry.all()).toEqual(["announced"]);
  await clock.advance(1);
  await removed;
  expect([registry.all(), failures, group.stopping.aborted]).toEqual([[], [], false]);
  expect(logs.matching(/still running after 5000 ms/)).toHaveLength(1);
});

test("a child group has its own stages and overrides, reports through its parent, and is halted alone", async () => {
  const { group, service, order } = groupOnManualClock();
  const stops = [];
  group.add(service("servers"));
  await group.start();
  const child = group.child({ cluster: "edge" });
  child.add(service("leader"));
  child.add(service("caches", () => ({ stop: (stop) => void stops.push(stop) })));
  await child.start();
  expect(group.inspect()).toEqual(["servers in home", "leader in edge", "caches in edge"]);
  child.halt(new Error("lost"));
  await child.stop();
  expect(order).toEqual(["start servers", "start caches", "start leader", "stop leader"]);
  expect(stops).toMatchObject([{ isRemoved: true }]);
  expect([group.inspect(), group.stopping.aborted]).toEqual([["servers in home"], false]);
  expect(() => child.add(service("leader"))).toThrow(/stop has begun/);
});

test("a group's stop lets its children's work end before its own", async () => {
  const { group, service, clock, order } = groupOnManualClock();
  const slowly = () => ({
    stop: () => sleep(100, { clock }).then(() => order.push("child has ended")),
  });
  for (const name of ["servers", "replica"]) group.add(service(name));
  await group.start();
  const child = group.child();
  child.add(service("leader", slowly));
  child.add(service("servers-of-child"));
  await child.start();
  order.length = 0;
  const stopped = group.stop();
  await clock.advance(100);
  await stopped;
  expect(order).toEqual([
    "child has ended",
    "stop replica",
    "stop servers-of-child",
    "stop servers",
  ]);
});

test("a failure in a child group reaches the root", async () => {
  const { group, service, failures } = groupOnManualClock();
  const child = group.child().child();
  child.add(service("leader", () => ({ start: () => Promise.reject(new Error("broke")) })));
  await child.start();
  expect(failures).toEqual(["broke"]);
});

test("however services and groups come and go, each is stopped exactly once, and after its start", () => {
  const step = fc.record({
    action: fc.constantFrom("add", "add", "remove", "child", "start", "stop", "halt", "wait"),
    index: fc.nat(20),
    stage: fc.constantFrom(...stages),
  });
  return check(
    fc.asyncProperty(fc.array(step, { maxLength: 40, size: "max" }), async (steps) => {
      const { group: root, clock, failures } = groupOnManualClock();
      const groups = [root];
      const removers = [];
      const lives = [];
      const add = (group, stage) => {
        const life = [];
        const pause = (what) => () => {
          life.push(what);
          return sleep(10, { clock }).then(() => life.push("done"));
        };
        removers.push(
          group.add({ stage, create: () => ({ start: pause("start"), stop: pause("stop") }) }),
        );
        lives.push(life);
      };
      for (const { action, index, stage } of steps) {
        const group = groups[index % groups.length];
        if (action === "add" && !group.stopping.aborted) add(group, stage);
        if (action === "remove") void removers[index % removers.length]?.();
        if (action === "child") groups.push(group.child());
        if (action === "halt") group.halt(new Error("halted"));
        if (action === "start" || action === "stop") void group[action]();
        if (action === "wait") await clock.advance(index);
      }
      void root.stop();
      await clock.advance(60_000);
      for (const life of lives) expect(life.join(" ")).toMatch(/^(start done )?stop done$/);
      expect([failures, clock.pendingTimers]).toEqual([[], 0]);
    }),
  );
});
