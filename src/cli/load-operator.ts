import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf } from "../base/index.ts";
import type { Operator } from "../operator/index.ts";

/** Imports a file's default export. TypeScript goes through tsx, which works on every Node. */
export async function loadOperator(file: string): Promise<Operator> {
  if (!existsSync(file))
    throw new Error(`There is no file ${file}. Name the one that exports your operator`);
  if (/\.[cm]?tsx?$/.test(file)) {
    (await import("tsx/esm/api")).register();
    (await import("tsx/cjs/api")).register();
  }
  let module: { default?: Partial<Operator> & { default?: Partial<Operator> } };
  try {
    module = (await import(pathToFileURL(resolve(file)).href)) as typeof module;
  } catch (cause) {
    throw new Error(`${file} cannot be loaded: ${messageOf(cause)}`, { cause });
  }
  // Outside a package of "type": "module" the file is CommonJS, whose default is one level down.
  const operator = module.default?.default ?? module.default;
  if (typeof operator?.requirements === "function") return operator as Operator;
  throw new Error(
    `${file} must end with \`export default operator\`, the result of createOperator`,
  );
}
