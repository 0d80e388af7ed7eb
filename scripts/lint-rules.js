// The rules of our own that .oxlintrc.json turns on.

/** `const [a, b] = [x, y]`. A swap is an assignment, and is not meant. */
const noParallelDeclaration = {
  create: (context) => ({
    VariableDeclarator(node) {
      const { id, init } = node;
      if (id.type !== "ArrayPattern" || init?.type !== "ArrayExpression") return;
      if (init.elements.some((element) => element?.type === "SpreadElement")) return;
      context.report({ node, message: "Give each of these variables a declaration of its own" });
    },
  }),
};

/** `seen.add(x).size`, which hides a change inside a test. */
const noSizeAfterChange = {
  create: (context) => ({
    MemberExpression(node) {
      const method = node.object.type === "CallExpression" && node.object.callee.property?.name;
      if (node.property.name !== "size" || (method !== "add" && method !== "set")) return;
      context.report({ node, message: "Change the collection first, and then read its size" });
    },
  }),
};

/** A `let` or an empty collection at the top of a module, which all operators of a process would share. */
const noModuleState = {
  create: (context) => ({
    "Program > VariableDeclaration, ExportNamedDeclaration > VariableDeclaration"(node) {
      const isEmpty = ({ init }) =>
        (init?.type === "NewExpression" && init.arguments.length === 0) ||
        (init?.type === "ArrayExpression" && init.elements.length === 0);
      if (node.kind === "const" && !node.declarations.some(isEmpty)) return;
      context.report({ node, message: "Keep this state in an object that somebody owns" });
    },
  }),
};

export default {
  meta: { name: "keelson" },
  rules: {
    "no-module-state": noModuleState,
    "no-parallel-declaration": noParallelDeclaration,
    "no-size-after-change": noSizeAfterChange,
  },
};
