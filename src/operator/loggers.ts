import { createLogger, logLevels, quote, type Logger } from "../base/index.ts";
import { LiveSettings } from "../settings/index.ts";
import type { Plan } from "./plan.ts";

/** The operator's logger and one for each controller. They are children, so the user's stay as they are. */
export class Loggers {
  readonly root: Logger;
  readonly #controllers = new Map<string, Logger>();

  constructor({ options, controllers }: Plan) {
    this.root = (options.logger ?? createLogger()).child({ operator: options.name });
    if (options.logLevel !== undefined) this.root.level = options.logLevel;
    for (const { name, options: own } of controllers) {
      this.#controllers.set(name, (own.logger ?? this.root).child({ controller: name }));
    }
  }

  of(controller: string): Logger {
    return this.#controllers.get(controller) ?? this.root;
  }

  /** Settings that set the levels whenever they change. A level that is removed is restored. */
  following(place: { name: string; namespace?: string | undefined }): LiveSettings<unknown> {
    const settings = new LiveSettings({ ...place, defaults: {}, parse: parseLevels });
    const loggers = [...this.#controllers].map(([name, logger]) => ({
      key: `level.${name}`,
      logger,
    }));
    const initial = [{ key: "level", logger: this.root }, ...loggers].map((each) => ({
      ...each,
      level: each.logger.level,
    }));
    settings.listeners.add(() => {
      for (const { key, logger, level } of initial) {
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
