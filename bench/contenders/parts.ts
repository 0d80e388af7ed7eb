import { defineResource, type Resource } from "keelson";
import * as z from "zod";

/** Twenty kinds of children. */
export const partKinds: Resource[] = Array.from({ length: 20 }, (_, index) =>
  defineResource({
    apiVersion: "parts.example.com/v1",
    kind: `Part${index}`,
    plural: `part${index}s`,
    scope: "Namespaced",
    spec: z.object({ text: z.string() }),
  }),
);
