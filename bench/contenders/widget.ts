import { defineResource } from "keelson";
import * as z from "zod";

export const Widget = defineResource({
  apiVersion: "example.com/v1",
  kind: "Widget",
  plural: "widgets",
  scope: "Namespaced",
  spec: z.object({ text: z.string() }),
  status: z.object({ text: z.string() }),
});
