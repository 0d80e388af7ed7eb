import { checkNumbers, checkOptionNames } from "../../base/index.ts";
import { parseFilter, type Filter } from "../../cache/index.ts";
import { isResource, otherVersionsOf, pruned, toCrd, type JsonSchema } from "../../crd/index.ts";
import { CustomResourceDefinition } from "../../kinds/index.ts";
import { declareSource } from "../../reads/index.ts";
import {
  checkDnsLabel,
  checkKind,
  groupOf,
  resourceName,
  type Kind,
  type LabelRequirement,
} from "../../resource/index.ts";
import type { AdmissionWebhook, OperatorNamespaces, WebhookEntry } from "../declarations.ts";
import type { Admission, Handler } from "./handler.ts";
import { notHousekeeping } from "./housekeeping.ts";
import { asDirect, indirectWrites, isAboutCaller, type IndirectWrite } from "./indirect.ts";
import { isBuiltIn, operationsFor } from "./operations.ts";
import type { AdmissionOptions, AdmissionOperation } from "./options.ts";

type AnyOptions = AdmissionOptions & {
  readonly reinvocationPolicy?: "Never" | "IfNeeded" | undefined;
};

const known =
  "name operations subresource labels namespaces namespaceLabels matchConditions failurePolicy timeoutMs reads".split(
    " ",
  );
const nameLabel = "kubernetes.io/metadata.name";

/** The webhook, and those that call it for the other ways to change what it guards. */
export function declareAdmission(
  kind: Kind,
  { type, operator, options }: { type: Admission["type"]; operator: string; options: AnyOptions },
): AdmissionWebhook[] {
  const role = type === "mutate" ? "mutator" : "validator";
  checkKind(kind);
  const own = type === "mutate" ? ["mutate", "reinvocationPolicy"] : ["validate"];
  checkOptionNames(options, { of: role, known: [...known, ...own] });
  const { subresource, reads = [], timeoutMs = 10_000, failurePolicy = "Fail" } = options;
  const { matchConditions = [], reinvocationPolicy } = options;
  const { name = [kind.kind.toLowerCase(), subresource].filter(Boolean).join("-") } = options;
  const handler = (Reflect.get(options, type) as Handler | undefined)?.bind?.(options);
  const isOfObject = subresource === undefined;
  const schema =
    type === "validate" && isResource(kind) && isOfObject ? kind.definition.spec : undefined;

  checkDnsLabel(name, `The ${role}'s name`);
  if (subresource !== undefined) checkDnsLabel(subresource, "subresource");
  checkNumbers({ timeoutMs }, { max: 30_000 });
  if (typeof handler !== "function" && (type in options || schema === undefined))
    throw new TypeError(`A ${role} of ${kind.kind} needs a function ${type}`);
  if (failurePolicy !== "Fail" && failurePolicy !== "Ignore")
    throw new TypeError('failurePolicy must be "Fail" or "Ignore"');
  if (![undefined, "Never", "IfNeeded"].includes(reinvocationPolicy))
    throw new TypeError('reinvocationPolicy must be "Never" or "IfNeeded"');

  const filter = parseFilter(options);
  const objectSelector = { matchExpressions: expressionsOf(filter.labels) };
  const ofNamespaces = expressionsOf(filter.namespaceLabels ?? []);
  const hasLabels = filter.labels.length > 0;
  const operations = operationsFor(kind, {
    role,
    subresource,
    hasLabels,
    operations: options.operations,
  });
  const isUpdated = isOfObject && operations.includes("UPDATE");
  const rules = [ruleFor(kind, { subresources: [subresource], operations })];
  // These change a Pod's spec, and their reviews have the whole Pod.
  if (type === "validate" && isUpdated && resourceName(kind) === "pods")
    rules.push(
      ruleFor(kind, { subresources: ["ephemeralcontainers", "resize"], operations: ["UPDATE"] }),
    );

  const admission = { type, kind, handler, schema, withDefaults: defaulter(kind) };
  const cached = isResource(kind) && handler !== undefined ? [kind] : [];
  const isOthersCrd = !isResource(kind) && !isBuiltIn(kind) && isOfObject;
  let review: typeof import("./review.ts").review | undefined;
  const webhook: AdmissionWebhook = {
    type,
    kind,
    name,
    timeoutMs,
    path: `/${type}/${name}`,
    mayRead: handler !== undefined,
    sources: [...cached, ...reads].map((item) =>
      declareSource(item, { role: "reads", parent: filter }),
    ),
    gets: isOthersCrd ? [{ kind: CustomResourceDefinition, names: [resourceName(kind)] }] : [],
    entry: (around) => ({
      name: `${name}.${operator}.keelson.dev`,
      admissionReviewVersions: ["v1"],
      sideEffects: handler === undefined ? "None" : "NoneOnDryRun",
      failurePolicy,
      reinvocationPolicy,
      timeoutSeconds: Math.ceil(timeoutMs / 1_000),
      rules,
      matchConditions: isUpdated ? [...matchConditions, notHousekeeping] : options.matchConditions,
      objectSelector,
      namespaceSelector: {
        matchExpressions: [...ofNamespaces, ...byName(kind, { around, given: filter.namespaces })],
      },
    }),
    async review(request, call) {
      if (reads.length > 0) call.checkCaller();
      review ??= (await import("./review.ts")).review;
      return review(request, { admission, call });
    },
  };
  const indirect = type === "validate" && isOfObject ? indirectWrites(kind, operations) : [];
  return [
    webhook,
    ...indirect.map((write) =>
      indirectWebhook(webhook, { write, kind, operator, options, filter }),
    ),
  ];
}

