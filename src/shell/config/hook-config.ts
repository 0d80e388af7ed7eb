import type { Rate } from "../../base/index.ts";
import { changeTypes, type ChangeType } from "../../monitor/index.ts";
import { isSubdomain, parseLabelSelector } from "../../resource/index.ts";
import { expressionsOf, type WebhookEntry } from "../../webhook/index.ts";
import type { Field } from "../../yaml/index.ts";
import {
  checkedAt,
  checkSnapshotNames,
  hookOnly,
  labelsOf,
  parseBinding,
  type Binding,
} from "./bindings.ts";
import { parseCrontab, parseDuration, type Crontab } from "./schedule.ts";

/** What every type of binding has. */
export type AnyBinding = Pick<
  Binding,
  "name" | "group" | "snapshotsFrom" | "allowFailure" | "queue"
>;

export interface ScheduleBinding extends AnyBinding {
  readonly crontab: Crontab;
}

interface AdmissionBinding extends AnyBinding {
  readonly type: "Validating" | "Mutating";
  readonly source: Field;
  readonly entry: WebhookEntry & { readonly timeoutSeconds: number };
}

interface ConversionBinding extends AnyBinding {
  readonly crdName: string;
  readonly conversions: readonly { readonly fromVersion: string; readonly toVersion: string }[];
}

export interface HookConfig {
  readonly isV0: boolean;
  readonly onStartup: number | undefined;
  readonly rate?: Rate | undefined;
  readonly schedules: readonly ScheduleBinding[];
  readonly kubernetes: readonly Binding[];
  readonly admission: readonly AdmissionBinding[];
  readonly conversion: readonly ConversionBinding[];
}

const snapshotFields = ["name", "group", "includeSnapshotsFrom"];

function integerOf(field: Field): number | undefined {
  if (!field.isSet || Number.isSafeInteger(field.value)) return field.value as number | undefined;
  return field.fail("must be a whole number, without quotes");
}

function oneOf<const T extends string>(field: Field, choices: readonly [T, ...T[]]): T {
  const text = field.text() ?? choices[0];
  return (
    choices.find((each) => each === text) ?? field.fail(`must be one of: ${choices.join(", ")}`)
  );
}

function listOf(field: Field): Field[] {
  const items = field.items();
  return items.length <= 1_000 ? items : field.fail("may list at most 1,000 items");
}

function commonOf(item: Field, name: string): AnyBinding {
  return {
    name,
    group: item.get("group").text(),
    snapshotsFrom: item.get("includeSnapshotsFrom").texts(),
    allowFailure: item.get("allowFailure").flag() ?? false,
    queue: item.get("queue").text(),
  };
}

export function parseHookConfig(config: Field): HookConfig {
  if (!config.get("configVersion").isSet) return parseV0(config);
  config.allowOnly(["configVersion", "kubernetes", ...hookOnly]);
  oneOf(config.get("configVersion"), ["v1"]);
  if (config.names().length === 1)
    config.fail(`has no binding. Add one of: kubernetes, ${hookOnly.join(", ")}`);

  const list = (name: string): Field[] => listOf(config.get(name));
  const kubernetes = list("kubernetes").map(parseBinding);
  const parsed = {
    isV0: false,
    onStartup: integerOf(config.get("onStartup")),
    rate: rateOf(config.get("settings")),
    kubernetes,
    schedules: list("schedule").map(scheduleOf),
    admission: (["Validating", "Mutating"] as const).flatMap((type) =>
      list(`kubernetes${type}`).map((item) => admissionOf(item, type)),
    ),
    conversion: list("kubernetesCustomResourceConversion").map(conversionBindingOf),
  };
  checkSnapshotNames(
    config
      .names()
      .filter((name) => /^(kubernetes|schedule)/.test(name))
      .flatMap(list),
    kubernetes,
  );
  return parsed;
}

function rateOf(settings: Field): Rate | undefined {
  if (!settings.isSet) return undefined;
  const interval = settings
    .allowOnly(["executionMinInterval", "executionBurst"])
    .get("executionMinInterval");
  const text = interval.value === 0 ? "0" : interval.requiredText();
  const refillMs = checkedAt(interval, () => parseDuration(text));
  return refillMs > 0
    ? { refillMs, burst: Math.max(1, integerOf(settings.get("executionBurst")) ?? 1) }
    : undefined;
}

function scheduleOf(item: Field): ScheduleBinding {
  const crontab = item
    .allowOnly([...snapshotFields, "crontab", "queue", "allowFailure"])
    .get("crontab");
  const text = crontab.requiredText();
  return {
    ...commonOf(item, item.get("name").text() ?? "schedule"),
    crontab: checkedAt(crontab, () => parseCrontab(text)),
  };
}

