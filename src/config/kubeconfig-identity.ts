import { readFileSync } from "node:fs";
import type { OutgoingHttpHeaders } from "node:http";
import { dirname, resolve } from "node:path";
import { decodeText, messageOf, type Clock } from "../base/index.ts";
import type { Field } from "../yaml/index.ts";
import {
  checkCertificates,
  checkKeyPair,
  checkToken,
  rotating,
  type IdentitySource,
} from "./credentials.ts";
import { execPlugin } from "./exec-plugin.ts";
import type { Environment } from "./proxy.ts";

interface Entries {
  readonly server: URL;
  readonly cluster: Field;
  readonly user: Field | undefined;
  readonly env: Environment;
  readonly clock: Clock;
}

/** The identity that a kubeconfig's cluster and user describe. Mistakes are reported at once. */
export function identitySource({ server, cluster, user, env, clock }: Entries): IdentitySource {
  // As with kubectl, credentials never travel in the clear.
  if (server.protocol === "http:") {
    const headers = user && impersonationOf(user);
    return async () => ({ headers: { ...headers }, tls: {} });
  }
  const isInsecure = cluster.get("insecure-skip-tls-verify").flag();
  const serverName = cluster.get("tls-server-name").text();
  const ca = rotating(() => caOf(cluster));
  if (isInsecure && ca() !== undefined) {
    cluster.get("insecure-skip-tls-verify").fail("contradicts the certificate authority. Keep one");
  }
  if (user === undefined) {
    return async () => ({ headers: {}, tls: { ca: ca(), serverName, isInsecure } });
  }
  if (user.get("auth-provider").isSet) {
    user
      .get("auth-provider")
      .fail(
        "is not supported. Use an exec plugin such as kubelogin, " +
          "or pass a KubeConfig of @kubernetes/client-node to connect",
      );
  }
  const impersonation = impersonationOf(user);
  const authorization = rotating(() => authorizationOf(user));
  const keyPair = rotating(() => keyPairOf(user));
  const plugin =
    user.get("exec").isSet && authorization() === undefined && keyPair() === undefined
      ? execPlugin(user.get("exec"), { env, clock, clusterInfo: clusterInfoOf(cluster, ca()) })
      : undefined;

  return async (context) => {
    const issued = await plugin?.(context);
    const header = issued?.token ? `Bearer ${issued.token}` : authorization();
    return {
      headers: { ...impersonation, ...(header && { authorization: header }) },
      tls: { ca: ca(), serverName, isInsecure, ...(issued?.keyPair ?? keyPair()) },
      expiresAt: issued?.expiresAt,
    };
  };
}

function checked<T>(field: Field, check: () => T): T {
  try {
    return check();
  } catch (error) {
    return field.fail(messageOf(error));
  }
}

/** A relative path starts at the kubeconfig that holds it. */
function readNamedFile(field: Field): string {
  const path = resolve(dirname(field.file), field.requiredText());
  try {
    return decodeText(readFileSync(path));
  } catch (error) {
    // Pasting the content where a path belongs is a common slip, and it must not be echoed.
    const shown = /^[^\n]{0,255}$/.test(path) && !/eyJ|LS0t/.test(path) ? ` ${path}` : "";
    const { code } = error as NodeJS.ErrnoException;
    return field.fail(`names a file${shown} that cannot be read (${code})`);
  }
}

/** The PEM of `<name>-data`, or else of the file `<name>`. */
function pemOf(entry: Field, name: string): { field: Field; pem: string } | undefined {
  const inline = entry.get(`${name}-data`);
  const file = entry.get(name);
  const data = inline.text();
  if (data !== undefined) return { field: inline, pem: Buffer.from(data, "base64").toString() };
  return file.text() === undefined ? undefined : { field: file, pem: readNamedFile(file) };
}

function caOf(cluster: Field): string | undefined {
  const ca = pemOf(cluster, "certificate-authority");
  return ca && checked(ca.field, () => checkCertificates(ca.pem));
}

function keyPairOf(user: Field): { cert: string; key: string } | undefined {
  const cert = pemOf(user, "client-certificate");
  const key = pemOf(user, "client-key");
  if (cert === undefined) return key?.field.fail("needs a client-certificate beside it");
  if (key === undefined) return cert.field.fail("needs a client-key beside it");
  return checked(cert.field, () => checkKeyPair({ cert: cert.pem, key: key.pem }));
}

function authorizationOf(user: Field): string | undefined {
  const file = user.get("tokenFile");
  const inline = user.get("token");
  const bearer = (field: Field, token: string): string =>
    `Bearer ${checked(field, () => checkToken(token))}`;
  try {
    if (file.text() !== undefined) return bearer(file, readNamedFile(file));
  } catch (error) {
    // As with kubectl, the token stands in while the file cannot be read.
    if (inline.text() === undefined) throw error;
  }
  if (inline.text() !== undefined) return bearer(inline, inline.requiredText());
  const name = user.get("username").text();
  return (
    name &&
    `Basic ${Buffer.from(`${name}:${user.get("password").text() ?? ""}`).toString("base64")}`
  );
}

function impersonationOf(user: Field): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = {};
  const add = (header: string, fields: Field[]): void => {
    const values = fields.filter((field) => field.text() !== undefined).map(headerValue);
    if (values.length > 0) headers[header] = values;
  };
  add("impersonate-user", [user.get("as")]);
  add("impersonate-uid", [user.get("as-uid")]);
  add("impersonate-group", user.get("as-groups").items());
  const extra = user.get("as-user-extra");
  for (const name of extra.names()) {
    const escaped = encodeURIComponent(name).replaceAll("(", "%28").replaceAll(")", "%29");
    add(`impersonate-extra-${escaped}`, extra.get(name).items());
  }
  return headers;
}

/** Node sends a header's characters as single bytes, and the server reads them as UTF-8. */
function headerValue(field: Field): string {
  const text = field.requiredText();
  if (/\p{Cc}/u.test(text)) field.fail("must be on one line, without control characters");
  return Buffer.from(text).toString("latin1");
}

function clusterInfoOf(cluster: Field, ca: string | undefined): object {
  const extension = cluster
    .get("extensions")
    .items()
    .find((item) => item.get("name").value === "client.authentication.k8s.io/exec");
  return {
    server: cluster.get("server").text(),
    "tls-server-name": cluster.get("tls-server-name").text(),
    "insecure-skip-tls-verify": cluster.get("insecure-skip-tls-verify").flag(),
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": cluster.get("proxy-url").text(),
    config: extension?.get("extension").value,
  };
}
