import { createOperator, RetryableError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { setTimeout as sleep } from "node:timers/promises";
import { ownWorld } from "../../support/own-plane.ts";
import { uniqueResource } from "../../support/widget.ts";

let w;
beforeAll(async () => {
  w = await ownWorld();
});
afterAll(() => w.end());

async function run(declare, options = {}) {
  const Thing = uniqueResource();
  const operator = createOperator({
    name: "kit",
    logger: w.logs.logger,
    kubeconfig: "/nonexistent",
    ...options,
  });
  declare(operator, Thing);
  const running = await w.control.run(operator);
  return {
    ...running,
    Thing,
    create: (name) => w.admin.create(Thing, { metadata: w.key(name), spec: {} }),
  };
}

test.concurrent(
  "settled waits for a chain of controllers, a slow monitor and a near requeue, and not for a far one",
  async () => {
    const done = [];
    const { create, settled } = await run(
      (operator, Thing) => {
        operator.controller(Thing, {
          owns: [Secret],
          async reconcile({ metadata: { name } }, ctx) {
            if (name === "waits") throw new RetryableError("later", { retryAfterMs: 60_000 });
            if (ctx.triggers[0].type === "added") return { requeueAfterMs: 30 };
            await ctx.apply(Secret, { metadata: { name, labels: { chain: "1" } } });
            return { requeueAfterMs: 60_000 };
          },
        });
        operator.monitor(Secret, {
          labels: { chain: "1" },
          onUpdate: async ({ item }) => {
            if (item) done.push(await sleep(20, item.ref.name));
          },
        });
      },
      { leaderElection: true },
    );
    await create("waits");
    await settled();
    for (let index = 0; index < 15; index++) {
      await create(`a${index}`);
      await settled();
      expect(done.at(-1)).toBe(`a${index}`);
    }
  },
);

test.concurrent(
  "a key that only polls is settled, and one that lacks a right rejects with its error and trigger",
  async () => {
    const { create, settled } = await run((operator, Thing) =>
      operator.controller(Thing, {
        reconcile: async ({ metadata }, ctx) => {
          if (metadata.name === "denied") await ctx.client.list(ConfigMap);
          return { requeueAfterMs: 50 };
        },
      }),
    );
    await create("polls");
    await settled();
    await create("denied");
    await expect(settled({ timeoutMs: 1_500 })).rejects.toThrow(
      /thing \S+\/denied is \w+\n +triggers: retry\n +error: .*cannot list resource "configmaps"/,
    );
  },
);

test.concurrent("run rejects with the reason why an operator cannot start", async () => {
  await expect(
    run((operator) => operator.settings({ name: "absent", parse: (data) => data })),
  ).rejects.toThrow("are missing");
});

test.concurrent(
  "under a manual clock, settled does not wait for a run that is not due",
  async () => {
    const clock = new ManualClock();
    let runs = 0;
    const reconcile = () => {
      runs += 1;
      return { requeueAfterMs: 1_000 };
    };
    const { create, settled } = await run(
      (operator, Thing) => operator.controller(Thing, { reconcile }),
      { clock },
    );
    await create("a");
    await settled();
    expect(runs).toBe(1);
    await clock.advance(1_200);
    await settled();
    expect(runs).toBe(2);
  },
);
