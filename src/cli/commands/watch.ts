import {
  createLogger,
  messageOf,
  onAbort,
  sharedAbortController,
  toJson,
  unlessAborted,
  type Logger,
} from "../../base/index.ts";
import type { Client } from "../../client/index.ts";
import { connect } from "../../cluster/index.ts";
import { standaloneMonitor } from "../../monitor/index.ts";
import { shutdownSignal } from "../../operator/index.ts";
import {
  checkedAt,
  followBindings,
  parseBindings,
  readableLines,
  toProgram,
  type Binding,
  type Deliver,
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

interface WatchContext {
  readonly client: Client;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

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
    const { once = false, exec } = flags;
    const deliver =
      exec === undefined
        ? toOutput(bindings, { ...flags, ...around })
        : toProgram(exec, around.signal);
    await followBindings(bindings, { ...around, once, deliver });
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

function start(binding: Binding, around: WatchContext): LiveBinding {
  const create = (): LiveBinding => ({
    ...binding,
    monitor: standaloneMonitor(binding.kind, { ...binding.options, ...around }),
  });
  // All else in a file has been checked by now.
  if (binding.source !== undefined) return checkedAt(binding.source.get("jqFilter"), create);
  try {
    return create();
  } catch (cause) {
    throw new UsageError(messageOf(cause), { cause });
  }
}

function toOutput(all: readonly LiveBinding[], flags: Flags & WatchContext): Deliver {
  const { output = process.stdout.isTTY ? "text" : "json", signal } = flags;
  return (delivery) => {
    const text =
      output === "json"
        ? `${toJson(delivery.context())}\n`
        : readableLines(delivery, { showsBinding: all.length > 1 });
    return unlessAborted(print(text), signal);
  };
}
