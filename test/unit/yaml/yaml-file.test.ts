import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { toQuotedYaml, toYaml } from "../../../src/yaml/to-yaml.ts";
import { parseYamlFile } from "../../../src/yaml/yaml-file.ts";
import { check } from "../../support/property.ts";

const read = (text) => parseYamlFile(Buffer.from(text), "f");

test("YAML is read as Kubernetes' tools read it", () => {
  const text =
    'nullable: yes\nmode: 0644\nday: 2020-01-01\nfilter: ".a\n| .b"\n---\n---\nbase: &b {a: 1, a: 2}\nmore: {<<: *b}\n';
  expect(read(text).map(({ value }) => value)).toEqual([
    { nullable: true, mode: 420, day: "2020-01-01", filter: ".a | .b" },
    { base: { a: 2 }, more: { a: 2 } },
  ]);
});

test("where text belongs, no is a name, and a mistake has its line", () => {
  const [, document] = read(
    "a: 1\n---\nlist:\n  - name: no\n  - on\n  - name:\n      deep: true\n",
  );
  const [first, second, third] = document.get("list").items();
  expect([first.get("name").text(), second.text()]).toEqual(["no", "on"]);
  expect(() => third.get("name").get("deep").text()).toThrow("f:7: list[2].name.deep must be text");
  expect(() => third.get("other").requiredText()).toThrow("f:6: list[2].other is required");
});

test("a large map is read, and what would exhaust memory is refused", () => {
  expect(
    read(Array.from({ length: 50_000 }, (_, index) => `k${index}: 1\n`).join(""))[0].names(),
  ).toHaveLength(50_000);
  expect(() => read("[".repeat(4e6))).toThrow(/f:1: .*nesting/);
  const bomb = Array.from(
    { length: 40 },
    (_, level) => `a${level + 1}: &a${level + 1} [*a${level}, *a${level}]\n`,
  );
  expect(() => read(`a0: &a0 1\n${bomb.join("")}`)).toThrow(/expands too far/);
  expect(() => read("&a [*a]")).toThrow(/expands too far/);
});

test("an error names the encoding, and never quotes the file", () => {
  expect(() => parseYamlFile(Buffer.from("name: caf\xe9", "latin1"), "f")).toThrow(/Windows-1252/);
  for (const token of [
    "*hunter2",
    "!hunter2",
    "!hunter2!x",
    "!<hunter2 >",
    '"hunter2',
    "!hunter2^ x",
  ])
    expect(() => read(`token: ${token}`)).toThrow(/^(?!.*hunter2).*not valid YAML/s);
});

test("what is written is read back", () =>
  check(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 3 })), (generated) => {
      const value = JSON.parse(JSON.stringify(generated));
      expect(JSON.stringify(read(toYaml(value))[0].value)).toBe(JSON.stringify(value));
    }),
  ));

test("text that YAML 1.1 or 1.2 would take for something else stays text", () => {
  const words = ["y", "No", "off", "~", "null", "<<", ".inf", "0o7", "0X1F", "1:30", "2020-01-01"];
  const digits = fc.string({ unit: fc.constantFrom(..."0189_.e-+xb:".split("")), maxLength: 6 });
  return check(
    fc.property(fc.oneof(fc.constantFrom(...words), digits), (text) => {
      // The library that reads here takes these for a number, unlike any parser of Kubernetes.
      fc.pre(!/^[-+]?\.*(e|_|$)/.test(text));
      for (const version of ["1.1", "1.2"])
        expect(parse(toYaml({ text }), { version })).toEqual({ text });
    }),
    5_000,
  );
});

test("quoted YAML has each text on one line, and other values are written as JSON would", () => {
  expect(toQuotedYaml({ a: "two\nlines", b: undefined })).toBe('a: "two\\nlines"\n');
  const value = {
    at: new Date(0),
    map: new Map([["a", new Set([1n, 2n ** 64n])]]),
    error: Object.assign(new Error("hunter2"), { code: 1 }),
  };
  expect(parse(toYaml(value))).toEqual({
    at: "1970-01-01T00:00:00.000Z",
    map: { a: [1, "18446744073709551616"] },
    error: { code: 1 },
  });
});
