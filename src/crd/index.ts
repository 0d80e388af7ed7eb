export { crdsOf, toCrd } from "./crd.ts";
export {
  defineResource,
  isResource,
  problemsOf,
  validate,
  type Crd,
  type CustomObject,
  type FieldProblem,
  type PrinterColumn,
  type Resource,
  type ResourceDefinition,
  type Schema,
  type Validation,
} from "./define-resource.ts";
export { builtInKeyword, toJsonSchema, type JsonSchema } from "./json-schema.ts";
export { declaresObservedGeneration, withUnseenDefault } from "./observed-generation.ts";
export { scalePathOf } from "./scale.ts";
export { Converter, UnknownVersionError } from "./versions/converter.ts";
export {
  incompleteLabel,
  isAsConverted,
  wholeVersionOf,
  type Converted,
} from "./versions/incomplete.ts";
export { pruned } from "./versions/prune.ts";
export { conversionAnnotation, isConversionAnnotation, type JsonCodec } from "./versions/saved.ts";
export {
  otherVersionsOf,
  withVersion,
  type Converters,
  type SpecOf,
  type StatusOf,
  type VersionOptions,
} from "./versions/with-version.ts";
