import { InvalidArgumentError, Option, type Command } from "commander";
import { logLevels } from "../../base/index.ts";

export function withRunFlags(command: Command): Command {
  withCluster(command)
    .addOption(namespacesOption())
    .option("--leader-elect", "work only while holding the Lease (env: KEELSON_LEADER_ELECT)")
    .option("--no-leader-elect", "work without it")
    .option("--shard", "share the keys among all replicas (env: KEELSON_SHARD)")
    .option("--no-shard", "do not share them");
  return withLogAndPorts(command, {
    health: "8081",
    metrics: "8080",
    webhook: "9443",
    debug: "off",
  })
    .addOption(
      new Option(
        "--webhook-cert-dir <folder>",
        "with tls.crt and tls.key (default: its own, in a Secret)",
      ).env("KEELSON_WEBHOOK_CERT_DIR"),
    )
    .addOption(
      new Option(
        "--webhook-configuration <name>",
        "the webhook configurations whose caBundle it keeps",
      ).env("KEELSON_WEBHOOK_CONFIGURATION"),
    )
    .addOption(
      new Option(
        "--install-name <name>",
        "names its Lease and its other own objects (default: the operator's name)",
      ).env("KEELSON_INSTALL_NAME"),
    )
    .addOption(
      new Option("--labels <key=value,...>", "of its Lease and its other own objects")
        .env("KEELSON_LABELS")
        .argParser(parseLabels),
    );
}

/** The flags that `keelson dev` shares with `keelson run`. The defaults are for the help. */
export function withLogAndPorts(
  command: Command,
  defaults: Readonly<Record<"health" | "metrics" | "webhook" | "debug", string>>,
): Command {
  const port = (name: keyof typeof defaults, purpose: string): Option => {
    const isWebhook = name === "webhook";
    const flags = `--${name}-port ${isWebhook ? "<port>" : "<port|off>"}`;
    return new Option(flags, `${purpose} (default: ${defaults[name]})`)
      .env(`KEELSON_${name.toUpperCase()}_PORT`)
      .argParser(isWebhook ? parseWebhookPort : parsePort);
  };
  return command
    .addOption(new Option("--log-level <level>").choices(logLevels).env("KEELSON_LOG_LEVEL"))
    .addOption(port("health", "for /healthz and /readyz"))
    .addOption(port("metrics", "for /metrics"))
    .addOption(port("webhook", "for validators, mutators and conversions"))
    .addOption(port("debug", "for the live page, on loopback"));
}

function parseWebhookPort(text: string): number | "off" {
  if (text !== "off") return parsePort(text);
  throw new InvalidArgumentError(
    "It cannot be off, as the API server would still call the webhooks.",
  );
}

function parseLabels(text: string): Record<string, string> {
  const pairs = text.split(",").filter((pair) => pair.trim() !== "");
  const entries = pairs.map((pair) => pair.split("=").map((part) => part.trim()));
  if (entries.some((entry) => entry.length !== 2))
    throw new InvalidArgumentError("It must be labels such as team=shop,tier=system.");
  return Object.fromEntries(entries) as Record<string, string>;
}

export function withCluster(command: Command): Command {
  return command
    .option("--kubeconfig <path>", "default: KUBECONFIG, the Pod's account, ~/.kube/config")
    .addOption(new Option("--context <name>", "default: the current one").env("KEELSON_CONTEXT"));
}

export function namespacesOption(): Option {
  return new Option("--namespaces <a,b>", "confine the operator to these")
    .env("KEELSON_NAMESPACES")
    .argParser((text) =>
      text
        .split(",")
        .map((name) => name.trim())
        .filter((name) => name !== ""),
    );
}

function parsePort(text: string): number | "off" {
  if (text === "off") return text;
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("It must be a port from 0 to 65535, or off.");
}
