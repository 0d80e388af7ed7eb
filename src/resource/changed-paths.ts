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

/**
 * The first paths in which two states of an object differ, as `spec.ports[0].name`. What the server
 * and Keelson change with every write is left out.
 */
export function changedPaths(before: unknown, after: unknown): string[] {
  const paths: string[] = [];
  for (const { path } of diffTrees([before, after], changedMembers)) {
    paths.push(fitBytes(formatTreePath(path), 200));
    if (paths.length === maxChangedPaths) break;
  }
  return paths;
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
