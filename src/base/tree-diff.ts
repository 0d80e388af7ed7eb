import { isRecord, isSameData } from "./data.ts";

/** The steps to a member of plain data. A number is an index of a list. */
export type TreePath = readonly (string | number)[];

/** What each of the compared trees has at one path. It is `undefined` in a tree that lacks the path. */
export interface TreeNode {
  readonly path: TreePath;
  readonly values: readonly unknown[];
}

/** The members by which a node is compared. With `undefined` it is compared as a whole, and with none it is left out. */
type MemberRule = (node: TreeNode) => TreePath | undefined;

/** The server allows data that is nested too deeply for a recursion. */
const maxDepth = 500;

/** The nodes in which the trees are not all the same, as far down as the rule goes. */
export function* diffTrees(
  trees: readonly unknown[],
  membersOf: MemberRule = allMembers,
): Generator<TreeNode> {
  function* visit(node: TreeNode): Generator<TreeNode> {
    const { path, values } = node;
    const [first] = values;
    if (values.every((value) => value === first)) return;
    const steps = path.length < maxDepth ? membersOf(node) : undefined;
    if (steps === undefined) {
      if (!values.every((value) => isSameData(value, first))) yield node;
      return;
    }
    for (const step of steps) {
      yield* visit({ path: [...path, step], values: values.map((each) => valueIn(each, [step])) });
    }
  }
  yield* visit({ path: [], values: trees });
}

/** Maps are compared by each key that any of them has, and lists by each index. */
export function allMembers({ values }: Pick<TreeNode, "values">): TreePath | undefined {
  if (values.every(isRecord)) return [...new Set(values.flatMap((value) => Object.keys(value)))];
  if (!values.every(Array.isArray)) return undefined;
  const length = Math.max(...values.map((list) => list.length));
  return Array.from({ length }, (_, index) => index);
}

/** It follows only a value's own members, so `constructor` leads nowhere. */
export function valueIn(tree: unknown, path: TreePath): unknown {
  let value = tree;
  for (const step of path) {
    if (typeof value !== "object" || value === null || !Object.hasOwn(value, step))
      return undefined;
    value = Reflect.get(value, step);
  }
  return value;
}

/** As the API server writes a path in an error: `spec.ports[1].name`. */
export function formatTreePath(path: TreePath): string {
  return path
    .map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`))
    .join("")
    .replace(/^\./, "");
}
