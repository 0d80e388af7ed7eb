import { spawn } from "node:child_process";
import { once } from "node:events";
import { tmpdir } from "node:os";
import {
  backoffDelay,
  onAbort,
  retry,
  systemClock as clock,
  toJson,
  unlessStopped,
  type Logger,
} from "../base/index.ts";
import { withFiles } from "./run/files.ts";
import { misplacedInterpreter } from "./run/program.ts";

interface HookRun {
  /** Asked anew for each attempt. */
  readonly context: () => object;
  readonly allowFailure: boolean;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

const backoff = { initialMs: 1_000, maxMs: 32_000 };

/** The program ran and did not succeed. Any other error means that it could not be run. */
class HookFailure extends Error {}

/** Runs the program, without a shell, until it succeeds. */
export async function runHook(
  program: string,
  { context, allowFailure, logger, signal }: HookRun,
): Promise<void> {
  const mistake = await misplacedInterpreter(program);
  if (mistake !== undefined) throw new Error(`Cannot run ${program}: ${mistake}`);
  const attempt = async (): Promise<void> => {
    const failure = await runOnce(program, { contexts: [context()], signal });
    if (failure === undefined || signal.aborted) return;
    if (!allowFailure) throw new HookFailure(`${program} failed (${failure})`);
    logger.warn(`${program} failed (${failure}), which allowFailure permits`);
  };
  const delayAfter = (error: unknown, failures: number): number | undefined => {
    if (!(error instanceof HookFailure)) return undefined;
    const delayMs = backoffDelay(failures, backoff);
    logger.error(`${error.message}, and runs again in ${delayMs / 1_000} s`);
    return delayMs;
  };
  await retry(attempt, { clock, signal, delayAfter }).catch(unlessStopped(signal));
}

async function runOnce(
  program: string,
  { contexts, signal }: { contexts: object[]; signal: AbortSignal },
): Promise<string | undefined> {
  return withFiles(
    { parent: tmpdir(), contents: { "binding-context": toJson(contexts) } },
    async ({ "binding-context": path }) => {
      const child = spawn(program, {
        stdio: ["ignore", "inherit", "inherit"],
        env: { ...process.env, BINDING_CONTEXT_PATH: path },
      });
      const stopListening = onAbort(signal, () => child.kill("SIGTERM"));
      const [code, killedBy] = await once(child, "exit")
        .catch((cause: NodeJS.ErrnoException) => {
          throw new Error(
            `Cannot run ${program} (${cause.code}). --exec takes one executable file, without arguments`,
            { cause },
          );
        })
        .finally(stopListening);
      return code === 0 ? undefined : (killedBy ?? `exit code ${code}`);
    },
  );
}
