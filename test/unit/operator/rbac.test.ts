import { createOperator } from "keelson";
import { ConfigMap, Deployment, RoleBinding, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { Widget } from "../../support/widget.ts";

const reconcile = () => {};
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
