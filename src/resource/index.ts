export { changedPaths, maxChangedPaths } from "./changed-paths.ts";
export {
  appliedAnnotation,
  appliedPrefix,
  claimantOf,
  createdMark,
  ensuredMark,
  formatIdentity,
  formatOrigin,
  identityOf,
  originAnnotation,
  ownerAnnotation,
  ownerLabel,
  parseIdentity,
  parseOrigin,
  scopePrefix,
  type Identity,
  type Origin,
} from "./child-marks.ts";
export {
  checkCondition,
  conditionsSchema,
  isReason,
  maxConditionMessageBytes,
  mergeConditions,
  statusOf,
  withCondition,
  type Condition,
  type ConditionUpdate,
  type Status,
} from "./conditions.ts";
export { RetryableError, TerminalError } from "./failures.ts";
export {
  hasFieldValues,
  parseFieldMatches,
  parseFieldPath,
  valueAtPath,
  valuesAt,
  withValueAt,
  type FieldMatch,
} from "./field-path.ts";
export {
  formatFieldSelector,
  matchesFields,
  parseFieldSelector,
  type FieldRequirement,
  type FieldSelector,
} from "./field-selector.ts";
export {
  checkKind,
  defineKind,
  groupOf,
  isConfidential,
  kindId,
  resourceName,
  type Kind,
  type ObjectOf,
  type Scope,
} from "./kind.ts";
export {
  formatLabelSelector,
  labelOf,
  matchesLabels,
  parseLabelSelector,
  type LabelRequirement,
  type Labels,
  type LabelSelector,
  type StructuredSelector,
} from "./label-selector.ts";
export {
  checkDnsLabel,
  checkName,
  checkQualifiedName,
  checkSubdomain,
  isDnsLabel,
  isLabelValue,
  isQualifiedName,
  isSubdomain,
  serviceName,
} from "./names.ts";
export {
  compareResourceVersions,
  controllerOf,
  formatKey,
  parseKey,
  type Draft,
  type FieldSet,
  type Frozen,
  type KubeObject,
  type ManagedFieldsEntry,
  type NamespacedMeta,
  type ObjectKey,
  type ObjectMeta,
  type ObjectReference,
  type OwnerReference,
  type UnknownObject,
} from "./object.ts";
export { compareQuantities, formatQuantity, parseQuantity } from "./quantity.ts";
export { readiness, type Readiness } from "./readiness.ts";
