export { nameOf as externalNameOf, type ExternalCall } from "./caller.ts";
export {
  defineExternal,
  definitionOf,
  isExternal,
  type AnyExternal,
  type CreateContext,
  type Definition,
  type External,
  type ExternalContext,
  type ExternalDefinition,
  type Identified,
} from "./define.ts";
export { Externals, phaseOf, type ManageOptions } from "./externals.ts";
export { Gate } from "./gate.ts";
export { ExternalHost, keySecretName, type ExternalTap } from "./host.ts";
export type { ExternalMemory } from "./port.ts";
