import { hash } from "node:crypto";
import type { Draft } from "keelson";
import type { Pod } from "keelson/kinds";
import type { Sizes } from "./setting.js";

export const namespaceCount = 50;
const replicas = 8;
const nodeCount = 500;

/** Text that looks random, and is the same for the same seed. */
function word(seed: string, length: number): string {
  return hash("sha512", seed, "base64url")
    .toLowerCase()
    .replace(/[^a-z]/g, "")
    .padEnd(length, "x")
    .slice(0, length);
}

function below(seed: string, limit: number): number {
  return hash("md5", seed, "buffer").readUInt32BE() % limit;
}

function uuid(seed: string): string {
  return hash("md5", seed).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function workloadOf(index: number): { app: string; text: typeof word; pick: typeof below } {
  const workload = Math.floor(index / replicas);
  return {
    app: word(`app ${workload}`, 6 + (workload % 9)),
    text: (part, length) => word(`${workload} ${part}`, length),
    pick: (part, limit) => below(`${workload} ${part}`, limit),
  };
}

/** The first Pods share the namespace `team-0`, and the rest are spread over the others. */
export function podKey(index: number, { listedPods }: Sizes): { namespace: string; name: string } {
  const { app, text, pick } = workloadOf(index);
  const team = index < listedPods ? 0 : 1 + pick("team", namespaceCount - 1);
  return {
    namespace: `team-${team}`,
    name: `${app}-${text("hash", 10)}-${word(`pod ${index}`, 5)}`,
  };
}

/** Workloads of eight Pods. Each workload has its own shape, names, image and environment. */
export function podAt(index: number, sizes: Sizes): Draft<Pod> {
  const { app, text, pick } = workloadOf(index);
  const token = `kube-api-access-${word(`token ${index}`, 5)}`;
  const containers = Array.from({ length: pick("sidecar", 4) === 0 ? 2 : 1 }, (_, position) => ({
    name: text(`container ${position}`, 8),
    image: `registry.example.com/${app}:1.${pick("minor", 40)}.${position}`,
    args: Array.from(
      { length: pick("args", 4) },
      (_unused, arg) => `--${text(`flag ${arg}`, 9)}=${text(`arg ${arg}`, 14)}`,
    ),
    env: Array.from({ length: 2 + pick(`env ${position}`, 9) }, (_unused, variable) => ({
      name: text(`name ${position} ${variable}`, 14).toUpperCase(),
      value: text(`value ${position} ${variable}`, 8 + 3 * variable),
    })),
    ports: [{ name: `http-${position}`, containerPort: 8000 + pick("port", 90) + position }],
    resources: { requests: { cpu: `${50 + pick("cpu", 900)}m`, memory: `${pick("mem", 900)}Mi` } },
    readinessProbe: { httpGet: { path: `/${text("probe", 7)}`, port: `http-${position}` } },
    volumeMounts: [{ name: token, mountPath: "/var/run/secrets/kubernetes.io/serviceaccount" }],
  }));
  const owner = `${app}-${text("hash", 10)}`;
  return {
    metadata: {
      ...podKey(index, sizes),
      generateName: `${owner}-`,
      labels: { app, tier: text("tier", 6), "pod-template-hash": text("hash", 10) },
      annotations: { value: "1", "example.com/config-hash": hash("sha256", owner) },
      ownerReferences: [
        {
          apiVersion: "apps/v1",
          kind: "ReplicaSet",
          name: owner,
          uid: uuid(owner),
          controller: true,
        },
      ],
    },
    spec: {
      nodeName: `node-${word(`node ${below(`node ${index}`, nodeCount)}`, 10)}`,
      serviceAccountName: app,
      containers,
      volumes: [
        { name: token, projected: { sources: [{ serviceAccountToken: { path: "token" } }] } },
      ],
    },
  };
}

/** What a kubelet reports of a running Pod: addresses, times, and container and image ids. */
export function statusOf({ metadata: { uid }, spec }: Pod): Draft<Pod["status"]> {
  const startedAt = Date.UTC(2030, 0, 1) + 1_000 * below(uid, 3_000_000);
  const time = (seconds: number): string => new Date(startedAt + 1_000 * seconds).toISOString();
  const address = (seed: string): string =>
    `10.${hash("md5", seed, "buffer").subarray(0, 3).join(".")}`;
  const podIP = address(uid);
  const hostIP = address(spec?.nodeName ?? "");
  const conditions = "PodScheduled Initialized PodReadyToStartContainers ContainersReady Ready";
  return {
    phase: "Running",
    conditions: conditions
      .split(" ")
      .map((type, step) => ({ type, status: "True", lastTransitionTime: time(2 * step) })),
    hostIP,
    hostIPs: [{ ip: hostIP }],
    podIP,
    podIPs: [{ ip: podIP }],
    startTime: time(0),
    containerStatuses: spec?.containers.map(({ name, image = "" }) => ({
      name,
      image,
      imageID: `${image.replace(/:.*/, "")}@sha256:${hash("sha256", image)}`,
      containerID: `containerd://${hash("sha256", uid + name)}`,
      ready: true,
      started: true,
      restartCount: 0,
      state: { running: { startedAt: time(5) } },
    })),
  };
}
