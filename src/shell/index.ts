export {
  bindingContext,
  readableLines,
  type BindingUpdate,
  type LiveBinding,
} from "./binding-context.ts";
export { checkedAt, parseBindings, type Binding } from "./bindings.ts";
export { runHook } from "./hook.ts";
