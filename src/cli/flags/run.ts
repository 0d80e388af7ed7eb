import { InvalidArgumentError, Option, type Command } from "commander";
import { logLevels } from "../base/index.ts";

export function withRunFlags(command: Command): Command {
  return withCluster(command)
    .addOption(namespacesOption())
    .option("--leader-elect", "work only while holding the Lease (env: KEELSON_LEADER_ELECT)")
    .option("--no-leader-elect", "work without it")
    .option("--shard", "share the keys among all replicas (env: KEELSON_SHARD)")
    .option("--no-shard", "do not share them")
    .addOption(new Option("--log-level <level>").choices(logLevels).env("KEELSON_LOG_LEVEL"))
    .addOption(
      new Option("--health-port <port|off>", "for /healthz and /readyz (default: 8081)")
        .env("KEELSON_HEALTH_PORT")
        .argParser(parsePort),
    )
    .addOption(
      new Option("--metrics-port <port|off>", "for /metrics (default: 8080)")
        .env("KEELSON_METRICS_PORT")
        .argParser(parsePort),
    )
    .addOption(
      new Option(
        "--webhook-port <port>",
        "for validators, mutators and conversions (default: 9443)",
      )
        .env("KEELSON_WEBHOOK_PORT")
        .argParser(parsePort),
    )
    .addOption(
      new Option(
        "--debug-port <port|off>",
        "for a page of objects and runs, on loopback (default: off)",
      )
        .env("KEELSON_DEBUG_PORT")
        .argParser(parsePort),
    )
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

export function parsePort(text: string): number | "off" {
  if (text === "off") return text;
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("It must be a port from 0 to 65535, or off.");
}
