import { generateKeyPairSync, randomBytes, randomInt } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { get, type Agent } from "node:https";
import { createServer } from "node:net";
import { join } from "node:path";
import { sleep, systemClock } from "../../base/index.ts";
import { toYaml } from "../../yaml/index.ts";
import { upstreamAgent, type Upstream } from "../proxy/fault-proxy.ts";
import type { Supervisor } from "../supervisor.ts";
import type { Binaries } from "./binaries.ts";
import { selfSigned } from "./certificate.ts";

interface ServerOptions {
  readonly binaries: Binaries;
  readonly supervisor: Supervisor;
  readonly apiServerFlags: readonly string[];
  readonly signal: AbortSignal | undefined;
}

const host = "127.0.0.1";
const startTimeoutMs = 120_000;

/** etcd, kube-apiserver and kube-controller-manager, with their files. */
export class Servers {
  readonly #options: ServerOptions;
  readonly #token = randomBytes(24).toString("hex");
  #ports = { api: 0, etcd: 0, peer: 0 };

  constructor(options: ServerOptions) {
    this.#options = options;
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    writeFileSync(this.path("accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
    writeFileSync(this.path("tokens.csv"), `${this.#token},admin,admin,system:masters\n`);
  }

  get supervisor(): Supervisor {
    return this.#options.supervisor;
  }

  get url(): string {
    return `https://${host}:${this.#ports.api}`;
  }

  get etcdUrl(): string {
    return `http://${host}:${this.#ports.etcd}`;
  }

  path(name: string): string {
    return join(this.#options.supervisor.folder, name);
  }

  /** A port that was free a moment ago may be taken by now, so a clash is tried again. */
  async start(): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      this.#ports = { api: await freePort(), etcd: await freePort(), peer: await freePort() };
      try {
        this.startEtcd(`etcd-${attempt}`);
        return await this.startApiServer(this.#options.signal);
      } catch (error) {
        if (attempt === 5 || !String(error).includes("address already in use")) throw error;
        await this.kill("kube-apiserver");
        await this.kill("etcd");
      }
    }
  }

  startEtcd(dataFolder: string): void {
    const peerUrl = `http://${host}:${this.#ports.peer}`;
    void this.#options.supervisor.spawn("etcd", [
      this.#options.binaries.etcd,
      `--data-dir=${this.path(dataFolder)}`,
      `--listen-client-urls=${this.etcdUrl}`,
      `--advertise-client-urls=${this.etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      "--unsafe-no-fsync",
      "--heartbeat-interval=20",
      "--election-timeout=200",
    ]);
  }

  async startApiServer(signal?: AbortSignal): Promise<void> {
    const { supervisor, binaries, apiServerFlags } = this.#options;
    if (!existsSync(this.path("apiserver.crt"))) await this.#writeCertificate();
    if (supervisor.isRunning("kube-apiserver")) return;
    void supervisor.spawn("kube-apiserver", [
      binaries.apiServer,
      `--etcd-servers=${this.etcdUrl}`,
      `--cert-dir=${supervisor.folder}`,
      `--bind-address=${host}`,
      `--advertise-address=${host}`,
      `--secure-port=${this.#ports.api}`,
      `--token-auth-file=${this.path("tokens.csv")}`,
      `--service-account-key-file=${this.path("accounts.key")}`,
      `--service-account-signing-key-file=${this.path("accounts.key")}`,
      "--service-account-issuer=https://kubernetes.default.svc",
      "--service-cluster-ip-range=10.0.0.0/16",
      "--endpoint-reconciler-type=none",
      "--authorization-mode=RBAC",
      // Nothing here creates the default account that this plugin would demand of each Pod.
      "--disable-admission-plugins=ServiceAccount",
      ...apiServerFlags,
    ]);
    const agent = upstreamAgent(this.asUpstream());
    await this.#awaitApiServer(agent, signal).finally(() => agent.destroy());
  }

  async #awaitApiServer(agent: Agent, signal: AbortSignal | undefined): Promise<void> {
    const { supervisor } = this.#options;
    const isOk = (path: string): Promise<boolean> => this.#isOk(path, agent);
    const deadline = systemClock.now() + startTimeoutMs;
    while (!(await isOk("/readyz")) || !(await isOk("/api/v1/namespaces/default"))) {
      signal?.throwIfAborted();
      const exited = ["etcd", "kube-apiserver"].find((name) => !supervisor.isRunning(name));
      if (exited !== undefined) throw supervisor.failure(exited, "exited");
      if (systemClock.now() > deadline) throw supervisor.failure("kube-apiserver", "is not ready");
      await sleep(100, { clock: systemClock, signal });
    }
  }

