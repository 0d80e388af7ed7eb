import { metricsUntil, sharedAbortController } from "../../base/index.ts";
import {
  Controller,
  isUnselective,
  type ControllerHost,
  type ControllerInspection,
  type Declaration,
} from "../../controller/index.ts";
import type { HealthCheck } from "../../lifecycle/index.ts";
import { isAnyKind, type Kind } from "../../resource/index.ts";
import type { LiveSettings } from "../../settings/index.ts";
import { labelsOf } from "../options.ts";
import {
  controllerNeeds,
  escalationWarnings,
  externalNeeds,
  remoteNeeds,
} from "../rbac/controller-needs.ts";
import type { OperatorService, ServiceHost } from "../service.ts";
import { Instances } from "./instances.ts";

export interface ControllerService extends OperatorService {
  readonly name: string;
  readonly kind: Kind;
  readonly isRemote: boolean;
  /** Does nothing unless the operator is running. */
  enqueue(key: string): void;
}

/** One controller, or one in each of its clusters. */
interface Running {
  readonly all: readonly Controller[];
  start(): void | Promise<void>;
  stop(): Promise<void>;
  inspect(): ControllerInspection;
}

export function controllerService(
  declaration: Declaration,
  {
    settings: allSettings,
    isLate,
  }: { settings: readonly LiveSettings<unknown>[]; isLate: boolean },
): ControllerService {
  const { name, kind, sources, remote, fleet, externals } = declaration;
  let current: Running | undefined;
  return {
    stage: "caches",
    name,
    kind,
    isRemote: fleet !== undefined,
    kinds: [...sources, ...remote].map((source) => source.kind).filter((each) => !isAnyKind(each)),
    observed: declaration.observesGeneration && isUnselective(declaration) ? [kind] : [],
    warnings: escalationWarnings(declaration),
    permissions: (deployment) => [
      ...(fleet ? [] : controllerNeeds(declaration, deployment.options.namespaces)),
      ...(externals.size > 0 ? externalNeeds(deployment) : []),
    ],
    remotePermissions: remoteNeeds(declaration),
    enqueue(key) {
      for (const controller of current?.all ?? []) controller.enqueue(key, "enqueued");
    },
    create(host) {
      const removal = sharedAbortController();
      const base = hostFor(declaration, {
        ...host,
        metrics: metricsUntil(host.metrics, removal.signal),
        isLate,
      });
      const running = fleet ? new Instances(declaration, base) : single(declaration, base);
      current = running;
      const { stuckAfterMs = 120_000 } = host.options.health ?? {};
      for (const settings of allSettings) {
        const onChange = (): void => {
          for (const controller of running.all) controller.settingsChanged(settings);
        };
        host.untilStop(settings.subscribe(onChange));
      }
      return {
        start: () => running.start(),
        async stop({ isRemoved }) {
          current = undefined;
          await running.stop();
          if (isRemoved) removal.abort();
        },
        checks: (probe) =>
          probe === "liveness"
            ? [workerCheck(running.inspect(), { declaration, stuckAfterMs })]
            : [],
        inspect: () => ({ controllers: [running.inspect()] }),
      };
    },
  };
}

type Base = Omit<ServiceHost, "caches"> & Omit<ControllerHost, "history">;

function single(declaration: Declaration, host: Base): Running {
  const history = host.runLog.open(declaration.name, declaration.kind.kind);
  host.untilStop(history.close);
  const controller = new Controller(declaration, { ...host, history });
  host.untilStop(host.controllers.add(controller));
  return {
    all: [controller],
    start: () => controller.start(),
    stop: () => controller.stop(),
    inspect: () => controller.inspect(),
  };
}

function hostFor(
  { name, options: own }: Declaration,
  host: ServiceHost & { isLate: boolean },
): Base {
  const { options, ownerships } = host;
  const { logger, remove } = host.loggers.addController(name, own.logger);
  host.untilStop(remove);
  return {
    ...host,
    ownership: own.sharded === false ? ownerships.asLeader : ownerships.asReplica,
    namespaces: options.namespaces,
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
  };
}

/** Only what a restart would mend fails liveness. An outage of the API server is not that. */
function workerCheck(
  { running }: ControllerInspection,
  {
    declaration: { name, timeoutMs },
    stuckAfterMs,
  }: { declaration: Declaration; stuckAfterMs: number },
): HealthCheck {
  const limitMs = timeoutMs === 0 ? Infinity : timeoutMs + stuckAfterMs;
  const stuck = running.find(({ forMs }) => forMs > limitMs);
  const problem =
    stuck && `${stuck.key} has run for ${Math.round(stuck.forMs / 1_000)} s, ignoring its timeout`;
  return { name: `workers/${name}`, problem };
}
