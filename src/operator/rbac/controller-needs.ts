// The rights that are derived for a controller, in the operator's cluster and in others.
import { deletionMarkerKind } from "../../children/index.ts";
import { identityNamespace } from "../../cluster/index.ts";
import type { Declaration } from "../../controller/index.ts";
import { keySecretName } from "../../external/index.ts";
import * as builtIn from "../../kinds/index.ts";
import { selectionFor, type DeclaredSource } from "../../reads/index.ts";
import { groupOf, isAnyKind, kindId } from "../../resource/index.ts";
import type { OperatorOptions, Permission } from "../options.ts";
import { eventNeeds, watchNeeds } from "./grants.ts";

export const identityNeeds: Permission = {
  kind: builtIn.Namespace,
  names: [identityNamespace],
  verbs: ["get"],
};

export function remoteNeeds(declaration: Declaration): Permission[] {
  if (declaration.fleet) return controllerNeeds(declaration, undefined);
  return declaration.remote
    .filter(({ kind }) => !isAnyKind(kind))
    .flatMap((source) => sourceNeeds(source, undefined));
}

function sourceNeeds(
  source: DeclaredSource,
  operatorNamespaces: readonly string[] | undefined,
): Permission[] {
  const selection = selectionFor(source, operatorNamespaces);
  const { kind, namespaces } = selection;
  return [
    ...watchNeeds(selection),
    ...(source.role === "owns"
      ? [{ kind, namespaces, verbs: ["create", "delete", "get", "patch"] }]
      : []),
  ];
}

export function controllerNeeds(
  controller: Declaration,
  operatorNamespaces: readonly string[] | undefined,
): Permission[] {
  const { kind, sources, options, hasInventory } = controller;
  const { namespaces } = selectionFor(sources[0], operatorNamespaces);
  const home = kind.scope === "Cluster" ? ["default"] : namespaces;
  const needs: Permission[] = [
    {
      kind,
      namespaces,
      verbs: options.finalizer || hasInventory ? ["get", "patch"] : ["get"],
    },
    eventNeeds(home),
  ];
  if (hasInventory)
    needs.push({
      kind: deletionMarkerKind,
      namespaces: home,
      verbs: ["create", "delete", "get", "patch"],
    });
  // The status of a built-in kind belongs to Kubernetes' own controllers.
  if (!Object.values(builtIn).some((each) => kindId(each) === kindId(kind))) {
    needs.push({ kind, namespaces, subresource: "status", verbs: ["patch"] });
  }
  for (const source of sources) {
    needs.push(...sourceNeeds(source, operatorNamespaces));
    // Some clusters demand this of whoever sets blockOwnerDeletion.
    if (source.role === "owns" && !source.isOwnedByLabel)
      needs.push({ kind, namespaces, subresource: "finalizers", verbs: ["update"] });
  }
  return needs;
}

export function externalNeeds({
  options,
  namespace,
}: {
  options: OperatorOptions;
  namespace: string;
}): Permission[] {
  const name = keySecretName(options.installName ?? options.name);
  const namespaces = [namespace];
  return [
    identityNeeds,
    { kind: builtIn.Secret, namespaces, names: [name], verbs: ["get"] },
    // RBAC cannot tie a creation to a name.
    { kind: builtIn.Secret, namespaces, verbs: ["create"] },
  ];
}

/** What owned RBAC kinds need besides, and which is too powerful to grant unasked. */
export function escalationWarnings({ sources, remote }: Declaration): string[] {
  return [...sources, ...remote]
    .filter(({ role, kind }) => role === "owns" && groupOf(kind) === "rbac.authorization.k8s.io")
    .map(
      ({ kind: { kind } }) =>
        `To apply a ${kind}, the operator must hold every permission that it grants, or the verb ` +
        `"${kind.endsWith("Binding") ? "bind" : "escalate"}" on the role. Neither is derived: declare it in permissions`,
    );
}
