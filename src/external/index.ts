export type { ExternalCall } from "./caller.ts";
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
export { Externals, type ManageOptions } from "./externals.ts";
export { Gate } from "./gate.ts";
export { HiddenValues } from "./hidden-values.ts";
export { ExternalHost, keySecretName, type ExternalTap } from "./host.ts";
export { nameOf as externalNameOf, phaseOf } from "./naming.ts";
export type { ExternalMemory } from "./port.ts";
