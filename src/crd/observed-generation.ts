// Helm, Flux and kstatus learn from `status.observedGeneration` whether a controller has seen a spec.
import type { Crd, Resource } from "./define-resource.ts";
import { toJsonSchema, type JsonSchema } from "./json-schema.ts";

export const observedGenerationSchema = {
  type: "integer",
  format: "int64",
  description: "The generation that the controller has last acted on.",
};

/** If the author's schema has the field, it is theirs to write and to convert. */
export function declaresObservedGeneration({ kind, definition: { status } }: Resource): boolean {
  const schema = status && toJsonSchema(status, `${kind}.status`);
  return schema?.properties?.observedGeneration !== undefined;
}

/** The CRD with a status for objects that no run has seen. Without any, those tools take them for ready. */
export function withUnseenDefault(crd: Crd): Crd {
  const copy = structuredClone(crd);
  const roots = copy.spec.versions.map(({ schema }) => schema.openAPIV3Schema as JsonSchema);
  if (!roots.every(takesDefault)) return crd;
  for (const { properties } of roots) properties!.status!.default = { observedGeneration: -1 };
  return copy;
}

/** The server would check the default against the author's rules, which may expect a status that a run has written. */
function takesDefault(root: JsonSchema): boolean {
  const status = root.properties!.status!;
  const rootRules = JSON.stringify(root["x-kubernetes-validations"] ?? []);
  return (
    status.properties?.observedGeneration?.description === observedGenerationSchema.description &&
    status.default === undefined &&
    status.minProperties === undefined &&
    status["x-kubernetes-validations"] === undefined &&
    !/\bstatus\b/.test(rootRules)
  );
}
