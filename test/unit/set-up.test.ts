import { createOperator, defineResource, toCrd } from "keelson";
import { ConfigMap, Deployment, RoleBinding, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { z } from "zod";
import { parseFilter, selectionOf } from "../../src/cache/selection.ts";
import { finalizerFor } from "../../src/controller/finalizer.ts";
import { uniqueResource, Widget } from "../support/widget.ts";

const reconcile = () => {};
const tree = z.object({
  get child() {
    return tree.optional();
  },
});

test.each([
  [z.date(), /JSON has no date/],
  [z.array(z.object({ b: z.bigint() })), /a\[\]\.b .*JSON has no bigint/],
  [z.record(z.string(), z.map(z.string(), z.string())), /a\.\* .*no map/],
  [tree, /a\.child .*contains itself/],
  [z.union([z.string(), z.array(z.string())]), /different shapes/],
  [z.union([z.string(), z.number()]), /use z\.int\(\)/],
  [z.union([z.object({ x: z.string() }), z.object({ y: z.string() })]), /tells its objects apart/],
  [z.tuple([z.string(), z.boolean()]), /different shapes/],
  [z.number().positive().default(0), /default does not fit/],
  [z.string().default(() => crypto.randomUUID()), /default is computed/],
])("schema %# is refused with its field path", (a, problem) => {
  const convert = () => toCrd(uniqueResource(z.object({ a })));
  expect(convert).toThrow(/^Thing\.spec\.a/);
  expect(convert).toThrow(problem);
});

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

const rulesOf = (operator) =>
  operator
    .requirements({ namespace: "home" })
    .rbac.flatMap(({ metadata, rules = [] }) =>
      rules.map(
        ({ resources, resourceNames = [], verbs }) =>
          `${metadata.namespace ?? "*"} ${resources.join()} ${resourceNames.join()} ${verbs.join()}`,
      ),
    );

test("an operator confined to namespaces gets Roles with the least that it needs", () => {
  const permissions = [{ kind: Deployment, subresource: "scale", verbs: ["patch"] }];
  const operator = createOperator({
    name: "a",
    namespaces: ["shop"],
    leaderElection: true,
    permissions,
  });
  operator.controller(Widget, { owns: [ConfigMap], reads: [Secret], reconcile });
  operator.settings({ name: "tuning", parse: Object });
  expect(rulesOf(operator)).toEqual([
    "home configmaps tuning list,watch",
    "home leases  create",
    "home leases a get,patch",
    "home events  create,patch",
    "shop configmaps  create,delete,get,list,patch,watch",
    "shop secrets  list,watch",
    "shop deployments/scale  patch",
    "shop events  create,patch",
    "shop widgets  get,list,watch",
    "shop widgets/finalizers  update",
    "shop widgets/status  patch",
  ]);
});

test("the power to bind is warned about, and never derived", () => {
  const operator = createOperator({ name: "a" });
  operator.controller(Widget, { owns: [RoleBinding], reconcile });
  const { rbac, warnings } = operator.requirements({ namespace: "home" });
  expect(JSON.stringify(rbac)).not.toMatch(/"(\*|bind|escalate|impersonate)"/);
  expect(warnings).toEqual([expect.stringMatching(/RoleBinding.*"bind"/)]);
});

test("the scope annotation, which lives on in clusters, keeps its form", () => {
  const { stamp } = finalizerFor(
    "example.com/clean-up",
    selectionOf(Widget, parseFilter({ labels: { shard: "a" } })),
  );
  expect(stamp).toEqual({ key: "keelson.dev/scope-8b609af2e937", value: "e2f8120c953c" });
});
