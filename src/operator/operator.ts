import { checkOptionNames } from "../base/index.ts";
import { connect, internalsOf } from "../client/index.ts";
import {
  declareController,
  keyFor,
  type AnyControllerOptions,
  type ControllerOptions,
  type Declaration,
  type Source,
} from "../controller/index.ts";
import { isResource, type Resource } from "../crd/index.ts";
import { checkMonitorOptions } from "../monitor/index.ts";
import {
  checkDnsLabel,
  checkKind,
  type Kind,
  type KubeObject,
  type ObjectKey,
} from "../resource/index.ts";
import { LiveSettings, type Settings, type SettingsOptions } from "../settings/index.ts";
import { idleInspection, type Inspection } from "./inspection.ts";
import { Lifecycle } from "./lifecycle.ts";
import { Loggers } from "./loggers.ts";
import {
  checkOperatorOptions,
  defaultShutdownTimeoutMs,
  withOverrides,
  type OperatorOptions,
  type OperatorOverrides,
} from "./options.ts";
import type { OperatorMonitorOptions, Plan, TaskOptions } from "./plan.ts";
import { escalationWarnings, grantsOf } from "./rbac/grants.ts";
import { rbacObjects, type RbacObject } from "./rbac/objects.ts";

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
  >(
    kind: Kind<T>,
    options: ControllerOptions<NoInfer<T>, Owned, Read, Watched>,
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
  const controllers: Declaration[] = [];
  const settings: LiveSettings<unknown>[] = [];
  const tasks: TaskOptions[] = [];
  const monitors: Plan["monitors"][number][] = [];
  let isRunning = false;
  let lifecycle: Lifecycle | undefined;

  const planWith = (overrides: OperatorOverrides): Plan => {
    return { options: withOverrides(options, overrides), controllers, settings, tasks, monitors };
  };
  const declare = <T>(list: T[], item: T): void => {
    if (isRunning) throw new Error("The operator is running. Declare everything before `run`");
    list.push(item);
  };

  return {
    name: options.name,

    controller(kind, given) {
      const declaration = declareController(kind, given as unknown as AnyControllerOptions);
      const { name } = declaration;
      if (controllers.some((other) => other.name === name)) {
        throw new TypeError(
          `There is already a controller named ${name}. Give one of them another name`,
        );
      }
      if (options.name.length + name.length >= 128)
        throw new TypeError(`The controller's name is too long: ${name}`);
      declare(controllers, declaration);
      const index = controllers.length - 1;
      return {
        enqueue(key) {
          const text = keyFor(kind, key);
          lifecycle?.parts.controllers[index]?.enqueue(text, "enqueued");
        },
      };
    },

    settings(given) {
      const live = new LiveSettings(given);
      declare(settings, live as LiveSettings<unknown>);
      return live;
    },

    task(given) {
      checkOptionNames(given, { of: "task", known: ["name", "leaderOnly", "run"] });
      if (!given.name || typeof given.run !== "function")
        throw new TypeError("A task needs a name and a function run");
      declare(tasks, given);
    },

    monitor(kind, given) {
      const { leaderOnly: _leaderOnly, onUpdate, ...rest } = given;
      checkKind(kind);
      checkMonitorOptions(kind, rest);
      if (typeof onUpdate !== "function")
        throw new TypeError("An operator's monitor needs a function onUpdate");
      declare(monitors, { kind, options: given as OperatorMonitorOptions });
    },

    async run({ signal, ...overrides } = {}) {
      if (isRunning) throw new Error("The operator is running already");
      const plan = planWith(overrides);
      isRunning = true;
      try {
        await runPlan(plan, { signal, onStart: (started) => (lifecycle = started) });
      } finally {
        isRunning = false;
        lifecycle = undefined;
      }
    },

    inspect: () => lifecycle?.parts.inspect() ?? idleInspection(isRunning ? "starting" : "stopped"),

    requirements({ namespace, serviceAccount = options.name, ...overrides }) {
      checkDnsLabel(namespace, "The operator's namespace");
      const plan = planWith(overrides);
      const subject = { kind: "ServiceAccount", name: serviceAccount, namespace };
      const kinds = [...controllers.flatMap(({ sources }) => sources), ...monitors].map(
        ({ kind }) => kind,
      );
      return {
        resources: [...new Set(kinds)].filter(isResource),
        rbac: rbacObjects(grantsOf(plan, namespace), { name: options.name, subject }),
        warnings: escalationWarnings(plan),
        ports: { health: plan.options.health?.port, metrics: plan.options.metrics?.port },
        shutdownTimeoutMs: plan.options.shutdownTimeoutMs ?? defaultShutdownTimeoutMs,
      };
    },
  };
}

async function runPlan(
  plan: Plan,
  { signal, onStart }: { signal: AbortSignal | undefined; onStart: (lifecycle: Lifecycle) => void },
): Promise<void> {
  const { name: userAgent, kubeconfig, context, clock, client: given } = plan.options;
  const loggers = new Loggers(plan);
  const client =
    given ?? (await connect({ kubeconfig, context, userAgent, clock, logger: loggers.root }));
  try {
    const lifecycle = new Lifecycle(plan, { client: internalsOf(client), loggers });
    onStart(lifecycle);
    await lifecycle.run(signal);
  } finally {
    if (given === undefined) await client.close();
  }
}
