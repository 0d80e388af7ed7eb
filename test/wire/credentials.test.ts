import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { KubeConfig } from "@kubernetes/client-node";
import { connect } from "keelson";
import { ConfigMap, ServiceAccount } from "keelson/kinds";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { systemClock } from "../../src/base/clock.ts";
import { follow } from "../support/follow.ts";
import { expectSameAsKubectl, from, nameOf, userOf } from "../support/identity.ts";
import { ownWorld } from "../support/own-plane.ts";
import { tcpTunnel } from "../support/tunnels.ts";
import { eventually } from "../support/world.ts";

const pki = mkdtempSync(join(tmpdir(), "keelson-test-"));
const pem = (name) => readFileSync(join(pki, name), "utf8");
function issue(name, ...more) {
  const key = [
    "-newkey",
    "ec",
    "-pkeyopt",
    "ec_paramgen_curve:P-256",
    "-nodes",
    "-keyout",
    `${name}.key`,
  ];
  execFileSync(
    "openssl",
    ["req", "-x509", ...key, "-out", `${name}.crt`, "-subj", `/CN=${name}`, ...more],
    { cwd: pki, stdio: "pipe" },
  );
}

let w;
beforeAll(async () => {
  issue("ca");
  for (const name of ["one", "two"]) issue(name, "-CA", "ca.crt", "-CAkey", "ca.key");
  w = await ownWorld({ apiServerFlags: [`--client-ca-file=${pki}/ca.crt`] });
});
afterAll(() => w.end().then(() => rmSync(pki, { recursive: true })));

/** A plugin that prints the status in a file, and notes each of its runs. */
function plugin(name, status) {
  const set = (next) =>
    w.file(
      `${name}.json`,
      JSON.stringify({
        apiVersion: "client.authentication.k8s.io/v1",
        kind: "ExecCredential",
        status: next,
      }),
    );
  const log = w.file(`${name}.log`, "");
  w.file(`${name}.sh`, '#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$LOG"\ncat "$1"\n', 0o700);
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    interactiveMode: "Never",
    provideClusterInfo: true,
    command: `./${name}.sh`,
    args: [set(status)],
    env: [{ name: "LOG", value: log }],
  };
  return { exec, set, runs: () => readFileSync(log, "utf8").split("\n").slice(0, -1) };
}

test("each kind of credential gives the identity that kubectl gets", async () => {
  const token = await w.token("robot");
  for (const name of ["one.crt", "one.key"]) w.file(name, pem(name));
  w.file("token", `${token}\n`);
  w.file("ca.crt", w.plane.cert);
  const cases = [
    ["robot", { token }],
    ["robot", { tokenFile: "token", token: "loses-to-the-file" }],
    ["one", { "client-certificate": "one.crt", "client-key": "./one.key" }],
    [
      "two",
      { "client-certificate-data": btoa(pem("two.crt")), "client-key-data": btoa(pem("two.key")) },
    ],
    ["robot", { exec: plugin("token", { token }).exec }],
    [
      "two",
      {
        exec: plugin("certificate", {
          clientCertificateData: pem("two.crt"),
          clientKeyData: pem("two.key"),
        }).exec,
      },
    ],
    [
      "zoë",
      {
        ...w.adminUser,
        as: "zoë",
        "as-uid": "7",
        "as-groups": ["a, b", "c"],
        "as-user-extra": { "example.com/why": ["x", "y"] },
      },
    ],
  ];
  for (const [name, user] of cases) {
    await expectSameAsKubectl(
      w,
      w.kubeconfig({
        user,
        cluster: { "certificate-authority-data": undefined, "certificate-authority": "ca.crt" },
      }),
      name,
    );
  }
});

test("merged files: the first entry wins whole, and paths start at the file that holds them", async () => {
  mkdirSync(join(w.folder, "nested"));
  w.file("nested/own-token", await w.token("first"));
  const first = w.file(
    "nested/config",
    stringify({ users: [{ name: "test", user: { tokenFile: "own-token" } }] }),
  );
  const client = await expectSameAsKubectl(
    w,
    ["/nonexistent", first, "", w.kubeconfig()].join(":"),
    "first",
  );
  expect(client.namespace).toBe(w.ns);
});

