import type { ClusterRole, ClusterRoleBinding, Role, RoleBinding } from "../../kinds/index.ts";
import type { Draft } from "../../resource/index.ts";
import type { Grant } from "./grants.ts";

/** A role or a binding. */
export type RbacObject =
  Draft<ClusterRole> | Draft<ClusterRoleBinding> | Draft<Role> | Draft<RoleBinding>;
export type Subject = NonNullable<RoleBinding["subjects"]>[number];
type Rule = NonNullable<Role["rules"]>[number];

const apiGroup = "rbac.authorization.k8s.io";

/** A role and a binding for the cluster, and for each namespace, that the grants name. */
export function rbacObjects(
  grants: readonly Grant[],
  { name, subject }: { name: string; subject: Subject },
): RbacObject[] {
  const apiVersion = `${apiGroup}/v1` as const;
  return [...new Set(grants.map((grant) => grant.namespace))].flatMap((namespace) => {
    const kind = namespace === undefined ? "ClusterRole" : "Role";
    const metadata = namespace === undefined ? { name } : { name, namespace };
    const rules = rulesOf(grants.filter((grant) => grant.namespace === namespace));
    return [
      { apiVersion, kind, metadata, rules },
      {
        apiVersion,
        kind: `${kind}Binding`,
        metadata,
        roleRef: { apiGroup, kind, name },
        subjects: [subject],
      },
    ] as RbacObject[];
  });
}

function rulesOf(grants: readonly Grant[]): Rule[] {
  const rules = new Map<string, Rule>();
  for (const { group, resource, name, verb } of grants) {
    const id = JSON.stringify([group, resource, name]);
    const rule = rules.get(id) ?? {
      apiGroups: [group],
      resources: [resource],
      ...(name && { resourceNames: [name] }),
      verbs: [],
    };
    rule.verbs.push(verb);
    rules.set(id, rule);
  }
  return [...rules.values()];
}

/** The subject for a user name as the server reports it. */
export function subjectOf(username: string): Subject {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(username) ?? [];
  return name === undefined
    ? { kind: "User", apiGroup, name: username }
    : { kind: "ServiceAccount", namespace, name };
}

/** Where `keelson manifests` deploys an operator unless it is told otherwise. */
export function defaultNamespace(operator: string): string {
  return `${operator.slice(0, 56)}-system`;
}

/** Two deployments of an operator on one cluster must not replace each other's roles and bindings. */
export function rbacName(operator: string, namespace: string): string {
  return namespace === defaultNamespace(operator) ? operator : `${operator}:${namespace}`;
}
