import { CommanderError, type Command } from "commander";
import { messageOf } from "../base/index.ts";
import { UsageError } from "./usage-error.ts";

/** Runs the command line, reports any error, and ends the process. */
export async function execute(program: Command): Promise<void> {
  // Whoever reads the output has seen enough, as with `| head`.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
    process.exit(0);
  });

  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else {
      console.error(program.opts().debug ? error : `keelson: ${messageOf(error)}`);
      process.exitCode = error instanceof UsageError ? 2 : 1;
    }
  }
  // An operator's own code may have left a timer or a socket, which must not keep a former leader up.
  // All output was waited for as it was printed, unless a signal ended the wait for a stalled reader.
  setTimeout(() => process.exit(), 2_000);
  process.stdout.write("", () => process.stderr.write("", () => process.exit()));
}
