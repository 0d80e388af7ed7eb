export { declareAdmission } from "./admission/declare.ts";
export type {
  AdmissionContext,
  MutatorOptions,
  Operation,
  ValidatorOptions,
} from "./admission/options.ts";
export {
  conversionOf,
  type AdmissionWebhook,
  type WebhookEntry,
  type Webhooks,
} from "./declarations.ts";
export { createWebhookRuntime, keepMigrated } from "./lazy.ts";
export {
  checkWebhookOptions,
  placementOf,
  webhookServiceName,
  type Placement,
  type WebhookOptions,
} from "./placement.ts";
export {
  configurationKinds,
  configurationsOf,
  conversionStanza,
  serviceAddress,
  type Configuration,
} from "./registration/objects.ts";
export { WebhookRuntime } from "./serving/runtime.ts";
