export { ApiClient, apiClientOf, type ClientHome } from "./api-client.ts";
export {
  actionFailed,
  ApiError,
  classOf,
  isAboutSecrets,
  isApiError,
  isNamespaceTerminating,
  isTransient,
  mayBeDenial,
  publicTextOf,
  type ApiErrorCause,
} from "./api-error.ts";
export type { ApiRequest } from "./api-request.ts";
export { bodyOf } from "./bodies.ts";
export type {
  Client,
  DeleteOptions,
  JsonPatchOperation,
  ListOptions,
  LogOptions,
  MergePatch,
  MetadataOf,
  MetadataOnly,
  Patch,
  PortForwardOptions,
  RawRequest,
  RequestOptions,
  Scale,
  TokenOptions,
  UpdateOptions,
  WriteOptions,
} from "./client.ts";
export { objectOverheadBytes, tooManyObjects, type Collection } from "./collection.ts";
export {
  deleteChecked,
  isOutdatedRead,
  retryOnConflict,
  type ConflictOptions,
} from "./conflicts.ts";
export { Connection, untilAborted, type ConnectionOptions } from "./connection.ts";
export { Discovery } from "./discovery.ts";
export { pathOf, resourceOf, type Action } from "./request.ts";
export type { ObservedWrite, Trace, WriteObserver, WriteOutcome } from "./scope.ts";
export type { ExecOptions, ExecResult } from "./streams/exec.ts";
export type { WriteFollower, Written } from "./written.ts";
