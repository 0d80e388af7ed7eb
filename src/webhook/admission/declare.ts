import * as builtIn from "../../kinds/index.ts";
import { checkNumbers, checkOptionNames } from "../../base/index.ts";
import { parseFilter } from "../../cache/index.ts";
import { declareSource, type Source } from "../../controller/index.ts";
import {
  isResource,
  otherVersionsOf,
  pruned,
  toCrd,
  type JsonSchema,
  type Schema,
} from "../../crd/index.ts";
import {
  checkDnsLabel,
  checkKind,
  groupOf,
  kindId,
  resourceName,
  type Kind,
  type KubeObject,
  type LabelRequirement,
} from "../../resource/index.ts";
import type { AdmissionWebhook, Surroundings } from "../declarations.ts";
import type { AdmissionContext, AdmissionOptions, Operation } from "./options.ts";

export type Handler = (
  object: KubeObject,
  ctx: AdmissionContext<KubeObject, Source, Operation>,
) => unknown;

/** A validator or a mutator, as its user declared it. */
export interface Admission {
  readonly type: AdmissionWebhook["type"];
  readonly kind: Kind;
  readonly handler: Handler | undefined;
  /** The schema to enforce first. */
  readonly schema: Schema | undefined;
  /** The server fills in defaults on the new object, but not on a stored one that it has converted. */
  readonly withDefaults: (object: KubeObject) => KubeObject & { spec?: unknown };
}

const known =
  "name operations subresource labels namespaces namespaceLabels matchConditions failurePolicy timeoutMs reads".split(
    " ",
  );
const nameLabel = "kubernetes.io/metadata.name";

export function declareAdmission(
  kind: Kind,
  {
    type,
    operator,
    options,
  }: { type: Admission["type"]; operator: string; options: AdmissionOptions },
): AdmissionWebhook {
  const role = type === "mutate" ? "mutator" : "validator";
  checkKind(kind);
  checkOptionNames(options, { of: role, known: [...known, type] });
  const {
    subresource,
    reads = [],
    timeoutMs = 10_000,
    failurePolicy = "Fail",
    matchConditions,
  } = options;
  const { name = [kind.kind.toLowerCase(), subresource].filter(Boolean).join("-") } = options;
  const isPod =
    type === "mutate" && kindId(kind) === kindId(builtIn.Pod) && subresource === undefined;
  const { operations = isPod ? ["CREATE"] : ["CREATE", "UPDATE"] } = options;
  const handler = (Reflect.get(options, type) as Handler | undefined)?.bind?.(options);
  const schema =
    type === "validate" && isResource(kind) && subresource === undefined
      ? kind.definition.spec
      : undefined;

  checkDnsLabel(name, `The ${role}'s name`);
  if (subresource !== undefined) checkDnsLabel(subresource, "subresource");
  checkNumbers({ timeoutMs }, { max: 30_000 });
  if (typeof handler !== "function" && (type in options || schema === undefined))
    throw new TypeError(`A ${role} of ${kind.kind} needs a function ${type}`);
  if (failurePolicy !== "Fail" && failurePolicy !== "Ignore")
    throw new TypeError('failurePolicy must be "Fail" or "Ignore"');
  const possible =
    type === "mutate" ? ["CREATE", "UPDATE"] : ["CREATE", "UPDATE", "DELETE", "CONNECT"];
  if (
    !Array.isArray(operations) ||
    operations.length === 0 ||
    operations.some((each) => !possible.includes(each))
  )
    throw new TypeError(`The operations of a ${role} must be a list of: ${possible.join(", ")}`);

  const filter = parseFilter(options);
  const [objectSelector, ofNamespaces] = [filter.labels, filter.namespaceLabels ?? []].map(
    expressionsOf,
  );
  const own = isResource(kind) && handler !== undefined ? [kind] : [];
  const admission = { type, kind, handler, schema, withDefaults: defaulter(kind) };
  let review: typeof import("./review.ts").review | undefined;
  const group = groupOf(kind);
  const rule = {
    apiGroups: [group],
    apiVersions: [kind.apiVersion.split("/").at(-1)!],
    resources: [[kind.plural, subresource].filter(Boolean).join("/")],
    operations,
  };

  return {
    type,
    kind,
    name,
    timeoutMs,
    path: `/${type}/${name}`,
    sources: [...own, ...reads].map((item) =>
      declareSource(item, { role: "reads", parent: filter }),
    ),
    entry: (around) => ({
      name: `${name}.${operator}.keelson.dev`,
      admissionReviewVersions: ["v1"],
      sideEffects: handler === undefined ? "None" : "NoneOnDryRun",
      failurePolicy,
      timeoutSeconds: Math.ceil(timeoutMs / 1_000),
      rules: [rule],
      matchConditions,
      objectSelector: { matchExpressions: objectSelector },
      namespaceSelector: {
        matchExpressions: [...ofNamespaces!, ...byName(kind, { around, given: filter.namespaces })],
      },
    }),
    async review(request, call) {
      review ??= (await import("./review.ts")).review;
      return review(request, { admission, call });
    },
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
  { around, given }: { around: Surroundings; given: readonly string[] | undefined },
): ReturnType<typeof expressionsOf> {
  const namespaces = given ?? (kind.scope === "Namespaced" ? around.namespaces : undefined);
  const isBuiltIn = Object.values(builtIn).some(
    (each) => resourceName(each) === resourceName(kind),
  );
  return [
    ...(namespaces ? [{ key: nameLabel, operator: "In", values: [...namespaces] }] : []),
    // A webhook that is down must not block its own Pods, Lease and Secret, or it could never start again.
    ...(isBuiltIn && !given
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
