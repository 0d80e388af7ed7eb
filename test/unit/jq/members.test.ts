import fc from "fast-check";
import { loadJq } from "jq-wasm";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { EntryFactory } from "../../../src/cache/storage/entry-factory.ts";
import { membersSeenBy } from "../../../src/jq/members.ts";
import { check } from "../../support/property.ts";

test.for([
  [".status.phase", "status phase"],
  [' .metadata.labels["a/b"]? | ascii_downcase # .spec', "metadata labels"],
  ['.metadata.labels."a/b" // "none"', "metadata labels"],
  [".spec.replicas == .status.replicas", "spec replicas status"],
  ['{name: .metadata.name, "n": (.data | keys), k: .a | length, z: .b}', "metadata name data a b"],
  ['select(.status.phase != "Failed") | [.data | to_entries[]] | length', "status phase data"],
])("the filter %s sees at most %s", ([filter, names]) => {
  expect(membersSeenBy(filter).join(" ")).toBe(names);
});

test.for([
  "",
  ".",
  "..",
  '.["spec"]',
  "del(.status)",
  ".spec.replicas |= 1",
  ".a //= 1",
  "{spec}",
  "{a::null}",
  '{a: .b | ., "spec"}',
  "select(.a)",
  "select(.a), .b | keys",
  "if .a then 1 end",
  ".a as $x | .",
  ".a[.b | length:length]",
  '"\\(.)"',
  "[.a | 1 # ]\n], .",
])("the filter %j needs whole objects", (filter) => {
  expect(membersSeenBy(filter)).toBeUndefined();
});

/** Mostly what can be narrowed, with some of each way to reach the whole object among it. */
const { filter: filters } = fc.letrec((tie) => {
  const narrow = fc.constantFrom(".data", ".spec", ".spec.a", ".data[]?", ".kind", "1", '"]|"');
  const wide = fc.constantFrom(
    ".",
    "..",
    "length",
    "keys?",
    "{spec}",
    '{"data"}',
    '.["spec"]',
    "@json",
  );
  const forms = [
    ..."A | B;A, B;A // B;A == B;[A];(A)?;{a: (A), b: (B)};{a: .data | (A), b: (B)}".split(";"),
    ..."select(A) | B;select(A);[1,2,3,4,5][A:B];[1,2,3,4,5][A];.data |= (A);(A) as $x | B".split(
      ";",
    ),
    ...'if A then B end;"\\(A)";(A # )\n);{(A | tojson): (B)};[A | B]'.split(";"),
  ];
  const compound = fc
    .tuple(fc.constantFrom(...forms), tie("filter"), tie("filter"))
    .map(([form, a, b]) => form.replace(/\b[AB]\b/g, (hole) => (hole === "A" ? a : b)));
  const leaf = fc.oneof({ arbitrary: narrow, weight: 4 }, { arbitrary: wide, weight: 1 });
  return { filter: fc.oneof({ maxDepth: 3 }, leaf, compound, compound) };
});

test("whatever the filter, leaving members out does not change what jq gives", async () => {
  const jq = await loadJq();
  const factory = new EntryFactory(ConfigMap, {});
  const values = [undefined, null, 1, [{ a: 2 }], { a: "é", spec: { a: 3 } }];
  const entries = values.flatMap((data) =>
    values.map((spec) => factory.fromObject({ data, metadata: { name: "a" }, spec, other: 1 })),
  );
  let narrowed = 0;
  await check(
    fc.property(filters, (filter) => {
      const members = membersSeenBy(filter);
      if (members === undefined) return;
      narrowed += 1;
      const run = (only) =>
        jq.raw(entries.map((entry) => entry.json(only)).join("\n"), filter, ["-c"]);
      expect(run(members)).toEqual(run(undefined));
    }),
    600,
  );
  expect(narrowed).toBeGreaterThan(150);
});
