export { ApiClient, apiClientOf, type ClientHome } from "./api-client.ts";
export { ApiError, isApiError, isTransient } from "./api-error.ts";
export type { Client, JsonPatchOperation, MetadataOf } from "./client.ts";
export type { Collection } from "./collection.ts";
export { Connection } from "./connection.ts";
export { Discovery } from "./discovery.ts";
export { resourceOf, type Action } from "./request.ts";
export type { Trace } from "./scope.ts";
export type { WriteFollower, Written } from "./written.ts";
