import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { Cancellation } from "../../../src/base/cancellation.ts";
import { parseFilter } from "../../../src/cache/selection.ts";
import { Registry } from "../../../src/lifecycle/registry.ts";
import { Reads } from "../../../src/reads/reads.ts";
import { SourceSet } from "../../../src/reads/source-set.ts";
import { declareSource } from "../../../src/reads/source.ts";
import { scriptedOperator } from "../../support/scripted-server.ts";

test("a cache starts when it is first acquired, serves reads, and ends when its last holder releases it", async () => {
  const { cluster, clock, server, logs, stop } = await scriptedOperator(() => {});
  const caches = new Registry();
  const sources = new SourceSet(cluster, { user: "test", logger: logs.logger, caches });
  const target = { cluster, client: cluster.client, sources };
  const reads = new Reads(target, {
    home: { kind: "Pod", namespace: "default" },
    aborting: new Cancellation(),
  });
  const declared = declareSource(ConfigMap, { role: "reads", parent: parseFilter({}) });
  const held = () => [server.watches.size, caches.all().length];
  server.put("a", { b: "c" });
  sources.start();

  const holders = [sources.acquire(declared), sources.acquire(declared)];
  expect(sources.isUsable).toBe(false);
  await clock.advance(0);
  expect([sources.isUsable, held()]).toEqual([true, [1, 1]]);
  expect(await reads.get(ConfigMap, { name: "a" })).toMatchObject({ data: { b: "c" } });
  await expect(reads.list(ConfigMap, { owned: true })).rejects.toThrow(/no option "owned"/);

  holders[0].release();
  holders[0].release();
  await clock.advance(0);
  expect(held()).toEqual([1, 1]);
  holders[1].release();
  await clock.advance(0);
  expect(held()).toEqual([0, 0]);
  await expect(reads.get(ConfigMap, { name: "a" })).rejects.toThrow(/not declared/);
  await stop();
});
