import { anyKind, createOperator, readiness, type Kind, type UnknownObject } from "keelson";
import { partKinds } from "./parts.js";
import { namespace, progress } from "./protocol.js";
import { Widget } from "./widget.js";

const isDeclared = process.env.CHILDREN === "declared";
const kinds = partKinds as Kind[] as Kind<UnknownObject>[];
const operator = createOperator({
  name: "bench",
  namespaces: [namespace],
  logLevel: "warn",
  permissions: isDeclared ? [] : [{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }],
});
const finish = progress();

operator.controller(Widget, {
  owns: isDeclared ? kinds : [anyKind],
  async reconcile({ metadata: { name }, spec: { text } }, ctx) {
    const children = Array.from({ length: Number(process.env.EACH) }, (_, index) => {
      const of = kinds[index % kinds.length]!;
      const { apiVersion, kind } = of;
      return {
        of,
        manifest: { apiVersion, kind, metadata: { name: `${name}-${index}` }, spec: { text } },
      };
    });
    if (!isDeclared) {
      const { state } = await ctx.applyAll(children.map(({ manifest }) => manifest));
      return ctx.setStatus({ text: state });
    }
    const stored = await Promise.all(children.map(({ of, manifest }) => ctx.apply(of, manifest)));
    for (const kind of kinds) await ctx.prune(kind);
    ctx.setStatus({
      text: stored.every((each) => readiness(each).state === "ready") ? "ready" : "progressing",
    });
  },
  stats: {
    report(stat) {
      if (stat.type === "reconcile" && stat.result === "success") finish(stat.key);
    },
  },
});

export default operator;
