import type { Selection } from "../../cache/index.ts";
import { EventsV1Event, Namespace } from "../../kinds/index.ts";
import { groupOf, type Kind } from "../../resource/index.ts";
import type { KindPermission, OperatorOptions, Permission, RulePermission } from "../options.ts";
import type { OperatorService } from "../service.ts";

/** One verb on one resource. Without a namespace it is cluster-wide. */
export interface Grant {
  readonly namespace: string | undefined;
  readonly group: string;
  /** `pods`, or `deployments/scale`. */
  readonly resource: string;
  readonly name: string | undefined;
  readonly verb: string;
}

/** The least that an operator's services need, in a stable order. */
export function grantsOf(
  services: readonly OperatorService[],
  deployment: { options: OperatorOptions; namespace: string },
): Grant[] {
  const needs = services.flatMap((service) => service.permissions?.(deployment) ?? []);
  return withoutRedundant(needs.flatMap(expand));
}

export function remoteGrantsOf(services: readonly OperatorService[]): Grant[] {
  return withoutRedundant(
    services.flatMap(({ remotePermissions = [] }) => remotePermissions.flatMap(expand)),
  );
}

/** For one object that Keelson itself keeps or follows, and the Events about it. */
export function singleObjectNeeds(
  kind: Kind,
  { namespace, name, verbs }: { namespace: string; name: string; verbs: readonly string[] },
): Permission[] {
  const namespaces = [namespace];
  return [
    { kind, namespaces, names: [name], verbs: verbs.filter((verb) => verb !== "create") },
    // RBAC cannot tie a creation to a name.
    { kind, namespaces, verbs: verbs.filter((verb) => verb === "create") },
    eventNeeds(namespaces),
  ];
}

export function watchNeeds({ kind, namespaces, names, namespaceLabels }: Selection): Permission[] {
  const verbs = ["list", "watch"];
  return [
    { kind, namespaces, names, verbs },
    ...(namespaceLabels ? [{ kind: Namespace, verbs }] : []),
  ];
}

export function eventNeeds(namespaces: readonly string[] | undefined): Permission {
  return { kind: EventsV1Event, namespaces, verbs: ["create", "patch"] };
}

function expand(permission: Permission): Grant[] {
  const rule = "kind" in permission ? ruleOf(permission) : permission;
  const { apiGroups, resources, verbs, namespaces = [undefined] } = rule;
  const { resourceNames = [undefined] } = rule;
  const targets = apiGroups.flatMap((group) => resources.map((resource) => ({ group, resource })));
  return namespaces.flatMap((namespace) =>
    targets.flatMap((target) =>
      resourceNames.flatMap((name) => verbs.map((verb) => ({ namespace, ...target, name, verb }))),
    ),
  );
}

function ruleOf({ kind, subresource, namespaces, names, verbs }: KindPermission): RulePermission {
  return {
    apiGroups: [groupOf(kind)],
    resources: [subresource === undefined ? kind.plural : `${kind.plural}/${subresource}`],
    verbs,
    resourceNames: names,
    namespaces: kind.scope === "Namespaced" ? namespaces : undefined,
  };
}

function idOf({ namespace = "", group, resource, name = "", verb }: Grant): string {
  return [namespace, group, resource, name, verb].join("\0");
}

function withoutRedundant(grants: readonly Grant[]): Grant[] {
  const byId = new Map(grants.map((grant) => [idOf(grant), grant]));
  const isImplied = (grant: Grant): boolean =>
    [{ namespace: undefined }, { name: undefined }, { namespace: undefined, name: undefined }]
      .map((wider) => idOf({ ...grant, ...wider }))
      .some((id) => id !== idOf(grant) && byId.has(id));
  return [...byId.keys()]
    .toSorted()
    .map((id) => byId.get(id)!)
    .filter((grant) => !isImplied(grant));
}
