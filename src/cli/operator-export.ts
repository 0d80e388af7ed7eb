import type { Operator } from "../operator/index.ts";

export function operatorIn(
  module: { default?: Partial<Operator> & { default?: Partial<Operator> } },
  file: string,
): Operator {
  // Outside a package of "type": "module" the file is CommonJS, whose default is one level down.
  const operator = module.default?.default ?? module.default;
  if (typeof operator?.requirements === "function") return operator as Operator;
  throw new Error(
    `${file} must end with \`export default operator\`, the result of createOperator`,
  );
}
