// `keelson watch`: the updates of some bindings, each printed or given to a program, in one queue.
import { tmpdir } from "node:os";
import {
  backoffDelay,
  deferred,
  messageOf,
  onAbort,
  toJson,
  unlessAborted,
  type Logger,
} from "../base/index.ts";
import type { Client } from "../client/index.ts";
import { clusterOf } from "../cluster/index.ts";
import type { MonitorUpdate } from "../monitor/index.ts";
import {
  bindingContext,
  snapshotsFor,
  type BindingUpdate,
  type LiveBinding,
} from "./binding-context.ts";
import { HookQueues } from "./queues/hook-queues.ts";
import { taskOf, type HookTask, type QueuedHook } from "./queues/task-queue.ts";
import { withFiles } from "./run/files.ts";
import { HookFailed } from "./run/hook-runner.ts";
import { misplacedInterpreter, runProgram } from "./run/program.ts";

/** Takes one update. `context` is asked anew for each attempt. */
export type Deliver = (delivery: BindingUpdate & { context: () => object }) => Promise<unknown>;

interface Options {
  readonly client: Client;
  readonly logger: Logger;
  readonly signal: AbortSignal;
  /** Ends after the first snapshots. */
  readonly once: boolean;
  readonly deliver: Deliver;
}

/** Resolves when the update has been delivered. */
type Push = (binding: LiveBinding, update: MonitorUpdate) => Promise<void>;
type Updates = AsyncGenerator<MonitorUpdate, void>;

const backoff = { initialMs: 1_000, maxMs: 32_000 };
/** Reading ahead of a slow hook keeps the order across bindings. Beyond this, a binding's updates wait in its monitor. */
const readAhead = { updates: 200, bytes: 16 * 1024 * 1024 };
const hook: QueuedHook = { isV0: false, takesOneContext: true };

/** Resolves when the signal has fired. Rejects if a binding cannot be watched, or a program cannot be run. */
export async function followBindings(
  bindings: readonly LiveBinding[],
  options: Options,
): Promise<void> {
  const { client, logger, signal, once, deliver } = options;
  const { clock } = clusterOf(client);
  const ended = deferred();
  const waiting = new WeakMap<HookTask, { delivery: BindingUpdate; onDelivered: () => void }>();
  const queues = new HookQueues(["main"], {
    clock,
    retryDelayMs: (failures) => backoffDelay(failures, backoff),
    prepare(task) {
      const { delivery } = waiting.get(task)!;
      const context = (): object =>
        bindingContext(delivery, snapshotsFor(delivery.binding, bindings));
      return { count: 1, run: () => deliver({ context, ...delivery }), logger: () => logger };
    },
    onFinished: (task) => waiting.get(task)!.onDelivered(),
    onFatal: ended.reject,
  });
  const push: Push = (binding, update) => {
    const task = taskOf(hook, { type: "event", binding, update, bytes: 0 }, clock.now());
    const delivered = deferred();
    waiting.set(task, { delivery: { binding, update }, onDelivered: delivered.resolve });
    queues.push("main", task);
    return delivered.promise;
  };
  // The monitors close at the same moment, and have no snapshot after that.
  onAbort(signal, () => void queues.stop());

  const streams = new Map(bindings.map((binding) => [binding, updatesOf(binding)]));
  if (!(await pushSnapshots(streams, push))) return;
  if (once) {
    queues.push("main", async () => {
      ended.resolve();
      return [];
    });
  } else pushChanges(streams, push).catch(ended.reject);
  await unlessAborted(ended.promise, signal);
  await queues.stop();
}

/** Any context may include any other binding's snapshot, so all must have one first. Resolves to whether they do. */
async function pushSnapshots(
  streams: ReadonlyMap<LiveBinding, Updates>,
  push: Push,
): Promise<boolean> {
  const snapshots = await Promise.all([...streams.values()].map((updates) => updates.next()));
  if (snapshots.some(({ done }) => done)) return false;
  const groups = new Set<string>();
  for (const [index, binding] of [...streams.keys()].entries()) {
    const { group, onSynchronization } = binding;
    if (!onSynchronization || (group !== undefined && groups.has(group))) continue;
    if (group !== undefined) groups.add(group);
    void push(binding, snapshots[index]!.value!);
  }
  return true;
}

async function pushChanges(streams: ReadonlyMap<LiveBinding, Updates>, push: Push): Promise<void> {
  const following = [...streams].map(async ([binding, updates]) => {
    // A later snapshot stands for events that overflowed, so whoever wants events gets it.
    const wantsAny = binding.onSynchronization || binding.options.types?.length !== 0;
    const ahead: { delivered: Promise<void>; bytes: number }[] = [];
    let bytesAhead = 0;
    for await (const update of updates) {
      if (!wantsAny) continue;
      const bytes = update.type === "snapshot" ? readAhead.bytes : binding.monitor.lastUpdateBytes;
      ahead.push({ delivered: push(binding, update), bytes });
      bytesAhead += bytes;
      while (ahead.length >= readAhead.updates || bytesAhead >= readAhead.bytes) {
        const oldest = ahead.shift()!;
        await oldest.delivered;
        bytesAhead -= oldest.bytes;
      }
    }
  });
  await Promise.all(following);
}

async function* updatesOf({ monitor, source }: LiveBinding): Updates {
  try {
    yield* monitor;
  } catch (error) {
    if (source === undefined) throw error;
    source.fail(`cannot be watched. ${messageOf(error)}`);
  }
}

/** Runs the program for each update, as `--exec` does. */
export function toProgram(program: string, signal: AbortSignal): Deliver {
  return async ({ context }) => {
    const contents = { context: toJson([context()]) };
    const mistake = await misplacedInterpreter(program);
    if (mistake !== undefined) throw new Error(`Cannot run ${program}: ${mistake}`);
    const { failure, hasStarted } = await withFiles({ parent: tmpdir(), contents }, (paths) => {
      const env = { ...process.env, BINDING_CONTEXT_PATH: paths.context };
      return runProgram(program, {
        cwd: ".",
        env,
        signal,
        timeoutMs: undefined,
        output: undefined,
      });
    });
    if (!hasStarted)
      throw new Error(
        `Cannot run ${program}: ${failure}. --exec takes one executable file, without arguments`,
      );
    if (failure !== undefined && !signal.aborted)
      throw new HookFailed(`${program} failed: ${failure}`);
  };
}
