export * from "./generated/kinds.ts";
export type * from "./generated/nested.ts";
