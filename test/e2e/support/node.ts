// A cluster of one node. It runs inside the sandbox, whose end stops all that is started here.
import { spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { selfSigned } from "../../../src/testing/servers/certificate.ts";
import { buildBases, loadImage, run } from "./images.ts";

const { E2E_SCRATCH: scratch, E2E_KUBERNETES: programs, E2E_DEBIAN: debian } = process.env;
const address = "10.96.0.1";
const started = [];

function file(name, content) {
  const path = join(scratch, "cluster", name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
  return path;
}

function start(name, flags, program = join(programs, name)) {
  const log = `/var/log/${name}.log`;
  const output = openSync(log, "a");
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${String(value)}`);
  const child = spawn(program, args, { stdio: ["ignore", output, output] });
  child.unref();
  started.push({ name, log, child });
}

/** Repeats the step until it succeeds. If a program has ended, or the time is up, the error has the logs. */
async function until(step) {
  for (const deadline = Date.now() + 240_000; ; await sleep(500)) {
    try {
      return await step();
    } catch (error) {
      const ended = started.filter(({ child }) => child.exitCode !== null);
      if (ended.length === 0 && Date.now() < deadline) continue;
      const logs = (ended.length > 0 ? ended : started).map(
        ({ name, log }) => `${name}:\n${readFileSync(log, "utf8").slice(-3_000)}`,
      );
      throw new Error(`The node has not started. ${error.message}\n${logs.join("\n")}`, {
        cause: error,
      });
    }
  }
}

function startControlPlane({ cert, key, token, kubeconfig }) {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const accounts = file("accounts.key", privateKey.export({ type: "sec1", format: "pem" }));
  const certificate = file("server.crt", cert);
  start("etcd", { "data-dir": "/var/lib/etcd", "unsafe-no-fsync": true });
  start("kube-apiserver", {
    "etcd-servers": "http://127.0.0.1:2379",
    "bind-address": address,
    "advertise-address": address,
    "secure-port": 443,
    "tls-cert-file": certificate,
    "tls-private-key-file": file("server.key", key),
    "token-auth-file": file("tokens.csv", `${token},admin,admin,system:masters\n`),
    "service-account-key-file": accounts,
    "service-account-signing-key-file": accounts,
    "service-account-issuer": "https://kubernetes.default.svc",
    "service-cluster-ip-range": "10.96.0.0/16",
    "authorization-mode": "RBAC",
    "kubelet-preferred-address-types": "InternalIP",
    // It then calls a webhook's Pods, and not the address of their Service.
    "enable-aggregator-routing": true,
  });
  return () => {
    const common = { kubeconfig, "leader-elect": false, "secure-port": 0 };
    start("kube-scheduler", common);
    start("kube-controller-manager", {
      ...common,
      "root-ca-file": certificate,
      "service-account-private-key-file": accounts,
      "flex-volume-plugin-dir": "/var/lib/volume-plugins",
    });
  };
}

function startContainerd() {
  const network = file("cni/pods.conflist", {
    cniVersion: "0.4.0",
    name: "pods",
    plugins: [
      {
        type: "bridge",
        isDefaultGateway: true,
        ipam: { type: "host-local", subnet: "10.244.0.0/24" },
      },
    ],
  });
  const unused = ["aufs", "btrfs", "zfs", "devmapper"].map(
    (name) => `io.containerd.snapshotter.v1.${name}`,
  );
  const config = `version = 2
disabled_plugins = ${JSON.stringify([...unused, "io.containerd.internal.v1.opt"])}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "${debian}/usr/lib/cni", conf_dir = "${dirname(network)}" }
`;
  start("containerd", { config: file("containerd.toml", config) }, `${debian}/usr/bin/containerd`);
}

function startKubelet(kubeconfig) {
  const config = file("kubelet.json", {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    // Only the sandbox's own processes can reach it.
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: "AlwaysAllow" },
    cgroupDriver: "cgroupfs",
    failCgroupV1: false,
    failSwapOn: false,
    makeIPTablesUtilChains: false,
    oomScoreAdj: 0,
    maxOpenFiles: 20_000,
    resolvConf: "",
    // Nothing answers there. Without one, every Pod would get warnings.
    clusterDNS: ["10.96.0.10"],
    volumePluginDir: "/var/lib/volume-plugins",
    // The host's disk may be nearly full, and an image that is collected cannot be pulled again.
    evictionHard: { "memory.available": "100Mi" },
    imageGCHighThresholdPercent: 100,
  });
  start("kubelet", { config, kubeconfig, "node-ip": "10.97.0.1" });
}

export default async function setUp({ provide }) {
  if (scratch === undefined) throw new Error("Use npm run e2e, which makes the sandbox");
  const { cert, key } = await selfSigned(address);
  const token = randomUUID();
  const url = `https://${address}`;
  const kubeconfig = file("admin.json", {
    "current-context": "e2e",
    contexts: [{ name: "e2e", context: { cluster: "e2e", user: "e2e" } }],
    clusters: [{ name: "e2e", cluster: { server: url, "certificate-authority-data": btoa(cert) } }],
    users: [{ name: "e2e", user: { token } }],
  });
  const kubectl = join(programs, "kubectl");
  const succeeds = (line) =>
    until(() => run([kubectl, "--kubeconfig", kubeconfig, ...line.split(" ")]));

  const startControllers = startControlPlane({ cert, key, token, kubeconfig });
  startContainerd();
  await buildBases();
  await until(() => run(["ctr", "version"]));
  await loadImage("localhost/pause:1");
  await loadImage("localhost/busybox:1");
  await succeeds("get --raw /readyz");
  startControllers();
  startKubelet(kubeconfig);
  await succeeds("wait node/node --for condition=Ready --timeout 1s");
  await succeeds("get configmap/kube-root-ca.crt serviceaccount/default");

  provide("plane", { url, cert, key, kubeconfig, kubectl, streams: true });
  provide("releases", join(scratch, "releases"));
  mkdirSync(join(scratch, "releases"));
}
