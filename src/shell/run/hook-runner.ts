import { dirname } from "node:path";
import { ignore, messageOf, type Clock, type Logger } from "../../base/index.ts";
import type { ApiClient } from "../../client/index.ts";
import type { Hook } from "../config/discover.ts";
import { readOutput, withFiles } from "./files.ts";
import { parseMetricOperations, type HookMetrics } from "./hook-metrics.ts";
import { OutputLog } from "./output-log.ts";
import { parseOperations, runOperations } from "./patches.ts";
import { runProgram } from "./program.ts";
import { peakRssOf, type RunLabels, type ShellMetrics } from "./run-metrics.ts";

export interface RunSettings {
  readonly tmpDir: string;
  readonly hookTimeoutMs: number | undefined;
  readonly patchTimeoutMs: number | undefined;
  readonly joinsJson: boolean;
}

interface Options extends RunSettings {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly metrics: ShellMetrics;
  readonly hookMetrics: HookMetrics;
}

export interface HookRun {
  readonly hook: Hook;
  /** The content of `BINDING_CONTEXT_PATH`. */
  readonly contexts: string;
  readonly labels: RunLabels;
  /** The type of binding, for the log. */
  readonly event: string;
  readonly allowFailure: boolean;
  readonly client: ApiClient;
  readonly signal: AbortSignal;
}

/** A hook has run and failed, or what it wrote is wrong. */
export class HookFailed extends Error {}

/** Runs a hook once: its files, its process, and then its patches and metrics. */
export class HookRunner {
  readonly #options: Options;
  /** Reading `process.env` is slow. */
  readonly #env = { ...process.env };

  constructor(options: Options) {
    this.#options = options;
  }

  /** Resolves to what it wrote for a webhook. Rejects with `HookFailed`. */
  async run(
    run: HookRun,
    readResponse: (paths: { admission: string; conversion: string }) => unknown = ignore,
  ): Promise<unknown> {
    const { tmpDir: parent, metrics, clock } = this.#options;
    const { labels, allowFailure } = run;
    const startedAt = clock.now();
    const contents = {
      context: run.contexts,
      patch: "",
      metrics: "",
      admission: "",
      conversion: "",
    };
    let outcome = allowFailure ? "allowed_errors" : "errors";
    try {
      const response = await withFiles({ parent, contents }, (paths) =>
        this.#runIn(paths, run).then(() => readResponse(paths)),
      );
      outcome = "success";
      return response;
    } catch (cause) {
      throw new HookFailed(`${run.hook.name} failed: ${messageOf(cause)}`, { cause });
    } finally {
      metrics.record("hook_run_seconds", labels, (clock.now() - startedAt) / 1_000);
      for (const each of ["success", "errors", "allowed_errors"])
        metrics.record(`hook_run_${each}_total`, labels, Number(each === outcome));
    }
  }

  async #runIn(
    paths: Record<"context" | "patch" | "metrics" | "admission" | "conversion", string>,
    run: HookRun,
  ): Promise<void> {
    const { metrics, hookMetrics, clock, hookTimeoutMs, patchTimeoutMs } = this.#options;
    const { hook, labels, event, signal } = run;
    const logger = this.#options.logger.child({ ...labels, event, task: "HookRun" });
    const [stdout, stderr] = ["stdout", "stderr"].map(
      (output) => new OutputLog(logger.child({ output }), this.#options),
    );
    const env = {
      ...this.#env,
      BINDING_CONTEXT_PATH: paths.context,
      KUBERNETES_PATCH_PATH: paths.patch,
      METRICS_PATH: paths.metrics,
      VALIDATING_RESPONSE_PATH: paths.admission,
      ADMISSION_RESPONSE_PATH: paths.admission,
      CONVERSION_RESPONSE_PATH: paths.conversion,
    };
    let peakRss = 0;
    const onTick = (pid: number): void => {
      peakRss = Math.max(peakRss, peakRssOf(pid));
    };
    const { failure } = await runProgram(hook.path, {
      cwd: dirname(hook.path),
      env,
      signal,
      timeoutMs: hookTimeoutMs,
      output: { stdout: stdout!.push, stderr: stderr!.push },
      onTick,
    });
    for (const log of [stdout!, stderr!]) log.end();
    const [user = 0, system = 0] = metrics.cpuOfEndedHooks();
    metrics.record("hook_run_user_cpu_seconds", labels, user);
    metrics.record("hook_run_sys_cpu_seconds", labels, system);
    metrics.set("hook_run_max_rss_bytes", labels, peakRss);
    if (failure !== undefined) throw new Error(failure);

    const operations = await parseOperations(readOutput(paths.patch, "KUBERNETES_PATCH_PATH"));
    const measured = parseMetricOperations(readOutput(paths.metrics, "METRICS_PATH"), {
      hook: hook.name,
      logger,
    });
    await runOperations(operations, {
      client: run.client.with({ signal, fieldManager: "shell-operator" }),
      clock,
      signal,
      timeoutMs: patchTimeoutMs,
    });
    for (const problem of new Set(hookMetrics.apply(measured)))
      logger.warn(`A metric is skipped: ${problem}`);
  }
}
