export { ApiClient, internalsOf } from "./api-client.ts";
export { ApiError, isApiError, isTransient } from "./api-error.ts";
export type { Client, JsonPatchOperation, MetadataOf } from "./client.ts";
export type { Collection } from "./collection.ts";
export { connect, type ConnectOptions } from "./connect.ts";
export { Connection } from "./connection.ts";
export type { ClientHooks, WriteFollower, Written } from "./hooks.ts";
export { resourceOf, type Action } from "./request.ts";
