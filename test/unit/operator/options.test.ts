import { createOperator, defineResource, toCrd } from "keelson";
import { Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { z } from "zod";
import { uniqueResource, Widget } from "../../support/widget.ts";

const reconcile = () => {};
test.each([
  [() => defineResource({ ...Widget.definition, apiVersion: "v1" }), /domain of your own/],
  [() => defineResource({ ...Widget.definition, plural: "Widgets" }), /name of Widget/],
  [() => defineResource({ ...Widget.definition, scope: "Global" }), /"Namespaced" or "Cluster"/],
  [
    () =>
      toCrd(
        uniqueResource(undefined, {
          scale: { specReplicasPath: ".spec.none", statusReplicasPath: ".status.none" },
        }),
      ),
    /spec\.none .*no such field/,
  ],
  [
    () => toCrd(uniqueResource(undefined, { status: z.object({ conditions: z.string() }) })),
    /built in/,
  ],
  [() => createOperator({ name: "Not Valid" }), /operator's name/],
  [() => createOperator({ name: "a", namespace: "x" }), /no option "namespace"/],
  [() => createOperator({ name: "a", namespaces: [] }), /Leave it out/],
  [() => createOperator({ name: "a", health: { port: 70_000 } }), /health\.port/],
  [
    () => createOperator({ name: "a", leaderElection: { renewDeadlineMs: 20_000 } }),
    /leaseDurationMs > renewDeadlineMs/,
  ],
  [
    (operator) => [1, 2].map(() => operator.controller(Widget, { reconcile })),
    /already a controller named widget/,
  ],
  [(operator) => operator.controller(Widget, { reconcile, concurrency: 0 }), /concurrency/],
  [
    (operator) => operator.controller(Widget, { reconcile, reads: [{ kind: Secret, label: "a" }] }),
    /no option "label"/,
  ],
  [(operator) => operator.controller(Widget, { reconcile, owns: ["Secret"] }), /A kind needs/],
  [
    (operator) =>
      operator.controller(Widget, { reconcile, finalizer: { name: "plain", cleanUp() {} } }),
    /needs a domain/,
  ],
  [(operator) => operator.controller(Widget, { reconcile }).enqueue({ name: "a" }), /namespace/],
  [(operator) => operator.settings({ name: "a", parse: Object }).current, /not loaded/],
])("misuse %# fails at set-up", (misuse, problem) => {
  expect(() => misuse(createOperator({ name: "a" }))).toThrow(problem);
});
