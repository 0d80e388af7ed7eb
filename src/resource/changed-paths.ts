import {
  allMembers,
  diffTrees,
  fitBytes,
  formatTreePath,
  isRecord,
  type TreeNode,
  type TreePath,
} from "../base/index.ts";
import { appliedPrefix } from "./child-marks.ts";

export const maxChangedPaths = 10;

const keptByServer = /^metadata\.(resourceVersion|managedFields|generation)$/;

/** One field in which two states of an object differ. A state that lacks the field has `undefined`. */
export interface FieldChange {
  /** Such as `spec.ports[0].name`. */
  readonly path: string;
  readonly before: unknown;
  readonly after: unknown;
}

/** The first few. What the server and Keelson change with every write is left out. */
export function changedFields(before: unknown, after: unknown): FieldChange[] {
  const changes: FieldChange[] = [];
  for (const { path, values } of diffTrees([before, after], changedMembers)) {
    const text = fitBytes(formatTreePath(path), 200);
    changes.push({ path: text, before: values[0], after: values[1] });
    if (changes.length === maxChangedPaths) break;
  }
  return changes;
}

export function changedPaths(before: unknown, after: unknown): string[] {
  return changedFields(before, after).map(({ path }) => path);
}

function changedMembers({ path, values }: TreeNode): TreePath | undefined {
  const [before, after] = values;
  const isBookkeeping =
    (path.length === 2 && keptByServer.test(path.join("."))) ||
    String(path.at(-1)).startsWith(appliedPrefix);
  if (isBookkeeping) return [];
  // An item that is added or removed shifts the others, so their indexes would say nothing.
  if (Array.isArray(before) && Array.isArray(after) && before.length !== after.length)
    return undefined;
  const isNewMap = before === undefined && isRecord(after) && Object.keys(after).length > 0;
  return isNewMap ? Object.keys(after) : allMembers({ values });
}
