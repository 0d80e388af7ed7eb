import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createOperator } from "keelson";
import * as kinds from "keelson/kinds";
import { test as base, expect, inject } from "vitest";
import { parse } from "yaml";
import { connectFrom } from "../../src/cluster/connect.ts";
import { internalsOf } from "../../src/operator/interface.ts";
import { startFaultProxy, upstreamAgent } from "../../src/testing/proxy/fault-proxy.ts";
import { overHttps } from "../../src/testing/proxy/upstream.ts";
import { Settling } from "../../src/testing/kit/settle.ts";
import { captureLogs } from "./logs.ts";
import { poolUnderTest } from "./pool.ts";
import { launch } from "./processes.ts";
import { Widget } from "./widget.ts";

/** Tries less often the longer it waits, as on a busy machine the tries would take the time that the work needs. */
export async function eventually(assertion, timeoutMs = 45_000) {
  const startedAt = performance.now();
  for (;;) {
    try {
      return await assertion();
    } catch (error) {
      const waitedMs = performance.now() - startedAt;
      if (waitedMs > timeoutMs) throw error;
      await sleep(Math.min(250, 20 + waitedMs / 10));
    }
  }
}

export async function times(count, work) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: 8 }, worker));
}

export const isResumed = ({ verb, url }) =>
  verb === "watch" && url.searchParams.has("resourceVersion");

export const isStreamingList = ({ url }) => url.searchParams.has("sendInitialEvents");

const isPagedList = ({ verb, url }) => verb === "list" && url.searchParams.get("limit") !== "1";

export const isWrite = ({ verb, resource }) =>
  !["get", "list", "watch"].includes(verb) && !resource.startsWith("selfsubject");

/**
 * What a test on the real server needs. `admin` talks to the server directly, and `client` through
 * `proxy`. All that it starts is stopped when the test ends.
 */
