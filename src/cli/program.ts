import { readFileSync } from "node:fs";
import { Command, InvalidArgumentError, Option } from "commander";
import { logLevels } from "../base/index.ts";
import { flagOf, hookVariables, inertVariables } from "../shell/index.ts";

/** Each command's code is loaded only when it is run. */
export function createProgram(): Command {
  const manifest = readFileSync(new URL("../../package.json", import.meta.url), "utf8");
  const program = new Command("keelson")
    .description("Build, try and run Kubernetes operators in TypeScript, and watch objects.")
    .version((JSON.parse(manifest) as { version: string }).version)
    .option("--debug", "show stack traces")
    .showHelpAfterError("(add --help for usage)")
    .exitOverride();
  const command = (usage: string, summary: string, examples: string[]): Command =>
    program
      .command(usage)
      .description(summary)
      .addHelpText("after", `\nExamples:\n${examples.map((line) => `  ${line}`).join("\n")}`);
  program.addHelpText(
    "after",
    "\nExamples:\n  keelson init my-operator\n  keelson watch deploy --jq .status.readyReplicas",
  );

  command("init <dir>", "Write a small working project. Nothing is overwritten.", [
    "keelson init my-operator",
  ]).action(async (folder) => (await import("./init.ts")).init(folder));

  command(
    "dev <operator>",
    "Run an operator, or a folder of hooks, on a local control plane, and reload it on save.",
    ["keelson dev operator.ts", "keelson dev ./hooks"],
  )
    .option(
      "--samples <path>",
      "a YAML file, or a folder of them, to apply (default: samples, beside the operator)",
    )
    .addOption(
      new Option(
        "--debug-port <port|off>",
        "for the page of objects and runs (default: any free one)",
      ).argParser(parsePort),
    )
    .action(async (file, flags) =>
      (await import("./dev.ts")).dev(file, { ...flags, ...program.opts() }),
    );

  command(
    "check <operator>",
    "Run an operator's samples under faults on a local control plane, and show what goes wrong.",
    ["keelson check operator.ts", "keelson check operator.ts --only crash:3@1"],
  )
    .option(
      "--samples <path>",
      "a YAML file, or a folder of them (default: samples, beside the operator)",
    )
    .option("--only <replay>", "one finding's case, or one property")
    .option("--ignore <paths...>", "fields that are not compared, such as status.lastSync")
    .option("--seed <number>", "chooses the edits and generated values (default: 1)", Number)
    .option("--json", "print the findings as JSON")
    .action(async (file, flags) => (await import("./check.ts")).check(file, flags));

  withCluster(
    command("run <operator>", "Run a file's default export against the current cluster.", [
      "keelson run operator.ts",
      "keelson run dist/operator.js --leader-elect --namespaces shop,blog",
    ]),
  )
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
    .action(async (file, flags) => (await import("./run.ts")).run(file, flags));

  command("manifests <operator>", "Print the CRDs, RBAC and Deployment. No cluster is needed.", [
    "keelson manifests operator.ts --image example.com/my-operator:1 | kubectl apply -f -",
  ])
    .requiredOption("--image <image>", "an image whose entry point is `keelson run`")
    .option(
      "-n, --namespace <name>",
      "an existing namespace to deploy to (default: a new one, <operator>-system)",
    )
    .addOption(namespacesOption())
    .option("--shards <replicas>", "this many replicas, which share the keys", Number)
    .option("--cert-manager", "take the webhooks' certificate from cert-manager")
    .action(async (file, flags) => (await import("./manifests.ts")).manifests(file, flags));

  withCluster(
    command(
      "types [files...]",
      "Print typed kinds for CRDs in files (- is standard input) or in the cluster.",
      [
        "keelson types cert-manager.crds.yaml > cert-manager.ts",
        "keelson types --from-cluster gateway.networking.k8s.io > gateway.ts",
      ],
    ),
  )
    .option("--from-cluster <names...>", "CRD names or API groups to read from the cluster")
    .action(async (files, flags) => (await import("./types.ts")).types(files, flags));

  withCluster(
    command(
      "watch [kind] [names...]",
      "Print the current objects, and then the changes that matter.",
      [
        "keelson watch deploy -n shop -l app=web --jq .status.readyReplicas",
        "keelson watch -f bindings.yaml --once",
        "./hook.sh --config | keelson watch -f - --exec ./hook.sh",
      ],
    ),
  )
    .option("-n, --namespace <name>", "default: the context's")
    .addOption(new Option("-A, --all-namespaces"))
    .option("-l, --selector <labels>", "a label selector")
    .option("--field-selector <fields>", "a field selector")
    .option("--jq <filter>", "report only changes of this value")
    .addOption(
      new Option(
        "-f, --file <path>",
        "shell-operator bindings, as YAML or JSON (- is standard input)",
      ).conflicts(["namespace", "allNamespaces", "selector", "fieldSelector", "jq"]),
    )
    .addOption(
      new Option("-o, --output <format>", "default: text on a terminal, otherwise json").choices([
        "text",
        "json",
      ]),
    )
    .addOption(
      new Option(
        "--exec <program>",
        "run this for each update, with BINDING_CONTEXT_PATH set",
      ).conflicts("output"),
    )
    .option("--once", "stop after the snapshot")
    .action(async (kind, names, flags) =>
      (await import("./watch.ts")).watch({ ...flags, kind, names }),
    );
  addHooksOptions(
    command(
      "hooks [dir]",
      "Run a folder of shell-operator's hooks, with its flags and variables.",
      ["keelson hooks ./hooks", "keelson hooks /hooks --leader-elect --hook-timeout 5m"],
    ),
  );

  return program;
}

function addHooksOptions(command: Command): void {
  const switches = ["LOG_PROXY_HOOK_JSON", "LOG_NO_TIME", "DEBUG_KEEP_TMP_FILES"];
  const options = [...Object.keys(hookVariables), ...inertVariables].map((variable) => {
    const fallback = hookVariables[variable] ? `, default: ${hookVariables[variable]}` : "";
    const option = new Option(
      flagOf(variable) +
        (variable === "KEELSON_LEADER_ELECT"
          ? ""
          : switches.includes(variable)
            ? " [on]"
            : " <value>"),
      `env: ${variable}${fallback}`,
    );
    command.addOption(option.hideHelp(inertVariables.includes(variable)));
    return [variable, option.attributeName()] as const;
  });
  command.action(
    async (folder: string | undefined, flags: Record<string, string | true | undefined>) => {
      const given = options.map(([variable, name]) => [
        variable,
        flags[name] === undefined ? process.env[variable] : String(flags[name]),
      ]);
      await (
        await import("./hooks.ts")
      ).hooks({
        ...Object.fromEntries(given),
        ...(folder && { SHELL_OPERATOR_HOOKS_DIR: folder }),
      });
    },
  );
}

function withCluster(command: Command): Command {
  return command
    .option("--kubeconfig <path>", "default: KUBECONFIG, the Pod's account, ~/.kube/config")
    .addOption(new Option("--context <name>", "default: the current one").env("KEELSON_CONTEXT"));
}

function namespacesOption(): Option {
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
