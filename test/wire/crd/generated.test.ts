import fc from "fast-check";
import { installCrds } from "keelson/testing";
import { expect } from "vitest";
import { z } from "zod";
import { schemas } from "../../support/schemas.ts";
import { uniqueResource } from "../../support/widget.ts";
import { test } from "../../support/world.ts";

const seed = Number(process.env.SEED ?? 1);

test.concurrent.for([0, 1, 2, 3])(
  "the server takes generated schemas, and every value that they take (%i)",
  async (round, { w }) => {
    const fields = fc.sample(schemas, { numRuns: 60, seed: seed * 4 + round });
    const Thing = uniqueResource(
      z.object(
        Object.fromEntries(fields.map(({ schema }, index) => [`f${index}`, schema.optional()])),
      ),
    );
    await installCrds(w.admin, [Thing]);
    const accepted = fields.map(({ schema, values }, index) =>
      fc
        .sample(values, { numRuns: 60, seed: seed + index })
        .filter((value) => schema.safeParse(value).success),
    );
    expect(accepted.flat().length).toBeGreaterThan(1_000);
    for (let row = 0; row < 25; row++) {
      const spec = Object.fromEntries(accepted.map((values, index) => [`f${index}`, values[row]]));
      await w.admin.create(
        Thing,
        { metadata: w.key("a"), spec },
        { dryRun: true, fieldValidation: "Strict" },
      );
    }
  },
);
