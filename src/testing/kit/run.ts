import { ignore, onAbort, sharedAbortController, systemClock } from "../../base/index.ts";
import { connect } from "../../cluster/index.ts";
import { createEventPipeline } from "../../events/index.ts";
import { internalsOf, type Operator, type OperatorOverrides } from "../../operator/index.ts";
import type { StandInNode } from "../workloads/workloads.ts";
import { awaitAdmission } from "./await-admission.ts";
import { installOperator, localOverrides, needsOf, type PlaneAccess } from "./install.ts";
import { growingPause } from "./pauses.ts";
import { Settling, type SettleOptions } from "./settle.ts";

/** An operator that `plane.run` has started. It may gain members in any release. */
export interface RunningOperator {
  /**
   * Resolves when it has seen every write made so far, and has no work due. A requeue that is over
   * 2 s ahead does not count. With `workloads`, they are at rest too. It rejects with the keys that are in the way. Default timeout: 15 s.
   */
  settled(this: void, options?: { readonly timeoutMs?: number | undefined }): Promise<void>;
  /** Rejects if the operator has failed. */
  stop(this: void): Promise<void>;
}

export interface Started extends RunningOperator {
  readonly settling: Settling;
  readonly settle: (options: SettleOptions) => Promise<void>;
}

/** Resolves when the operator has started, or rejects with the reason why it has not. The signal ends it at once. */
export async function startOperator(
  operator: Operator,
  {
    kubeconfig,
    overrides,
    signal,
  }: { kubeconfig: string; overrides: OperatorOverrides; signal?: AbortSignal },
): Promise<Started> {
  const { logger } = overrides;
  const client = await connect({ kubeconfig, logger, userAgent: operator.name });
  onAbort(signal, () => void client.close());
  const events = createEventPipeline({ client, logger });
  const stopping = new AbortController();
  const ended = sharedAbortController();
  const running = operator.run({
    ...overrides,
    client,
    events,
    rateLimit: undefined,
    signal: stopping.signal,
  });
  const done = running.finally(() => events.close({ timeoutMs: 0 }).then(() => client.close()));
  void running.then(
    () => ended.abort(new Error("The operator has stopped")),
    (error: unknown) => ended.abort(error),
  );
  done.catch(ignore);
  const stop = (): Promise<void> => {
    stopping.abort();
    return done;
  };

  const pause = growingPause();
  let settling: Settling | undefined;
  for (const deadline = systemClock.now() + 60_000; ; await pause()) {
    if (ended.signal.aborted) throw await done.then(() => ended.signal.reason as Error);
    const shared = internalsOf(operator).running?.shared;
    if (shared?.client === client) settling ??= new Settling(operator, shared);
    const { phase, readiness } = operator.inspect();
    if (settling !== undefined && phase !== "starting") break;
    if (systemClock.now() < deadline) continue;
    await stop().catch(ignore);
    throw new Error(
      `The operator has not started within 60 s. ${readiness.flatMap(({ name, problem }) => (problem ? `${name}: ${problem}` : [])).join("; ")}`,
    );
  }
  const settle = (options: SettleOptions): Promise<void> => settling.settled(options, ended.signal);
  return {
    settling,
    settle,
    stop,
    settled: ({ timeoutMs = 15_000 } = {}) => settle({ timeoutMs }),
  };
}

export async function runOperator(
  { client, servers, node }: PlaneAccess,
  { operator, given }: { operator: Operator; given: OperatorOverrides },
): Promise<RunningOperator> {
  const local = localOverrides(operator);
  const overrides = { ...local, ...given, webhooks: { ...local.webhooks, ...given.webhooks } };
  const needs = needsOf(operator, overrides);
  const kubeconfig = servers.writeKubeconfig({ token: await installOperator(client, needs) });
  const { settled: alone, stop } = await startOperator(operator, { kubeconfig, overrides });
  const settled = node === undefined ? alone : withWorkloads(alone, node);
  if (!needs.hasAdmission) return { settled, stop };

  await awaitAdmission(client);
  // Until the server has seen the configurations go, it would call a port that is closed.
  return { settled, stop: () => stop().then(() => awaitAdmission(client)) };
}

/** Each reacts to the other, so both are at rest only when no workload changes while the operator settles. */
function withWorkloads(
  settled: RunningOperator["settled"],
  node: StandInNode,
): RunningOperator["settled"] {
  return async ({ timeoutMs = 15_000 } = {}) => {
    const signal = AbortSignal.timeout(timeoutMs);
    for (let seen = -1; seen !== node.changes;) {
      await node.settled(signal);
      if (signal.aborted) throw new Error(`The workloads have not settled within ${timeoutMs} ms`);
      seen = node.changes;
      await settled({ timeoutMs });
      await node.catchUp(signal);
    }
  };
}
