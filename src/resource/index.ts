export {
  checkCondition,
  conditionsSchema,
  maxConditionMessageBytes,
  mergeConditions,
  type Condition,
  type ConditionUpdate,
} from "./conditions.ts";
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
} from "./label-selector.ts";
export {
  checkDnsLabel,
  checkName,
  checkQualifiedName,
  checkSubdomain,
  isDnsLabel,
  isQualifiedName,
  isSubdomain,
} from "./names.ts";
export {
  appliedPrefix,
  compareResourceVersions,
  controllerOf,
  formatKey,
  parseKey,
  type Draft,
  type Frozen,
  type KubeObject,
  type NamespacedMeta,
  type ObjectKey,
  type ObjectMeta,
  type ObjectReference,
  type OwnerReference,
  type UnknownObject,
} from "./object.ts";
