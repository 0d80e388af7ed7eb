import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { createServer, type AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Pod } from "keelson/kinds";
import { withContender } from "./contender.js";
import { createWidgets } from "./operator-workload.js";
import { podAt } from "./pods.js";
import { goPeer } from "./programs.js";
import { freshNamespace, inParallel, inTurn, type Setting } from "./setting.js";

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Calls as the API server does, over HTTP/1.1 connections that are kept alive. Resolves to the time taken. */
async function review(
  body: string,
  { port, agent }: { port: number; agent: Agent },
): Promise<number> {
  const startedAt = performance.now();
  const headers = { "content-type": "application/json" };
  const outgoing = request({
    host: "127.0.0.1",
    port,
    agent,
    headers,
    method: "POST",
    path: "/mutate/pod",
  }).end(body);
  const [incoming] = (await once(outgoing, "response")) as [IncomingMessage];
  const { response } = (await json(incoming)) as { response: { patch: string } };
  assert(atob(response.patch).includes("injected"));
  return performance.now() - startedAt;
}

/** A Pod mutator by itself, and then beside a controller that works off a backlog. */
export async function measureMutators(setting: Setting): Promise<void> {
  const { client, kubeconfig, sizes, record } = setting;
  const certDir = mkdtempSync(join(tmpdir(), "keelson-bench-"));
  const flags =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -out tls.crt -keyout tls.key";
  execFileSync("openssl", flags.split(" "), { cwd: certDir, stdio: "ignore" });
  const bodies: string[] = [];
  await inParallel(100, async (index) => {
    const draft = podAt(index, sizes);
    const object = await client.create(
      Pod,
      { ...draft, metadata: { ...draft.metadata, namespace: "default" } },
      { dryRun: true },
    );
    const sent = {
      uid: String(index),
      operation: "CREATE",
      kind: { group: "", version: "v1", kind: "Pod" },
      userInfo: {},
      object,
    };
    bodies.push(
      JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request: sent }),
    );
  });

  for (const hasBacklog of [false, true]) {
    for (const [name, program] of inTurn(setting, {
      contender: "mutator",
      peers: hasBacklog ? {} : goPeer("mutator"),
    })) {
      const namespace = await freshNamespace(client);
      if (hasBacklog) await createWidgets(setting, namespace);
      const server = {
        port: await freePort(),
        agent: new Agent({ keepAlive: true, rejectUnauthorized: false }),
      };
      const send = (index: number): Promise<number> =>
        review(bodies[index % bodies.length]!, server);
      const env = {
        KUBECONFIG: kubeconfig,
        NAMESPACE: namespace,
        COUNT: hasBacklog ? sizes.widgets : 0,
        PORT: server.port,
        CERT_DIR: certDir,
      };
      await withContender({ program, env }, async (contender) => {
        await contender.until("ready");
        for (let tries = 0; (await send(0).catch(() => undefined)) === undefined; await sleep(20))
          assert(++tries < 1_000, name);
        if (!hasBacklog) {
          const before = contender.usage().cpuMs;
          await inParallel(sizes.updates, send);
          return record(
            "Pod mutator: CPU for a review, us",
            name,
            ((contender.usage().cpuMs - before) * 1_000) / sizes.updates,
          );
        }
        // At a steady rate, so that a stall counts against every review that comes during it.
        const sent = [send(0)];
        const timer = setInterval(() => sent.push(send(sent.length)), 10);
        await contender.until("converged").finally(() => clearInterval(timer));
        const times = (await Promise.all(sent)).toSorted((a, b) => a - b);
        record(
          "Pod mutator beside a backlog: p99, ms",
          name,
          times[Math.floor(0.99 * times.length)]!,
        );
      });
      server.agent.destroy();
    }
  }
  rmSync(certDir, { recursive: true });
}
