import { formatTreePath, isRecord, isSameData, valueIn, type TreePath } from "../../base/index.ts";
import { isApiError, type Client, type JsonPatchOperation } from "../../client/index.ts";
import type { Kind, KubeObject } from "../../resource/index.ts";
import { valueAt } from "./field-set.ts";
import { mergeAsApply } from "./merge.ts";

interface Options {
  readonly client: Client;
  readonly manager: string;
  readonly body: KubeObject;
  /** As read live, with its `managedFields`. */
  readonly stored: KubeObject;
}

/** The paths of the fields that the server objects to, or `undefined` if the object is valid. */
type Check = (removed: readonly TreePath[]) => Promise<string[] | undefined>;

/**
 * The server merges an apply with what others have set and what it has defaulted, and the result
 * can be invalid although the body is not: two ports of one name, or a `rollingUpdate` beside
 * `type: Recreate`. No retry would ever succeed. So this finds, by dry runs, the fewest of those
 * fields that must go, and writes the body without them in one step.
 *
 * Resolves to the object as written, or to `undefined` if removing others' fields does not help.
 */
export async function removeObstacles(
  kind: Kind,
  options: Options,
): Promise<KubeObject | undefined> {
  const { client, stored } = options;
  const { merged, foreign } = mergeAsApply(stored, options);
  const write = (removed: readonly TreePath[], dryRun: boolean): Promise<KubeObject> =>
    client.patch(kind, stored.metadata, {
      json: patchTo(without(merged, removed), stored),
      dryRun,
    });
  const check: Check = (removed) =>
    write(removed, true).then(
      () => undefined,
      (error: unknown) => {
        if (!isApiError(error, "Invalid")) throw error;
        // Somebody else's data is not deleted to make room for ours.
        const causes = error.causes.filter(({ reason = "" }) => !/TooLong|TooMany/.test(reason));
        return causes.flatMap(({ field }) => field || []);
      },
    );
  const enough = await findEnough(foreign, check);
  if (enough === undefined) return undefined;
  const isValid = async (removed: readonly TreePath[]): Promise<boolean> => !(await check(removed));
  return write(await narrow(enough, { merged, isValid, others: [] }), false);
}

/** Removes the foreign fields beside those that the server names, and then ever further around. */
async function findEnough(
  foreign: readonly TreePath[],
  check: Check,
): Promise<TreePath[] | undefined> {
  let around = foreign.length === 0 ? [] : ((await check([])) ?? []);
  let tried = 0;
  while (around.length > 0) {
    const isNear = (path: TreePath): boolean =>
      around.some((field) =>
        `${formatTreePath(path)}.`
          .replaceAll("[", ".[")
          .startsWith(`${field}.`.replaceAll("[", ".[")),
      );
    const near = foreign.filter(isNear);
    if (near.length > tried && (await check(near)) === undefined) return near;
    tried = Math.max(tried, near.length);
    around = around.map((field) => field.replace(/(?:^|\.)[^.[]*$|\[[^[]*$/, "")).filter(Boolean);
  }
  return undefined;
}

interface Narrowing {
  readonly merged: KubeObject;
  readonly isValid: (removed: readonly TreePath[]) => Promise<boolean>;
  /** Paths that are removed as well. Without them and `paths`, the object is known to be valid. */
  readonly others: readonly TreePath[];
}

/** The part of `paths` that really must go, found by halving. */
async function narrow(paths: readonly TreePath[], within: Narrowing): Promise<TreePath[]> {
  const { merged, isValid, others } = within;
  const [only] = paths;
  if (only === undefined || (others.length > 0 && (await isValid(others)))) return [];
  if (paths.length === 1) {
    const parts = partsOf(only, merged);
    const arePartsEnough = parts.length > 0 && (await isValid([...others, ...parts]));
    return arePartsEnough ? narrow(parts, within) : [only];
  }
  const first = paths.slice(0, paths.length >> 1);
  const second = paths.slice(paths.length >> 1);
  const ofFirst = await narrow(first, { ...within, others: [...others, ...second] });
  return [...ofFirst, ...(await narrow(second, { ...within, others: [...others, ...ofFirst] }))];
}

/**
 * The smaller things that could go in place of a value, such as one mount of an injected container.
 * An item of a list never loses just a plain field: a port without its name is not what anybody set.
 */
function partsOf(path: TreePath, merged: KubeObject): TreePath[] {
  const value = valueIn(merged, path);
  if (Array.isArray(value)) return value.map((_item, index) => [...path, index]);
  const isItem = typeof path.at(-1) === "number";
  return Object.entries(isRecord(value) ? value : {})
    .filter(([, member]) => !isItem || Array.isArray(member))
    .map(([name]) => [...path, name]);
}

function without(object: KubeObject, paths: readonly TreePath[]): KubeObject {
  const copy: unknown = JSON.parse(JSON.stringify(object));
  for (const path of paths) {
    const parent = valueIn(copy, path.slice(0, -1));
    Reflect.set(parent as object, path.at(-1)!, undefined);
  }
  const dropHoles = (_key: string, value: unknown): unknown =>
    Array.isArray(value) ? value.filter((item) => item !== undefined) : value;
  return JSON.parse(JSON.stringify(copy, dropHoles)) as KubeObject;
}

function patchTo(target: KubeObject, stored: KubeObject): JsonPatchOperation[] {
  const { resourceVersion } = stored.metadata;
  const change = (path: string, [from, to]: unknown[]): JsonPatchOperation[] => {
    if (isSameData(from, to)) return [];
    return [to === undefined ? { op: "remove", path } : { op: "add", path, value: to }];
  };
  const names = Object.keys({ ...stored, ...target }).filter(
    (name) => !/^(metadata|status)$/.test(name),
  );
  return [
    { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion },
    ...(["labels", "annotations"] as const).flatMap((name) =>
      change(`/metadata/${name}`, [stored.metadata[name], target.metadata[name]]),
    ),
    ...names.flatMap((name) =>
      change(
        `/${name}`,
        [stored, target].map((each) => valueAt(each, `f:${name}`)),
      ),
    ),
  ];
}
