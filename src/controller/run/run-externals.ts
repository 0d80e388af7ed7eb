import { callAll, ignore } from "../../base/index.ts";
import type { ChildrenOptions } from "../../children/index.ts";
import type { ApiClient } from "../../client/index.ts";
import { Externals, type AnyExternal, type ExternalContext } from "../../external/index.ts";
import type { KindSource } from "../../reads/index.ts";
import type { KubeObject } from "../../resource/index.ts";
import type { Context } from "../context.ts";
import { addExternalCall } from "../notes.ts";
import type { RunHost, RunInput } from "./run-input.ts";

export interface ExternalsOptions {
  readonly input: RunInput;
  readonly children: ChildrenOptions;
  readonly client: ApiClient;
  readonly context: () => Context<KubeObject, KindSource | AnyExternal, KindSource>;
}

/** A run's children in other systems, with each call noted, measured and traced. */
export function externalsOf(host: RunHost, options: ExternalsOptions): Externals {
  const { record, note, trace } = options.input;
  record.externals ??= new Map();
  return new Externals({
    children: options.children,
    client: options.client,
    host: host.externalHost,
    clock: host.clock,
    types: host.declaration.externals,
    memory: record.externals,
    context() {
      const { signal, log, client, get, list, settings } = options.context();
      const { owner } = options.children;
      return { owner, signal, log, client, get, list, settings } as ExternalContext;
    },
    onCall(call) {
      const endSpan = trace?.({ verb: call.operation, target: call.type, name: call.key });
      return callAll([addExternalCall(note, call), host.measureCall(call), endSpan ?? ignore]);
    },
  });
}
