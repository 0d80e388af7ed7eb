import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer, request as httpsRequest } from "node:https";
import { join } from "node:path";
import { build } from "esbuild";
import { runAsLeader } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { root, script } from "../../support/processes.ts";
import { listening } from "../../support/tunnels.ts";
import { eventually, test } from "../../support/world.ts";

const readsMap = `
  const { connect } = await import("keelson");
  const { ConfigMap } = await import("keelson/kinds");
  const client = await connect();
  console.log((await client.get(ConfigMap, { namespace: client.namespace, name: "a" })).data.from);
  await client.close();
`;

test.concurrent(
  "requests keep their token, and get a span, under OpenTelemetry's HTTP instrumentation",
  async ({ w }) => {
    await w.map("a", { from: "server" });
    const { stdout, stderr } = await w.launch(
      script(`
    import { createRequire } from "node:module";
    import { HttpInstrumentation } from "@opentelemetry/instrumentation-http";
    new HttpInstrumentation({ requestHook: () => console.log("span") });
    for (const name of ["http", "https"]) createRequire(process.cwd() + "/")(name);
    ${readsMap}`),
    ).ended;
    expect([stdout, stderr]).toEqual(["span\nserver\n", ""]);
  },
);

test.concurrent("nock can answer a request, and can let one pass", async ({ w }) => {
  await w.map("a", { from: "server" });
  const mock = `nock("${w.plane.url}", { reqheaders: { authorization: /Bearer/ } })
    .get(/configmaps/).reply(200, { metadata: { name: "a" }, data: { from: "nock" } });`;
  for (const [setUp, from] of [
    [mock, "nock"],
    ["", "server"],
  ]) {
    const { stdout, stderr } = await w.launch(
      script(`import nock from "nock"; ${setUp} ${readsMap}`),
    ).ended;
    expect([stdout, stderr]).toEqual([`${from}\n`, ""]);
  }
});

test.concurrent.for(["esm", "cjs"])(
  "an operator that esbuild has bundled as %s runs with no other file",
  async (format, { w }) => {
    await w.map("a", { from: "server" });
    const outfile = join(w.folder, format === "esm" ? "operator.mjs" : "operator.cjs");
    const contents = `
    import { createOperator } from "keelson";
    import { ConfigMap } from "keelson/kinds";
    const operator = createOperator({ name: "bundled", namespaces: ["${w.ns}"], metrics: { port: 0, host: "127.0.0.1" } });
    const stopping = new AbortController();
    const onUpdate = ({ items }) => (console.log(items[0].value), stopping.abort());
    operator.monitor(ConfigMap, { names: ["a"], jq: ".data.from", onUpdate });
    operator.run({ signal: stopping.signal });`;
    // Any ES module bundle with CommonJS inside needs this.
    const js =
      'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);';
    await build({
      stdin: { contents, resolveDir: root },
      bundle: true,
      platform: "node",
      format,
      outfile,
      banner: format === "esm" ? { js } : {},
    });
    expect(await w.launch([process.execPath, outfile], { cwd: w.folder }).ended).toMatchObject({
      code: 0,
      stdout: "server\n",
    });
  },
);

/** Passes requests on to the API server, as the admin. */
const forwarding = (w) => (incoming, response) => {
  const headers = { authorization: `Bearer ${w.adminUser.token}` };
  httpsRequest(`${w.plane.url}${incoming.url}`, { ca: w.plane.cert, headers }, (answer) =>
    answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
  ).end();
};
const readsThrough = async (w, entries) => {
  await w.map("a");
  const client = await w.open({ kubeconfig: w.kubeconfig(entries) });
  expect(await client.get(ConfigMap, w.key("a"))).toBeDefined();
};

test.concurrent("a server without a scheme, as kubectl proxy's, is plain HTTP", async ({ w }) => {
  const { port } = await listening(w, createHttpServer(forwarding(w)));
  await readsThrough(w, {
    cluster: { server: `127.0.0.1:${port}`, "certificate-authority-data": undefined },
    context: { user: "nobody" },
  });
});

test.concurrent("the certificate authority may be an intermediate one", async ({ w }) => {
  const issue = (name, ...more) =>
    execFileSync(
      "openssl",
      [
        "req",
        "-x509",
        ..."-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(" "),
        "-keyout",
        `${name}.key`,
        "-out",
        `${name}.crt`,
        "-subj",
        `/CN=${name}`,
        ...more,
      ],
      { cwd: w.folder, stdio: "pipe" },
    );
  issue("root");
  issue("middle", "-CA", "root.crt", "-CAkey", "root.key");
  issue(
    "leaf",
    "-CA",
    "middle.crt",
    "-CAkey",
    "middle.key",
    "-addext",
    "subjectAltName=IP:127.0.0.1",
  );
  const pem = (name) => readFileSync(join(w.folder, name), "utf8");
  const { port } = await listening(
    w,
    createServer({ cert: pem("leaf.crt"), key: pem("leaf.key") }, forwarding(w)),
  );
  await readsThrough(w, {
    cluster: {
      server: `https://127.0.0.1:${port}`,
      "certificate-authority-data": btoa(pem("middle.crt")),
    },
  });
});

test.concurrent(
  "a plugin may print YAML, and a token stands in for a missing token file",
  async ({ w }) => {
    const apiVersion = "client.authentication.k8s.io/v1beta1";
    const output = w.file(
      "output",
      `apiVersion: ${apiVersion}\nkind: ExecCredential\nstatus:\n  token: "${w.adminUser.token}"\n`,
    );
    await readsThrough(w, { user: { exec: { apiVersion, command: "cat", args: [output] } } });
    await readsThrough(w, { user: { ...w.adminUser, tokenFile: "missing" } });
  },
);

test.concurrent("rateLimit spaces requests", async ({ w }) => {
  const clock = new ManualClock();
  const client = await w.open({
    kubeconfig: w.proxy.kubeconfigPath,
    clock,
    rateLimit: { qps: 0.1, burst: 2 },
  });
  let ended = 0;
  const gets = [0, 1, 2].map(() => client.get(ConfigMap, w.key("a")).then(() => (ended += 1)));
  await eventually(() => expect(ended).toBe(2));
  await clock.advance(9_000);
  await w.client.list(ConfigMap, { namespace: w.ns });
  expect(w.proxy.requests({ resource: "configmaps", verb: "get" })).toHaveLength(2);
  await clock.advance(1_000);
  await Promise.all(gets);
});

// An election retries on its clock, so on a manual one a single lost race would hold it for good.
test.concurrent("rateLimit does not hold up the renewals of a Lease", async ({ w }) => {
  const client = await w.open({
    kubeconfig: w.proxy.kubeconfigPath,
    rateLimit: { qps: 0.001, burst: 1 },
  });
  await client.get(ConfigMap, w.key("a"));
  const givingUp = new AbortController();
  const held = client.get(ConfigMap, w.key("a"), { signal: givingUp.signal }).catch(() => "held");
  await runAsLeader({ client, name: "lock", retryPeriodMs: 100, logger: w.logs.logger }, () =>
    eventually(() =>
      expect(w.proxy.requests({ resource: "leases", verb: "patch" }).length).toBeGreaterThan(3),
    ),
  );
  givingUp.abort();
  expect([await held, w.proxy.requests({ resource: "configmaps" }).length]).toEqual(["held", 1]);
});
