import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { toCrd } from "keelson";
import { CustomResourceDefinition } from "keelson/kinds";
import { withContender } from "./contender.js";
import { partKinds } from "./contenders/parts.js";
import { createWidgets } from "./operator-workload.js";
import { countWrites } from "./server-metrics.js";
import { freshNamespace, inRoundOrder, inTurn, type Setting } from "./setting.js";

export async function installParts({ client }: Setting): Promise<void> {
  for (const kind of partKinds)
    await client.create(CustomResourceDefinition, toCrd(kind) as object);
  // The server holds each create for 2 s during a CRD's first 5 s.
  await sleep(6_000);
  for (const kind of partKinds) await client.list(kind);
}

/** The same children of twenty kinds, declared and then through `anyKind`. Last comes one owner with the longest list. */
export async function measureBundles(setting: Setting): Promise<void> {
  const { sizes, round } = setting;
  const shape = { owners: sizes.bundles, each: 50 };
  const both = ["declared", "anyKind"].map((children) => ({ title: children, children, ...shape }));
  const longest = {
    title: "one long list",
    children: "anyKind",
    owners: 1,
    each: sizes.bundles * 100,
  };
  for (const each of [...inRoundOrder(round, both), longest]) {
    for (const [name, program] of inTurn(setting, { contender: "bundles" }))
      await measure(setting, { ...each, name, program });
  }
}

async function measure(
  setting: Setting,
  job: {
    title: string;
    children: string;
    owners: number;
    each: number;
    name: string;
    program: string[];
  },
): Promise<void> {
  const { client, kubeconfig, sizes, record } = setting;
  const { title, children, owners, each, name, program } = job;
  const namespace = await freshNamespace(client);
  await createWidgets({ ...setting, sizes: { ...sizes, widgets: owners } }, namespace);
  const env = {
    KUBECONFIG: kubeconfig,
    NAMESPACE: namespace,
    COUNT: owners,
    EACH: each,
    CHILDREN: children,
  };
  const resources = String.raw`part\d+s|controllerrevisions|events|widgets`;
  for (const work of ["first start", "restart"]) {
    const writesBefore = await countWrites(setting, resources);
    await withContender({ program, env }, async (contender) => {
      await contender.until("converged");
      // The watch events of its last writes are part of the work.
      await sleep(1_000);
      record(`Bundles (${title}), ${work}: CPU, ms`, name, contender.usage().cpuMs);
      record(`Bundles (${title}), ${work}: peak RSS, MiB`, name, contender.usage().peakMiB);
    });
    record(
      `Bundles (${title}), ${work}: writes`,
      name,
      (await countWrites(setting, resources)) - writesBefore,
    );
  }
  const lists = await Promise.all(
    partKinds.map((kind) => client.list(kind, { namespace, metadataOnly: true })),
  );
  assert.equal(lists.flat().length, owners * each, title);
}
