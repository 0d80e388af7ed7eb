export * from "./generated/kinds.ts";
