// The server validates after it has mutated, so a mutator can get an object without a field that its
// type promises. Its error must then not hide the server's, which names the field.
import { isRecord } from "../../base/index.ts";
import { isResource, toCrd, type JsonSchema } from "../../crd/index.ts";
import { groupOf, type Kind, type KubeObject } from "../../resource/index.ts";
import type { Call } from "../declarations.ts";
import { installedVersionOf } from "./indirect.ts";
import { isBuiltIn } from "./operations.ts";

/** Whether the server is sure to reject the object as it is, for a field that it lacks. */
export async function lacksRequired(
  object: KubeObject & { spec?: unknown },
  { kind, call }: { kind: Kind; call: Call },
): Promise<boolean> {
  if (isBuiltIn(kind)) {
    const lacksSelector = groupOf(kind) === "apps" && Object(object.spec).selector === null;
    return lacksSelector || lacksContainers(object.spec);
  }
  const version = isResource(kind)
    ? toCrd(kind).spec.versions.find(({ name }) => kind.apiVersion.endsWith(`/${name}`))
    : await installedVersionOf(kind, call);
  return lacks(object, (version?.schema?.openAPIV3Schema ?? {}) as JsonSchema);
}

/** Go sends a list that is required and missing as null. */
function lacksContainers(value: unknown): boolean {
  return (
    isRecord(value) && (value.containers === null || Object.values(value).some(lacksContainers))
  );
}

function lacks(value: unknown, schema: JsonSchema): boolean {
  const { required = [], properties = {}, items, additionalProperties: others } = schema;
  if (Array.isArray(value)) return isRecord(items) && value.some((item) => lacks(item, items));
  if (!isRecord(value)) return false;
  return (
    required.some((name) => !Object.hasOwn(value, name)) ||
    Object.entries(value).some(([name, member]) => {
      const inner = Object.hasOwn(properties, name) ? properties[name] : others;
      return isRecord(inner) && lacks(member, inner);
    })
  );
}
