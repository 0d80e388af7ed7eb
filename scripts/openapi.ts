// What the generators know of the API server's OpenAPI documents.

export interface Schema {
  $ref?: string;
  allOf?: Schema[];
  oneOf?: Schema[];
  type?: string;
  default?: unknown;
  "x-kubernetes-list-type"?: string;
  "x-kubernetes-list-map-keys"?: string[];
  "x-kubernetes-map-type"?: string;
  enum?: string[];
  items?: Schema;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
}

/** `io.k8s.api.apps.v1.Deployment` is `Deployment` in the module `apps_v1`. */
export function placeOf(schemaName: string): { module: string; name: string } {
  const [name = "", version, group] = schemaName.split(".").toReversed();
  return { module: `${group}_${version}`, name };
}

export function referenceOf(schema: Schema): string | undefined {
  return (schema.allOf?.[0] ?? schema).$ref?.split("/").at(-1);
}

export function keyText(name: string): string {
  return /^[\w$]+$/.test(name) ? name : JSON.stringify(name);
}

/** A nested type keeps its bare name unless a kind or another nested type has that too. */
export function exportNames(
  references: readonly string[],
  kinds: readonly string[],
): Map<string, string> {
  const all = [...kinds, ...references.map((each) => placeOf(each).name)];
  const nameOf = (reference: string): string => {
    const { module, name } = placeOf(reference);
    const prefix = module.replace(/(?:^|_)(.)/g, (_match, letter: string) => letter.toUpperCase());
    return all.indexOf(name) === all.lastIndexOf(name) ? name : prefix + name;
  };
  return new Map(references.toSorted().map((reference) => [reference, nameOf(reference)]));
}
