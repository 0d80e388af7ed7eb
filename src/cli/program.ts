import { readFileSync } from "node:fs";
import { Command, Option } from "commander";
import { withDevFlags } from "./flags/dev.ts";
import { addHooksOptions } from "./flags/hooks.ts";
import { namespacesOption, withCluster, withRunFlags } from "./flags/run.ts";
import { packageFile } from "./package-file.ts";

/** Each command's code is loaded only when it is run. */
export function createProgram(): Command {
  const manifest = readFileSync(packageFile("package.json"), "utf8");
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
  ]).action(async (folder) => (await import("./commands/init.ts")).init(folder));

  withDevFlags(
    command(
      "dev <operator>",
      "Run an operator, or a folder of hooks, on a local control plane, and reload it on save.",
      [
        "keelson dev operator.ts",
        "keelson dev operator.ts --workloads --inspect",
        "keelson dev ./hooks",
      ],
    ),
  ).action(async (file, flags) =>
    (await import("./commands/dev.ts")).dev(file, { ...flags, ...program.opts() }),
  );

  command(
    "check <operator...>",
    "Run an operator's samples under faults on a local control plane, and show what goes wrong. With --crds, the operator is any command.",
    [
      "keelson check operator.ts",
      "keelson check operator.ts --only crash:3@1",
      "keelson check --crds crds.yaml --samples samples -- ./manager --kubeconfig {kubeconfig}",
    ],
  )
    .option(
      "--samples <path>",
      "a YAML file, or a folder of them (default: samples, beside the operator)",
    )
    .option("--crds <path>", "the CRDs of an operator in another language: a file, or a folder")
    .option("--thorough", "run every case, and not only the likeliest")
    .option("--only <replay>", "one finding's case, or one property")
    .option(
      "--ignore <paths...>",
      "fields that are not compared, such as status.lastSync or history:status.previous",
    )
    .option("--seed <number>", "chooses among the cases and generated values (default: 1)", Number)
    .option("--json", "print the result as JSON")
    .action(async (words, flags) => (await import("./commands/check.ts")).check(words, flags));

  withRunFlags(
    command("run <operator>", "Run a file's default export against the current cluster.", [
      "keelson run operator.ts",
      "keelson run dist/operator.js --leader-elect --namespaces shop,blog",
    ]),
  ).action(async (file, flags) => {
    const [{ run }, { loadOperator }] = await Promise.all([
      import("./commands/run.ts"),
      import("./load-operator.ts"),
    ]);
    await run(() => loadOperator(file), flags);
  });

  command(
    "build <operator>",
    "Write a folder that needs no node_modules. `node DIR/main.js` takes the flags of `keelson run`.",
    ["keelson build operator.ts --out build"],
  )
    .requiredOption("--out <dir>", "its other files are left alone")
    .action(async (file, flags) => (await import("./commands/build.ts")).build(file, flags));

  command(
    "manifests <operator>",
    "Print the CRDs, RBAC and Deployment, or write them as a chart or a kustomization. No cluster is needed.",
    [
      "keelson manifests operator.ts --image example.com/my-operator:1 --format helm --out chart",
      "keelson manifests operator.ts --only crds",
      "keelson manifests operator.ts --image example.com/my-operator:1 | kubectl apply -f -",
    ],
  )
    .option(
      "--image <image>",
      "an image that runs `keelson build`'s main.js, or `keelson run`. Required, unless --only is given",
    )
    .addOption(
      new Option("--format <format>").choices(["yaml", "kustomize", "helm"]).default("yaml"),
    )
    .option(
      "--out <dir>",
      "write files here, and leave its other files alone (default: print one stream)",
    )
    .addOption(new Option("--only <part>").choices(["crds", "rbac", "remote-rbac"]))
    .option(
      "-n, --namespace <name>",
      "an existing namespace to deploy to (default: a new one, <operator>-system)",
    )
    .addOption(namespacesOption())
    .option("--shards <replicas>", "this many replicas, which share the keys", Number)
    .option("--cert-manager", "take the webhooks' certificate from cert-manager")
    .action(async (file, flags) =>
      (await import("./commands/manifests.ts")).manifests(file, flags),
    );

  command(
    "docs <operator>",
    "Print a Markdown reference of the operator's resources. No cluster is needed.",
    ["keelson docs operator.ts > API.md"],
  ).action(async (file) => (await import("./commands/docs.ts")).docs(file));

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
    .action(async (files, flags) => (await import("./commands/types.ts")).types(files, flags));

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
      (await import("./commands/watch.ts")).watch({ ...flags, kind, names }),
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
