import { createLogger, logLevels, quote, type Logger } from "../base/index.ts";
import { LiveSettings } from "../settings/index.ts";
import type { OperatorOptions } from "./options.ts";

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
    const settings = new LiveSettings({ ...place, defaults: {}, parse: parseLevels });
    settings.subscribe(() => {
      for (const [key, { logger, level }] of this.#all) {
        logger.level = settings.current[key] ?? settings.current.level ?? level ?? "info";
      }
    });
    return settings;
  }
}

function parseLevels(data: Readonly<Record<string, string>>): Record<string, string> {
  const entries = Object.entries(data).filter(
    ([key]) => key === "level" || key.startsWith("level."),
  );
  return Object.fromEntries(
    entries.map(([key, text]) => {
      const level = logLevels.find((each) => each === text.trim().toLowerCase());
      if (level === undefined)
        throw new Error(`${key} is ${quote(text)}, and must be one of: ${logLevels.join(", ")}`);
      return [key, level];
    }),
  );
}
