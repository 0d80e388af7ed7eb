import { readFileSync, statSync } from "node:fs";
import {
  canonicalJson,
  decodeText,
  isRecord,
  messageOf,
  quote,
  unlessAborted,
} from "../base/index.ts";
import { UnknownVersionError } from "../crd/index.ts";
import type {
  AdmissionResponse,
  AdmissionWebhook,
  Call,
  ConversionWebhook,
} from "../webhook/index.ts";
import { maxFileBytes } from "../yaml/index.ts";
import type { AnyBinding } from "./config/hook-config.ts";
import { snapshotReader, type LiveHook } from "./queues/contexts.ts";
import type { HookRunner } from "./run/hook-runner.ts";

/** Runs a hook for a review. It resolves to the object in the response file, if there is one. */
type Ask = (
  live: LiveHook,
  question: { binding: AnyBinding; context: object; file: "admission" | "conversion"; call: Call },
) => Promise<Record<string, unknown> | undefined>;

export function asker(runner: () => HookRunner): Ask {
  return async (
    live,
    {
      binding,
      context,
      file,
      call: {
        aborting: { signal },
        ownClient,
        json,
      },
    },
  ) => {
    const included = live.watches.filter(
      ({ binding: { name, group } }) =>
        binding.snapshotsFrom.includes(name) || (group !== undefined && group === binding.group),
    );
    await unlessAborted(Promise.all(included.map(({ synced }) => synced)), signal);
    signal.throwIfAborted();
    const contexts = json.stringify(
      JSON.parse(
        canonicalJson([
          { ...context, binding: binding.name, snapshots: snapshotReader(live)(binding) },
        ]),
      ),
    );
    const labels = { hook: live.hook.name, binding: binding.name, queue: "" };
    const read = (paths: Record<typeof file, string>): unknown => {
      if (statSync(paths[file]).size > 2 * maxFileBytes)
        throw new Error("its response is over the limit of 32 MiB");
      const text = decodeText(readFileSync(paths[file]));
      const response = text.trim() === "" ? undefined : json.parse(text);
      if (response === undefined || isRecord(response)) return response;
      throw new Error("its response is not a JSON object");
    };
    return runner().run(
      {
        hook: live.hook,
        contexts,
        labels,
        event: file,
        allowFailure: false,
        client: ownClient(),
        signal,
      },
      read,
    ) as ReturnType<Ask>;
  };
}

export function admissionWebhooks(hooks: readonly LiveHook[], ask: Ask): AdmissionWebhook[] {
  const paths = new Set<string>();
  return hooks.flatMap((live) =>
    live.hook.admission.map((binding): AdmissionWebhook => {
      const { name, type, entry } = binding;
      let path = `/hooks/${name.replace(/[^a-z0-9/-]/g, "-").replace(/-+/g, "-")}`;
      while (paths.has(path)) path += "-x";
      paths.add(path);
      return {
        type: type === "Mutating" ? "mutate" : "validate",
        name,
        path,
        timeoutMs: entry.timeoutSeconds * 1_000,
        mayRead: true,
        sources: [],
        entry: () => entry,
        async review(request, call) {
          // A hook is a program, and may read anything.
          call.checkCaller();
          const deny = (code: number, message: unknown): AdmissionResponse => ({
            allowed: false,
            status: { code, message: typeof message === "string" ? message : undefined },
          });
          let response: Awaited<ReturnType<Ask>>;
          try {
            response = await ask(live, {
              binding,
              context: { type, review: { request } },
              file: "admission",
              call,
            });
          } catch (error) {
            call.aborting.throwIfAborted();
            call.logger.error(messageOf(error));
            return deny(403, "Hook failed");
          }
          if (response === undefined) return deny(500, "The hook wrote no response");
          const warnings = Array.isArray(response.warnings)
            ? response.warnings.map(String)
            : undefined;
          if (response.allowed !== true) return { ...deny(403, response.message), warnings };
          return {
            allowed: true,
            warnings,
            patch:
              (type === "Mutating" && typeof response.patch === "string" && response.patch) ||
              undefined,
          };
        },
      };
    }),
  );
}

interface Rule {
  readonly fromVersion: string;
  readonly toVersion: string;
}

/** The shortest chain of rules. A rule may name a version with its API group or without. */
function chainOf<T extends Rule>(
  rules: readonly T[],
  { fromVersion, toVersion }: Rule,
): T[] | undefined {
  const bare = (version: string): string => version.split("/").at(-1)!;
  const chains = new Map<string, T[]>([[bare(fromVersion), []]]);
  for (const [version, chain] of chains) {
    for (const rule of rules)
      if (bare(rule.fromVersion) === version && !chains.has(bare(rule.toVersion)))
        chains.set(bare(rule.toVersion), [...chain, rule]);
  }
  return chains.get(bare(toVersion));
}

export function conversionWebhooks(hooks: readonly LiveHook[], ask: Ask): ConversionWebhook[] {
  const all = hooks.flatMap((live) =>
    live.hook.conversion.flatMap((binding) =>
      binding.conversions.map((rule) => ({ ...rule, live, binding })),
    ),
  );
  return [...new Set(all.map(({ binding }) => binding.crdName))].map((crdName) => ({
    crdName,
    path: `/${crdName}`,
    async convert(request, call) {
      const rules = all.filter(({ binding }) => binding.crdName === crdName);
      const converted = new Map<string, unknown[]>();
      for (const apiVersion of new Set(request.objects.map((object) => object.apiVersion))) {
        let objects: unknown[] = request.objects.filter(
          (object) => object.apiVersion === apiVersion,
        );
        const chain = chainOf(rules, {
          fromVersion: apiVersion,
          toVersion: request.desiredAPIVersion,
        });
        if (chain === undefined)
          throw new UnknownVersionError(
            `No hook converts from ${quote(apiVersion)} to ${quote(request.desiredAPIVersion)}`,
          );
        for (const { live, binding, fromVersion, toVersion } of chain) {
          const context = {
            type: "Conversion",
            fromVersion,
            toVersion,
            review: { request: { ...request, objects } },
          };
          const { convertedObjects, failedMessage } =
            (await ask(live, { binding, context, file: "conversion", call })) ?? {};
          if (
            failedMessage ||
            !Array.isArray(convertedObjects) ||
            convertedObjects.length !== objects.length
          )
            throw new Error(
              `${live.hook.name} did not convert: ${typeof failedMessage === "string" ? failedMessage : `it must give ${objects.length} convertedObjects`}`,
            );
          objects = convertedObjects;
        }
        converted.set(apiVersion, objects.toReversed());
      }
      return request.objects.map(({ apiVersion }) => converted.get(apiVersion)!.pop());
    },
  }));
}
