import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { quote, type Clock } from "../base/index.ts";
import { parseYamlFile, type Field } from "../yaml/index.ts";
import type { ClusterConfig } from "./cluster-config.ts";
import { cachedCredentials } from "./credentials.ts";
import { identitySource } from "./kubeconfig-identity.ts";
import { parseProxyUrl, type Environment } from "./proxy.ts";

interface KubeconfigSearch {
  readonly paths: readonly string[];
  /** A file that was named outright must exist. One of a list need not. */
  readonly mustExist: boolean;
  readonly context: string | undefined;
  readonly env: Environment;
  readonly clock: Clock;
}

/** Merges as kubectl does: the first file that has a setting or a named entry wins, whole. */
export function loadKubeconfig(search: KubeconfigSearch): ClusterConfig {
  const files = search.paths.flatMap((path) => readKubeconfig(resolve(path), search));
  const shown = search.paths.join(", ");
  if (files.length === 0) {
    throw new Error(
      `No cluster is configured: ${shown} is missing or empty, and this is not a Pod. ` +
        "Set KUBECONFIG, or name a kubeconfig file",
    );
  }
  return configIn(files, { ...search, shown });
}

/** `shown` names the files in errors. */
export function configIn(
  files: readonly Field[],
  search: Pick<KubeconfigSearch, "context" | "env" | "clock"> & { readonly shown: string },
): ClusterConfig {
  const { shown } = search;
  const current = files.map((file) => file.get("current-context")).find((field) => field.text());
  const name = search.context ?? current?.text();
  const context = name === undefined ? undefined : entriesOf(files, "context").get(name);
  if (context === undefined) {
    const problem = name === undefined ? "no current-context" : `no context named ${quote(name)}`;
    const known = [...entriesOf(files, "context").keys()].join(", ") || "none";
    throw new Error(`${shown} has ${problem}. Choose one of its contexts: ${known}`);
  }

  const follow = (type: "cluster" | "user"): Field =>
    entriesOf(files, type).get(context.get(type).requiredText()) ??
    context.get(type).fail(`names a ${type} that is not under ${type}s`);
  const cluster = follow("cluster");
  const userName = context.get("user").text();
  const found = userName === undefined ? undefined : entriesOf(files, "user").get(userName);
  const server = serverOf(cluster, found);
  // Over plain HTTP no credentials are sent, so the user need not exist.
  const user = userName === undefined || server.protocol === "http:" ? found : follow("user");
  return {
    server,
    namespace: context.get("namespace").text() ?? "default",
    proxyUrl: proxyOf(cluster.get("proxy-url")),
    disableCompression: cluster.get("disable-compression").flag(),
    credentials: cachedCredentials(
      identitySource({ ...search, server, cluster, user }),
      search.clock,
    ),
  };
}

function readKubeconfig(path: string, { mustExist }: KubeconfigSearch): Field[] {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (code === "ENOENT" && !mustExist) return [];
    throw new Error(`Cannot read the kubeconfig ${path} (${code}). Check the path`, { cause });
  }
  return parseYamlFile(bytes, path).slice(0, 1);
}

function entriesOf(files: readonly Field[], type: string): Map<string, Field> {
  const entries = new Map<string, Field>();
  for (const item of files.flatMap((file) => file.get(`${type}s`).items())) {
    const name = item.get("name").text() ?? "";
    const earlier = entries.get(name);
    if (earlier === undefined) entries.set(name, item.get(type));
    else if (earlier.file === item.file) item.get("name").fail("is used twice. Rename one entry");
  }
  return entries;
}

function serverOf(cluster: Field, user: Field | undefined): URL {
  const field = cluster.get("server");
  const text = field.requiredText().trim();
  const url = URL.parse(
    text.includes("://") ? text : `${schemeFor(text, { cluster, user })}://${text}`,
  );
  if (url !== null && /^https?:$/.test(url.protocol)) return url;
  return field.fail("must be a URL such as https://host:6443");
}

/**
 * kubectl takes a server without a scheme for plain HTTP, as `kubectl proxy` serves it. Where the
 * entry plainly means TLS, it gets that.
 */
function schemeFor(
  host: string,
  { cluster, user }: { cluster: Field; user: Field | undefined },
): string {
  const hasTls = cluster
    .names()
    .some(
      (name) => /^(certificate-authority|insecure-skip|tls-)/.test(name) && cluster.get(name).value,
    );
  const isLoopback = /^(localhost|127\.[\d.]+|\[::1\])(:|\/|$)/.test(host);
  const hasCredentials = user !== undefined && user.names().length > 0;
  return hasTls || (hasCredentials && !isLoopback) ? "https" : "http";
}

function proxyOf(field: Field): URL | undefined {
  const text = field.text();
  if (text === undefined) return undefined;
  return parseProxyUrl(text) ?? field.fail("must be an http, https or socks5 URL");
}