test("a kubeconfig saved on Windows works, and a broken one gets the file and the field, never the token", async () => {
  const text = stringify(
    JSON.parse(readFileSync(w.kubeconfig({ user: { token: "hunter2" } }), "utf8")),
    { lineWidth: 0 },
  );
  const saved = `\ufeff${text.replace("hunter2", w.adminUser.token).replaceAll("\n", "\r\n")}`;
  for (const encoding of ["utf8", "utf16le"])
    expect(
      await nameOf(await w.open({ kubeconfig: w.file("saved", Buffer.from(saved, encoding)) })),
    ).toBe("admin");
  for (const [before, after, problem] of [
    ["server: ", "server: ftp://", /broken:\d+: clusters\[0\]\.cluster\.server must be a URL/],
    [
      "cluster: test",
      "cluster: other",
      /broken:5: contexts\[0\]\.context\.cluster names a cluster that is not/,
    ],
    [/-data: .*/, "-data: AAAA", /certificate-authority-data must hold whole PEM/],
    [
      "token: hunter2",
      "tokenFile: none",
      /users\[0\]\.user\.tokenFile names a file .*none that cannot be read/,
    ],
    ["token: hunter2", 'token: "hunter2\\nx"', /user\.token must be a token/],
    ["token: hunter2", 'token: "hunter2', /broken:\d+: this is not valid YAML/],
    [
      "current-context: test",
      "current-context: x",
      /no context named "x". Choose one of its contexts: test/,
    ],
  ]) {
    const { message } = await connect({
      kubeconfig: w.file("broken", text.replace(before, after)),
    }).catch((error) => error);
    expect(message).toMatch(problem);
    expect(message).not.toContain("hunter2");
  }
  await expect(from(w, {})).rejects.toThrow(/No cluster is configured/);
});

test("the server is verified, under tls-server-name if given, and one connection is kept alive", async () => {
  const tunnel = await tcpTunnel(w);
  const through = (cluster) =>
    w.open({
      kubeconfig: w.kubeconfig({
        cluster: { server: `https://127.0.0.1:${tunnel.port}`, ...cluster },
      }),
    });
  const client = await through({ "tls-server-name": "kubernetes.default" });
  for (let count = 0; count < 10; count++) await userOf(client);
  expect(tunnel.connections).toBe(1);
  await expect(through({ "tls-server-name": "other.example.com" }).then(userOf)).rejects.toThrow(
    /does not match/,
  );
  await expect(
    through({ "certificate-authority-data": btoa(pem("ca.crt")) }).then(userOf),
  ).rejects.toThrow(/certificate/);
  expect(
    await through({
      "certificate-authority-data": undefined,
      "insecure-skip-tls-verify": true,
    }).then(nameOf),
  ).toBe("admin");
});

test("in a Pod, the token is read again as it rotates; so are certificate files, and an expired plugin runs again", async () => {
  let offsetMs = 0;
  const clock = {
    ...systemClock,
    now: () => systemClock.now() + offsetMs,
    wallTime: () => Date.now() + offsetMs,
  };
  const expiring = plugin("expiring", {});
  const rotate = async (name) => {
    const token = await w.token(name);
    for (const [file, content] of Object.entries({
      token,
      namespace: "home",
      "ca.crt": w.plane.cert,
      "own.crt": pem(`${name}.crt`),
      "own.key": pem(`${name}.key`),
    }))
      w.file(file, content);
    expiring.set({
      token,
      expirationTimestamp: new Date(clock.wallTime() + 600_000).toISOString(),
    });
  };
  await rotate("one");
  const pod = await from(
    w,
    { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: new URL(w.plane.url).port },
    { clock, serviceAccountFolder: w.folder },
  );
  const others = [
    { "client-certificate": "own.crt", "client-key": "own.key" },
    { exec: expiring.exec },
  ].map((user) => w.open({ kubeconfig: w.kubeconfig({ user }), clock }));
  const names = async () => Promise.all([pod, ...(await Promise.all(others))].map(nameOf));
  expect([pod.namespace, await names()]).toEqual(["home", ["one", "one", "one"]]);
  await rotate("two");
  offsetMs = 31_000;
  expect(await names()).toEqual(["two", "two", "one"]);
  w.file("token", "");
  offsetMs = 601_000;
  expect(await names()).toEqual(["two", "two", "two"]);
  expect(expiring.runs().map((info) => JSON.parse(info).spec.cluster.server)).toEqual([
    w.plane.url,
    w.plane.url,
  ]);
});

test("the sources go in order: the option, KUBECONFIG, the Pod, also over IPv6, and the home folder", async () => {
  const configOf = async (name) => w.kubeconfig({ user: { token: await w.token(name) } });
  const [kubeconfig, KUBECONFIG] = [await configOf("option"), await configOf("variable")];
  mkdirSync(join(w.folder, ".kube"));
  w.file(".kube/config", readFileSync(await configOf("home")));
  w.file("token", await w.token("pod"));
  w.file("ca.crt", w.plane.cert);
  const pod = {
    KUBERNETES_SERVICE_HOST: "127.0.0.1",
    KUBERNETES_SERVICE_PORT: new URL(w.plane.url).port,
    POD_NAMESPACE: "a",
  };
  const open = (env, more) =>
    from(w, env, { home: w.folder, serviceAccountFolder: w.folder, ...more });
  const clients = [
    open({ KUBECONFIG, ...pod }, { kubeconfig }),
    open({ KUBECONFIG, ...pod }),
    open(pod),
    open({}),
  ];
  expect(await Promise.all(clients.map((client) => client.then(nameOf)))).toEqual([
    "option",
    "variable",
    "pod",
    "home",
  ]);
  const { connection } = await open({ ...pod, KUBERNETES_SERVICE_HOST: "::1" });
  expect(connection.cluster.server.hostname).toBe("[::1]");
});

