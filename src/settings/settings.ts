import type { StandardSchemaV1 } from "@standard-schema/spec";
import {
  checkOptionNames,
  isSameData,
  messageOf,
  type Logger,
  type Metrics,
} from "../base/index.ts";
import type { Client } from "../client/index.ts";
import { validate, type Validation } from "../crd/index.ts";
import type { EventRecorder } from "../events/index.ts";
import { ConfigMap } from "../kinds/index.ts";
import { LiveMonitor, planMonitor, type MonitorItem } from "../monitor/index.ts";
import { checkDnsLabel, checkSubdomain, formatKey } from "../resource/index.ts";

/** The options of `operator.settings`. */
export interface SettingsOptions<T> {
  /** The ConfigMap's name. */
  readonly name: string;
  /** Default: the client's. */
  readonly namespace?: string | undefined;
  /** Turns the ConfigMap's `data` into the value: a schema, or a function that may throw. */
  readonly parse:
    StandardSchemaV1<unknown, T> | ((data: Readonly<Record<string, string>>) => T | Promise<T>);
  /** Readonly<Record<string, string>> for keys that the ConfigMap lacks. Without this, the ConfigMap must exist at start-up. */
  readonly defaults?: Readonly<Record<string, string>> | undefined;
}

/** A value that follows a ConfigMap. */
export interface Settings<T> {
  /** The last good value. Throws until the operator has started. */
  readonly current: T;
}

interface Host {
  readonly client: Client;
  readonly logger: Logger;
  readonly metrics: Metrics;
  readonly recorder: EventRecorder;
  readonly signal: AbortSignal;
  /** Called once there is a value, and after each update. */
  readonly onLoaded: () => void;
}

export class LiveSettings<T> implements Settings<T> {
  readonly options: SettingsOptions<T>;
  readonly #listeners = new Set<() => void>();
  #good: { value: T } | undefined;

  constructor(options: SettingsOptions<T>) {
    checkOptionNames(options, {
      of: "settings",
      known: ["name", "namespace", "parse", "defaults"],
    });
    checkSubdomain(options.name, "The name of the settings' ConfigMap");
    checkDnsLabel(options.namespace ?? "default", "The namespace of the settings' ConfigMap");
    if (typeof options.parse !== "function" && options.parse?.["~standard"] === undefined) {
      throw new TypeError(
        "The settings need parse: a schema, or a function of the ConfigMap's data",
      );
    }
    this.options = options;
  }

  get current(): T {
    if (this.#good !== undefined) return this.#good.value;
    throw new Error(`The settings ${this.options.name} are not loaded until the operator runs`);
  }

  /** Calls back after each change of the value. Returns the way to unsubscribe. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Follows the ConfigMap until the signal fires. `done` rejects if there is no good first value. */
  follow(host: Host): { monitor: LiveMonitor; done: Promise<void> } {
    const { name, namespace = host.client.namespace } = this.options;
    const { client, logger, metrics, signal } = host;
    const plan = planMonitor(ConfigMap, {
      client,
      logger,
      signal,
      name: `settings/${name}`,
      names: [name],
      namespaces: [namespace],
      select: (map) => (map as ConfigMap).data ?? {},
    });
    const monitor = new LiveMonitor(plan, { metrics });
    const run = async (): Promise<void> => {
      let isFirst = true;
      for await (const update of monitor) {
        const present = update.type === "snapshot" ? update.items[0] : update.item;
        const item = update.type === "deleted" ? undefined : present;
        const problem = await this.#load(item);
        const described = `The settings in ConfigMap ${formatKey({ namespace, name })} ${problem}`;
        if (problem !== undefined && isFirst) throw new Error(described);
        if (problem !== undefined) {
          const message = `${described}. The last good value stays in use`;
          logger.warn(message);
          if (item)
            host.recorder
              .about(item.ref)
              .record({ type: "Warning", reason: "InvalidSettings", message });
        }
        isFirst = false;
        host.onLoaded();
      }
    };
    return { monitor, done: run() };
  }

  /** Returns what is wrong, if anything is. */
  async #load(item: MonitorItem | undefined): Promise<string | undefined> {
    const { defaults } = this.options;
    if (item === undefined && defaults === undefined) {
      return "are missing: create the ConfigMap, or give the settings defaults";
    }
    const result = await this.#parse({
      ...defaults,
      ...(item?.value as Readonly<Record<string, string>> | undefined),
    });
    if ("problem" in result) return `are not valid: ${result.problem}`;
    if (isSameData(this.#good, result)) return undefined;
    this.#good = result;
    for (const listener of this.#listeners) listener();
    return undefined;
  }

  async #parse(data: Readonly<Record<string, string>>): Promise<Validation<T>> {
    const { parse } = this.options;
    try {
      if ("~standard" in parse) return await validate(parse, { value: data, path: "data" });
      return { value: await parse(data) };
    } catch (error) {
      return { problem: messageOf(error) };
    }
  }
}
