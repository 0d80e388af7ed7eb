// Generates zod schemas, each with candidate values of which the schema accepts a good share.
import fc from "fast-check";
import { z } from "zod";

const numbers = [
  0,
  1,
  -1,
  2,
  3,
  7,
  100,
  0.5,
  -0.5,
  0.1,
  0.3,
  1.5,
  19.99,
  2 ** 31 - 1,
  2 ** 53 - 2,
  1e30,
  -1e30,
];
const texts = [
  "",
  "a",
  "ab",
  "AB",
  " ab ",
  "a\u00a0b",
  "a\vb",
  "a\nb",
  "😀",
  "😀😀",
  "é",
  "a-b",
  "a.bc",
  "5",
  "a@b.co",
  "YQ==",
  "-_8",
  "2020-01-01",
  "2020-01-01T10:00Z",
  "2020-01-01T10:00:00Z",
  "2020-01-01T10:00:00",
  "2020-01-01T10:00:00.5+01:00",
  "10:00",
  "P1D",
  "1.2.3.4",
  "::1",
  "::ffff:1.2.3.4",
  "::1/64",
  "https://a.b/c",
  "00000000-0000-0000-0000-000000000000",
];
const patterns = [
  /^[a-z]+$/,
  /^[a-z]+$/i,
  /^([a-z0-9]{1,63}\.){1,127}[a-z]{2,63}$/,
  /^a\sb$/,
  /^[^\S]*$/,
  /^\S+$/,
  /^.{2}$/,
  /^..$/,
  /^(?:.){2,}$/,
  /^\p{L}+$/u,
  /^(?!b)a/,
  /^(a)\1?/,
  /^(?<x>a)/,
  /^[^]*$/,
  /^[\w-]+$/,
  /^\u00e9$/,
  /^a.b$/s,
  /^b$/m,
  /a{0,2000}/,
];
const of = (values) => (schema) => ({ schema, values: fc.constantFrom(...values) });
const checked = (bases, checks) =>
  fc
    .tuple(fc.constantFrom(...bases), fc.array(checks, { maxLength: 2 }))
    .map(([base, list]) => list.reduce((schema, [name, ...args]) => schema[name](...args), base));

const number = checked(
  [z.number(), z.int(), z.int32(), z.uint32(), z.float32(), z.float64()],
  fc.oneof(
    fc.tuple(
      fc.constantFrom("gt", "gte", "lt", "lte"),
      fc.constantFrom(0, 0.5, -0.5, 1.5, 100, 1e30, -1e30),
    ),
    fc.tuple(fc.constant("multipleOf"), fc.constantFrom(0.01, 0.1, 0.5, 2)),
  ),
).map(of(numbers));

const text = fc
  .oneof(
    checked(
      [z.string()],
      fc.oneof(
        fc.tuple(fc.constant("regex"), fc.constantFrom(...patterns)),
        fc.tuple(fc.constantFrom("min", "max", "length"), fc.constantFrom(1, 2)),
        fc.tuple(fc.constantFrom("trim", "toLowerCase", "toUpperCase", "lowercase")),
        fc.tuple(
          fc.constantFrom("startsWith", "endsWith", "includes"),
          fc.constantFrom("a", ".", "😀"),
        ),
      ),
    ),
    fc.constantFrom(
      z.email(),
      z.url(),
      z.uuid(),
      z.ipv4(),
      z.ipv6(),
      z.cidrv6(),
      z.base64(),
      z.base64url(),
      z.emoji(),
      z.hostname(),
      z.iso.date(),
      z.iso.time(),
      z.iso.duration(),
      z.iso.datetime(),
      z.iso.datetime({ local: true }),
      z.iso.datetime({ offset: true }),
      z.iso.datetime({ precision: -1 }),
      z
        .string()
        .toLowerCase()
        .regex(/^[a-z]+$/),
      z.string().trim().max(2),
    ),
  )
  .map(of(texts));

const other = fc
  .constantFrom(
    z.boolean(),
    z.unknown(),
    z.json(),
    z.enum(["a", "ab"]),
    z.literal([1, 0.5]),
    z.literal("a").nullable(),
    z.union([z.int(), z.string()]),
    z.union([z.literal(1), z.number().gt(5)]),
    z.coerce.number(),
    z.int().catch(3),
    z.preprocess(String, z.string()),
    z.string().transform((value) => value.length),
  )
  .map(of([true, null, "a", "5", 1, 0.5, 7]));

const withDefault = ({ schema, values }) => {
  const fitting = fc
    .sample(values, { numRuns: 10, seed: 1 })
    .find((value) => schema.safeParse(value).success);
  return { schema: fitting === undefined ? schema : schema.prefault(fitting), values };
};

function union([tags, first, second]) {
  const rule = { "x-kubernetes-validations": [{ rule: "has(self.tag)" }] };
  return {
    schema: z.discriminatedUnion("tag", [
      z.object({ tag: z.literal(tags[0]), a: first.schema }),
      z.object({ tag: z.literal(tags[1]), b: second.schema.optional() }),
      z.object({ tag: z.literal(tags[2]) }).meta(rule),
    ]),
    values: fc
      .oneof(
        fc.record({ tag: fc.constant(tags[0]), a: first.values }),
        fc.record({ tag: fc.constant(tags[1]), b: second.values }),
        fc.record({ tag: fc.constant(tags[2]) }),
      )
      .map((value) => ({ ...value })),
  };
}

export const { schemas } = fc.letrec((tie) => {
  const inner = tie("schemas");
  const container = fc.oneof(
    inner.map(({ schema, values }) => ({
      schema: z.array(schema).max(3),
      values: fc.array(values, { maxLength: 2 }),
    })),
    inner.map(({ schema, values }) => ({
      schema: z.record(z.string(), schema),
      values: values.map((value) => ({ "a.b": value })),
    })),
    inner.map(({ schema, values }) => ({ schema: schema.nullable(), values: fc.option(values) })),
    inner.map(withDefault),
    fc
      .tuple(inner, inner, fc.constantFrom(z.object, z.looseObject, z.strictObject))
      .map(([a, b, object]) => ({
        schema: object({ a: a.schema, b: b.schema.optional() }),
        values: fc.record(
          { a: a.values, b: b.values },
          { requiredKeys: ["a"], noNullPrototype: true },
        ),
      })),
    fc.tuple(fc.constantFrom(["x", "y", "z"], [1, 2, 3], [0.5, 1, 2]), inner, inner).map(union),
  );
  return { schemas: fc.oneof({ maxDepth: 3 }, fc.oneof(number, text, other), container) };
});
