import { apiClientOf } from "../../client/index.ts";
import type { Resource } from "../../crd/index.ts";
import { CustomResourceDefinition, Deployment, Secret } from "../../kinds/index.ts";
import type { HealthCheck } from "../../lifecycle/index.ts";
import { keepMigrated } from "../../migration/index.ts";
import { selectionFor } from "../../reads/index.ts";
import { resourceName } from "../../resource/index.ts";
import {
  configurationKinds,
  createWebhookRuntime,
  isConvertedElsewhere,
  placementOf,
  privatePathsOf,
  type Placement,
  type WebhookRuntime,
  type Webhooks,
} from "../../webhook/index.ts";
import { labelsOf, type OperatorOptions, type Permission } from "../options.ts";
import { watchNeeds } from "../rbac/grants.ts";
import { rbacName } from "../rbac/objects.ts";
import type { OperatorService } from "../service.ts";
import { runningTask, type TaskContext } from "./tasks.ts";

export function placementFor(options: OperatorOptions, namespace: string): Placement {
  const name = options.installName ?? options.name;
  return placementOf(options.webhooks ?? {}, {
    name,
    namespace,
    labels: labelsOf(options),
    configurationName: (home) => rbacName(name, home).replace(":", "."),
  });
}

type PlacementFor = typeof placementFor;

/** Serves on every replica, and from before any cache starts, since a list may need a conversion. */
export function webhookService(
  webhooks: Webhooks,
  place: PlacementFor = placementFor,
): OperatorService {
  const sources = webhooks.admission.flatMap((each) => each.sources);
  return {
    stage: "servers",
    kinds: [
      ...webhooks.admission.flatMap(({ kind }) => kind ?? []),
      ...sources.map(({ kind }) => kind),
    ],
    permissions: ({ options, namespace }) => [
      ...registrationNeeds(webhooks, place(options, namespace)),
      ...sources.flatMap((source) => watchNeeds(selectionFor(source, options.namespaces))),
      ...webhooks.admission
        .flatMap(({ gets = [] }) => gets)
        .map(({ kind, names, namespaces = options.namespaces }) => ({
          kind,
          names,
          namespaces,
          verbs: ["get"],
        })),
    ],
    create(host) {
      const { options, client } = host;
      const placement = place(options, client.namespace);
      const around = { namespace: placement.service.namespace, namespaces: options.namespaces };
      let runtime: WebhookRuntime | undefined;
      for (const { crdName } of webhooks.conversion) host.untilStop(host.conversions.add(crdName));
      return {
        async start() {
          runtime = await createWebhookRuntime(webhooks, {
            ...host,
            placement,
            around,
            client: client.with({ fieldManager: options.name }),
          });
          await runtime.start();
        },
        stop: () => runtime?.stop(),
        checks: (probe) => {
          if (probe === "liveness") return [];
          const serving = { name: "webhooks", problem: runtime ? runtime.problem : "starting" };
          return probe === "routing"
            ? [serving, loadingCheck(runtime, host.conversions.all())]
            : [serving];
        },
        inspect: () => (runtime?.port === undefined ? {} : { ports: { webhooks: runtime.port } }),
      };
    },
  };
}

/** A cache that cannot load fails only the calls that read it, so it is waited for only until it has failed once. */
function loadingCheck(
  runtime: WebhookRuntime | undefined,
  converted: readonly string[],
): HealthCheck {
  const loading = runtime?.sources.find(
    ({ kind, view }) => !view.isSynced && !view.problem && !converted.includes(resourceName(kind)),
  );
  return { name: "caches", problem: loading && `${resourceName(loading.kind)} is not synced yet` };
}

function registrationNeeds(webhooks: Webhooks, placement: Placement): Permission[] {
  const { admission, conversion } = webhooks;
  const { isLocal, registersItself, files, configurationName, secretName, service } = placement;
  const follow = ["get", "list", "watch"];
  const names = [configurationName];
  const hasPrivatePaths = (type: string): boolean =>
    privatePathsOf(webhooks, { type, placement }).length > 0;
  const types = isLocal
    ? (["mutate", "validate"] as const)
    : [...new Set(admission.map(({ type }) => type))];
  const needs = types.flatMap((type): Permission[] => {
    const kind = configurationKinds[type];
    if (!registersItself)
      return files && !hasPrivatePaths(type) ? [] : [{ kind, names, verbs: [...follow, "patch"] }];
    return [
      { kind, names, verbs: [...follow, "patch", "update", ...(isLocal ? ["delete"] : [])] },
      { kind, verbs: ["create"] },
    ];
  });
  const { deployment } = placement;
  if (deployment && types.some(hasPrivatePaths))
    needs.push({
      kind: Deployment,
      namespaces: [deployment.namespace],
      names: [deployment.name],
      verbs: follow,
    });
  if (conversion.length > 0)
    needs.push({
      kind: CustomResourceDefinition,
      names: conversion.map(({ crdName }) => crdName),
      verbs: [...follow, "patch"],
    });
  if (files || isLocal) return needs;

  const namespaces = [service.namespace];
  // RBAC cannot tie a creation to a name.
  return [
    ...needs,
    { kind: Secret, namespaces, names: [secretName], verbs: [...follow, "update"] },
    { kind: Secret, namespaces, verbs: ["create"] },
  ];
}

/** The leader's task of migrating the stored objects of a resource that has several versions. */
export function migrationService(kind: Resource): OperatorService {
  const name = resourceName(kind);
  return {
    stage: "leader",
    permissions: ({ options: { namespaces } }) => [
      { kind: CustomResourceDefinition, names: [name], subresource: "status", verbs: ["patch"] },
      { kind, namespaces, verbs: ["list", "patch"] },
      { kind, namespaces, subresource: "status", verbs: ["patch"] },
    ],
    create(host) {
      const placement = placementFor(host.options, host.client.namespace);
      const run = ({ client, signal }: TaskContext): Promise<void> =>
        keepMigrated(kind, {
          ...host,
          signal,
          client: apiClientOf(client),
          isConvertedElsewhere: (crd) => isConvertedElsewhere(crd, placement),
        });
      return runningTask({ name: `migration/${name}`, run }, host);
    },
  };
}
