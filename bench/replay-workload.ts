import { setTimeout as sleep } from "node:timers/promises";
import { Pod } from "keelson/kinds";
import { withContender } from "./contender.js";
import { Widget } from "./contenders/widget.js";
import { listedNamespace, recordStart } from "./pod-workloads.js";
import { withReplay } from "./replay-server.js";
import { inTurn, type Setting } from "./setting.js";

/** The Pod workloads at other sizes, up to more than etcd can hold here. */
export async function measureGrowth(setting: Setting): Promise<void> {
  const pods = await setting.client.list(Pod);
  const replay = { ...setting, kubeconfig: `${setting.kubeconfig}.replay` };
  for (const factor of [0.1, 1, 10]) {
    await replayController(replay, { pods, factor });
    await replayLister(replay, { pods, factor });
  }
}

/** The Pod controller for an hour, while a fiftieth of its Pods change in each second. */
export async function measureSteady(setting: Setting): Promise<void> {
  const { client, sizes, record } = setting;
  const pods = await client.list(Pod);
  const kubeconfig = `${setting.kubeconfig}.replay`;
  const env = { KUBECONFIG: kubeconfig, COUNT: pods.length, TARGET: -1 };
  const resources = { pods: { count: pods.length, objectAt: copiesOf(pods, 1) } };
  const count = Math.ceil(pods.length / 50);
  await withReplay({ kubeconfig, resources }, async (modify) => {
    for (const [name, program] of inTurn(setting, { contender: "pods" })) {
      await withContender({ program, env }, async (contender) => {
        await contender.until("converged");
        let step = 0;
        for (let sixth = 1; sixth <= 6; sixth++) {
          const endsAt = performance.now() + sizes.steadyMs / 6;
          let mostMiB = 0;
          while (performance.now() < endsAt) {
            const first = (step * count) % (pods.length - count);
            const copyAt = copiesOf(pods, 2 + step++);
            await modify("pods", { count, objectAt: (index) => copyAt(first + index) });
            await sleep(1_000);
            mostMiB = Math.max(mostMiB, contender.usage().rssMiB);
          }
          record(`Steady changes: highest RSS in sixth ${sixth}, MiB`, name, mostMiB);
        }
      });
    }
  });
}

interface Growth {
  readonly pods: readonly Pod[];
  readonly factor: number;
}

/** The real Pods over and over, under new names. Their value is also their resourceVersion. */
function copiesOf(pods: readonly Pod[], value: number): (index: number) => string {
  return (index) => {
    const pod = pods[index % pods.length]!;
    const { name, uid, annotations } = pod.metadata;
    const metadata = {
      ...pod.metadata,
      name: `r${index}-${name}`,
      uid: index.toString(16).padStart(8, "0") + uid.slice(8),
      resourceVersion: String(value),
      annotations: { ...annotations, value: String(value) },
    };
    return JSON.stringify({ ...pod, metadata });
  };
}

async function replayController(setting: Setting, { pods, factor }: Growth): Promise<void> {
  const { kubeconfig, sizes, record } = setting;
  const count = Math.ceil(sizes.pods * factor);
  const work = `Replay of ${count} Pods`;
  const env = { KUBECONFIG: kubeconfig, COUNT: count, TARGET: 2 * count };
  const resources = { pods: { count, objectAt: copiesOf(pods, 1) } };
  await withReplay({ kubeconfig, resources }, async (modify) => {
    for (const [name, program] of inTurn(setting, { contender: "pods" })) {
      await withContender({ program, env }, async (contender) => {
        await recordStart(setting, { work, name, contender });
        const before = contender.usage().cpuMs;
        await modify("pods", { count, objectAt: copiesOf(pods, 2) });
        await contender.until("updated");
        const { cpuMs, peakMiB } = contender.usage();
        record(`${work}: CPU for a change, us`, name, ((cpuMs - before) * 1_000) / count);
        record(`${work}: peak RSS with changes, MiB`, name, peakMiB);
        if (factor <= 1) return;

        const deleted = count - sizes.pods;
        await modify("pods", { type: "DELETED", count: deleted, objectAt: copiesOf(pods, 3) });
        await sleep(sizes.restMs);
        record(`${work}: RSS after most are deleted, MiB`, name, contender.usage().rssMiB);
      });
    }
  });
}

async function replayLister(setting: Setting, { pods, factor }: Growth): Promise<void> {
  const { client, kubeconfig, sizes } = setting;
  const count = Math.ceil(sizes.listedPods * factor);
  const listed = pods.filter(({ metadata }) => metadata.namespace === listedNamespace);
  const widgets = await client.list(Widget, { namespace: listedNamespace });
  const env = {
    KUBECONFIG: kubeconfig,
    NAMESPACE: listedNamespace,
    COUNT: widgets.length,
    TARGET: count,
  };
  const resources = {
    pods: { count, objectAt: copiesOf(listed, 1) },
    widgets: { count: widgets.length, objectAt: (index: number) => JSON.stringify(widgets[index]) },
  };
  await withReplay({ kubeconfig, resources }, async () => {
    for (const [name, program] of inTurn(setting, { contender: "lister" })) {
      await withContender({ program, env }, async (contender) => {
        await recordStart(setting, { work: `Replay of runs that list ${count}`, name, contender });
      });
    }
  });
}
