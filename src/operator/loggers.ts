import { createLogger, quote, type Logger } from "../base/index.ts";
import { LiveSettings } from "../settings/index.ts";
import type { OperatorOptions } from "./options.ts";

const pinoLevels = ["trace", "debug", "info", "warn", "error", "fatal", "silent"];

/** The operator's logger and one for each controller. They are children, so the user's stay as they are. */
export class Loggers {
  readonly root: Logger;
  /** By their key in the log-level map, each with the level that it had at first. */
  readonly #all = new Map<string, { logger: Logger; level: string | undefined }>();

  constructor(options: OperatorOptions) {
    this.root = (options.logger ?? createLogger()).child({ operator: options.name });
    if (options.logLevel !== undefined) this.root.level = options.logLevel;
    this.#all.set("level", { logger: this.root, level: this.root.level });
  }

  addController(name: string, parent = this.root): Logger {
    const logger = parent.child({ controller: name });
    this.#all.set(`level.${name}`, { logger, level: logger.level });
    return logger;
  }

  /** Settings that set the levels whenever they change. A level that is removed is restored. */
  following(place: { name: string; namespace?: string | undefined }): LiveSettings<unknown> {
    const settings = new LiveSettings({
      ...place,
      defaults: {},
      parse: (data) => this.#levelsIn(data),
    });
    settings.subscribe(() => {
      for (const [key, { logger, level }] of this.#all) {
        logger.level = settings.current[key] ?? settings.current.level ?? level ?? "info";
      }
    });
    return settings;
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
