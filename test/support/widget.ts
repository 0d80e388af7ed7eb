import { defineResource } from "keelson";
import { z } from "zod";

export const Widget = defineResource({
  apiVersion: "test.example.com/v1",
  kind: "Widget",
  plural: "widgets",
  scope: "Namespaced",
  shortNames: ["wdg"],
  spec: z.object({
    size: z.int().default(1),
    text: z
      .string()
      .refine((text) => text !== "forbidden", "may not be forbidden")
      .optional(),
  }),
  status: z.object({
    size: z.int(),
    note: z.string(),
    detail: z.object({ a: z.string().optional(), b: z.string().default("filled") }),
  }),
  scale: { specReplicasPath: ".spec.size", statusReplicasPath: ".status.size" },
});

/** A kind of the test's own, for tests that install and remove its CRD. */
export function uniqueResource(spec = z.object({}), more = {}) {
  const group = `g${crypto.randomUUID().slice(0, 8)}.example.com`;
  return defineResource({
    apiVersion: `${group}/v1`,
    kind: "Thing",
    plural: "things",
    scope: "Namespaced",
    spec,
    ...more,
  });
}
