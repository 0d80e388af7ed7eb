import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap, Secret, ServiceAccount } from "keelson/kinds";
import { startControlPlane, type ControlPlane } from "keelson/testing";
import { withContender, type Contender } from "./contender.js";
import { goPeer } from "./programs.js";
import { freshNamespace, inParallel, inTurn, type Setting } from "./setting.js";

const servers = 3;
const apps = 50;
const changes = 21;

interface Fleet {
  readonly title: string;
  readonly count: number;
  readonly dead: number;
  readonly restMs: number;
}

/** Many kubeconfigs that lead to a few servers, each of which has 50 objects of three kinds. */
export async function measureClusters(setting: Setting): Promise<void> {
  const count = setting.sizes.clusters;
  const restMs = count * 150;
  await measureFleets(setting, [
    { title: "Clusters", count, dead: 0, restMs },
    { title: "Clusters, a tenth dead", count, dead: Math.ceil(count / 10), restMs },
  ]);
}

export async function measureManyClusters(setting: Setting): Promise<void> {
  const count = setting.sizes.clusters * 10;
  await measureFleets(setting, [
    { title: "Ten times the clusters", count, dead: 0, restMs: count * 15 },
  ]);
}

async function measureFleets(setting: Setting, fleets: readonly Fleet[]): Promise<void> {
  const planes: ControlPlane[] = [];
  const silent = createServer((socket) => socket.on("error", () => {}).resume()).listen(
    0,
    "127.0.0.1",
  );
  try {
    await once(silent, "listening");
    while (planes.length < servers) planes.push(await startControlPlane());
    for (const { client } of planes) {
      await inParallel(apps, async (index) => {
        const metadata = { namespace: "default", name: `app-${index}` };
        await client.create(Secret, { metadata, stringData: { password: "x".repeat(32) } });
        await client.create(ServiceAccount, { metadata });
        await client.create(ConfigMap, { metadata, data: { app: "x".repeat(500) } });
      });
    }
    const deadServer = `https://127.0.0.1:${(silent.address() as AddressInfo).port}`;
    for (const fleet of fleets) await measureFleet(setting, { fleet, planes, deadServer });
  } finally {
    silent.close();
    await Promise.all(planes.map((plane) => plane.stop()));
  }
}

async function measureFleet(
  setting: Setting,
  {
    fleet,
    planes,
    deadServer,
  }: { fleet: Fleet; planes: readonly ControlPlane[]; deadServer: string },
): Promise<void> {
  const { client, record } = setting;
  const { title, count, dead, restMs } = fleet;
  const namespace = await freshNamespace(client);
  await inParallel(count, (index) => {
    const own = readFileSync(planes[index % servers]!.kubeconfigPath, "utf8")
      // client-go shares connections among configs with the same certificates, as real clusters never have.
      .replace(/(?<=certificate-authority-data: )\S+/, (data) => btoa(`# ${index}\n${atob(data)}`));
    const kubeconfig = index < dead ? own.replace(/https:\S+/, deadServer) : own;
    const metadata = { namespace, name: `cluster-${index}`, labels: { cluster: "true" } };
    return client.create(Secret, { metadata, stringData: { kubeconfig } });
  });
  const env = {
    KUBECONFIG: setting.kubeconfig,
    NAMESPACE: namespace,
    CLUSTERS: count - dead,
    COUNT: (count - dead) * apps,
  };
  for (const [name, program] of inTurn(setting, {
    contender: "clusters",
    peers: goPeer("clusters"),
  })) {
    await change(planes, null);
    const startedAt = performance.now();
    await withContender({ program, env }, async (contender) => {
      await contender.until("converged");
      record(`${title}: time to start, ms`, name, performance.now() - startedAt);
      record(`${title}: CPU to start, ms`, name, contender.usage().cpuMs);
      await sleep(restMs);
      record(
        `${title}: time for a change to reach all, ms`,
        name,
        await timeOfChange(planes, contender),
      );
      const { cpuMs, peakMiB } = contender.usage();
      record(`${title}: CPU in all, ms`, name, cpuMs);
      record(`${title}: peak RSS, MiB`, name, peakMiB);
    });
  }
}

function change(planes: readonly ControlPlane[], value: string | null): Promise<unknown> {
  const key = { namespace: "default", name: "app-0" };
  return Promise.all(
    planes.map(({ client }) =>
      client.patch(ConfigMap, key, { merge: { data: { change: value } } }),
    ),
  );
}

/** The median. */
async function timeOfChange(
  planes: readonly ControlPlane[],
  contender: Contender,
): Promise<number> {
  const times: number[] = [];
  while (times.length < changes) {
    const startedAt = performance.now();
    await Promise.all([change(planes, String(times.length)), contender.until("updated")]);
    times.push(performance.now() - startedAt);
    await sleep(100);
  }
  return times.toSorted((a, b) => a - b)[changes >> 1]!;
}
