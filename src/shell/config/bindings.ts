import { messageOf } from "../../base/index.ts";
import type { ChangeType, MonitorOptions } from "../../monitor/index.ts";
import {
  checkDnsLabel,
  checkName,
  formatFieldSelector,
  parseFieldSelector,
  parseLabelSelector,
  type LabelSelector,
} from "../../resource/index.ts";
import type { Field } from "../../yaml/index.ts";

/** One of shell-operator's `kubernetes` bindings. */
export interface Binding {
  readonly name: string;
  readonly kind: string;
  readonly options: Omit<MonitorOptions, "client">;
  readonly onSynchronization: boolean;
  readonly snapshotsFrom: readonly string[];
  readonly group?: string | undefined;
  readonly allowFailure: boolean;
  readonly queue?: string | undefined;
  /** Where it stands in its file, if it has one. */
  readonly source?: Field | undefined;
}

export const watchEvents: Readonly<Record<ChangeType, string>> = {
  added: "Added",
  modified: "Modified",
  deleted: "Deleted",
};

export const hookOnly =
  "onStartup schedule settings kubernetesValidating kubernetesMutating kubernetesCustomResourceConversion".split(
    " ",
  );
const hookOnlyInBinding = ["queue", "waitForSynchronization", "resynchronizationPeriod"];
const bindingFields = [
  ..."name apiVersion kind nameSelector labelSelector fieldSelector namespace jqFilter".split(" "),
  ..."executeHookOnEvent watchEvent executeHookOnSynchronization keepFullObjectsInMemory".split(
    " ",
  ),
  ..."includeSnapshotsFrom group allowFailure".split(" "),
];
const maxBindings = 1_000;

/** Also gives the names of the parts that have no effect here. */
export function parseBindings(config: Field): { bindings: Binding[]; ignored: string[] } {
  config.allowOnly(["configVersion", "kubernetes", ...hookOnly]);
  if ((config.get("configVersion").value ?? "v1") !== "v1")
    config.get("configVersion").fail("must be v1");
  const items = config.get("kubernetes").items();
  if (items.length === 0 || items.length > maxBindings)
    config.get("kubernetes").fail("must list 1 to 1,000 bindings");

  const bindings = items.map(parseBinding);
  checkSnapshotNames(items, bindings);
  const ignored = [
    ...hookOnly.filter((name) => config.get(name).isSet),
    ...hookOnlyInBinding.filter((name) => items.some((item) => item.get(name).isSet)),
  ];
  return { bindings, ignored };
}

export function checkSnapshotNames(items: readonly Field[], bindings: readonly Binding[]): void {
  for (const item of items) {
    for (const reference of item.get("includeSnapshotsFrom").items()) {
      const matches = bindings.filter(({ name }) => name === reference.text()).length;
      if (matches !== 1)
        reference.fail(`must be the name of exactly one binding, but names ${matches}`);
    }
  }
}

export function parseBinding(item: Field): Binding {
  item.allowOnly([...bindingFields, ...hookOnlyInBinding]);
  const name = item.get("name").text() ?? "kubernetes";
  const namespace = item.get("namespace").allowOnly(["nameSelector", "labelSelector"]);
  const namespaceLabels = labelsOf(namespace.get("labelSelector"));
  const events = item.get(
    item.get("watchEvent").isSet && !item.get("executeHookOnEvent").isSet
      ? "watchEvent"
      : "executeHookOnEvent",
  );
  return {
    name,
    kind: item.get("kind").requiredText(),
    options: {
      name,
      apiVersion: item.get("apiVersion").text(),
      names: namesOf(item.get("nameSelector"), checkName),
      labels: labelsOf(item.get("labelSelector")),
      fields: fieldsOf(item.get("fieldSelector")),
      // In shell-operator the labels override the names.
      namespaces: namespaceLabels
        ? undefined
        : namesOf(namespace.get("nameSelector"), checkDnsLabel),
      namespaceLabels,
      jq: item.get("jqFilter").text(),
      types: events.isSet ? events.items().map(changeTypeOf) : undefined,
      keepObjects: item.get("keepFullObjectsInMemory").flag(),
    },
    onSynchronization: item.get("executeHookOnSynchronization").flag() ?? true,
    snapshotsFrom: item.get("includeSnapshotsFrom").texts(),
    group: item.get("group").text(),
    allowFailure: item.get("allowFailure").flag() ?? false,
    queue: item.get("queue").text(),
    source: item,
  };
}

/** Places a failed check at the field that it concerns. */
export function checkedAt<T>(field: Field, check: () => T): T {
  try {
    return check();
  } catch (error) {
    return field.fail(`is wrong. ${messageOf(error)}`);
  }
}

function changeTypeOf(field: Field): ChangeType {
  const type = field.requiredText().trim().toLowerCase();
  return Object.hasOwn(watchEvents, type)
    ? (type as ChangeType)
    : field.fail("must be Added, Modified or Deleted");
}

function namesOf(
  selector: Field,
  check: (value: unknown, what: string) => string,
): string[] | undefined {
  const items = selector.allowOnly(["matchNames"]).get("matchNames").items();
  const names = items.map((item) => ({ item, text: item.requiredText() }));
  return items.length === 0
    ? undefined
    : names.map(({ item, text }) => checkedAt(item, () => check(text, "The name")));
}

export function labelsOf(selector: Field): LabelSelector | undefined {
  if (!selector.isSet) return undefined;
  const labels = selector.allowOnly(["matchLabels", "matchExpressions"]).get("matchLabels");
  const parsed = {
    matchLabels: Object.fromEntries(
      labels.names().map((key) => [key, labels.get(key).text() ?? ""]),
    ),
    matchExpressions: selector
      .get("matchExpressions")
      .items()
      .map((item) => ({
        key: item.allowOnly(["key", "operator", "values"]).get("key").requiredText(),
        operator: item.get("operator").requiredText(),
        values: item.get("values").texts(),
      })),
  };
  checkedAt(selector, () => parseLabelSelector(parsed));
  return parsed;
}

function fieldsOf(selector: Field): string | undefined {
  const items = selector.allowOnly(["matchExpressions"]).get("matchExpressions").items();
  const terms = items.map((item) => {
    const operator = item.allowOnly(["field", "operator", "value"]).get("operator").requiredText();
    const isEqual = ["Equals", "=", "=="].includes(operator);
    if (!isEqual && operator !== "NotEquals" && operator !== "!=")
      item.get("operator").fail("must be Equals, =, ==, NotEquals or !=");
    const field = item.get("field").requiredText();
    const value = item.get("value").text() ?? "";
    checkedAt(item, () => parseFieldSelector({ [field]: value }));
    return { field, isEqual, value };
  });
  return formatFieldSelector(terms) || undefined;
}
