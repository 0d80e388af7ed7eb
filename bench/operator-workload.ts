import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap, Event } from "keelson/kinds";
import { withContender } from "./contender.js";
import { Widget } from "./contenders/widget.js";
import { bothPeers, goPeer } from "./programs.js";
import { countWrites, serverCpuMs } from "./server-metrics.js";
import { freshNamespace, inParallel, inTurn, type Setting } from "./setting.js";

const operators = { contender: "operator", peers: bothPeers("operator") };

export async function measureIdle(setting: Setting): Promise<void> {
  const env = { KUBECONFIG: setting.kubeconfig, NAMESPACE: "default", COUNT: 1 };
  for (const [name, program] of inTurn(setting, operators)) {
    await withContender({ program, env }, async (contender) => {
      await contender.until("ready");
      await sleep(2_000);
      setting.record("Idle operator: RSS, MiB", name, contender.usage().rssMiB);
    });
  }
}

export async function createWidgets({ client, sizes }: Setting, namespace: string): Promise<void> {
  await inParallel(sizes.widgets, (index) =>
    client.create(Widget, {
      metadata: { namespace, name: `widget-${index}` },
      spec: { text: `text ${index}` },
    }),
  );
}

/** An operator's first start on new objects, and then its restart with nothing to do. */
export async function measureOperators(setting: Setting): Promise<void> {
  const { client, kubeconfig, sizes, record } = setting;
  for (const [name, program] of inTurn(setting, operators)) {
    const namespace = await freshNamespace(client);
    await createWidgets(setting, namespace);
    const env = { KUBECONFIG: kubeconfig, NAMESPACE: namespace, COUNT: sizes.widgets };
    for (const work of ["First start", "Restart"]) {
      const writesBefore = await countWrites(setting);
      const serverBefore = await serverCpuMs(setting);
      const startedAt = performance.now();
      await withContender({ program, env }, async (contender) => {
        await contender.until("converged");
        record(`${work}: time, ms`, name, performance.now() - startedAt);
        record(
          `${work}: the API server's CPU, ms`,
          name,
          (await serverCpuMs(setting)) - serverBefore,
        );
        while (!(await hasSettled(setting, namespace)))
          assert(performance.now() - startedAt < 600_000, name);
        record(`${work}: CPU, ms`, name, contender.usage().cpuMs);
        record(`${work}: peak RSS, MiB`, name, contender.usage().peakMiB);
      });
      record(`${work}: writes`, name, (await countWrites(setting)) - writesBefore);
    }
  }
}

/** Whether each Widget has the right child, the right status and an Event. */
export async function hasSettled({ client, sizes }: Setting, namespace: string): Promise<boolean> {
  await sleep(500);
  const children = new Map(
    (await client.list(ConfigMap, { namespace })).map((map) => [map.metadata.name, map]),
  );
  const subjects = new Set(
    (await client.list(Event, { namespace })).map((event) => event.involvedObject.name),
  );
  const settled = (await client.list(Widget, { namespace })).filter(
    ({ metadata, spec, status }) => {
      const child = children.get(metadata.name);
      const isOwned = child?.metadata.ownerReferences?.[0]?.uid === metadata.uid;
      return (
        isOwned &&
        child?.data?.text === spec.text &&
        status?.text === spec.text &&
        subjects.has(metadata.name)
      );
    },
  );
  return settled.length === sizes.widgets;
}

export async function measureEvents(setting: Setting): Promise<void> {
  const { client, kubeconfig, sizes, record } = setting;
  const programs = inTurn(setting, { contender: "events", peers: goPeer("events") });
  for (const [name, program] of programs) {
    const namespace = await freshNamespace(client);
    const env = { KUBECONFIG: kubeconfig, NAMESPACE: namespace, COUNT: sizes.events };
    await withContender({ program, env }, async (contender) => {
      await contender.until("ready");
      const before = contender.usage().cpuMs;
      await contender.ask("start", "done");
      const microseconds = ((contender.usage().cpuMs - before) * 1_000) / sizes.events;
      record("Events: CPU for each, us", name, microseconds);
    });
    const stored = await client.list(Event, { namespace, metadataOnly: true });
    assert.equal(stored.length, sizes.events, name);
  }
}
