import fc from "fast-check";
import { loadJq } from "jq-wasm";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { EntryFactory } from "../../src/cache/entry-factory.ts";
import { soleMemberOf } from "../../src/monitor/jq-input.ts";
import { check } from "../support/property.ts";

test.for([
  [".status.phase", "status"],
  [' .metadata.labels["a/b"]? | ascii_downcase', "metadata"],
  [".spec.containers[].image", "spec"],
  [".spec.replicas == .status.replicas", undefined],
  [".spec.replicas |= 1", undefined],
  ["{name: .metadata.name}", undefined],
])("the filter %s sees only %s", ([filter, member]) => {
  expect(soleMemberOf(filter)).toBe(member);
});

test("whatever the filter, leaving members out does not change what jq gives", async () => {
  const jq = await loadJq();
  const start = fc.constantFrom(".data", ".spec", ".kind", ".metadata", ".none", ".");
  const step = fc.constantFrom(".a", ".spec", "[]", "[0]", '["a"]', "?", "[.spec.a]");
  const rest = fc.constantFrom(
    ..."; | .a;| keys; | ., .spec; |= 1;, .spec; // .spec; + .spec; as $x | .spec; # |\n, .spec".split(
      ";",
    ),
  );
  const filters = fc
    .tuple(start, fc.string({ unit: step, maxLength: 2 }), rest)
    .map((parts) => parts.join(""));
  const value = fc.constantFrom(undefined, null, 1, "é", [{ a: 2 }], { a: "a", spec: { a: 3 } });
  await check(
    fc.property(filters, value, value, (filter, data, spec) => {
      const entry = new EntryFactory(ConfigMap, {}).fromObject({
        data,
        metadata: { name: "a" },
        spec,
      });
      const run = (input) => jq.raw(input, filter, ["-c"]);
      expect(run(entry.json(soleMemberOf(filter)))).toEqual(run(entry.json()));
    }),
    300,
  );
});
