import { createOperator, defineResource } from "keelson";
import { ConfigMap } from "keelson/kinds";
import * as z from "zod";

export const Greeting = defineResource({
  apiVersion: "example.com/v1",
  kind: "Greeting",
  plural: "greetings",
  scope: "Namespaced",
  spec: z.object({ who: z.string().min(1) }),
  status: z.object({ text: z.string() }),
});

const operator = createOperator({ name: "my-operator" });

operator.controller(Greeting, {
  owns: [ConfigMap],
  manageReady: true,
  async reconcile({ metadata, spec, status }, ctx) {
    const text = `Hello, ${spec.who}!`;
    await ctx.apply(ConfigMap, { metadata: { name: metadata.name }, data: { text } });

    if (status?.text !== text) ctx.events.record({ reason: "Greeted", message: text });
    ctx.setStatus({ text });
  },
});

export default operator;
