import fc from "fast-check";
import { compareQuantities, formatQuantity, parseQuantity } from "keelson";
import { Pod } from "keelson/kinds";
import { expect } from "vitest";
import { test } from "../../support/world.ts";

const seed = Number(process.env.SEED ?? 1);

/** A volume's size limit is a quantity that the server does not round further. */
async function asStored(w, quantities) {
  const volumes = quantities.map((sizeLimit, index) => ({
    name: `v${index}`,
    emptyDir: { sizeLimit },
  }));
  const spec = {
    containers: [{ name: "a", image: "a" }],
    volumes,
    automountServiceAccountToken: false,
  };
  await w.token("default");
  const pod = await w.admin.create(Pod, { metadata: w.key("a"), spec }, { dryRun: true });
  return pod.spec.volumes.map(({ emptyDir }) => emptyDir.sizeLimit);
}

test.concurrent("a generated quantity has the value that the server gives it", async ({ w }) => {
  const suffix = fc.constantFrom(..."n u m k M G Ki Mi Gi Ei e3 E-4 e-12".split(" "), "");
  const quantity = fc
    .tuple(fc.stringMatching(/^\+?\d{1,4}(\.\d{0,11})?$/), suffix)
    .map((parts) => parts.join(""));
  const given = fc.sample(quantity, { numRuns: 500, seed });
  const stored = await asStored(w, given);
  expect(given.filter((each, index) => compareQuantities(each, stored[index]) !== 0)).toEqual([]);
  expect(stored).not.toEqual(given);
});

test.concurrent("a number is formatted as the server would", async ({ w }) => {
  const numbers = fc.sample(fc.tuple(fc.nat(5_000), fc.nat(3)), { numRuns: 200, seed });
  const decimal = numbers.map(([digits, power]) => `${digits}.0${["m", "", "k", "M"][power]}`);
  const binary = numbers.map(([digits, power]) => `${digits}.5${["Ki", "Ki", "Mi", "Gi"][power]}`);
  expect(decimal.map((each) => formatQuantity(parseQuantity(each)))).toEqual(
    await asStored(w, decimal),
  );
  expect(binary.map((each) => formatQuantity(parseQuantity(each), { format: "binary" }))).toEqual(
    await asStored(w, binary),
  );
});

test("comparison is exact, and a mistake is named", () => {
  expect([
    parseQuantity("500m"),
    parseQuantity(2),
    compareQuantities("9007199254740993", "9007199254740992"),
    compareQuantities("-1", "1n"),
  ]).toEqual([0.5, 2, 1, -1]);
  for (const text of ["1K", "", "Gi", "1e99999", "1..2", Number.NaN])
    expect(() => parseQuantity(text)).toThrow(/is not a quantity/);
});

test("sums and multiples of quantities are formatted without the error of floating point", () => {
  expect(formatQuantity(3 * parseQuantity("100m"))).toBe("300m");
  expect(formatQuantity(0.3 - 0.1 - 0.2)).toBe("0");
  expect(formatQuantity(1.1 * parseQuantity("1G"))).toBe("1100M");
  fc.assert(
    fc.property(fc.array(fc.nat(8_000), { maxLength: 200, size: "max" }), (millis) => {
      const sum = millis.reduce((total, each) => total + parseQuantity(`${each}m`), 0);
      const exact = millis.reduce((total, each) => total + each, 0);
      expect(compareQuantities(formatQuantity(sum), `${exact}m`)).toBe(0);
    }),
    { seed },
  );
});
