import { quote } from "../base/index.ts";
import { apiClientOf, type ApiClient } from "../client/index.ts";
import { connect } from "../cluster/index.ts";
import { inCluster, keyFor, type AnyControllerOptions } from "../controller/index.ts";
import { explain } from "../diagnostics/index.ts";
import type { ExternalTap } from "../external/index.ts";
import { declarationOf } from "../fleet/index.ts";
import { checkJqFilters } from "../jq/index.ts";
import { checkDnsLabel, formatKey } from "../resource/index.ts";
import { assemble } from "./built-in.ts";
import { Declarations } from "./declarations.ts";
import { joinInspections, startedCheck } from "./inspection.ts";
import { internals, type Operator, type OperatorInternals } from "./interface.ts";
import { Loggers } from "./loggers.ts";
import { Manager } from "./manager.ts";
import { checkOperatorOptions, withOverrides, type OperatorOptions } from "./options.ts";
import { requirementsOf } from "./requirements.ts";
import type { OperatorService } from "./service.ts";
import type { ControllerService } from "./services/controllers.ts";
import type { OperatorMonitorOptions } from "./services/tasks.ts";
import { sharedResources } from "./shared-resources.ts";

/** Does no I/O, so a tool can import an operator to learn what it needs. */
export function createOperator(options: OperatorOptions): Operator {
  return operatorWith([], options);
}

/** An operator that has these services beside those that are declared on it. */
export function operatorWith(own: readonly OperatorService[], options: OperatorOptions): Operator {
  checkOperatorOptions(options);
  const declarations = new Declarations(options.name);
  const declared = (): OperatorService[] => [...own, ...declarations.services];
  let isRunning = false;
  let checksPermissions = true;
  let keepsDetails = false;
  let tap: ExternalTap | undefined;
  let manager: Manager | undefined;
  /** The controllers that were added during the present run. */
  const late = new Set<ControllerService>();
  const beforeRun = (): Declarations => {
    if (isRunning)
      throw new Error(
        "The operator is running. Only controllers can be added now, so declare this before `run`",
      );
    return declarations;
  };

  const operator: Operator = {
    name: options.name,

    controller(kind, given) {
      const own = given as unknown as AnyControllerOptions;
      const service = declarations.addController(kind, { options: own, isLate: isRunning });
      if (isRunning) late.add(service);
      manager?.add(service);
      const remove = async (): Promise<void> => {
        if (manager !== undefined) await manager.remove(service);
        declarations.removeController(service);
        late.delete(service);
      };
      let removal: Promise<void> | undefined;
      return {
        enqueue: (key) => service.enqueue(keyFor(kind, key)),
        remove: () => (removal ??= remove()),
      };
    },
    validator: (kind, given: object = {}) =>
      beforeRun().addAdmission(kind, { type: "validate", options: given }),
    mutator: (kind, given: object) =>
      beforeRun().addAdmission(kind, { type: "mutate", options: given }),
    settings: (given) => beforeRun().addSettings(given),
    clusters: (given) => beforeRun().addFleet(given),
    task: (given) => beforeRun().addTask(given),
    monitor: (kind, given) => beforeRun().addMonitor(kind, given as OperatorMonitorOptions),

    async run({ signal, ...overrides } = {}) {
      if (isRunning) throw new Error("The operator is running already");
      const merged = withOverrides(options, overrides);
      isRunning = true;
      try {
        const { jqFilters } = declarations;
        // Here and not in the monitors, so that a standby fails too.
        if (jqFilters.length > 0) await checkJqFilters(jqFilters);
        await declarations.loadCode();
        await withClient(merged, (client, loggers) => {
          const { services, ownerships } = assemble(merged, declared(), { checksPermissions });
          manager = new Manager(
            services,
            sharedResources(merged, { client, loggers, ownerships, tap, keepsDetails }),
          );
          return manager.run(signal);
        });
      } finally {
        isRunning = false;
        manager = undefined;
        // Whatever has added them will do so again in the next run.
        for (const service of late) declarations.removeController(service);
        late.clear();
      }
    },

    inspect() {
      const phase = isRunning ? "starting" : "stopped";
      return manager?.inspect() ?? joinInspections(phase, [{ readiness: [startedCheck(phase)] }]);
    },

    explain(key, { controller, cluster } = {}) {
      const names = declarations.controllerNames;
      if (controller !== undefined && !names.includes(controller))
        throw new TypeError(
          `There is no controller named ${quote(controller)}. There are: ${names.join(", ")}`,
        );
      if (manager === undefined) return { state: "unknown", runs: [] };
      const { controllers: running, runLog } = manager.shared;
      const found = running
        .all()
        .filter(({ declaration }) => controller === undefined || declaration.name === controller)
        .filter(
          ({ id, declaration }) =>
            cluster === undefined || id === inCluster(declaration.name, cluster),
        )
        .map((each) => {
          const text =
            typeof key === "string"
              ? key
              : formatKey(each.declaration.kind.scope === "Cluster" ? { name: key.name } : key);
          return explain(text, { controller: each, runLog });
        });
      return (
        found.find(({ runs }) => runs.length > 0) ??
        found.find(({ state }) => state !== "unknown") ?? { state: "unknown", runs: [] }
      );
    },

    requirements({ namespace, serviceAccount = options.name, ...overrides }) {
      checkDnsLabel(namespace, "The operator's namespace");
      const merged = withOverrides(options, overrides);
      const { services } = assemble(merged, declared());
      return requirementsOf(
        { services, webhooks: declarations.webhooks },
        { options: merged, namespace, serviceAccount },
      );
    },
  };
  return Object.assign(operator, {
    [internals]: (): OperatorInternals => ({
      running: manager,
      served: declarations.served,
      servedRemotely: declarations.servedRemotely,
      fleets: declarations.fleets.map(({ fleet }) => declarationOf(fleet).filter),
      skipPermissionCheck: () => void (checksPermissions = false),
      keepDetails: () => void (keepsDetails = true),
      tapExternalCalls: (given) => void (tap = given),
    }),
  });
}

/** A client that the user gave stays open afterwards, but keeps no idle connection. */
async function withClient(
  options: OperatorOptions,
  work: (client: ApiClient, loggers: Loggers) => Promise<void>,
): Promise<void> {
  const { name: userAgent, kubeconfig, context, rateLimit, clock, client: given } = options;
  const loggers = new Loggers(options);
  if (given && rateLimit) {
    loggers.root.warn(
      "rateLimit is ignored, as the operator was given a client. Pass it to connect",
    );
  }
  const client = apiClientOf(
    given ??
      (await connect({ kubeconfig, context, rateLimit, userAgent, clock, logger: loggers.root })),
  );
  try {
    await work(client, loggers);
  } finally {
    if (given === undefined) await client.close();
    else client.connection.closeIdleConnections();
  }
}
