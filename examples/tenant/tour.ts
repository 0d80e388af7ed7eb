// `npm start`: runs the Tenant operator on a local control plane and shows what it does.
// Each step is printed only once the API server really holds what it describes.
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { shutdownSignal, type Client } from "keelson";
import { ConfigMap, Event, ResourceQuota } from "keelson/kinds";
import { startControlPlane, type ControlPlane } from "keelson/testing";
import operator, { Tenant } from "./operator.ts";

const interrupted = shutdownSignal();

async function until<T>(what: string, find: () => Promise<T | undefined | false>): Promise<T> {
  for (let attempt = 0; attempt < 600; attempt++) {
    const found = await find();
    if (found) return found;
    await sleep(50, undefined, { signal: interrupted });
  }
  throw new Error(`Waited 30 s in vain for ${what}`);
}

async function tour(client: Client): Promise<void> {
  const addPlan = (name: string, pods: string) =>
    client.create(ConfigMap, {
      metadata: { namespace: "default", name: `plan-${name}` },
      data: { pods },
    });
  const showReady = async (name: string, status: "True" | "False"): Promise<void> => {
    const { reason } = await until(`${name} to have Ready=${status}`, async () => {
      const tenant = await client.get(Tenant, { name });
      return tenant?.status?.conditions?.find(
        (each) => each.type === "Ready" && each.status === status,
      );
    });
    console.log(`   ${name}: Ready=${status} (${reason})`);
  };
  const showQuota = async (formerUid?: string): Promise<ResourceQuota> => {
    const quota = await until("the quota of globex", async () => {
      const found = await client.get(ResourceQuota, { namespace: "tenant-globex", name: "plan" });
      return found?.spec?.hard?.pods === "100" && found.metadata.uid !== formerUid && found;
    });
    console.log(`   tenant-globex/plan allows ${quota.spec?.hard?.pods} Pods`);
    return quota;
  };

  console.log(
    "\n1. Two Tenants: acme on the small plan, and globex on a gold plan that is missing.",
  );
  await addPlan("small", "10");
  await client.create(Tenant, { metadata: { name: "acme" } });
  await client.create(Tenant, { metadata: { name: "globex" }, spec: { plan: "gold" } });
  await showReady("acme", "True");
  await showReady("globex", "False");
  const event = await until("a Warning about globex", async () => {
    const fields = { "involvedObject.name": "globex", type: "Warning", reason: "PlanMissing" };
    return (await client.list(Event, { namespace: "default", fields }))[0];
  });
  console.log(`   Event: ${event.type} ${event.reason}: ${event.message}`);

  console.log("\n2. The gold plan arrives. The operator had looked for it, so globex runs again.");
  await addPlan("gold", "100");
  await showReady("globex", "True");
  const { metadata } = await showQuota();

  console.log("\n3. Somebody deletes that quota. It comes back.");
  await client.delete(ResourceQuota, metadata);
  await showQuota(metadata.uid);
}

async function operate(plane: ControlPlane, once: boolean): Promise<void> {
  const stopping = new AbortController();
  const running = operator.run({ client: plane.client, signal: stopping.signal, logLevel: "warn" });
  try {
    await Promise.race([tour(plane.client), running]);
    if (once) return;
    const kubectl = `${plane.kubectlPath ?? "kubectl"} --kubeconfig ${plane.kubeconfigPath}`;
    console.log("\nThe operator is still running. Ctrl-C stops it. To explore:");
    console.log(`  ${kubectl} get tenants\n  ${kubectl} describe tenant globex`);
    await Promise.race([sleep(2 ** 31 - 1, undefined, { signal: interrupted }), running]);
  } finally {
    stopping.abort();
    await running;
  }
}

let plane: ControlPlane | undefined;
let once = false;
try {
  once = parseArgs({ options: { once: { type: "boolean" } } }).values.once ?? false;
  console.log("Starting etcd and kube-apiserver on this machine...");
  plane = await startControlPlane({ crds: [Tenant], signal: interrupted });
  await operate(plane, once);
} catch (error) {
  if (!interrupted.aborted) console.error(error instanceof Error ? error.message : error);
  if (!interrupted.aborted || once) process.exitCode = 1;
} finally {
  await plane?.stop();
}
