import { toCrd } from "keelson";
import { expect, test } from "vitest";
import { z } from "zod";
import { uniqueResource } from "../../support/widget.ts";

const tree = z.object({
  get child() {
    return tree.optional();
  },
});

test.each([
  [z.date(), /JSON has no date/],
  [z.array(z.object({ b: z.bigint() })), /a\[\]\.b .*JSON has no bigint/],
  [z.record(z.string(), z.map(z.string(), z.string())), /a\.\* .*no map/],
  [tree, /a\.child .*contains itself/],
  [z.union([z.string(), z.array(z.string())]), /different shapes/],
  [z.union([z.string(), z.number()]), /use z\.int\(\)/],
  [z.union([z.object({ x: z.string() }), z.object({ y: z.string() })]), /tells its objects apart/],
  [z.tuple([z.string(), z.boolean()]), /different shapes/],
  [z.number().positive().default(0), /default does not fit/],
  [z.string().default(() => crypto.randomUUID()), /default is computed/],
])("schema %# is refused with its field path", (a, problem) => {
  const convert = () => toCrd(uniqueResource(z.object({ a })));
  expect(convert).toThrow(/^Thing\.spec\.a/);
  expect(convert).toThrow(problem);
});