function admissionOf(item: Field, type: AdmissionBinding["type"]): AdmissionBinding {
  item.allowOnly([
    ...snapshotFields,
    ..."rules matchConditions labelSelector namespace failurePolicy sideEffects timeoutSeconds".split(
      " ",
    ),
  ]);
  const name = item.get("name").requiredText();
  const timeoutSeconds = integerOf(item.get("timeoutSeconds")) ?? 10;
  if (!isSubdomain(name) || name.split(".").length < 3)
    item.get("name").fail("must be a domain of at least three parts, such as policy.example.com");
  if (timeoutSeconds < 1 || timeoutSeconds > 30)
    item.get("timeoutSeconds").fail("must be from 1 to 30");
  const selectorOf = (field: Field): object => ({
    matchExpressions: expressionsOf(parseLabelSelector(labelsOf(field))),
  });
  const rules = listOf(item.get("rules")).map((rule) => {
    const lists = ["apiGroups", "apiVersions", "operations", "resources"];
    rule.allowOnly([...lists, "scope"]);
    return {
      ...Object.fromEntries(
        lists.map((each) => [
          each,
          rule.get(each).isSet ? rule.get(each).texts() : rule.get(each).fail("is required"),
        ]),
      ),
      scope: rule.get("scope").text(),
    };
  });
  const entry = {
    name,
    rules,
    timeoutSeconds,
    matchConditions: listOf(item.get("matchConditions")).map((each) => ({
      name: each.get("name").requiredText(),
      expression: each.get("expression").requiredText(),
    })),
    objectSelector: selectorOf(item.get("labelSelector")),
    namespaceSelector: selectorOf(
      item.get("namespace").allowOnly(["labelSelector"]).get("labelSelector"),
    ),
    failurePolicy: oneOf(item.get("failurePolicy"), ["Fail", "Ignore"]),
    sideEffects: oneOf(item.get("sideEffects"), ["None", "NoneOnDryRun"]),
    matchPolicy: "Equivalent",
    admissionReviewVersions: ["v1", "v1beta1"],
  };
  return { ...commonOf(item, name), type, source: item, entry: entry as AdmissionBinding["entry"] };
}

function conversionBindingOf(item: Field): ConversionBinding {
  const rules = listOf(
    item.allowOnly([...snapshotFields, "crdName", "conversions"]).get("conversions"),
  );
  if (rules.length === 0) item.get("conversions").fail("must list at least one conversion");
  return {
    ...commonOf(item, item.get("name").requiredText()),
    crdName: item.get("crdName").requiredText(),
    conversions: rules.map((rule) => ({
      fromVersion: rule.allowOnly(["fromVersion", "toVersion"]).get("fromVersion").requiredText(),
      toVersion: rule.get("toVersion").requiredText(),
    })),
  };
}

export const v0Events: Readonly<Record<ChangeType, string>> = {
  added: "add",
  modified: "update",
  deleted: "delete",
};

function parseV0(config: Field): HookConfig {
  const v1 = config.names().find((name) => name.startsWith("kubernetes") || name === "settings");
  if (v1 !== undefined) config.get(v1).fail("needs configVersion: v1 beside it");
  const kubernetes = listOf(config.get("onKubernetesEvent")).map((item): Binding => {
    const name = item.get("name").text() ?? "onKubernetesEvent";
    const objectName = item.get("objectName").text();
    const namespaces = item.get("namespaceSelector");
    const events = item
      .get("event")
      .items()
      .map((each) => oneOf(each, ["add", "update", "delete"]));
    const matchNames = namespaces.get("any").flag() ? [] : namespaces.get("matchNames").texts();
    const options = {
      name,
      names: objectName ? [objectName] : undefined,
      labels: labelsOf(item.get("selector")),
      namespaces: matchNames.length > 0 ? matchNames : undefined,
      jq: item.get("jqFilter").text(),
      types: changeTypes.filter((type) => events.some((each) => each === v0Events[type])),
      keepObjects: item.get("jqFilter").isSet ? false : undefined,
    };
    return {
      ...commonOf(item, name),
      kind: item.get("kind").requiredText(),
      options,
      onSynchronization: false,
      source: item,
    };
  });
  return {
    isV0: true,
    onStartup: integerOf(config.get("onStartup")),
    schedules: listOf(config.get("schedule")).map(scheduleOf),
    kubernetes,
    admission: [],
    conversion: [],
  };
}
