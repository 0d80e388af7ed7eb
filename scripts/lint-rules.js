// The rules of our own that .oxlintrc.json turns on: one statement does one thing.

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

export default {
  meta: { name: "keelson" },
  rules: {
    "no-parallel-declaration": noParallelDeclaration,
    "no-size-after-change": noSizeAfterChange,
  },
};
