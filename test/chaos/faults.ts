import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap, Lease } from "keelson/kinds";
import { compact } from "../support/etcd.ts";
import { Widget } from "../support/widget.ts";
import { namespace, until } from "./until.ts";

/**
 * The garbage collector orphans only the children that its own cache has, and later deletes any
 * other. After a restart of the API server that cache lags, so this waits until it has collected a
 * ConfigMap that is newer than the children.
 */
async function untilCollectorHasCaughtUp(client) {
  const ownerReferences = [
    { apiVersion: "v1", kind: "ConfigMap", name: "missing", uid: "missing" },
  ];
  const { metadata } = await client.create(ConfigMap, {
    metadata: { namespace, generateName: "canary-", ownerReferences },
    data: { text: "" },
  });
  await until(
    "the garbage collector does not work",
    async () => !(await client.get(ConfigMap, metadata)),
  );
}

export function faultsOf({
  plane,
  servers,
  proxy,
  replicas,
  random,
  journal,
  admission,
  orphans,
  escaped,
}) {
  const { count } = journal;
  const during = async (lift, ms) => {
    await sleep(ms);
    return lift();
  };
  const leader = async () => {
    const holder = (await plane.client.get(Lease, { namespace, name: "chaos" }))?.spec
      .holderIdentity;
    return replicas.find(({ child }) => holder === `replica-${child.pid}`);
  };
  async function pause({ child }) {
    child.send("pause");
    await sleep(6_000);
    // It stops itself in its next run. If that has not come yet, the pause is called off.
    child.send("resume");
    child.kill("SIGCONT");
    await sleep(200);
    child.kill("SIGCONT");
  }
  return {
    cut: () => proxy.cut(),
    freeze: () => during(proxy.freeze(), random(6_000)),
    relist: () => during(proxy.freeze({ verb: "watch" }), 1_000).then(() => proxy.forceRelist()),
    "miss changes": async () => {
      proxy.freeze({ verb: "watch" });
      await sleep(1_000);
      return proxy.forceRelist();
    },
    "delay watches": () => {
      const lift = proxy.inject({ verb: "watch" }, { type: "delay", delayMs: random(1_500) });
      proxy.cut({ verb: "watch" });
      return during(lift, 2_000);
    },
    "lose replies": () =>
      during(
        proxy.inject(({ verb }) => verb !== "watch", { type: "lose-reply", times: 10 }),
        1_000,
      ),
    compact: () => compact(servers),
    "restart the API server": () => plane.restartApiServer(),
    async "pause the leader"() {
      const before = count("paused");
      for (let tries = 0; count("paused") === before; tries++) {
        assert(tries < 15, "no leader runs anything");
        await pause((await leader()) ?? replicas[0]);
      }
    },
    // The first replica lives through the whole run, which is what would show a leak. So if it
    // leads, it is paused until another has taken over.
    async "kill the leader"() {
      let victim = await leader();
      for (let tries = 0; !victim || victim === replicas[0]; tries++) {
        assert(tries < 15, "the standby does not take over");
        await pause(replicas[0]);
        victim = await leader();
      }
      journal.add(`lost killed ${Date.now()}`);
      victim.child.kill("SIGKILL");
    },
    // The operator adds its finalizer while the webhook holds the DELETE, which then ignores it.
    async "slow admission"() {
      admission.delayMs = 500 + random(2_000);
      const lostBefore = count("lost");
      const lift = proxy.inject({ verb: "patch", resource: "widgets" }, { type: "hold" });
      admission.onHold = (name) => name === "slow2" && lift();
      const uids = await Promise.all(
        [0, 1, 2].map(async (index) => {
          const metadata = { namespace, name: `slow${index}` };
          const created = await plane.client.apply(Widget, {
            metadata,
            spec: { size: 0, text: "slow" },
          });
          await plane.client.delete(Widget, metadata);
          return created.metadata.uid;
        }),
      );
      admission.delayMs = 0;
      lift();
      const isOwed = (uid) =>
        escaped.has(uid) && count(`reconciled ${uid}`) > 0 && count(`cleaned ${uid}`) === 0;
      await sleep(500);
      await until(
        "an object that escaped its finalizer was not cleaned up",
        () => count("lost") > lostBefore || !uids.some(isOwed),
      );
    },
    // The owner changes as it is deleted, so that a run meets the garbage collector.
    async "orphaning delete"() {
      const key = { namespace, name: `orphan${orphans.length}` };
      const children = [0, 1].map((index) => `${key.name}-${index}`);
      await plane.client.apply(Widget, { metadata: key, spec: { size: 2, text: "first" } });
      await until("the owner got no children", () =>
        plane.client.get(ConfigMap, { namespace, name: children[1] }),
      );
      await untilCollectorHasCaughtUp(plane.client);
      const lift = proxy.inject({ verb: "patch", resource: "configmaps" }, { type: "hold" });
      await plane.client.patch(Widget, key, { merge: { spec: { text: "second" } } });
      await sleep(random(200));
      await plane.client.delete(Widget, key, { propagationPolicy: "Orphan" });
      orphans.push(...children);
      await during(lift, random(1_500));
    },
  };
}
