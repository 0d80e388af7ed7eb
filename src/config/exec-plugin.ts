import { spawn } from "node:child_process";
import { dirname, resolve } from "node:path";
import { deferred, isRecord, messageOf, type Clock } from "../base/index.ts";
import { parseDocuments, type Field } from "../yaml/index.ts";
import { checkKeyPair, checkToken } from "./credentials.ts";
import type { Environment } from "./proxy.ts";

export interface ExecCredential {
  readonly token?: string | undefined;
  readonly keyPair?: { cert: string; key: string } | undefined;
  readonly expiresAt?: number | undefined;
}

interface Plugin {
  readonly command: string;
  readonly args: string[];
  readonly apiVersion: string;
  readonly env: Environment;
  readonly isInteractive: boolean;
  readonly installHint: string | undefined;
}

const apiVersions = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
const maxOutputBytes = 1024 * 1024;

/** The credential of a kubeconfig's `exec` plugin, kept until it expires or gets a 401. */
export function execPlugin(
  exec: Field,
  context: { env: Environment; clock: Clock; clusterInfo: object },
): (load: { wasRejected: boolean; signal: AbortSignal }) => Promise<ExecCredential> {
  const plugin = readPlugin(exec, context);
  let credential: ExecCredential | undefined;
  return async ({ wasRejected, signal }) => {
    if (wasRejected || context.clock.wallTime() >= (credential?.expiresAt ?? Infinity)) {
      credential = undefined;
    }
    try {
      return (credential ??= parseOutput(await run(plugin, signal), plugin));
    } catch (cause) {
      throw new Error(`the credential plugin ${plugin.command} ${messageOf(cause)}`, { cause });
    }
  };
}

function readPlugin(exec: Field, context: { env: Environment; clusterInfo: object }): Plugin {
  const apiVersion = exec.get("apiVersion").requiredText();
  if (!apiVersions.includes(apiVersion)) {
    exec.get("apiVersion").fail(`must be ${apiVersions.join(" or ")}`);
  }
  const modeField = exec.get("interactiveMode");
  const mode = modeField.text() ?? "IfAvailable";
  if (!["Never", "IfAvailable", "Always"].includes(mode)) {
    modeField.fail("must be Never, IfAvailable or Always");
  }
  const isInteractive = mode !== "Never" && process.stdin.isTTY === true;
  if (mode === "Always" && !isInteractive) modeField.fail("is Always, but there is no terminal");

  const cluster = exec.get("provideClusterInfo").flag() ? context.clusterInfo : undefined;
  const info = {
    apiVersion,
    kind: "ExecCredential",
    spec: { interactive: isInteractive, cluster },
  };
  const variables = exec.get("env").items();
  const command = exec.get("command").requiredText();
  return {
    command: /[\\/]/.test(command) ? resolve(dirname(exec.file), command) : command,
    args: exec.get("args").texts(),
    apiVersion,
    isInteractive,
    installHint: exec.get("installHint").text(),
    env: {
      ...context.env,
      ...Object.fromEntries(
        variables.map((item) => [item.get("name").requiredText(), item.get("value").text() ?? ""]),
      ),
      KUBERNETES_EXEC_INFO: JSON.stringify(info),
    },
  };
}

function run(plugin: Plugin, signal: AbortSignal): Promise<string> {
  const { promise, resolve: succeed, reject } = deferred<string>();
  // Outside a Pod, a person may be logging in through a browser, with or without a terminal.
  const timeoutMs = plugin.env.KUBERNETES_SERVICE_HOST ? 60_000 : 600_000;
  const child = spawn(plugin.command, plugin.args, {
    env: plugin.env,
    stdio: [plugin.isInteractive ? "inherit" : "ignore", "pipe", "inherit"],
    signal,
    killSignal: "SIGKILL",
  });
  const fail = (problem: string): void => {
    clearTimeout(timer);
    child.kill("SIGKILL");
    child.stdout.destroy();
    reject(new Error(problem));
  };
  const timer = setTimeout(() => fail(`gave no response for ${timeoutMs / 1_000} s`), timeoutMs);
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    output += text;
    if (output.length > maxOutputBytes) fail("printed more than 1 MiB");
  });
  child.on("error", ({ code }: NodeJS.ErrnoException) => {
    fail(`cannot be run (${code}). ${plugin.installHint ?? "Check that it is installed"}`);
  });
  child.on("close", (code, killedBy) => {
    clearTimeout(timer);
    if (code === 0) succeed(output);
    else fail(`failed (${killedBy ?? `exit code ${code}`}). See its own message above`);
  });
  return promise;
}

/** No error quotes the output, which holds the credential. */
function parseOutput(output: string, { apiVersion }: Plugin): ExecCredential {
  let parsed: unknown;
  try {
    [parsed] = parseDocuments(output);
  } catch {
    throw new Error("printed neither JSON nor YAML");
  }
  if (!isRecord(parsed) || parsed.apiVersion !== apiVersion || !isRecord(parsed.status)) {
    throw new Error(`did not print an ExecCredential of ${apiVersion} with a status`);
  }
  const status = parsed.status as Record<string, string | undefined>;
  const { token, clientCertificateData: cert = "", clientKeyData: key = "" } = status;
  if (!token && !cert && !key) throw new Error("printed neither a token nor a certificate");
  try {
    return {
      token: token ? checkToken(token) : undefined,
      keyPair: cert || key ? checkKeyPair({ cert, key }) : undefined,
      expiresAt: Date.parse(status.expirationTimestamp ?? "") || undefined,
    };
  } catch (cause) {
    throw new Error(`printed a credential that ${messageOf(cause)}`, { cause });
  }
}
