import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf } from "../base/index.ts";
import type { Operator } from "../operator/index.ts";
import { operatorIn } from "./operator-export.ts";

/** Imports a file's default export. */
export async function loadOperator(file: string): Promise<Operator> {
  return operatorIn(await loadModule(file), file);
}

/** TypeScript goes through tsx, which works on every Node. */
export async function loadModule(file: string): Promise<object> {
  if (!existsSync(file))
    throw new Error(`There is no file ${file}. Name the one that exports your operator`);
  if (/\.[cm]?tsx?$/.test(file)) {
    (await import("tsx/esm/api")).register();
    (await import("tsx/cjs/api")).register();
  }
  const loading = import(pathToFileURL(resolve(file)).href) as Promise<object>;
  return loading.catch((cause: unknown) => {
    throw new Error(`${file} cannot be loaded: ${messageOf(cause)}`, { cause });
  });
}
