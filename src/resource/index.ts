export * from "./conditions.ts";
export * from "./crd.ts";
export * from "./define-resource.ts";
export * from "./field-selector.ts";
export * from "./kind.ts";
export * from "./label-selector.ts";
export * from "./names.ts";
export * from "./object.ts";
