import { expect, test } from "vitest";
import { canonicalJson, deepFreeze, freezeTree } from "../../../src/base/data.ts";
import { toYaml } from "../../../src/yaml/to-yaml.ts";

test("freezing reaches the deepest level that the server allows", () => {
  for (const freeze of [deepFreeze, freezeTree]) {
    let inner = freeze(JSON.parse(`${'[{"__proto__":'.repeat(5_000)}1${"}]".repeat(5_000)}`));
    let frozen = 0;
    for (; inner !== 1; inner = Object.values(inner)[0]) frozen += Number(Object.isFrozen(inner));
    expect(frozen).toBe(10_000);
  }
});

test("canonical JSON ignores the order of keys, and YAML quotes what the server would misread", () => {
  expect(canonicalJson({ b: [{ y: 1, x: 2 }], a: 1 })).toBe(
    canonicalJson({ a: 1, b: [{ x: 2, y: 1 }] }),
  );
  expect(toYaml({ a: "on", b: "no" })).toBe('a: "on"\nb: "no"\n');
});
