import { Widget } from "./widget.ts";

/** Starts an operator with one controller of Widgets, and notes each call of its reconciler. */
export function controlled(w, { reconcile, ...options } = {}, operatorOptions = {}) {
  const operator = w.operator(operatorOptions);
  const runs = [];
  const handle = operator.controller(Widget, {
    ...options,
    reconcile(widget, ctx) {
      runs.push({ ...widget.metadata, spec: widget.spec, triggers: ctx.triggers });
      return reconcile?.(widget, ctx);
    },
  });
  return {
    operator,
    runs,
    handle,
    stored: (name) => w.admin.get(Widget, w.key(name)),
    ...w.run(operator),
  };
}
