import { Pod } from "keelson/kinds";
import { expect } from "vitest";
import { podAt } from "../../bench/pods.ts";
import { test, times } from "../support/world.ts";
import { nodeIn, packaged, release, soon } from "./support/pods.ts";

const count = Number(process.env.E2E_PODS ?? 50_000);
const sourceFor = (namespace) => `import { createOperator } from "keelson";
import { Pod } from "keelson/kinds";
const operator = createOperator({ name: "pods", namespaces: ["${namespace}"] });
const seen = new Set();
operator.controller(Pod, {
  reconcile({ metadata, spec }, ctx) {
    if (spec.containers.length > 0) seen.add(metadata.uid);
    if (seen.size === ${count}) ctx.log.info("All Pods are reconciled");
  },
});
export default operator;`;

/** One of the benchmark's Pods, which no scheduler places and no collector deletes. */
function unplacedPod(namespace, index) {
  const { metadata, spec } = podAt(index, { listedPods: count });
  return {
    metadata: { ...metadata, namespace, ownerReferences: undefined },
    spec: { ...spec, nodeName: undefined, serviceAccountName: undefined, schedulerName: "none" },
  };
}

test(`a controller of ${count} Pods stays within the chart's memory limit`, async ({ w }) => {
  const { deploy, ready, leader, logOf } = await release(w, "pods");
  await deploy(await packaged(w, { source: sourceFor(w.ns) }), { replicas: 1 });
  async function expectWithinLimit(how) {
    await soon(async () =>
      expect(await logOf(await leader())).toContain("All Pods are reconciled"),
    );
    const [pod] = await ready(1);
    const peakKib = await nodeIn(
      w,
      pod,
      String.raw`/VmHWM:\s+(\d+)/.exec(fs.readFileSync("/proc/1/status"))[1]`,
    );
    const limit = await nodeIn(w, pod, "String(process.constrainedMemory())");
    console.log(`Peak RSS ${how}: ${Math.round(peakKib / 1024)} MiB`);
    expect([Number(limit), peakKib * 1024 < limit]).toEqual([512 * 1024 * 1024, true]);
    const command = await nodeIn(w, pod, 'fs.readFileSync("/proc/1/cmdline", "utf8")');
    expect(command).toContain("--max-old-space-size=384");
    return pod;
  }

  await times(count, (index) => w.admin.create(Pod, unplacedPod(w.ns, index)));
  const { metadata } = await expectWithinLimit("as they are created");
  await w.admin.delete(Pod, metadata);
  await ready(1);
  await expectWithinLimit("after a restart");
});
