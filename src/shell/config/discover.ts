import { readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Logger } from "../../base/index.ts";
import { checkJqFilters } from "../../jq/index.ts";
import { checkMonitorOptions } from "../../monitor/index.ts";
import { maxFileBytes, parseYamlFile } from "../../yaml/index.ts";
import { OutputLog } from "../run/output-log.ts";
import { misplacedInterpreter, runProgram } from "../run/program.ts";
import { checkedAt } from "./bindings.ts";
import { parseHookConfig, type HookConfig } from "./hook-config.ts";

export interface Hook extends HookConfig {
  /** Its path within the hooks folder. */
  readonly name: string;
  readonly path: string;
}

const configMs = 60_000;

/** The relative paths of the executable files, in bytewise order. A link to a folder is not followed. */
function findHooks(folder: string, within = ""): string[] {
  const found = readdirSync(join(folder, within), { withFileTypes: true }).flatMap((entry) => {
    const name = within + entry.name;
    if (entry.name.startsWith(".")) return [];
    if (entry.isDirectory()) return entry.name === "lib" ? [] : findHooks(folder, `${name}/`);
    const target = statSync(join(folder, name), { throwIfNoEntry: false });
    return target?.isFile() && target.mode & 0o111 && !/\.(yaml|json|md|txt)$/.test(name)
      ? [name]
      : [];
  });
  return found.toSorted((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
}

/** Asks each hook for its configuration. Any mistake in one rejects. */
export async function loadHooks(
  folder: string,
  { logger, signal }: { logger: Logger; signal: AbortSignal },
): Promise<Hook[]> {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new Error(`There is no folder ${folder}. Name the one that holds the hooks`);
  const hooks: Hook[] = [];
  for (const name of findHooks(folder)) {
    const path = resolve(folder, name);
    const mistake = await misplacedInterpreter(path);
    if (mistake !== undefined) throw new Error(`Cannot run ${name}: ${mistake}`);
    const chunks: Buffer[] = [];
    let size = 0;
    const stdout = (chunk: Buffer): void => {
      if (size <= maxFileBytes) size += chunks[chunks.push(chunk) - 1]!.length;
    };
    const errors = new OutputLog(logger.child({ hook: name, output: "stderr" }));
    const { failure } = await runProgram(path, {
      args: ["--config"],
      cwd: folder,
      env: process.env,
      signal,
      timeoutMs: configMs,
      output: { stdout, stderr: errors.push },
    });
    errors.end();
    signal.throwIfAborted();
    if (failure !== undefined) throw new Error(`${name} --config failed: ${failure}`);

    const [config, another] = parseYamlFile(Buffer.concat(chunks), `${name} --config`);
    if (config === undefined)
      throw new Error(
        `${name} --config printed nothing. If it is no hook, move it to a folder named lib`,
      );
    another?.fail("has a second document. Print one configuration");
    hooks.push({ ...parseHookConfig(config), name, path });
  }
  const names = new Set<string>();
  for (const { type, name, source } of hooks.flatMap(({ admission }) => admission)) {
    if (names.has(`${type} ${name}`))
      source.get("name").fail("is the name of another webhook already. Give each its own");
    names.add(`${type} ${name}`);
  }
  const bindings = hooks.flatMap(({ kubernetes }) => kubernetes);
  for (const { kind, options, source } of bindings)
    checkedAt(source!, () => checkMonitorOptions(kind, options));
  const filters = bindings.flatMap(({ options: { jq: filter }, source }) =>
    filter ? [{ filter, user: source!.get("jqFilter").place }] : [],
  );
  if (filters.length > 0) await checkJqFilters(filters);
  return hooks;
}
