import { checkOptionNames } from "../base/index.ts";
import { apiClientOf, type ApiClient, type MetadataOf } from "../client/index.ts";
import { connect } from "../cluster/index.ts";
import {
  declareController,
  keyFor,
  type AnyControllerOptions,
  type ControllerOptions,
  type Source,
} from "../controller/index.ts";
import { isResource, type Resource } from "../crd/index.ts";
import { checkJqFilters } from "../jq/index.ts";
import { checkMonitorOptions } from "../monitor/index.ts";
import {
  checkDnsLabel,
  checkKind,
  resourceName,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../resource/index.ts";
import { LiveSettings, type Settings, type SettingsOptions } from "../settings/index.ts";
import { assemble } from "./built-in.ts";
import { joinInspections, startedCheck, type Inspection } from "./inspection.ts";
import { Loggers } from "./loggers.ts";
import { Manager } from "./manager.ts";
import {
  checkOperatorOptions,
  defaultShutdownTimeoutMs,
  withOverrides,
  type OperatorOptions,
  type OperatorOverrides,
} from "./options.ts";
import { grantsOf } from "./rbac/grants.ts";
import { rbacName, rbacObjects, type RbacObject } from "./rbac/objects.ts";
import { warningsOf } from "./rbac/permission-check.ts";
import type { Service } from "./service.ts";
import { controllerService } from "./services/controllers.ts";
import { settingsService } from "./services/settings.ts";
import {
  monitorService,
  taskService,
  type OperatorMonitorOptions,
  type TaskOptions,
} from "./services/tasks.ts";
import { sharedResources } from "./shared-resources.ts";

export interface ControllerHandle {
  /** Runs the key soon. On a standby it does nothing, as a new leader runs every key. */
  enqueue(key: ObjectKey): void;
}

/** What must be installed for an operator to run. */
export interface Requirements {
  /** The kinds that it uses and that were made by `defineResource`. */
  readonly resources: readonly Resource[];
  /** Roles and bindings with the least privilege, for the ServiceAccount. */
  readonly rbac: readonly RbacObject[];
  readonly warnings: readonly string[];
  /** The ports that the operator's own options name. */
  readonly ports: { readonly health?: number | undefined; readonly metrics?: number | undefined };
  readonly shutdownTimeoutMs: number;
}

export interface Operator {
  readonly name: string;

  controller<
    T extends KubeObject,
    const Owned extends Source = never,
    const Read extends Source = never,
    Watched extends readonly Kind[] = [],
    IsMetadata extends boolean = false,
  >(
    kind: Kind<T>,
    options: ControllerOptions<
      NoInfer<[IsMetadata] extends [true] ? MetadataOf<T> : T>,
      Owned,
      Read,
      Watched
    > & {
      /** Caches only the `metadata` of the controller's own kind, which is then all that `reconcile` gets. */
      readonly metadataOnly?: IsMetadata | undefined;
    },
  ): ControllerHandle;

  /** A value that follows a ConfigMap. It is loaded before any controller starts. */
  settings<T>(options: SettingsOptions<T>): Settings<T>;

  /** Background work that starts and stops with the operator. */
  task(options: TaskOptions): void;

  /** A monitor that starts and stops with the operator, and whose permissions are derived. */
  monitor<T extends KubeObject, V = unknown>(
    kind: Kind<T>,
    options: OperatorMonitorOptions<NoInfer<T>, V>,
  ): void;

  /**
   * Runs until the signal fires. It resolves after the stop, and rejects on a fatal error or lost
   * leadership. Other options replace those of `createOperator` for this run.
   */
  run(options?: OperatorOverrides & { readonly signal?: AbortSignal | undefined }): Promise<void>;

  inspect(): Inspection;

  /** For a deployment in `namespace`. The ServiceAccount's name defaults to the operator's. */
  requirements(
    options: OperatorOverrides & {
      readonly namespace: string;
      readonly serviceAccount?: string | undefined;
    },
  ): Requirements;
}

/** Does no I/O, so a tool can import an operator to learn what it needs. */
export function createOperator(options: OperatorOptions): Operator {
  checkOperatorOptions(options);
  const names = new Set<string>();
  const settings: LiveSettings<unknown>[] = [];
  const [controllers, others]: [Service[], Service[]] = [[], []];
  const jqFilters: { filter: string; user: string }[] = [];
  let isRunning = false;
  let manager: Manager | undefined;

  const declare = (list: Service[], service: Service): void => {
    if (isRunning) throw new Error("The operator is running. Declare everything before `run`");
    list.push(service);
  };

  return {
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
      return { enqueue: (key) => service.enqueue(keyFor(kind, key)) };
    },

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
      const { services, ownership } = assemble(merged, [...controllers, ...others]);
      isRunning = true;
      try {
        // Here and not in the monitors, so that a standby fails too.
        if (jqFilters.length > 0) await checkJqFilters(jqFilters);
        await withClient(merged, (client, loggers) => {
          manager = new Manager(services, sharedResources(merged, { client, loggers, ownership }));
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

    requirements({ namespace, serviceAccount = options.name, ...overrides }) {
      checkDnsLabel(namespace, "The operator's namespace");
      const merged = withOverrides(options, overrides);
      const { services } = assemble(merged, [...controllers, ...others]);
      const subject = { kind: "ServiceAccount", name: serviceAccount, namespace };
      const grants = grantsOf(services, { options: merged, namespace });
      return {
        resources: [...new Set(services.flatMap(({ kinds = [] }) => kinds))].filter(isResource),
        rbac: rbacObjects(grants, { name: rbacName(options.name, namespace), subject }),
        warnings: warningsOf(services),
        ports: { health: merged.health?.port, metrics: merged.metrics?.port },
        shutdownTimeoutMs: merged.shutdownTimeoutMs ?? defaultShutdownTimeoutMs,
      };
    },
  };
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
