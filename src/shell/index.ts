export { readableLines, type LiveBinding } from "./binding-context.ts";
export { checkedAt, parseBindings, type Binding } from "./config/bindings.ts";
export { hooksOperator, shellLogger } from "./hooks-operator.ts";
export { hooksSettings, type HooksSettings } from "./settings.ts";
export { flagOf, hookVariables, inertVariables } from "./variables.ts";
export { followBindings, toProgram, type Deliver } from "./watch.ts";
