import fc from "fast-check";

/** Seeded, so that a run is repeatable. `SEED=n npm test` tries other cases. */
export async function check(property, numRuns = 200) {
  await Promise.resolve(fc.assert(property, { numRuns, seed: Number(process.env.SEED ?? 1) }));
}

/** Text of any script, with broken surrogates. */
export const anyText = (maxLength) =>
  fc.string({
    maxLength,
    size: "max",
    unit: fc.oneof(
      fc.string({ unit: "binary", minLength: 1, maxLength: 1 }),
      fc.constantFrom("\ud800", "\udc00", "a", '"', "\\", "\n", "\0"),
    ),
  });
