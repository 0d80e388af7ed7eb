import {
  createLogger,
  deferred,
  ignore,
  messageOf,
  onAbort,
  sharedAbortController,
  toJson,
  unlessAborted,
  type Logger,
} from "../../base/index.ts";
import type { Client } from "../../client/index.ts";
import { connect } from "../../cluster/index.ts";
import { monitor, type MonitorUpdate } from "../../monitor/index.ts";
import { shutdownSignal } from "../../operator/index.ts";
import {
  bindingContext,
  checkedAt,
  parseBindings,
  readableLines,
  runHook,
  snapshotsFor,
  type Binding,
  type BindingUpdate,
  type LiveBinding,
} from "../../shell/index.ts";
import { print, readDocuments } from "../files.ts";
import { UsageError } from "../usage-error.ts";

interface Flags {
  readonly kind?: string;
  readonly names: string[];
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly selector?: string;
  readonly fieldSelector?: string;
  readonly jq?: string;
  readonly file?: string;
  readonly output?: "text" | "json";
  readonly exec?: string;
  readonly once?: boolean;
  readonly kubeconfig?: string;
  readonly context?: string;
}

interface Surroundings {
  readonly client: Client;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

const readAhead = { updates: 200, bytes: 16 * 1024 * 1024 };

export async function watch(flags: Flags): Promise<void> {
  if ((flags.kind === undefined) === (flags.file === undefined)) {
    throw new UsageError(
      "Name either a kind, as in `keelson watch pods`, or a file of bindings with -f",
    );
  }
  const logger = createLogger();
  const fromFile = flags.file === undefined ? undefined : await readBindings(flags.file, logger);
  const client = await connect({ kubeconfig: flags.kubeconfig, context: flags.context, logger });
  const stopping = sharedAbortController();
  onAbort(shutdownSignal(), () => stopping.abort());
  const around = { client, logger, signal: stopping.signal };
  try {
    // A monitor would wait for an unreachable server. A command should say so, and end.
    await client.resolveKind("namespaces");
    const bindings = (fromFile ?? [bindingOf(flags, client)]).map((binding) =>
      start(binding, around),
    );
    await follow(bindings, {
      once: flags.once ?? false,
      deliver: deliverer(bindings, { ...flags, ...around }),
    });
  } finally {
    stopping.abort();
    await client.close();
  }
}

async function readBindings(path: string, logger: Logger): Promise<Binding[]> {
  const [config, another] = await readDocuments(path);
  if (config === undefined)
    throw new Error(
      `${path === "-" ? "Standard input" : path} is empty. It needs a kubernetes list`,
    );
  another?.fail("has a second document. Put all bindings in one kubernetes list");
  const { bindings, ignored } = parseBindings(config);
  if (ignored.length > 0)
    logger.warn(`These parts concern running hooks, and are ignored: ${ignored.join(", ")}`);
  return bindings;
}

function bindingOf(flags: Flags, client: Client): Binding {
  // kubectl's `deploy/web`.
  const [kind = "", ...named] = flags.kind?.split("/", 2) ?? [];
  const names = [...named, ...flags.names];
  const options = {
    names: names.length > 0 ? names : undefined,
    namespaces: flags.allNamespaces ? undefined : [flags.namespace ?? client.namespace],
    labels: flags.selector,
    fields: flags.fieldSelector,
    jq: flags.jq,
  };
  return {
    name: "kubernetes",
    kind,
    options,
    onSynchronization: true,
    snapshotsFrom: [],
    allowFailure: false,
  };
}

function start(binding: Binding, around: Surroundings): LiveBinding {
  const create = (): LiveBinding => ({
    ...binding,
    monitor: monitor(binding.kind, { ...binding.options, ...around }),
  });
  // All else in a file has been checked by now.
  if (binding.source !== undefined) return checkedAt(binding.source.get("jqFilter"), create);
  try {
    return create();
  } catch (cause) {
    throw new UsageError(messageOf(cause), { cause });
  }
}

/** Delivers one update at a time, in the order in which they were handed in. */
function deliverer(
  all: readonly LiveBinding[],
  flags: Flags & Surroundings,
): (delivery: BindingUpdate) => Promise<void> {
  const { exec, output = process.stdout.isTTY ? "text" : "json", logger, signal } = flags;
  const deliver = (delivery: BindingUpdate): Promise<void> => {
    const context = (): object => bindingContext(delivery, snapshotsFor(delivery.binding, all));
    if (exec !== undefined)
      return runHook(exec, {
        context,
        allowFailure: delivery.binding.allowFailure,
        logger,
        signal,
      });
    if (signal.aborted) return Promise.resolve();
    const text =
      output === "json"
        ? `${toJson(context())}\n`
        : readableLines(delivery, { showsBinding: all.length > 1 });
    return unlessAborted(print(text), signal);
  };
  let tail = Promise.resolve();
  return (delivery) => {
    const done = tail.then(() => deliver(delivery));
    tail = done.catch(ignore);
    return done;
  };
}

async function follow(
  bindings: readonly LiveBinding[],
  { once, deliver }: { once: boolean; deliver: (delivery: BindingUpdate) => Promise<void> },
): Promise<void> {
  const streams = bindings.map((binding) => ({ binding, next: reader(binding) }));
  // Any context may include any other binding's snapshot, so all must have one first.
  const snapshots = await Promise.all(streams.map(({ next }) => next()));
  if (snapshots.includes(undefined)) return;
  const groups = new Set<string>();
  for (const [index, binding] of bindings.entries()) {
    const { group, onSynchronization } = binding;
    if (!onSynchronization || (group !== undefined && groups.has(group))) continue;
    if (group !== undefined) groups.add(group);
    await deliver({ binding, update: snapshots[index]! });
  }
  snapshots.length = 0;
  if (once) return;
  const failure = deferred<never>();
  const pumps = streams.map(async ({ binding, next }) => {
    // Reading ahead of a slow hook keeps the order of arrival across bindings.
    const handedIn: { done: Promise<void>; bytes: number }[] = [];
    let bytesAhead = 0;
    for (let update; (update = await next());) {
      // A later snapshot stands for events that overflowed, so whoever wants events gets it.
      if (!binding.onSynchronization && binding.options.types?.length === 0) continue;
      const isWorthIt = bindings.length > 1 && update.type !== "snapshot";
      const bytes = isWorthIt ? toJson(update).length : readAhead.bytes;
      handedIn.push({ done: deliver({ binding, update }).catch(failure.reject), bytes });
      bytesAhead += bytes;
      while (handedIn.length >= readAhead.updates || bytesAhead >= readAhead.bytes) {
        const oldest = handedIn.shift()!;
        await oldest.done;
        bytesAhead -= oldest.bytes;
      }
    }
    await Promise.all(handedIn.map(({ done }) => done));
  });
  await Promise.race([Promise.all(pumps), failure.promise]);
}

function reader({
  monitor: updates,
  source,
}: LiveBinding): () => Promise<MonitorUpdate | undefined> {
  const iterator = updates[Symbol.asyncIterator]();
  return async () => {
    try {
      return (await iterator.next()).value as MonitorUpdate | undefined;
    } catch (error) {
      if (source === undefined) throw error;
      return source.fail(`cannot be watched. ${messageOf(error)}`);
    }
  };
}
