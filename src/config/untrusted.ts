// A kubeconfig that somebody else has written. Loading one can read files and run commands, so it is
// checked first, against a list of the fields that do neither. No error quotes a value.
import type { Clock } from "../base/index.ts";
import { parseYamlFile, type Field } from "../yaml/index.ts";
import type { ClusterConfig } from "./cluster-config.ts";
import { configIn } from "./kubeconfig.ts";
import type { Environment } from "./proxy.ts";

export interface Distrust {
  /** What errors call the text. */
  readonly shown: string;
  readonly context?: string | undefined;
  /** The exec plugins that it may name. */
  readonly commands: readonly string[];
  /** For those plugins. */
  readonly env: Environment;
  readonly clock: Clock;
}

/** The most that a Secret holds. */
const maxBytes = 1_024 * 1_024;

const allowed = {
  file: "apiVersion kind current-context clusters users contexts preferences extensions",
  cluster:
    "server certificate-authority-data tls-server-name proxy-url disable-compression extensions",
  user: "token client-certificate-data client-key-data username password as as-uid as-groups as-user-extra exec extensions",
  context: "cluster user namespace extensions",
  exec: "apiVersion command args env installHint provideClusterInfo interactiveMode",
};

const refusals = new Map([
  ["certificate-authority", "names a file. Use certificate-authority-data"],
  ["client-certificate", "names a file. Use client-certificate-data"],
  ["client-key", "names a file. Use client-key-data"],
  ["tokenFile", "names a file. Use token"],
  ["auth-provider", "is not allowed. Use a token or a client certificate"],
  ["insecure-skip-tls-verify", "is not allowed. Use certificate-authority-data"],
]);

/** With one of these, an allowed command would run other code. */
const loaderVariable =
  /^(PATH|HOME|ENV|BASH_ENV|LD_.*|DYLD_.*|NODE_.*|PYTHON.*|PERL5.*|RUBY.*)$|=/i;

export function untrustedConfig(bytes: Uint8Array, distrust: Distrust): ClusterConfig {
  const { shown, commands } = distrust;
  if (bytes.length > maxBytes) throw new Error(`${shown} is over the limit of 1 MiB`);
  const [file] = parseYamlFile(bytes, shown);
  if (file === undefined) throw new Error(`${shown} is empty`);
  if (typeof file.value === "string")
    throw new Error(
      `${shown} is not a kubeconfig. It may be a path, or be encoded in base64 once too often`,
    );
  allowOnly(file, "file");
  const entries = (type: "cluster" | "user" | "context"): Field[] =>
    file
      .get(`${type}s`)
      .items()
      .map((item) => allowOnly(item.get(type), type));
  for (const cluster of entries("cluster")) checkServer(cluster.get("server"));
  for (const user of entries("user")) checkExec(user.get("exec"), commands);
  entries("context");
  return configIn([file], { ...distrust, context: contextOf(file, distrust.context) });
}

function allowOnly(entry: Field, type: keyof typeof allowed): Field {
  const known = allowed[type].split(" ");
  for (const name of entry.names().filter((each) => !known.includes(each))) {
    const field = entry.get(name);
    // Tools write such fields out although they are not used.
    if (!field.isSet || field.value === "") continue;
    // In any other field, `no` could be the name of a file.
    if (name === "insecure-skip-tls-verify" && field.value === false) continue;
    if (!isFieldName(name))
      entry.fail(`has a field that is not allowed. Allowed here: ${known.join(", ")}`);
    field.fail(refusals.get(name) ?? `is not allowed. Allowed here: ${known.join(", ")}`);
  }
  return entry;
}

/** A token that is pasted in the wrong place can end up as a field's name, which must then not be quoted. */
export function isFieldName(name: string): boolean {
  return /^[a-z][a-z-]{0,31}$/i.test(name);
}

function checkServer(server: Field): void {
  if (!/^https:\/\//i.test(server.requiredText().trim())) server.fail("must start with https://");
}

function checkExec(exec: Field, commands: readonly string[]): void {
  if (!exec.isSet) return;
  if (commands.length === 0)
    exec.fail("would run a command. Use a token or a client certificate, or see allowExec");
  const command = allowOnly(exec, "exec").get("command");
  if (!commands.includes(command.requiredText()))
    command.fail("is not among the commands of allowExec");
  for (const name of exec
    .get("env")
    .items()
    .map((item) => item.get("name")))
    if (loaderVariable.test(name.requiredText()))
      name.fail("would change which code the command runs. Remove it");
}

function contextOf(file: Field, chosen: string | undefined): string {
  const names = file
    .get("contexts")
    .items()
    .map((item) => item.get("name").text());
  const current = file.get("current-context");
  const name = chosen ?? current.text() ?? (names.length === 1 ? names[0] : undefined);
  if (name !== undefined && names.includes(name)) return name;
  return chosen === undefined
    ? current.fail("must name one of the contexts")
    : file.get("contexts").fail("lacks the chosen context");
}
