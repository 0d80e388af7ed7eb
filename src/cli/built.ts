// What `keelson build` bundles with an operator.
import { Command } from "commander";
import { execute } from "./execute.ts";
import { operatorIn } from "./operator-export.ts";
import { withRunFlags } from "./flags/run.ts";
import { run, type RunFlags } from "./commands/run.ts";

export function runBuilt(file: string, load: () => Promise<object>): Promise<void> {
  const program = withRunFlags(
    new Command("node main.js").description("Run the operator against the current cluster."),
  );
  return execute(
    program
      .option("--debug", "show stack traces")
      .exitOverride()
      .action((flags: RunFlags & { debug?: boolean }) =>
        run(async () => operatorIn(await load(), file), flags),
      ),
  );
}
