// Writes src/kinds and src/zod from the OpenAPI documents of a real API server: `npm run generate:kinds`.
// Only names and shapes are taken. The meaning of each field is in `kubectl explain`.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { exportNames, keyText, placeOf, referenceOf, type Schema } from "./openapi.ts";
import { zodSource } from "./zod-source.ts";
import { apiClientOf } from "../src/client/api-client.ts";
import { startControlPlane } from "../src/testing/control-plane.ts";

interface BuiltIn {
  exportName: string;
  apiVersion: string;
  kind: string;
  plural: string;
  isNamespaced: boolean;
  schemaName: string;
}

/** A bare name keeps its group and version for good. Whatever would clash with one goes here. */
const qualifiedNames: Record<string, string> = {
  "events.k8s.io/v1/Event": "EventsV1Event",
  "autoscaling/v1/HorizontalPodAutoscaler": "AutoscalingV1HorizontalPodAutoscaler",
};

const plane = await startControlPlane();
const schemas: Record<string, Schema> = {};
const kinds: BuiltIn[] = [];

async function get<T>(path: string): Promise<T> {
  const { connection } = apiClientOf(plane.client);
  const { body } = await connection.send({ action: { verb: "get", target: path } });
  return JSON.parse(body.toString()) as T;
}

async function readGroup(path: string): Promise<void> {
  type Tagged = Schema & { "x-kubernetes-group-version-kind"?: Record<string, string>[] };
  type Resource = { name: string; kind: string; namespaced: boolean };
  const { components } = await get<{ components: { schemas: Record<string, Tagged> } }>(
    `/openapi/v3/${path}`,
  );
  const { groupVersion, resources } = await get<{ groupVersion: string; resources: Resource[] }>(
    `/${path}`,
  );
  Object.assign(schemas, components.schemas);
  for (const { name: plural, kind, namespaced } of resources) {
    if (plural.includes("/")) continue;
    const schemaName = Object.keys(components.schemas).find((name) =>
      components.schemas[name]?.["x-kubernetes-group-version-kind"]?.some(
        (tag) =>
          tag.kind === kind && [tag.group, tag.version].filter(Boolean).join("/") === groupVersion,
      ),
    );
    const exportName = qualifiedNames[`${groupVersion}/${kind}`] ?? kind;
    if (schemaName === undefined) throw new Error(`${groupVersion} ${kind} has no schema`);
    if (kinds.some((other) => other.exportName === exportName)) {
      throw new Error(`${groupVersion} ${kind} needs an entry in qualifiedNames`);
    }
    kinds.push({
      exportName,
      apiVersion: groupVersion,
      kind,
      plural,
      isNamespaced: namespaced,
      schemaName,
    });
  }
}

const wanted = new Set<string>();

