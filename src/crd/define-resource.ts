import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import {
  checkDnsLabel,
  checkKind,
  groupOf,
  isSubdomain,
  type Condition,
  type Kind,
  type KubeObject,
  type NamespacedMeta,
  type ObjectMeta,
  type Scope,
} from "../resource/index.ts";

/** A schema that validates and has a JSON Schema, as those of zod 4 do. */
export type Schema<Output = unknown> = StandardSchemaV1<unknown, Output> & StandardJSONSchemaV1;

/** A column of `kubectl get`. */
export interface PrinterColumn {
  readonly name: string;
  readonly type: "string" | "integer" | "number" | "boolean" | "date";
  /** Such as `.spec.replicas`. */
  readonly jsonPath: string;
  readonly description?: string;
  /** Above 0, the column shows only with `-o wide`. */
  readonly priority?: number;
}

/** The argument of `defineResource`. */
export interface ResourceDefinition<Spec = unknown, Status = unknown> {
  /** A group with a dot, and a version: `example.com/v1`. */
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly scope: Scope;
  readonly spec: Schema<Spec>;
  /** Your own status fields. `conditions` is built in. */
  readonly status?: Schema<Status>;
  readonly description?: string;
  /** Default: the kind in lowercase. */
  readonly singular?: string;
  readonly shortNames?: readonly string[];
  readonly categories?: readonly string[];
  /** Shown before the built-in Ready, Reason and Age. One of the same name replaces it. */
  readonly printerColumns?: readonly PrinterColumn[];
  /** Paths such as `.spec.plan` that field selectors may use. */
  readonly selectableFields?: readonly string[];
  /** CEL rules on the whole object. Of the metadata, they can read only `name` and `generateName`. */
  readonly validations?: readonly {
    readonly rule: string;
    readonly message?: string;
    readonly messageExpression?: string;
    readonly fieldPath?: string;
    readonly reason?: string;
    readonly optionalOldSelf?: boolean;
  }[];
  /** The labels and annotations of the CRD itself. */
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  /** Turns on `kubectl scale` and autoscalers. */
  readonly scale?: {
    readonly specReplicasPath: string;
    readonly statusReplicasPath: string;
    readonly labelSelectorPath?: string;
  };
}

/** A kind together with its schema, from which `toCrd` makes the CRD. */
export interface Resource<T extends KubeObject = KubeObject> extends Kind<T> {
  readonly definition: ResourceDefinition;
}

/** An object of a kind made by `defineResource`. */
export type CustomObject<Name extends string, S extends Scope, Spec, Status> = {
  apiVersion: string;
  kind: Name;
  metadata: S extends "Namespaced" ? NamespacedMeta : ObjectMeta;
  spec: Spec;
  status?: Partial<Status> & { conditions?: Condition[]; observedGeneration?: number };
};

/** Defines a custom resource. The one schema gives its types, its validation and its CRD. */
export function defineResource<
  const Name extends string,
  const S extends Scope,
  Spec,
  Status = Record<never, never>,
>(
  definition: ResourceDefinition<Spec, Status> & { readonly kind: Name; readonly scope: S },
): Resource<CustomObject<Name, S, Spec, Status>> {
  const {
    apiVersion,
    kind,
    plural,
    scope,
    singular,
    shortNames = [],
    categories = [],
  } = definition;
  checkKind(definition);
  const group = groupOf(definition);
  if (!group.includes(".") || !isSubdomain(group) || /(^|\.)(k8s|kubernetes)\.io$/.test(group)) {
    throw new TypeError(
      `The apiVersion of ${kind} needs a domain of your own, as in example.com/v1: ${apiVersion}`,
    );
  }
  const version = apiVersion.slice(group.length + 1);
  for (const name of [
    version,
    plural,
    singular ?? kind.toLowerCase(),
    ...shortNames,
    ...categories,
  ]) {
    checkDnsLabel(name, `A name of ${kind}`);
    if (/^\d/.test(name)) throw new TypeError(`A name of ${kind} starts with a digit: ${name}`);
  }
  if (typeof definition.spec?.["~standard"]?.validate !== "function") {
    throw new TypeError(`The spec of ${kind} must be a schema, such as z.object({})`);
  }
  return Object.freeze({ apiVersion, kind, plural, scope, definition });
}

export function isResource(kind: Kind): kind is Resource {
  return "definition" in kind;
}

export type Validation<T> = { readonly value: T } | { readonly problem: string };

export interface FieldProblem {
  readonly field: string | undefined;
  readonly message: string;
}

/** The schema's output, or what is wrong, by field path. */
export async function validate<T>(
  schema: StandardSchemaV1<unknown, T>,
  { value, path }: { readonly value: unknown; readonly path: string },
): Promise<Validation<T>> {
  const result = await schema["~standard"].validate(value);
  if (result.issues === undefined) return { value: result.value };
  const problems = problemsOf(result.issues.slice(0, 10), path);
  return { problem: problems.map(({ field, message }) => `${field}: ${message}`).join("; ") };
}

export function problemsOf(
  issues: readonly StandardSchemaV1.Issue[],
  path: string,
): FieldProblem[] {
  return issues.map(({ message, path: inner = [] }) => {
    const steps = inner.map((step) => String(typeof step === "object" ? step.key : step));
    return { field: [path, ...steps].join("."), message };
  });
}

/** A CustomResourceDefinition, ready for `client.apply` or to be printed as YAML. */
export interface Crd {
  apiVersion: "apiextensions.k8s.io/v1";
  kind: "CustomResourceDefinition";
  metadata: { name: string; labels?: Record<string, string>; annotations?: Record<string, string> };
  spec: {
    group: string;
    scope: Scope;
    names: { kind: string; plural: string; singular: string };
    versions: {
      name: string;
      served: boolean;
      storage: boolean;
      schema: { openAPIV3Schema: { type: string } };
    }[];
  };
}