test("after a token is revoked, 50 requests share one refresh and all succeed, as does the next watch", async () => {
  const [old, fresh] = [await w.token("revoked"), w.adminUser.token];
  const { exec, set, runs } = plugin("revoking", { token: old });
  const clients = await Promise.all(
    [{ tokenFile: w.file("revoking", old) }, { exec }, { token: old }].map((user) =>
      w.open({ kubeconfig: w.kubeconfig({ user }) }),
    ),
  );
  expect(await Promise.all(clients.map(nameOf))).toEqual(["revoked", "revoked", "revoked"]);
  await w.admin.delete(ServiceAccount, w.key("revoked"));
  const unrenewable = clients.pop();
  await eventually(() => expect(userOf(unrenewable)).rejects.toMatchObject({ code: 401 }));
  w.file("revoking", fresh);
  set({ token: fresh });
  for (const client of clients) {
    expect(new Set(await Promise.all(Array.from({ length: 50 }, () => nameOf(client))))).toEqual(
      new Set(["admin"]),
    );
    await follow(w, ConfigMap, { client }).expectLines("snapshot");
  }
  expect(runs()).toHaveLength(2);
});

test("a 401 is tried once more and no more, and a watch that meets one goes on", async () => {
  const { exec, runs } = plugin("refused", { token: w.adminUser.token });
  const client = await w.open({
    kubeconfig: w.kubeconfig({ user: { exec }, cluster: { server: w.proxy.url } }),
  });
  w.proxy.inject({ name: "refused" }, { type: "answer", code: 401 });
  await expect(client.get(ConfigMap, w.key("refused"))).rejects.toMatchObject({ code: 401 });
  expect([w.proxy.requests({ name: "refused" }).length, runs().length]).toEqual([2, 2]);
  w.proxy.inject({ verb: "watch" }, { type: "answer", code: 401, times: 1 });
  const { expectLines, monitor } = follow(w, ConfigMap, { client });
  await expectLines("snapshot");
  expect([runs().length, monitor.stats().watchErrors]).toEqual([3, 0]);
  await monitor.close();
});

test("a plugin that is missing or prints nonsense gets a clear error, without its output", async () => {
  const { exec } = plugin("nonsense", { token: "hunter2\u0001" });
  const failure = (changed) =>
    w
      .open({ kubeconfig: w.kubeconfig({ user: { exec: { ...exec, ...changed } } }) })
      .then(userOf)
      .catch(String);
  expect(
    await failure({ command: "no-such-plugin", installHint: "Get it from the portal" }),
  ).toMatch(/no-such-plugin cannot be run \(ENOENT\). Get it from the portal/);
  expect(await failure({})).toMatch(/^(?!.*hunter2).*must be a token/);
});

test("a KubeConfig of @kubernetes/client-node is a source of credentials", async () => {
  for (const [name, user] of [
    ["admin", undefined],
    ["admin", { ...w.adminUser, username: "loses", password: "to-the-token" }],
    [
      "two",
      { "client-certificate-data": btoa(pem("two.crt")), "client-key-data": btoa(pem("two.key")) },
    ],
  ]) {
    const kubeconfig = new KubeConfig();
    kubeconfig.loadFromFile(w.kubeconfig({ user }));
    const client = await w.open({ kubeconfig });
    expect([await nameOf(client), client.namespace]).toEqual([name, w.ns]);
  }
});

// Last, as it leaves the server with a certificate that the other tests do not trust.
test("a half-written CA file leaves the old CA in use, and a new CA is picked up with verification on", async () => {
  let offsetMs = 0;
  const cluster = {
    "certificate-authority-data": undefined,
    "certificate-authority": w.file("rotating.crt", w.plane.cert),
  };
  const client = await w.open({
    kubeconfig: w.kubeconfig({ cluster }),
    clock: { ...systemClock, now: () => systemClock.now() + offsetMs },
  });
  const { expectLines } = follow(w, ConfigMap, { client });
  await expectLines("snapshot");
  w.file("rotating.crt", w.plane.cert.slice(0, -200));
  offsetMs = 31_000;
  client.connection.dropIdleSockets();
  expect(await nameOf(client)).toBe("admin");

  for (const name of ["apiserver.crt", "apiserver.key"]) rmSync(w.servers.path(name));
  await w.control.restartApiServer();
  await expect(userOf(client)).rejects.toThrow(/certificate/);
  w.file("rotating.crt", w.servers.asUpstream().cert);
  await eventually(() => client.create(ConfigMap, { metadata: w.key("after") }));
  await expectLines("snapshot", "added after");
});