function typeOf(schema: Schema, uses: Set<string>): string {
  const reference = referenceOf(schema);
  if (reference !== undefined) return referenceType(reference, uses);
  if (schema.oneOf) return schema.oneOf.map((each) => typeOf(each, uses)).join(" | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.type === "array") return `Array<${typeOf(schema.items ?? {}, uses)}>`;
  if (schema.additionalProperties)
    return `Record<string, ${typeOf(schema.additionalProperties, uses)}>`;
  if (schema.type === "object") return "Record<string, unknown>";
  return schema.type === "integer" ? "number" : (schema.type ?? "unknown");
}

function referenceType(reference: string, uses: Set<string>): string {
  const target = schemas[reference] ?? {};
  const { module, name } = placeOf(reference);
  // The server takes a number too, and always answers with text.
  if (name === "Quantity") return "string";
  if (target.properties === undefined) return typeOf(target, uses);
  wanted.add(reference);
  uses.add(module);
  return `${module}.${name}`;
}

function fieldsOf(
  schema: Schema,
  { uses, omit = [] }: { uses: Set<string>; omit?: string[] },
): string[] {
  return Object.entries(schema.properties ?? {})
    .filter(([name]) => !omit.includes(name))
    .map(([name, field]) => {
      const key = keyText(name);
      return `  ${key}${schema.required?.includes(name) ? "" : "?"}: ${typeOf(field, uses)};`;
    });
}

function declareKind(builtIn: BuiltIn, uses: Set<string>): string {
  const { exportName, apiVersion, kind, plural, isNamespaced, schemaName } = builtIn;
  const scope = isNamespaced ? "Namespaced" : "Cluster";
  return [
    `export interface ${exportName} {`,
    `  apiVersion: "${apiVersion}";`,
    `  kind: "${kind}";`,
    `  metadata: ${isNamespaced ? "NamespacedMeta" : "ObjectMeta"};`,
    ...fieldsOf(schemas[schemaName] ?? {}, { uses, omit: ["apiVersion", "kind", "metadata"] }),
    "}",
    `/** \`${plural}\` of \`${apiVersion}\`. */`,
    `export const ${exportName}: Kind<${exportName}> = { apiVersion: "${apiVersion}", kind: "${kind}", plural: "${plural}", scope: "${scope}" };`,
  ].join("\n");
}

const folder = new URL("../src/kinds/generated/", import.meta.url);

const zodFolder = new URL("../src/zod/generated/", import.meta.url);
const notice = (release: string): string =>
  `// Generated by scripts/generate-kinds.ts from Kubernetes ${release}. Do not edit.`;

function writeModule(
  name: string,
  { uses, text }: { uses: Set<string>; text: string },
  release: string,
): void {
  const imports = [...uses].filter((other) => other !== name).toSorted();
  const lines = [
    notice(release),
    ...imports.map((other) => `import type * as ${other} from "./${other}.ts";`),
    text.replaceAll(new RegExp(`\\b${name}\\.`, "g"), ""),
  ];
  writeFileSync(new URL(`${name}.ts`, folder), `${lines.join("\n")}\n`);
}

try {
  const { major, minor } = await get<{ major: string; minor: string }>("/version");
  const { paths } = await get<{ paths: Record<string, unknown> }>("/openapi/v3");
  const stable = Object.keys(paths).filter((path) => /^apis?\/(.+\/)?v\d+$/.test(path));
  for (const path of stable.toSorted()) await readGroup(path);

  const uses = new Set<string>();
  const declarations = kinds.map((kind) => declareKind(kind, uses)).join("\n\n");
  const header = 'import type { Kind, NamespacedMeta, ObjectMeta } from "../../resource/index.ts";';
  const modules = new Map([["kinds", { uses, text: `${header}\n\n${declarations}` }]]);
  // The set grows as it is walked.
  for (const reference of wanted) {
    const { module: moduleName, name } = placeOf(reference);
    const module = modules.get(moduleName) ?? { uses: new Set<string>(), text: "" };
    const fields = fieldsOf(schemas[reference] ?? {}, module);
    module.text += `\nexport interface ${name} {\n${fields.join("\n")}\n}\n`;
    modules.set(moduleName, module);
  }
  const names = exportNames(
    [...wanted],
    kinds.map(({ exportName }) => exportName),
  );
  const exports = [...names].map(([reference, exported]) => {
    const { module, name } = placeOf(reference);
    return `export type { ${name === exported ? name : `${name} as ${exported}`} } from "./${module}.ts";`;
  });
  modules.set("nested", { uses: new Set(), text: exports.join("\n") });
  mkdirSync(zodFolder, { recursive: true });
  writeFileSync(
    new URL("schemas.ts", zodFolder),
    notice(`${major}.${minor}`) + "\n" + zodSource(schemas, { names, kinds }),
  );

  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  for (const [name, module] of modules) writeModule(name, module, `${major}.${minor}`);
  console.log(`Wrote ${kinds.length} kinds`);
} finally {
  await plane.stop();
}
