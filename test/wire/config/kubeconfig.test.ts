import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { KubeConfig } from "@kubernetes/client-node";
import { connect } from "keelson";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { expectSameAsKubectl, from, nameOf, userOf } from "../../support/identity.ts";
import { plugin, worldWithClientCa } from "../../support/credentials.ts";
import { tcpTunnel } from "../../support/tunnels.ts";

let w;
beforeAll(async () => void (w = await worldWithClientCa()));
afterAll(() => w.end());

test("each kind of credential gives the identity that kubectl gets", async () => {
  const token = await w.token("robot");
  for (const name of ["one.crt", "one.key"]) w.file(name, w.pem(name));
  w.file("token", `${token}\n`);
  w.file("ca.crt", w.plane.cert);
  const cases = [
    ["robot", { token }],
    ["robot", { tokenFile: "token", token: "loses-to-the-file" }],
    ["one", { "client-certificate": "one.crt", "client-key": "./one.key" }],
    [
      "two",
      {
        "client-certificate-data": btoa(w.pem("two.crt")),
        "client-key-data": btoa(w.pem("two.key")),
      },
    ],
    ["robot", { exec: plugin(w, "token", { token }).exec }],
    [
      "two",
      {
        exec: plugin(w, "certificate", {
          clientCertificateData: w.pem("two.crt"),
          clientKeyData: w.pem("two.key"),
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
    through({ "certificate-authority-data": btoa(w.pem("ca.crt")) }).then(userOf),
  ).rejects.toThrow(/certificate/);
  expect(
    await through({
      "certificate-authority-data": undefined,
      "insecure-skip-tls-verify": true,
    }).then(nameOf),
  ).toBe("admin");
});

test("the sources go in order: the option, KUBECONFIG, the Pod, also over IPv6, and the home folder", async () => {
  const configOf = async (name) => w.kubeconfig({ user: { token: await w.token(name) } });
  const kubeconfig = await configOf("option");
  const KUBECONFIG = await configOf("variable");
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
  expect(connection.config.server.hostname).toBe("[::1]");
});

test("a plugin that is missing or prints nonsense gets a clear error, without its output", async () => {
  const { exec } = plugin(w, "nonsense", { token: "hunter2\u0001" });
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
      {
        "client-certificate-data": btoa(w.pem("two.crt")),
        "client-key-data": btoa(w.pem("two.key")),
      },
    ],
  ]) {
    const kubeconfig = new KubeConfig();
    kubeconfig.loadFromFile(w.kubeconfig({ user }));
    const client = await w.open({ kubeconfig });
    expect([await nameOf(client), client.namespace]).toEqual([name, w.ns]);
  }
});

test("a kubeconfig's content in the place of its path is refused, and not quoted", async () => {
  const config = {
    apiVersion: "v1",
    users: [{ name: "a", user: { token: "hunter2".repeat(30) } }],
  };
  const yaml = stringify(config);
  for (const text of [yaml, JSON.stringify(config), yaml.replaceAll("\n", " "), btoa(yaml)]) {
    for (const connecting of [from(w, {}, { kubeconfig: text }), from(w, { KUBECONFIG: text })]) {
      const error = await connecting.catch((thrown) => thrown);
      expect([error.message, error.cause]).toEqual([
        expect.stringMatching(
          /^kubeconfig takes the path of a file, and was given its content. Save that to a file$/i,
        ),
        undefined,
      ]);
    }
  }
});
