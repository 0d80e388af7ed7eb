import { ConfigMap, ControllerRevision, Lease, Secret } from "keelson/kinds";
import { expect } from "vitest";
import { serviceTo } from "../../support/webhooks.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

const kinds = [Secret, ConfigMap, Lease, ControllerRevision];

/** A policy for the test's namespace that refuses these kinds without the label. */
async function demand(w, label) {
  const head = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name: w.ns } };
  const rule = { apiGroups: ["*"], apiVersions: ["*"], operations: ["CREATE", "UPDATE"] };
  const expression = `has(object.metadata.labels) && '${label}' in object.metadata.labels`;
  await w.applyAll([
    {
      ...head,
      kind: "ValidatingAdmissionPolicy",
      spec: {
        matchConstraints: {
          namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": w.ns } },
          resourceRules: [{ ...rule, resources: kinds.map(({ plural }) => plural) }],
        },
        validations: [{ expression, message: `the label ${label} is missing` }],
      },
    },
    {
      ...head,
      kind: "ValidatingAdmissionPolicyBinding",
      spec: { policyName: w.ns, validationActions: ["Deny"] },
    },
  ]);
  await eventually(() =>
    expect(w.admin.create(Secret, { metadata: w.key("x") }, { dryRun: true })).rejects.toThrow(
      `ValidatingAdmissionPolicy '${w.ns}' with binding`,
    ),
  );
}

async function operatorWithAll(w, options) {
  const { webhooks } = await serviceTo(w, () => []);
  const operator = w.operator({ name: w.ns, webhooks, statusMap: true, ...options });
  operator.validator(Widget);
  operator.controller(Widget, {
    owns: [{ kind: ConfigMap, ownedBy: "label" }],
    manageReady: true,
    reconcile() {},
  });
  w.run(operator);
  return operator;
}

test.concurrent.for([
  ["app.kubernetes.io/name", { leaderElection: true }],
  ["team", { sharding: true, labels: { team: "shop" } }],
])(
  "what the operator makes for itself passes a policy that demands %s",
  async ([label, options], { w }) => {
    await demand(w, label);
    await w.widget("a");
    await operatorWithAll(w, options);
    await eventually(async () => {
      expect((await w.admin.get(Widget, w.key("a"))).status?.conditions[0].status).toBe("True");
      for (const kind of kinds) {
        const [first] = await w.admin.list(kind, { namespace: w.ns });
        expect(first?.metadata.labels).toMatchObject({
          "app.kubernetes.io/name": w.ns,
          ...options.labels,
        });
      }
    });
  },
);

test.concurrent(
  "the log has the reason for which a policy refuses the certificate's Secret",
  async ({ w }) => {
    await demand(w, "team");
    await operatorWithAll(w);
    await eventually(() =>
      expect(w.logs.matching(/--labels.*the label team is missing/)).not.toEqual([]),
    );
  },
);

test("a label that is not valid is refused", ({ w }) => {
  expect(() => w.operator({ labels: { team: "a b" } })).toThrow(/"a b" for team/);
});
