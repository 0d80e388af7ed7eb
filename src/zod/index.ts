export * from "./generated/schemas.ts";
export { IntOrString, Quantity } from "./parts.ts";