  get hasControllerManager(): boolean {
    return this.#options.binaries.controllerManager !== undefined;
  }

  /** Resolves to the way to end it. */
  async startControllerManager(controllers: readonly string[]): Promise<() => Promise<void>> {
    const { supervisor, binaries, signal } = this.#options;
    const name = `kube-controller-manager (${controllers[0]})`;
    void supervisor.spawn(name, [
      binaries.controllerManager ?? "kube-controller-manager",
      `--kubeconfig=${this.writeKubeconfig()}`,
      `--controllers=${controllers.join()}`,
      "--kube-api-qps=1000",
      "--kube-api-burst=1000",
      "--leader-elect=false",
      "--secure-port=0",
    ]);
    // It serves no port, so its log is the only sign that it has started.
    const deadline = systemClock.now() + startTimeoutMs;
    do {
      await sleep(100, { clock: systemClock, signal });
      signal?.throwIfAborted();
      if (!supervisor.isRunning(name)) throw supervisor.failure(name, "exited");
      if (systemClock.now() > deadline) throw supervisor.failure(name, "is not ready");
    } while (!/Started controller|caches are synced/i.test(this.#read(`${name}.log`)));
    return () => supervisor.kill(name);
  }

  kill(name: "etcd" | "kube-apiserver"): Promise<void> {
    return this.#options.supervisor.kill(name);
  }

  /** Writes a kubeconfig into the folder. By default it is the administrator's. */
  writeKubeconfig({ server = this.url, token = this.#token } = {}): string {
    const path = this.path(`kubeconfig-${randomBytes(4).toString("hex")}.yaml`);
    const ca = Buffer.from(this.#read("apiserver.crt")).toString("base64");
    const name = "keelson";
    const config = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": name,
      contexts: [{ name, context: { cluster: name, user: name } }],
      clusters: [{ name, cluster: { server, "certificate-authority-data": ca } }],
      users: [{ name, user: { token } }],
    };
    writeFileSync(path, toYaml(config), { mode: 0o600 });
    return path;
  }

  /** A proxy presents the server's own certificate, so that clients send it their credentials. */
  asUpstream(): Upstream {
    const cert = this.#read("apiserver.crt");
    const key = this.#read("apiserver.key");
    return {
      url: this.url,
      cert,
      key,
      writeKubeconfig: (server) => this.writeKubeconfig({ server }),
    };
  }

  async #writeCertificate(): Promise<void> {
    const { cert, key } = await selfSigned(host);
    writeFileSync(this.path("apiserver.crt"), cert);
    writeFileSync(this.path("apiserver.key"), key, { mode: 0o600 });
  }

  #read(name: string): string {
    try {
      return readFileSync(this.path(name), "utf8");
    } catch {
      return ""; // The server has not written it yet.
    }
  }

  #isOk(path: string, agent: Agent): Promise<boolean> {
    const headers = { authorization: `Bearer ${this.#token}` };
    return new Promise((resolve) => {
      const options = { headers, agent, signal: AbortSignal.timeout(5_000) };
      get(this.url + path, options, (response) => resolve(response.resume().statusCode === 200)).on(
        "error",
        () => resolve(false),
      );
    });
  }
}

/** Below the range of outgoing connections, one of which could take the port during a restart. */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 1_000; attempt++) {
    const port = randomInt(15_000, 32_000);
    const server = createServer();
    const isFree = await new Promise<boolean>((resolve) => {
      server.once("error", () => resolve(false));
      server.listen(port, host, () => server.close(() => resolve(true)));
    });
    if (isFree) return port;
  }
  throw new Error(`Cannot listen on any port of ${host}`);
}
