import fc from "fast-check";
import { connect } from "keelson";
import { ManualClock } from "keelson/testing";
import { expect, test } from "vitest";
import { untrustedConfig } from "../../../src/config/untrusted.ts";
import { configOfSecret } from "../../../src/fleet/secret.ts";
import { toYaml } from "../../../src/yaml/index.ts";
import { check } from "../../support/property.ts";

const distrust = { shown: "kubeconfig", commands: [], env: {}, clock: new ManualClock() };
const kubeconfig = ({ cluster, user, ...rest } = {}) => ({
  "current-context": "a",
  contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
  clusters: [{ name: "a", cluster: { server: "https://edge.invalid", ...cluster } }],
  users: [{ name: "a", user: { token: "hunter", ...user } }],
  ...rest,
});
const load = (config, more) =>
  untrustedConfig(Buffer.from(JSON.stringify(config)), { ...distrust, ...more });
const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "aws" };

function messageOf(act) {
  try {
    act();
  } catch (error) {
    return error.message;
  }
  return undefined;
}

test.for([
  [{ user: { exec } }, "users[0].user.exec would run a command"],
  [{ user: { tokenFile: "/hunter" } }, "users[0].user.tokenFile names a file"],
  [{ user: { "client-key": "/hunter" } }, "client-key names a file"],
  [{ user: { "client-certificate": "/hunter" } }, "client-certificate names a file"],
  [{ user: { "auth-provider": { name: "hunter" } } }, "auth-provider is not allowed"],
  [{ user: { "eyJ.hunter.x": 1 } }, "users[0].user has a field that is not allowed"],
  [{ user: { TokenFile: "/hunter" } }, "TokenFile is not allowed"],
  [{ cluster: { "certificate-authority": "/hunter" } }, "certificate-authority names a file"],
  [{ cluster: { "insecure-skip-tls-verify": "yes" } }, "insecure-skip-tls-verify is not allowed"],
  [{ cluster: { server: "http://hunter" } }, "server must start with https://"],
  [{ cluster: { server: "hunter:6443" } }, "server must start with https://"],
  [{ "current-context": "hunter" }, "current-context must name one of the contexts"],
  [{ users: [{ name: "a" }, { name: "unused", user: { exec } }] }, "users[1].user.exec"],
])("%j is refused, by its field and without its value", ([change, text]) => {
  const message = messageOf(() => load(kubeconfig(change)));
  expect(message).toContain(text);
  expect(message).not.toContain("hunter");
});

test.for([
  [{ command: "/tmp/aws" }, "command is not among"],
  [{ env: [{ name: "PATH", value: "/tmp" }] }, "would change which code"],
  [{ env: [{ name: "LD_PRELOAD", value: "/tmp/a" }] }, "would change which code"],
  [{ env: [{ name: "AWS_PROFILE", value: "edge" }] }, undefined],
])("with aws allowed, %j gives %s", ([change, text]) => {
  const message = messageOf(() =>
    load(kubeconfig({ user: { exec: { ...exec, ...change } } }), { commands: ["aws"] }),
  );
  expect(message).toEqual(text && expect.stringContaining(text));
});

test.for(["{tokenFile: no}", "{tokenFile: false, x, username: tokenFile, /hunter}"])(
  "the user %s names a file, although YAML reads the field as false",
  (user) => {
    const text = toYaml(kubeconfig({ users: [{ name: "a", user: "USER" }] })).replace("USER", user);
    expect(messageOf(() => untrustedConfig(Buffer.from(text), distrust))).toContain(
      "tokenFile names a file",
    );
  },
);

test("a token that Argo CD's form has as a field's name is not quoted", () => {
  const data = { server: btoa("https://edge.invalid"), config: btoa("{bearerToken:hunter}") };
  const message = messageOf(() => configOfSecret(data, distrust));
  expect(message).toContain("has a field that is not known");
  expect(message).not.toContain("hunter");
});

test("a kubeconfig as tools and editors leave it loads", async () => {
  const unused = {
    cluster: { "insecure-skip-tls-verify": false, "certificate-authority": "" },
    user: { exec: null },
  };
  const yaml = toYaml(kubeconfig({ ...unused, "current-context": "", preferences: {} }));
  for (const bytes of [
    Buffer.from(`\ufeff${yaml.replaceAll("\n", "\r\n")}`),
    Buffer.from(`\ufeff${yaml}`, "utf16le"),
  ])
    expect((await untrustedConfig(bytes, distrust).credentials.load()).headers).toEqual({
      authorization: "Bearer hunter",
    });
  expect(messageOf(() => untrustedConfig(Buffer.from(btoa(yaml)), distrust))).toContain(
    "base64 once too often",
  );
});

test("whatever the fields hold, it is refused without a value, or has verified TLS and only its own credentials", async () => {
  const names = fc.constantFrom(
    ..."server token tokenFile exec as username password client-key client-key-data proxy-url certificate-authority certificate-authority-data insecure-skip-tls-verify auth-provider extensions".split(
      " ",
    ),
  );
  const values = fc.constantFrom(
    "hunter",
    "/etc/hostname",
    "https://hunter",
    true,
    false,
    null,
    1,
    ["hunter"],
    { command: "hunter" },
    exec,
  );
  const fields = fc.dictionary(names, values, { maxKeys: 2 });
  let loaded = 0;
  await check(
    fc.asyncProperty(fields, fields, async (cluster, user) => {
      let config;
      const message = messageOf(() => (config = load(kubeconfig({ cluster, user }))));
      if (message !== undefined) {
        expect(message).toMatch(/^kubeconfig:1: (?!.*(hunter|hostname|cannot be read))/);
        return;
      }
      loaded += 1;
      const { tls, headers } = await config.credentials.load();
      expect([config.server.protocol, Boolean(tls.isInsecure)]).toEqual(["https:", false]);
      expect(headers.authorization ?? "Basic ").toMatch(
        /^Basic |^Bearer (hunter|\/etc\/hostname|https:..hunter|true|false)$/,
      );
    }),
    2_000,
  );
  expect(loaded).toBeGreaterThan(100);
});

test.for([
  [{ execProviderConfig: exec }, "execProviderConfig would run a command"],
  [
    { awsAuthConfig: { clusterName: "hunter" } },
    "awsAuthConfig would use the operator's own credentials",
  ],
  [{ tlsClientConfig: { insecure: true } }, "tlsClientConfig.insecure is not allowed"],
  [{ tlsClientConfig: { caFile: "/hunter" } }, "caFile is not a known field"],
])("Argo CD's %j is refused", ([config, text]) => {
  const data = { server: btoa("https://edge.invalid"), config: btoa(JSON.stringify(config)) };
  expect(messageOf(() => configOfSecret(data, distrust))).toContain(text);
});

test("connect never falls back from kubeconfigText to the process's own cluster", async () => {
  await expect(connect({ kubeconfigText: undefined })).rejects.toThrow("kubeconfigText must be");
  await expect(connect({ kubeconfigText: "" })).rejects.toThrow("kubeconfigText is empty");
  await expect(
    connect({ kubeconfigText: JSON.stringify(kubeconfig({ user: { exec } })) }),
  ).rejects.toThrow("would run a command");
});