export async function createWorld(plane) {
  const cleanUps = [];
  const defer = (cleanUp) => cleanUps.unshift(cleanUp);
  const folder = mkdtempSync(join(tmpdir(), "keelson-test-"));
  const file = (name, content, mode = 0o600) => {
    writeFileSync(join(folder, name), content, { mode });
    return join(folder, name);
  };
  const adminUser = parse(readFileSync(plane.kubeconfig, "utf8")).users[0].user;
  const kubeconfig = ({ user = adminUser, cluster = {}, context = {} } = {}) =>
    file(
      `${randomUUID()}.json`,
      JSON.stringify({
        "current-context": "test",
        contexts: [
          { name: "test", context: { cluster: "test", user: "test", namespace: ns, ...context } },
        ],
        clusters: [
          {
            name: "test",
            cluster: {
              server: plane.url,
              "certificate-authority-data": btoa(plane.cert),
              ...cluster,
            },
          },
        ],
        users: [{ name: "test", user }],
      }),
    );
  const logs = captureLogs();
  const open = async (options) => {
    const opened = await connectFrom(
      { env: {}, Pool: poolUnderTest() },
      { logger: logs.logger, ...options },
    );
    defer(() => opened.close());
    return opened;
  };
  const admin = await open({ kubeconfig: plane.kubeconfig, userAgent: "admin" });
  const namespace = async (labels) =>
    (await admin.create(kinds.Namespace, { metadata: { generateName: "test-", labels } })).metadata
      .name;
  const ns = await namespace();
  const startProxy = async () => {
    let url;
    const proxy = await startFaultProxy({
      ...plane,
      writeKubeconfig: (server) => kubeconfig({ cluster: { server: (url = server) } }),
    });
    defer(() => proxy.stop());
    return Object.assign(proxy, { url });
  };
  const proxy = await startProxy();
  const client = await open({ kubeconfig: proxy.kubeconfigPath });
  const settlings = new WeakMap();
  const key = (name) => ({ namespace: ns, name });

  return {
    plane,
    admin,
    adminUser,
    client,
    proxy,
    ns,
    logs,
    folder,
    file,
    kubeconfig,
    open,
    namespace,
    startProxy,
    key,
    defer,
    /** A request that fills a cache. Where the server cannot stream, the attempt to does not count. */
    isFullList: (request) => isPagedList(request) || (plane.streams && isStreamingList(request)),
    /** A watch that follows changes, as a streaming list goes on to do. */
    isWatch: (request) => isResumed(request) || (plane.streams && isStreamingList(request)),
    widget: (name, spec = {}, metadata = {}) =>
      admin.create(Widget, { metadata: { ...key(name), ...metadata }, spec }),
    map: (name, data = {}, metadata = {}) =>
      admin.apply(
        kinds.ConfigMap,
        { metadata: { ...key(name), ...metadata }, data },
        { force: true },
      ),
    edit: (kind, name, merge) => admin.patch(kind, key(name), { merge }),
    events: (fields = {}, where = ns) => admin.list(kinds.Event, { namespace: where, fields }),
    operator: (options = {}) =>
      createOperator({ name: "test", namespaces: [ns], client, logger: logs.logger, ...options }),

    /** Runs the operator until `stop` or the end of the test. */
    run(operator, options = {}) {
      const stopping = new AbortController();
      const done = operator.run({ signal: stopping.signal, ...options });
      const quiet = done.catch(() => {});
      defer(() => {
        stopping.abort();
        return quiet;
      });
      return {
        done,
        stop: () => {
          stopping.abort();
          return done;
        },
      };
    },

    /** The operator has seen every write so far, and has no work due. Keys that keep failing are left alone. */
    async settled(operator) {
      const { shared } = await eventually(() => {
        expect(operator.inspect().phase).toBe("running");
        return internalsOf(operator).running;
      });
      if (!settlings.has(shared)) settlings.set(shared, new Settling(operator, shared));
      const options = { timeoutMs: 45_000, ignoresFailures: true };
      await settlings.get(shared).settled(options, new AbortController().signal);
    },

    launch(command, options) {
      const run = launch(command, {
        ...options,
        env: { KUBECONFIG: kubeconfig(), ...options?.env },
      });
      defer(() => {
        run.child.kill("SIGKILL");
        return run.ended;
      });
      return run;
    },

    async kubectl(args, { config = plane.kubeconfig, input = "" } = {}) {
      const flags = [
        ...(config ? ["--kubeconfig", config] : []),
        "--cache-dir",
        join(folder, "cache"),
      ];
      const { code, stdout, stderr } = await launch([plane.kubectl, ...flags, ...args], { input })
        .ended;
      if (code !== 0) throw new Error(`kubectl ${args.join(" ")}: ${stderr}`);
      return stdout;
    },

    /** The token of a ServiceAccount, which is created if need be and has no permissions. */
    async token(name, where = ns) {
      await admin.apply(kinds.ServiceAccount, { metadata: { namespace: where, name } });
      const target = kinds.ServiceAccount;
      const path = `/api/v1/namespaces/${where}/${target.plural}/${name}/token`;
      const { body } = await admin.connection.send({
        action: { verb: "create", target: path },
        body: { spec: {} },
      });
      return JSON.parse(body).status.token;
    },

    async applyAll(objects) {
      for (const object of objects)
        await admin.apply(await admin.resolveKind(object.kind), object, { force: true });
    },

    async end() {
      for (const cleanUp of cleanUps) await cleanUp();
      rmSync(folder, { recursive: true });
    },
  };
}

/** All the proxies of a worker share their connections to the shared plane. */
let forward;

export const test = base.extend({
  // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern.
  w: async ({}, use) => {
    const plane = inject("plane");
    forward ??= overHttps(plane.url, upstreamAgent(plane));
    const world = await createWorld({ ...plane, forward });
    await use(world);
    await world.end();
  },
});
