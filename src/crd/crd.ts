import { isSameData } from "../base/index.ts";
import { conditionsSchema, groupOf, resourceName } from "../resource/index.ts";
import {
  isResource,
  type Crd,
  type PrinterColumn,
  type Resource,
  type ResourceDefinition,
  type Schema,
} from "./define-resource.ts";
import { refuse, toJsonSchema, type JsonSchema } from "./json-schema.ts";
import { observedGenerationSchema } from "./observed-generation.ts";
import { toStructuralSchema } from "./structural-schema.ts";
import { otherVersionsOf, type VersionOptions } from "./versions/with-version.ts";

const ready = '.status.conditions[?(@.type=="Ready")]';
const builtInColumns: readonly PrinterColumn[] = [
  { name: "Ready", type: "string", jsonPath: `${ready}.status` },
  { name: "Reason", type: "string", jsonPath: `${ready}.reason` },
  { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
];

/** The CRD of a resource. A schema that a CRD cannot express is refused with its field path. */
export function toCrd(resource: Resource): Crd {
  if (!isResource(resource)) throw new TypeError("toCrd needs the result of defineResource");
  const { kind, plural, scope, definition } = resource;
  const { singular = kind.toLowerCase(), shortNames, categories } = definition;
  const group = groupOf(resource);
  const names = { kind, listKind: `${kind}List`, plural, singular, shortNames, categories };
  const others = otherVersionsOf(resource);
  const versions = [{ resource, storage: !others.some(({ storage }) => storage) }, ...others].map(
    versionOf,
  );
  const crd: Crd = {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: resourceName(resource),
      labels: definition.labels,
      annotations: definition.annotations,
    },
    spec: { group, scope, names, versions },
  };
  // Drops the options that were not given, and shares nothing with the definition.
  return JSON.parse(JSON.stringify(crd)) as Crd;
}

function versionOf({
  resource,
  served = true,
  storage = false,
  deprecationWarning,
}: VersionOptions): Crd["spec"]["versions"][number] {
  const { printerColumns = [], selectableFields, scale } = resource.definition;
  const isFree = ({ name }: PrinterColumn): boolean =>
    !printerColumns.some((column) => column.name.toLowerCase() === name.toLowerCase());
  const openAPIV3Schema = rootSchema(resource);
  checkPaths(resource, openAPIV3Schema);
  const version = {
    name: resource.apiVersion.slice(groupOf(resource).length + 1),
    served,
    storage,
    ...(deprecationWarning && { deprecated: true, deprecationWarning }),
    additionalPrinterColumns: [...printerColumns, ...builtInColumns.filter(isFree)],
    selectableFields: selectableFields?.map((jsonPath) => ({ jsonPath })),
    subresources: { status: {}, scale },
    schema: { openAPIV3Schema },
  };
  return version;
}

function rootSchema({ kind, definition }: Resource): JsonSchema & { type: string } {
  const typedPaths = pathsOf(definition).map((path) => `${kind}${path}`);
  const rules = definition.validations?.length
    ? definition.validations.map((rule) => ({ ...rule }))
    : undefined;
  const place = { typedPaths, isUnderRule: rules !== undefined };
  const spec = objectSchema(definition.spec, { ...place, path: `${kind}.spec` });
  const status =
    definition.status && objectSchema(definition.status, { ...place, path: `${kind}.status` });
  if (status?.properties?.conditions !== undefined) {
    refuse(`${kind}.status.conditions`, "it is built in. Remove it, and use ctx.setCondition");
  }
  if (status?.additionalProperties !== undefined || status?.anyOf !== undefined) {
    refuse(`${kind}.status`, "it must be a plain object, to which conditions can be added");
  }
  // Defaults apply only inside an object that exists. But the server checks a default against
  // the object's own constraints, which an empty one might not meet.
  const mayBeEmpty = !spec.required?.length && !spec.minProperties && !hasRules(spec);
  return {
    type: "object",
    description: definition.description,
    "x-kubernetes-validations": rules,
    required: mayBeEmpty || spec.default !== undefined ? undefined : ["spec"],
    properties: {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      metadata: { type: "object" },
      spec: mayBeEmpty ? { default: {}, ...spec } : spec,
      status: {
        ...status,
        type: "object",
        // A status is written piece by piece: a first condition must not need the other fields.
        required: undefined,
        properties: {
          ...status?.properties,
          conditions: conditionsSchema,
          observedGeneration: status?.properties?.observedGeneration ?? observedGenerationSchema,
        },
      },
    },
  };
}

function hasRules(schema: JsonSchema): boolean {
  return schema["x-kubernetes-validations"] !== undefined;
}

function pathsOf({ scale, selectableFields = [] }: ResourceDefinition): string[] {
  return [...Object.values(scale ?? {}), ...selectableFields].filter((path) => path !== undefined);
}

function objectSchema(
  schema: Schema,
  place: { path: string; typedPaths: string[]; isUnderRule: boolean },
): JsonSchema {
  const { path } = place;
  const structural = toStructuralSchema(toJsonSchema(schema, path), place);
  return structural.type === "object" ? structural : refuse(path, "it must be an object");
}

/** The server takes a scale path that leads nowhere, and then fails each request for the scale. */
function checkPaths({ kind, definition }: Resource, root: JsonSchema): void {
  for (const path of pathsOf(definition)) {
    const [start, ...steps] = path.split(".");
    let schema: JsonSchema | undefined = start === "" ? root : undefined;
    for (const step of steps) schema = schema?.properties?.[step];
    if (schema === undefined) {
      refuse(`${kind}${path}`, "the schema has no such field. A path looks like .spec.replicas");
    }
  }
}

/** One CRD for each kind, by name. Of two with one name, applying the second would undo the first. */
export function crdsOf(resources: readonly Resource[]): Crd[] {
  const byName = new Map<string, Crd>();
  const isPartOfAnother = ({ definition }: Resource): boolean =>
    resources.some(
      (other) =>
        otherVersionsOf(other).length > 0 &&
        [other, ...otherVersionsOf(other).map((each) => each.resource)].some(
          (each) => each.definition === definition,
        ),
    );
  const whole = resources.filter(
    (each) => otherVersionsOf(each).length > 0 || !isPartOfAnother(each),
  );
  for (const crd of whole.map(toCrd)) {
    const { name } = crd.metadata;
    const other = byName.get(name) ?? crd;
    if (!isSameData(other, crd)) {
      const versions = [other, crd].map(({ spec }) => spec.versions[0]?.name).join(" and ");
      throw new TypeError(
        `${name} is defined twice (${versions}), and a cluster has one CRD of that name. ` +
          "Join them with withVersion, or declare one with defineKind",
      );
    }
    byName.set(name, crd);
  }
  return [...byName.values()].toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
}
