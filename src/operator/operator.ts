import { checkOptionNames, quote } from "../base/index.ts";
import { apiClientOf, type ApiClient } from "../client/index.ts";
import { connect } from "../cluster/index.ts";
import { declareController, keyFor, type AnyControllerOptions } from "../controller/index.ts";
import { isResource, otherVersionsOf, type Resource } from "../crd/index.ts";
import { explain } from "../diagnostics/index.ts";
import { checkJqFilters } from "../jq/index.ts";
import { checkMonitorOptions } from "../monitor/index.ts";
import { checkDnsLabel, checkKind, formatKey, resourceName, type Kind } from "../resource/index.ts";
import { LiveSettings } from "../settings/index.ts";
import {
  declareAdmission,
  versionWebhooks,
  type AdmissionWebhook,
  type Webhooks,
} from "../webhook/index.ts";
import { assemble } from "./built-in.ts";
import { joinInspections, startedCheck } from "./inspection.ts";
import { internals, type Operator, type OperatorInternals } from "./interface.ts";
import { Loggers } from "./loggers.ts";
import { Manager } from "./manager.ts";
import { checkOperatorOptions, withOverrides, type OperatorOptions } from "./options.ts";
import { requirementsOf } from "./requirements.ts";
import type { OperatorService } from "./service.ts";
import { controllerService } from "./services/controllers.ts";
import { settingsService } from "./services/settings.ts";
import { monitorService, taskService, type OperatorMonitorOptions } from "./services/tasks.ts";
import { migrationService, webhookService } from "./services/webhooks.ts";
import { sharedResources } from "./shared-resources.ts";

/** Does no I/O, so a tool can import an operator to learn what it needs. */
export function createOperator(options: OperatorOptions): Operator {
  checkOperatorOptions(options);
  const names = new Set<string>();
  const settings: LiveSettings<unknown>[] = [];
  const [controllers, others]: [OperatorService[], OperatorService[]] = [[], []];
  const jqFilters: { filter: string; user: string }[] = [];
  let isRunning = false;
  let manager: Manager | undefined;

  const admission: AdmissionWebhook[] = [];
  /** The resources with several versions that it controls or admits, by name. */
  const versioned = new Map<string, Resource>();
  const noteServed = (kind: Kind): void => {
    served.push(kind);
    if (isResource(kind) && otherVersionsOf(kind).length > 0)
      versioned.set(resourceName(kind), kind);
  };
  const webhooks = (): Webhooks => {
    const ofVersions = [...versioned.values()].map((each) => versionWebhooks(each, options.name));
    return {
      // The guards come first, so that the user's mutators get the fields that those put back.
      admission: [...ofVersions.flatMap(({ guards }) => guards), ...admission],
      conversion: ofVersions.map(({ conversion }) => conversion),
    };
  };
  const declared = (): OperatorService[] => [
    ...(admission.length + versioned.size > 0 ? [webhookService(webhooks())] : []),
    ...controllers,
    ...others,
    ...[...versioned.values()].map(migrationService),
  ];
  const admit =
    (type: AdmissionWebhook["type"]) =>
    (kind: Kind, given: object = {}): void => {
      for (const webhook of declareAdmission(kind, {
        type,
        operator: options.name,
        options: given,
      })) {
        if (admission.some(({ path }) => path === webhook.path))
          throw new TypeError(
            `There is already a webhook at ${webhook.path}. Give one of them another name`,
          );
        declare(admission, webhook);
      }
      noteServed(kind);
    };
  const declare = <T>(list: T[], service: T): void => {
    if (isRunning) throw new Error("The operator is running. Declare everything before `run`");
    list.push(service);
  };

  const served: Kind[] = [];
  const operator: Operator = {
    name: options.name,

    controller(kind, given) {
      const declaration = declareController(kind, given as unknown as AnyControllerOptions);
      const { name } = declaration;
      if (names.has(name)) {
        throw new TypeError(
          `There is already a controller named ${name}. Give one of them another name`,
        );
      }
      if (options.name.length + name.length >= 128)
        throw new TypeError(`The controller's name is too long: ${name}`);
      const service = controllerService(declaration, settings);
      declare(controllers, service);
      names.add(name);
      noteServed(kind);
      return { enqueue: (key) => service.enqueue(keyFor(kind, key)) };
    },

    validator: admit("validate"),
    mutator: admit("mutate"),

    settings(given) {
      const live = new LiveSettings(given);
      declare(others, settingsService(live as LiveSettings<unknown>));
      settings.push(live as LiveSettings<unknown>);
      return live;
    },

    task(given) {
      checkOptionNames(given, { of: "task", known: ["name", "leaderOnly", "run"] });
      if (!given.name || typeof given.run !== "function")
        throw new TypeError("A task needs a name and a function run");
      declare(others, taskService(given));
    },

    monitor(kind, given) {
      const { leaderOnly: _leaderOnly, onUpdate, ...rest } = given;
      checkKind(kind);
      checkMonitorOptions(kind, rest);
      if (typeof onUpdate !== "function")
        throw new TypeError("An operator's monitor needs a function onUpdate");
      declare(others, monitorService(kind, given as OperatorMonitorOptions));
      const { jq: filter, name: user = resourceName(kind) } = given;
      if (filter !== undefined) jqFilters.push({ filter, user });
    },

    async run({ signal, ...overrides } = {}) {
      if (isRunning) throw new Error("The operator is running already");
      const merged = withOverrides(options, overrides);
      const { services, ownerships } = assemble(merged, declared());
      isRunning = true;
      try {
        // Here and not in the monitors, so that a standby fails too.
        if (jqFilters.length > 0) await checkJqFilters(jqFilters);
        await withClient(merged, (client, loggers) => {
          manager = new Manager(services, sharedResources(merged, { client, loggers, ownerships }));
          return manager.run(signal);
        });
      } finally {
        isRunning = false;
        manager = undefined;
      }
    },

    inspect() {
      const phase = isRunning ? "starting" : "stopped";
      return manager?.inspect() ?? joinInspections(phase, [{ readiness: [startedCheck(phase)] }]);
    },

    explain(key, { controller } = {}) {
      if (controller !== undefined && !names.has(controller))
        throw new TypeError(
          `There is no controller named ${quote(controller)}. There are: ${[...names].join(", ")}`,
        );
      if (manager === undefined) return { state: "unknown", runs: [] };
      const { controllers: running, runLog } = manager.shared;
      const found = running
        .all()
        .filter(({ declaration }) => controller === undefined || declaration.name === controller)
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
        { services, webhooks: webhooks() },
        { options: merged, namespace, serviceAccount },
      );
    },
  };
  return Object.assign(operator, {
    [internals]: (): OperatorInternals => ({
      running: manager?.shared,
      served,
      addService: (service) => declare(others, service),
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
