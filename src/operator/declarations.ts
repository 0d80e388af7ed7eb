import { checkOptionNames } from "../base/index.ts";
import { declareController, type AnyControllerOptions } from "../controller/index.ts";
import { isResource, otherVersionsOf, type Resource } from "../crd/index.ts";
import { loadFleetCode, type FleetCode } from "../fleet/index.ts";
import { checkMonitorOptions } from "../monitor/index.ts";
import type { Fleet } from "../reads/index.ts";
import { checkKind, resourceName, type Kind } from "../resource/index.ts";
import { LiveSettings, type Settings, type SettingsOptions } from "../settings/index.ts";
import {
  declareAdmission,
  versionWebhooks,
  type AdmissionWebhook,
  type Webhooks,
} from "../webhook/index.ts";
import type { OperatorService } from "./service.ts";
import { controllerService, type ControllerService } from "./services/controllers.ts";
import {
  checkedFleet,
  fleetsService,
  type DeclaredFleet,
  type FleetOptions,
} from "./services/fleets.ts";
import { settingsService } from "./services/settings.ts";
import {
  monitorService,
  taskService,
  type OperatorMonitorOptions,
  type TaskOptions,
} from "./services/tasks.ts";
import { migrationService, webhookService } from "./services/webhooks.ts";

/** All that a user has declared on an operator. */
export class Declarations {
  readonly jqFilters: { filter: string; user: string }[] = [];
  readonly fleets: DeclaredFleet[] = [];
  readonly #operator: string;
  readonly #controllers = new Map<string, ControllerService>();
  readonly #admitted: Kind[] = [];
  readonly #others: OperatorService[] = [];
  readonly #settings: LiveSettings<unknown>[] = [];
  readonly #admission: AdmissionWebhook[] = [];
  #fleetCode: FleetCode | undefined;

  constructor(operator: string) {
    this.#operator = operator;
  }

  /** Loads the code that only these declarations need. Call it before their services are run. */
  async loadCode(): Promise<void> {
    if (this.fleets.length > 0) this.#fleetCode ??= await loadFleetCode();
  }

  /** The kinds that it controls, admits or converts. */
  get served(): Kind[] {
    return [...[...this.#controllers.values()].map(({ kind }) => kind), ...this.#admitted];
  }

  /** The kinds of its controllers with `in`. */
  get servedRemotely(): Kind[] {
    return [...this.#controllers.values()]
      .filter(({ isRemote }) => isRemote)
      .map(({ kind }) => kind);
  }

  /** The served resources that have several versions, by name. */
  get #versioned(): Map<string, Resource> {
    return new Map(this.served.filter(hasVersions).map((kind) => [resourceName(kind), kind]));
  }

  get controllerNames(): string[] {
    return [...this.#controllers.keys()];
  }

  get webhooks(): Webhooks {
    const ofVersions = [...this.#versioned.values()].map((each) =>
      versionWebhooks(each, this.#operator),
    );
    return {
      // The guards come first, so that the user's mutators get the fields that those put back.
      admission: [...ofVersions.flatMap(({ guards }) => guards), ...this.#admission],
      conversion: ofVersions.map(({ conversion }) => conversion),
    };
  }

  get services(): OperatorService[] {
    const hasWebhooks = this.#admission.length + this.#versioned.size > 0;
    return [
      ...(hasWebhooks ? [webhookService(this.webhooks)] : []),
      ...(this.fleets.length > 0 ? [fleetsService(this.fleets, this.#fleetCode)] : []),
      ...this.#controllers.values(),
      ...this.#others,
      ...[...this.#versioned.values()].map(migrationService),
    ];
  }

  /** `isLate`: the operator is running. */
  addController(
    kind: Kind,
    { options, isLate }: { options: AnyControllerOptions; isLate: boolean },
  ): ControllerService {
    const declaration = declareController(kind, options);
    const { name } = declaration;
    if (this.#controllers.has(name))
      throw new TypeError(
        `There is already a controller named ${name}. Give one of them another name`,
      );
    const isForeign = ({ fleet }: { fleet?: Fleet | undefined }): boolean =>
      fleet !== undefined && !this.fleets.some((each) => each.fleet === fleet);
    if ([declaration, ...declaration.remote].some(isForeign))
      throw new TypeError(
        `The clusters of the controller ${name} were declared on another operator`,
      );
    if (this.#operator.length + name.length >= 128)
      throw new TypeError(`The controller's name is too long: ${name}`);
    if (isLate && hasVersions(kind) && !this.#versioned.has(resourceName(kind)))
      throw new TypeError(
        `${kind.kind} has several versions, and a conversion webhook cannot be added while the operator runs. Declare its controller before \`run\``,
      );
    const service = controllerService(declaration, { settings: this.#settings, isLate });
    this.#controllers.set(name, service);
    return service;
  }

  removeController(service: ControllerService): void {
    if (this.#controllers.get(service.name) === service) this.#controllers.delete(service.name);
  }

  addAdmission(kind: Kind, given: { type: AdmissionWebhook["type"]; options: object }): void {
    for (const webhook of declareAdmission(kind, { ...given, operator: this.#operator })) {
      if (this.#admission.some(({ path }) => path === webhook.path))
        throw new TypeError(
          `There is already a webhook at ${webhook.path}. Give one of them another name`,
        );
      this.#admission.push(webhook);
    }
    this.#admitted.push(kind);
  }

  addSettings<T>(options: SettingsOptions<T>): Settings<T> {
    const live = new LiveSettings(options);
    this.#others.push(settingsService(live as LiveSettings<unknown>));
    this.#settings.push(live as LiveSettings<unknown>);
    return live;
  }

  addFleet(options: FleetOptions): Fleet {
    const declared = checkedFleet(options);
    this.fleets.push(declared);
    return declared.fleet;
  }

  addTask(options: TaskOptions): void {
    checkOptionNames(options, { of: "task", known: ["name", "leaderOnly", "run"] });
    if (!options.name || typeof options.run !== "function")
      throw new TypeError("A task needs a name and a function run");
    this.#others.push(taskService(options));
  }

  addMonitor(kind: Kind, options: OperatorMonitorOptions): void {
    const { leaderOnly: _leaderOnly, onUpdate, ...rest } = options;
    checkKind(kind);
    checkMonitorOptions(kind, rest);
    if (typeof onUpdate !== "function")
      throw new TypeError("An operator's monitor needs a function onUpdate");
    this.#others.push(monitorService(kind, options));
    const { jq: filter, name: user = resourceName(kind) } = options;
    if (filter !== undefined) this.jqFilters.push({ filter, user });
  }
}

function hasVersions(kind: Kind): kind is Resource {
  return isResource(kind) && otherVersionsOf(kind).length > 0;
}
