import * as builtIn from "../../kinds/index.ts";
import { callAll, metricsUntil, sharedAbortController } from "../../base/index.ts";
import { deletionMarkerKind } from "../../children/index.ts";
import { Controller, isUnselective, type Declaration } from "../../controller/index.ts";
import { identityNamespace, keySecretName } from "../../external/index.ts";
import type { HealthCheck } from "../../lifecycle/index.ts";
import { selectionFor } from "../../reads/index.ts";
import { groupOf, kindId, type Kind } from "../../resource/index.ts";
import type { LiveSettings } from "../../settings/index.ts";
import { labelsOf, type OperatorOptions, type Permission } from "../options.ts";
import { eventNeeds, watchNeeds } from "../rbac/grants.ts";
import type { OperatorService, ServiceHost } from "../service.ts";

export interface ControllerService extends OperatorService {
  readonly name: string;
  readonly kind: Kind;
  /** Does nothing unless the operator is running. */
  enqueue(key: string): void;
}

export function controllerService(
  declaration: Declaration,
  {
    settings: allSettings,
    isLate,
  }: { settings: readonly LiveSettings<unknown>[]; isLate: boolean },
): ControllerService {
  let current: Controller | undefined;
  return {
    stage: "caches",
    name: declaration.name,
    kind: declaration.kind,
    kinds: declaration.sources.map(({ kind }) => kind),
    observed:
      declaration.observesGeneration && isUnselective(declaration) ? [declaration.kind] : [],
    warnings: escalationWarnings(declaration),
    permissions: (deployment) => [
      ...controllerNeeds(declaration, deployment.options.namespaces),
      ...(declaration.externals.size > 0 ? externalNeeds(deployment) : []),
    ],
    enqueue: (key) => current?.enqueue(key, "enqueued"),
    create(host) {
      const removal = sharedAbortController();
      const controller = createController(declaration, {
        ...host,
        metrics: metricsUntil(host.metrics, removal.signal),
        isLate,
      });
      current = controller;
      host.untilStop(host.controllers.add(controller));
      const { stuckAfterMs = 120_000 } = host.options.health ?? {};
      for (const settings of allSettings)
        host.untilStop(settings.subscribe(() => controller.settingsChanged(settings)));
      return {
        start: () => controller.start(),
        async stop({ isRemoved }) {
          current = undefined;
          await controller.stop();
          if (isRemoved) removal.abort();
        },
        checks: (probe) => (probe === "liveness" ? [workerCheck(controller, stuckAfterMs)] : []),
        inspect: () => ({ controllers: [controller.inspect()] }),
      };
    },
  };
}

function createController(
  declaration: Declaration,
  host: ServiceHost & { isLate: boolean },
): Controller {
  const { name, options: own } = declaration;
  const { options, ownerships } = host;
  const history = host.runLog.open(name, declaration.kind.kind);
  const { logger, remove } = host.loggers.addController(name, own.logger);
  host.untilStop(callAll([history.close, remove]));
  return new Controller(declaration, {
    ...host,
    ownership: own.sharded === false ? ownerships.asLeader : ownerships.asReplica,
    namespaces: options.namespaces,
    history,
    // Such a controller often stands for one user's definition, whose trouble must not make the operator unready.
    caches: host.isLate
      ? { add: (cache) => host.caches.add({ ...cache, isOnDemand: true }) }
      : host.caches,
    labels: labelsOf(options),
    tracer: host.telemetry.tracer,
    fieldManager: `${options.name}/${name}`,
    logger,
    recorder: own.recorder ?? host.recorder,
    stats: own.stats ?? options.stats,
  });
}

/** Only what a restart would mend fails liveness. An outage of the API server is not that. */
function workerCheck(controller: Controller, stuckAfterMs: number): HealthCheck {
  const { name, timeoutMs } = controller.declaration;
  const limitMs = timeoutMs === 0 ? Infinity : timeoutMs + stuckAfterMs;
  const stuck = controller.inspect().running.find(({ forMs }) => forMs > limitMs);
  const problem =
    stuck && `${stuck.key} has run for ${Math.round(stuck.forMs / 1_000)} s, ignoring its timeout`;
  return { name: `workers/${name}`, problem };
}

function controllerNeeds(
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
    const selection = selectionFor(source, operatorNamespaces);
    needs.push(...watchNeeds(selection));
    if (source.role !== "owns") continue;
    needs.push({
      kind: source.kind,
      namespaces: selection.namespaces,
      verbs: ["create", "delete", "get", "patch"],
    });
    // Some clusters demand this of whoever sets blockOwnerDeletion.
    if (!source.isOwnedByLabel)
      needs.push({ kind, namespaces, subresource: "finalizers", verbs: ["update"] });
  }
  return needs;
}

function externalNeeds({
  options,
  namespace,
}: {
  options: OperatorOptions;
  namespace: string;
}): Permission[] {
  const name = keySecretName(options.installName ?? options.name);
  const namespaces = [namespace];
  return [
    { kind: builtIn.Namespace, names: [identityNamespace], verbs: ["get"] },
    { kind: builtIn.Secret, namespaces, names: [name], verbs: ["get"] },
    // RBAC cannot tie a creation to a name.
    { kind: builtIn.Secret, namespaces, verbs: ["create"] },
  ];
}

/** What owned RBAC kinds need besides, and which is too powerful to grant unasked. */
function escalationWarnings({ sources }: Declaration): string[] {
  return sources
    .filter(({ role, kind }) => role === "owns" && groupOf(kind) === "rbac.authorization.k8s.io")
    .map(
      ({ kind: { kind } }) =>
        `To apply a ${kind}, the operator must hold every permission that it grants, or the verb ` +
        `"${kind.endsWith("Binding") ? "bind" : "escalate"}" on the role. Neither is derived: declare it in permissions`,
    );
}
