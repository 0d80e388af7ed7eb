export { declareAdmission, expressionsOf } from "./admission/declare.ts";
export type {
  AdmissionContext,
  AdmissionOperation,
  AdmissionOptions,
  Admitted,
  ContextFor,
  DefaultOperation,
  MutatorOptions,
  ScaleObject,
  ValidatorOptions,
} from "./admission/options.ts";
export type {
  AdmissionResponse,
  AdmissionWebhook,
  Call,
  ConversionWebhook,
  WebhookEntry,
  Webhooks,
} from "./declarations.ts";
export { createWebhookRuntime } from "./lazy.ts";
export {
  checkWebhookOptions,
  placementOf,
  type Placement,
  type WebhookOptions,
} from "./placement.ts";
export { patchingAccess, type RegistrationAccess } from "./registration/access.ts";
export {
  configurationKinds,
  configurationsOf,
  conversionStanza,
  isConvertedElsewhere,
  privatePathsOf,
  serviceAddress,
  type WebhookConfiguration,
} from "./registration/objects.ts";
export { privatePathsAnnotation } from "./registration/path-policy.ts";
export type { WebhookRuntime } from "./serving/runtime.ts";
export { versionWebhooks } from "./versions/declare.ts";
