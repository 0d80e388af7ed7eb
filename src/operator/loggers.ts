import { createLogger, quote, type Logger } from "../base/index.ts";
import { LiveSettings } from "../settings/index.ts";
import type { OperatorOptions } from "./options.ts";

const pinoLevels = ["trace", "debug", "info", "warn", "error", "fatal", "silent"];

/** The operator's logger and one for each controller. They are children, so the user's stay as they are. */
export class Loggers {
  readonly root: Logger;
  /** By their key in the log-level map, each with the level that it had at first. */
  readonly #all = new Map<string, { logger: Logger; level: string | undefined }>();
  #levels: Record<string, string> | undefined;

  constructor(options: OperatorOptions) {
    this.root = (options.logger ?? createLogger()).child({ operator: options.name });
    if (options.logLevel !== undefined) this.root.level = options.logLevel;
    this.#all.set("level", { logger: this.root, level: this.root.level });
  }

  addController(name: string, parent = this.root): { logger: Logger; remove: () => void } {
    const logger = parent.child({ controller: name });
    const key = `level.${name}`;
    // A child begins with its parent's present level, which may be the map's.
    const level = parent === this.root ? this.#all.get("level")!.level : logger.level;
    this.#all.set(key, { logger, level });
    if (this.#levels !== undefined) this.#setLevels(this.#levels);
    return { logger, remove: () => void this.#all.delete(key) };
  }

  /** Settings that set the levels whenever they change. A level that is removed is restored. */
  following(map: { name: string; namespace?: string | undefined }): LiveSettings<unknown> {
    const settings = new LiveSettings({
      ...map,
      defaults: {},
      parse: (data) => this.#levelsIn(data),
    });
    settings.subscribe(() => this.#setLevels(settings.current));
    return settings;
  }

  #setLevels(levels: Record<string, string>): void {
    this.#levels = levels;
    for (const [key, { logger, level }] of this.#all)
      logger.level = levels[key] ?? levels.level ?? level ?? "info";
  }

  /** A value that is no level is left out, so that a slip in the map stops nothing. */
  #levelsIn(data: Readonly<Record<string, string>>): Record<string, string> {
    const levels: Record<string, string> = {};
    for (const [key, text] of Object.entries(data)) {
      if (key !== "level" && !key.startsWith("level.")) continue;
      const level = text.trim().toLowerCase();
      if (pinoLevels.includes(level)) levels[key] = level;
      else
        this.root.warn(
          `The log-level map has ${key}: ${quote(text)}, which is ignored. The levels are: ${pinoLevels.join(", ")}`,
        );
    }
    return levels;
  }
}
