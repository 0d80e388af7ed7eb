import { once } from "node:events";
import { expect } from "vitest";
import { WebSocket } from "ws";
import { freePort } from "../../../src/testing/servers/servers.ts";
import { root } from "../../support/processes.ts";
import { eventually, test } from "../../support/world.ts";
import { keelson, project } from "../../support/cli.ts";

test.concurrent(
  "dev shows runs and Events, survives a syntax error, and reloads while the cluster keeps its state",
  async ({ w }) => {
    const source = project(w);
    const run = keelson(w, ["dev", "operator.ts"], { env: { KUBECONFIG: "/nonexistent" } });
    await eventually(
      () =>
        expect(run.stdout, run.stderr).toMatch(
          /Normal Greeted: Hello, world!\n.* greeting default\/hello {2}success, took \d+ ms {2}\(start\)/,
        ),
      120_000,
    );
    const config = /--kubeconfig "([^"]+)"/.exec(run.stdout)[1];
    await w.kubectl(
      ["patch", "greeting", "hello", "--type=merge", "-p", '{"spec":{"who":"edited"}}'],
      { config },
    );
    w.file("operator.ts", `${source}\nconst = ;`);
    await eventually(() =>
      expect(run.stderr + run.stdout).toMatch(/operator\.ts:\d+:\d+[^]*Save a file to try again/),
    );
    w.file("operator.ts", source.replace("Hello,", "Goodbye,"));
    await eventually(() => expect(run.stdout).toContain("Goodbye, edited!"));
    run.child.kill("SIGINT");
    expect((await run.ended).code).toBe(0);
  },
);

test.concurrent("dev serves a webhook, and its changes after a reload", async ({ w }) => {
  const source = `${project(w)}\noperator.mutator(Greeting, { mutate: ({ spec }) => void (spec.who = "first") });`;
  w.file("operator.ts", source);
  const run = keelson(w, ["dev", "operator.ts"], { env: { KUBECONFIG: "/nonexistent" } });
  await eventually(() => expect(run.stdout, run.stderr).toContain("Hello, first!"), 120_000);
  w.file("operator.ts", source.replace('"first"', '"second"'));
  const config = /--kubeconfig "([^"]+)"/.exec(run.stdout)[1];
  await eventually(async () => {
    await w.kubectl(["annotate", "--overwrite", "greeting", "hello", "a=b"], { config });
    expect(run.stdout).toContain("Hello, second!");
  });
  run.child.kill("SIGINT");
  expect((await run.ended).code).toBe(0);
});

test.concurrent(
  "dev --clusters runs the fleet example against another control plane",
  async ({ w }) => {
    const run = keelson(w, ["dev", `${root}examples/fleet/operator.ts`, "--clusters", "1"], {
      env: { KUBECONFIG: "/nonexistent" },
    });
    await eventually(
      () => expect(run.stdout, run.stderr).toMatch(/addon default\/proxy {2}success/),
      120_000,
    );
    const [hub, edge] = [...run.stdout.matchAll(/--kubeconfig "([^"]+)"/g)].map(([, config]) => ({
      config,
    }));
    expect(
      await w.kubectl(["get", "configmap", "default.proxy", "-o", "jsonpath={.data.url}"], edge),
    ).toContain("proxy.example.com");
    expect(await w.kubectl(["get", "addon", "proxy", "-o", "jsonpath={.status.ready}"], hub)).toBe(
      "1",
    );
    await w.kubectl(["delete", "addon", "proxy"], hub);
    expect(await w.kubectl(["get", "configmap"], edge)).not.toContain("proxy");
    run.child.kill("SIGINT");
    expect((await run.ended).code).toBe(0);
  },
);

/** The address of the last inspector that was opened, and the program behind it. */
async function inspected(stderr) {
  const address = [...stderr.matchAll(/Debugger listening on ws:\/\/([^/]+)/g)].at(-1)[1];
  const [{ url }] = await (await fetch(`http://${address}/json`)).json();
  return { address, url };
}

test.concurrent(
  "dev passes the log level, the ports and --inspect on to the operator",
  async ({ w }) => {
    project(w);
    const env = { KEELSON_LOG_LEVEL: "debug", KEELSON_METRICS_PORT: "0" };
    const run = keelson(w, ["dev", "--inspect=0", "operator.ts", "--health-port", "0"], { env });
    await eventually(() => expect(run.stderr).toMatch(/"level":"debug".*"Reconciled"/), 120_000);
    const { health, metrics } = await eventually(() =>
      JSON.parse(/^.*The operator has started.*$/m.exec(run.stderr)[0]),
    );
    expect((await fetch(`http://127.0.0.1:${health}/healthz`)).status).toBe(200);
    expect(await (await fetch(`http://127.0.0.1:${metrics}/metrics`)).text()).toContain(
      "controller_runtime_reconcile_total",
    );
    expect((await inspected(run.stderr)).url).toMatch(/dev\/process\.js$/);
    const attached = new WebSocket(/ws:\S+/.exec(run.stderr)[0]);
    await once(attached, "open");
    run.child.kill("SIGINT");
    expect((await run.ended).code).toBe(0);
    expect(run.stderr).not.toContain("Waiting for the debugger");
  },
);

test.concurrent("dev leaves the port of Node's own --inspect to the operator", async ({ w }) => {
  project(w);
  const port = await freePort();
  const run = keelson(w, ["dev", "operator.ts"], { env: { NODE_OPTIONS: `--inspect=${port}` } });
  await eventually(() => expect(run.stdout, run.stderr).toContain("Hello, world!"), 120_000);
  expect(await inspected(run.stderr)).toEqual({
    address: `127.0.0.1:${port}`,
    url: expect.stringMatching(/dev\/process\.js$/),
  });
  run.child.kill("SIGINT");
  expect((await run.ended).code).toBe(0);
});

test.concurrent(
  "a bare --inspect does not take the operator's file for its address",
  async ({ w }) => {
    const { stderr } = await keelson(w, ["dev", "--inspect", "absent.ts"]).ended;
    expect(stderr).toMatch(/^keelson: .*absent\.ts/);
  },
);
