import { diffTrees, fitBytes, ignore, isRecord, messageOf } from "../base/index.ts";
import {
  Converter,
  otherVersionsOf,
  pruned,
  toCrd,
  type JsonSchema,
  type Resource,
} from "../crd/index.ts";
import { changedPaths, type KubeObject } from "../resource/index.ts";
import { seeded } from "./random.ts";

const generatedPerVersion = 200;
const words = ["a", "shop", "Example.COM", "two words", "", "é/1"];

interface Generating {
  readonly random: () => number;
  /** Whether required fields may be missing, as they are in what the server converts for an apply. */
  readonly isPartial: boolean;
}

/** A value that fits the schema. Text with a pattern or a format is taken from the samples, or left out. */
function generate(schema: JsonSchema, known: readonly unknown[], how: Generating): unknown {
  const { random, isPartial } = how;
  const pick = <T>(items: readonly T[]): T | undefined =>
    items[Math.floor(random() * items.length)];
  const bound = (name: string, otherwise: number): number =>
    typeof schema[name] === "number" ? schema[name] : otherwise;
  if (schema.enum) return pick(schema.enum);
  if (schema.type === "boolean") return random() < 0.5;
  if (schema.type === "integer" || schema.type === "number") {
    const least = bound("minimum", -Infinity) + Number(schema.exclusiveMinimum === true);
    const most = bound("maximum", Infinity) - Number(schema.exclusiveMaximum === true);
    return schema.multipleOf
      ? pick(known)
      : Math.min(most, Math.max(least, pick([0, 1, 2, 7, 90, 1_000])!));
  }
  if (schema.type === "array") {
    const length = Math.min(
      bound("maxItems", 3),
      Math.max(bound("minItems", 0), Math.floor(random() * 4)),
    );
    const items = Array.from({ length }, () => generate(schema.items ?? {}, known.flat(), how));
    return items.includes(undefined) ? pick(known) : items;
  }
  if (schema.type === "string" && !schema.pattern && !schema.format && !schema.allOf)
    return pick([
      ...known,
      ...words.filter(
        ({ length }) => length >= bound("minLength", 0) && length <= bound("maxLength", Infinity),
      ),
    ]);
  if (schema.type !== "object" || schema.anyOf) return pick(known);

  const {
    properties = typeof schema.additionalProperties === "object"
      ? { a: schema.additionalProperties }
      : {},
  } = schema;
  const wanted = Object.entries(properties).filter(
    ([name]) => (!isPartial && schema.required?.includes(name)) || random() < 0.6,
  );
  const membersOf = (name: string): unknown[] =>
    known.flatMap((each) => (isRecord(each) && each[name] !== undefined ? [each[name]] : []));
  return Object.fromEntries(
    wanted
      .map(([name, field]) => [name, generate(field, membersOf(name), how)])
      .filter(([, value]) => value !== undefined),
  );
}

/** The paths of the leaves that both values have, and in which they differ. */
function alteredPaths(a: unknown, b: unknown): string[] {
  return [...diffTrees([a, b])]
    .filter(({ values }) => !values.includes(undefined))
    .map(({ path }) => path.join("."));
}

function missingRequired(value: unknown, schema: JsonSchema, path: string): string[] {
  if (Array.isArray(value))
    return value.flatMap((item) => missingRequired(item, schema.items ?? {}, `${path}[]`));
  if (!isRecord(value)) return [];
  return Object.entries(schema.properties ?? {}).flatMap(([name, field]) =>
    value[name] === undefined
      ? schema.required?.includes(name) && field.default === undefined
        ? [`${path}.${name}`]
        : []
      : missingRequired(value[name], field, `${path}.${name}`),
  );
}

/** Tries each pair of versions on the samples and on generated objects. It gives at most one problem for a pair. */
export function conversionProblems(
  resource: Resource,
  { samples, seed }: { samples: readonly KubeObject[]; seed: number },
): string[] {
  if (otherVersionsOf(resource).length === 0) return [];
  const converter = new Converter(resource);
  const { group, versions } = toCrd(resource).spec;
  const schemas = new Map(
    versions.map(({ name, schema }) => [
      `${group}/${name}`,
      (schema.openAPIV3Schema as JsonSchema).properties ?? {},
    ]),
  );
  const random = seeded(seed);
  type Value = { apiVersion: string; spec?: unknown; status?: unknown };
  const convert = (object: Value, to: string): Value =>
    converter.convert(object, { to, json: JSON, onProblem: ignore });
  const bare = ({ apiVersion, spec, status }: Value): Value =>
    JSON.parse(JSON.stringify({ apiVersion, spec, status })) as Value;

  const problemWith = (
    object: Value,
    { to, isSample }: { to: string; isSample: boolean },
  ): string | undefined => {
    const there = convert(object, to);
    const once = bare(convert(bare(there), object.apiVersion));
    const lost = changedPaths(object, bare(convert(there, object.apiVersion)));
    if (lost.length > 0)
      return `a round trip changes ${lost.join(", ")}. A converter must give the same result for the same input`;
    // A converter may lose or normalise a value, which Keelson makes up for. But then doing so again changes nothing.
    const drifting = alteredPaths(once, bare(convert(bare(convert(once, to)), object.apiVersion)));
    if (drifting.length > 0)
      return `each round trip changes ${drifting.join(", ")} further. Make up and down undo each other`;
    const missing =
      isSample && to === resource.apiVersion
        ? missingRequired(there.spec, schemas.get(to)!.spec!, "spec")
        : [];
    return missing.length > 0
      ? `the result lacks ${missing.join(", ")}, which is required. Check the name and the type that up gives it`
      : undefined;
  };

  return [...schemas].flatMap(([apiVersion, { spec = {}, status = {} }]) => {
    const own = samples
      .filter((each) => each.apiVersion === apiVersion && each.kind === resource.kind)
      .map(bare);
    const given = own
      .map((each) => ({ ...each, spec: pruned(each.spec, spec, { withDefaults: true }) }))
      .map(bare);
    const { conditions: _conditions, ...fields } = status.properties ?? {};
    const generated = Array.from({ length: generatedPerVersion }, (_, index) => {
      const how = { random, isPartial: index % 2 === 1 };
      return bare({
        apiVersion,
        spec: generate(
          spec,
          given.map((each) => each.spec),
          how,
        ),
        status: generate({ ...status, properties: fields }, [], how),
      });
    }).toSorted((a, b) => JSON.stringify(a).length - JSON.stringify(b).length);

    return [...schemas.keys()]
      .filter((to) => to !== apiVersion)
      .flatMap((to) => {
        for (const object of [...given, ...generated]) {
          let problem: string | undefined;
          try {
            problem = problemWith(object, { to, isSample: given.includes(object) });
          } catch (error) {
            problem = `a converter throws: ${messageOf(error)}. The server also converts objects that lack required fields, so allow for any field to be missing`;
          }
          if (problem !== undefined)
            return [
              `From ${apiVersion} to ${to} and back, ${problem}.\n  ${fitBytes(JSON.stringify({ spec: object.spec, status: object.status }), 500)}`,
            ];
        }
        return [];
      });
  });
}