/** It has an entry of its own, as a subresource's request has nothing for the validator's selectors to match. */
function indirectWebhook(
  validator: AdmissionWebhook,
  given: {
    write: IndirectWrite;
    kind: Kind;
    operator: string;
    options: AnyOptions;
    filter: Filter;
  },
): AdmissionWebhook {
  const { write, kind, operator, options, filter } = given;
  const { subresource, operation } = write;
  const { matchConditions = [], failurePolicy = "Fail" } = options;
  const kept = matchConditions.filter(isAboutCaller);
  const ofObject = matchConditions.flatMap((each) => (kept.includes(each) ? [] : each.expression));
  // The server calls this for objects that the validator leaves out too. While the operator is
  // down, it must not stop every autoscaler and every drain for the sake of a few of them.
  const isWider = filter.labels.length > 0 || ofObject.length > 0;
  // A denial for a slow handler must reach the server before that gives up, and allows the write.
  const timeoutMs = isWider ? Math.min(validator.timeoutMs, 28_000) : validator.timeoutMs;
  const name = `${subresource}.${validator.name}`;
  return {
    ...validator,
    name,
    path: `${validator.path}/${subresource}`,
    timeoutMs,
    mayRead: true,
    gets: [{ kind, namespaces: filter.namespaces }],
    entry: (around) => ({
      ...validator.entry(around),
      name: `${name}.${operator}.keelson.dev`,
      failurePolicy: isWider ? "Ignore" : failurePolicy,
      timeoutSeconds: Math.ceil(timeoutMs / 1_000) + (isWider ? 2 : 0),
      rules: [ruleFor(kind, { subresources: [subresource], operations: [operation] })],
      matchConditions: kept.length > 0 ? kept : undefined,
      objectSelector: {},
    }),
    deniesOnFailure: isWider && failurePolicy === "Fail",
    async review(request, call) {
      const direct = await asDirect(request, { ...write, kind, labels: filter.labels, call });
      if (direct === undefined) return { allowed: true };
      const isExcluded =
        ofObject.length > 0 && (await import("./conditions.ts")).isExcluded(direct, ofObject);
      return isExcluded ? { allowed: true } : validator.review(direct, call);
    },
  };
}

function ruleFor(
  kind: Kind,
  rule: { subresources: readonly (string | undefined)[]; operations: AdmissionOperation[] },
): NonNullable<WebhookEntry["rules"]>[number] {
  return {
    apiGroups: [groupOf(kind)],
    apiVersions: [kind.apiVersion.split("/").at(-1)!],
    resources: rule.subresources.map((each) => (each ? `${kind.plural}/${each}` : kind.plural)),
    operations: rule.operations,
  };
}

function defaulter(kind: Kind): Admission["withDefaults"] {
  if (!isResource(kind) || otherVersionsOf(kind).length === 0) return (object) => object;
  const { properties = {} } = toCrd(kind).spec.versions.find(({ name }) =>
    kind.apiVersion.endsWith(`/${name}`),
  )!.schema.openAPIV3Schema as JsonSchema;
  return (object) => {
    if (object.apiVersion !== kind.apiVersion) return object;
    const parts = ["spec", "status"].map((part) => [
      part,
      pruned(Reflect.get(object, part), properties[part] ?? {}, { withDefaults: true }),
    ]);
    return { ...object, ...(Object.fromEntries(parts) as object) };
  };
}

export function expressionsOf(
  requirements: readonly LabelRequirement[],
): { key: string; operator: string; values?: string[] }[] {
  return requirements.map(({ key, operator, values }) => {
    if (operator === "Gt" || operator === "Lt")
      throw new TypeError("A webhook's selector cannot use < or >");
    return { key, operator, ...(values.length > 0 && { values: [...values] }) };
  });
}

export function byName(
  kind: Kind,
  { around, given }: { around: OperatorNamespaces; given: readonly string[] | undefined },
): ReturnType<typeof expressionsOf> {
  const namespaces = given ?? (kind.scope === "Namespaced" ? around.namespaces : undefined);
  return [
    ...(namespaces ? [{ key: nameLabel, operator: "In", values: [...namespaces] }] : []),
    // A webhook that is down must not block its own Pods, Lease and Secret, or it could never start again.
    ...(isBuiltIn(kind) && !given
      ? [
          {
            key: nameLabel,
            operator: "NotIn",
            values: [...new Set([around.namespace, "kube-system"])],
          },
        ]
      : []),
  ];
}
