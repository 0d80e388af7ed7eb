import { checkOptionNames, isRecord, quote } from "../base/index.ts";
import { parseFieldPath, type UnknownObject } from "../resource/index.ts";
import type { ExecHandler } from "../testing/index.ts";

/** What an operator's file can export as `check`, for `keelson check`. */
export interface CheckSettings {
  /** State outside the cluster. `observe` gives it as plain data, and `reset` is called between cases. */
  readonly external?: { observe(): unknown; reset(): unknown } | undefined;
  /** By name, what must be true of the objects of a case after every write. */
  readonly always?: Readonly<Record<string, (objects: UnknownObject[]) => boolean>> | undefined;
  /**
   * Paths such as `status.lastSync`, kinds, or objects such as `Secret shop/keys`, that are not compared. A map gives them for single
   * properties, for `all`, and under `edits` the fields that the checker must not change.
   */
  readonly ignore?: readonly string[] | Readonly<Record<string, readonly string[]>> | undefined;
  /** Answers the commands that the operator runs in Pods. */
  readonly exec?: ExecHandler | undefined;
}

export const settingNames = ["external", "always", "ignore", "exec"];

export const properties = [
  "settles",
  "permissions",
  "restart",
  "crash",
  "lost-reply",
  "failed-write",
  "stale-read",
  "cut-off",
  "drift",
  "history",
  "recovery",
  "always",
  "clean-up",
  "conversion",
] as const;
export type Property = (typeof properties)[number];

/** As a finding names an object: `Secret shop/keys`, or an external type and its child. */
const objectForm = /^[A-Z]\w* \S+( in \S+)?$|^[\w.-]+\/[\w.-]+( .+)?$/;

export type Ignored = Readonly<Partial<Record<Property | "all" | "edits", readonly string[]>>>;

/** Checks and joins several values of `ignore`. */
export function parseIgnore(...given: readonly CheckSettings["ignore"][]): Ignored {
  const ignored: Record<string, string[]> = {};
  for (const each of given) {
    const byProperty: unknown = Array.isArray(each) ? { all: each } : (each ?? {});
    if (!isRecord(byProperty))
      throw new TypeError("ignore must be a list of paths, or a map from a property to one");
    checkOptionNames(byProperty, { of: "ignore", known: [...properties, "all", "edits"] });
    for (const [property, paths] of Object.entries(byProperty)) {
      if (!Array.isArray(paths) || paths.some((path) => typeof path !== "string"))
        throw new TypeError(`ignore.${property} must be a list of paths, such as ["status.at"]`);
      for (const path of paths as string[]) if (!objectForm.test(path)) parseFieldPath(path);
      ignored[property] = [...(ignored[property] ?? []), ...(paths as string[])];
    }
  }
  return ignored;
}

export function ignoredFor(ignored: Ignored, ...names: readonly Property[]): string[] {
  return [...(ignored.all ?? []), ...names.flatMap((name) => ignored[name] ?? [])];
}

/** Whether a path, with or without its indexes, is one of the ignored ones or lies within one. */
export function isIgnored(path: readonly (string | number)[], ignore: readonly string[]): boolean {
  const forms = [path, path.filter((step) => typeof step === "string")];
  return ignore.some((each) => {
    if (objectForm.test(each)) return false;
    const start = `${parseFieldPath(each).join(".")}.`;
    return forms.some((form) => `${form.join(".")}.`.startsWith(start));
  });
}

export function ignoresObject(
  { kind, name }: { kind: string; name: string },
  ignore: readonly string[],
): boolean {
  return ignore.includes(kind) || ignore.includes(name);
}

/** Whether a write has changed nothing but ignored fields. Its paths are those of `changedPaths`. */
export function areIgnored(paths: readonly string[], ignore: readonly string[]): boolean {
  return paths.length > 0 && paths.every((path) => isIgnored([withoutIndexes(path)], ignore));
}

export function withoutIndexes(path: string): string {
  return path.replace(/\[\d+\]/g, "");
}

export function checkSettings({ external, always = {}, exec }: CheckSettings): void {
  if (external && (typeof external.observe !== "function" || typeof external.reset !== "function"))
    throw new TypeError("external needs the functions observe and reset");
  if (!isRecord(always) || Object.values(always).some((test) => typeof test !== "function"))
    throw new TypeError("always must be a map from a name to a function of the objects");
  if (exec !== undefined && typeof exec !== "function")
    throw new TypeError("exec must be a function");
}

/** The name of the first invariant that does not hold. */
export function brokenInvariant(
  always: CheckSettings["always"] = {},
  objects: readonly UnknownObject[],
): string | undefined {
  return Object.keys(always).find((name) => {
    let holds: unknown;
    try {
      holds = always[name]!(structuredClone([...objects]));
    } catch (cause) {
      const problem = `has thrown ${String(cause)}. It gets objects of all kinds, also before they have a status`;
      throw new Error(`The invariant ${quote(name)} ${problem}`, { cause });
    }
    if (typeof holds === "boolean") return !holds;
    throw new TypeError(`The invariant ${quote(name)} must return true or false`);
  });
}
