import { parseFilter, type Selection } from "../../cache/index.ts";
import { selectionFor, type Declaration } from "../../controller/index.ts";
import { groupOf, kindId, type Kind } from "../../resource/index.ts";
import { electionOf, statusMapOf, type Permission } from "../options.ts";
import type { Plan } from "../plan.ts";
import * as builtIn from "../../kinds/index.ts";

const { ConfigMap, EventsV1Event, Lease, Namespace } = builtIn;

/** One verb on one resource. Without a namespace it is cluster-wide. */
export interface Grant {
  readonly namespace: string | undefined;
  readonly group: string;
  /** `pods`, or `deployments/scale`. */
  readonly resource: string;
  readonly name: string | undefined;
  readonly verb: string;
}

/** The least that an operator needs, in a stable order. */
export function grantsOf(plan: Plan, ownNamespace: string): Grant[] {
  const { options } = plan;
  const needs: Permission[] = [
    ...plan.controllers.flatMap((controller) => controllerNeeds(controller, options.namespaces)),
    ...plan.monitors.flatMap(({ kind, options: monitor }) =>
      watchNeeds(selectionFor({ kind, filter: parseFilter(monitor) }, options.namespaces)),
    ),
    ...(options.permissions ?? []).map((each) => ({
      ...each,
      namespaces: each.namespaces ?? options.namespaces,
    })),
  ];
  // Monitors and tasks get a recorder too.
  for (const { kind, options: monitor } of plan.monitors) {
    needs.push(
      eventNeeds(
        kind.scope === "Cluster" ? ["default"] : (monitor.namespaces ?? options.namespaces),
      ),
    );
  }
  if (plan.tasks.length > 0) needs.push(eventNeeds(options.namespaces));
  const single = (
    kind: Kind,
    place: { namespace?: string | undefined; name: string },
    verbs: string[],
  ): void => {
    const namespaces = [place.namespace ?? ownNamespace];
    // RBAC cannot tie a creation to a name.
    const named = verbs.filter((verb) => verb !== "create");
    needs.push({ kind, namespaces, names: [place.name], verbs: named }, eventNeeds(namespaces));
    if (verbs.includes("create")) needs.push({ kind, namespaces, verbs: ["create"] });
  };
  const [election, statusMap] = [
    electionOf(options, ownNamespace),
    statusMapOf(options, ownNamespace),
  ];
  if (election) single(Lease, election, ["create", "get", "patch"]);
  if (statusMap) single(ConfigMap, statusMap.key, ["create", "get", "patch"]);
  for (const place of [...plan.settings.map((each) => each.options), options.logLevelMap]) {
    if (place) single(ConfigMap, place, ["list", "watch"]);
  }
  return withoutRedundant(needs.flatMap(expand));
}

function controllerNeeds(
  controller: Declaration,
  operatorNamespaces: readonly string[] | undefined,
): Permission[] {
  const { kind, sources, options } = controller;
  const { namespaces } = selectionFor(sources[0], operatorNamespaces);
  const needs: Permission[] = [
    { kind, namespaces, verbs: options.finalizer ? ["get", "patch"] : ["get"] },
    eventNeeds(kind.scope === "Cluster" ? ["default"] : namespaces),
  ];
  // The status of a built-in kind belongs to Kubernetes' own controllers.
  if (!Object.values(builtIn).some((each) => kindId(each) === kindId(kind))) {
    needs.push({ kind, namespaces, subresource: "status", verbs: ["patch"] });
  }
  for (const source of sources) {
    const selection = selectionFor(source, operatorNamespaces);
    needs.push(...watchNeeds(selection));
    if (source.role !== "owns") continue;
    needs.push(
      {
        kind: source.kind,
        namespaces: selection.namespaces,
        verbs: ["create", "delete", "get", "patch"],
      },
      // Some clusters demand this of whoever sets blockOwnerDeletion.
      { kind, namespaces, subresource: "finalizers", verbs: ["update"] },
    );
  }
  return needs;
}

function watchNeeds({ kind, namespaces, names, namespaceLabels }: Selection): Permission[] {
  const verbs = ["list", "watch"];
  return [
    { kind, namespaces, names, verbs },
    ...(namespaceLabels ? [{ kind: Namespace, verbs }] : []),
  ];
}

function eventNeeds(namespaces: readonly string[] | undefined): Permission {
  return { kind: EventsV1Event, namespaces, verbs: ["create", "patch"] };
}

function expand({ kind, subresource, namespaces, names, verbs }: Permission): Grant[] {
  const group = groupOf(kind);
  const resource = subresource === undefined ? kind.plural : `${kind.plural}/${subresource}`;
  const places = (kind.scope === "Namespaced" && namespaces) || [undefined];
  return places.flatMap((namespace) =>
    (names ?? [undefined]).flatMap((name) =>
      verbs.map((verb) => ({ namespace, group, resource, name, verb })),
    ),
  );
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

/** What owned RBAC kinds need besides, and which is too powerful to grant unasked. */
export function escalationWarnings({ controllers }: Plan): string[] {
  const owned = controllers.flatMap(({ sources }) => sources.filter(({ role }) => role === "owns"));
  const kinds = owned.filter(({ kind }) => groupOf(kind) === "rbac.authorization.k8s.io");
  return [...new Set(kinds.map(({ kind }) => kind.kind))].map(
    (kind) =>
      `To apply a ${kind}, the operator must hold every permission that it grants, or the verb ` +
      `"${kind.endsWith("Binding") ? "bind" : "escalate"}" on the role. Neither is derived: declare it in permissions`,
  );
}
