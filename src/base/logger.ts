import * as dependencies from "#dependencies";
import type { Clock } from "./clock.ts";
import { RecentMap } from "./collections.ts";

/** One level of a logger. An error goes in the field `err`. */
export interface LogMethod {
  (fields: Record<string, unknown>, message: string): void;
  (message: string): void;
}

/** The part of pino's interface that Keelson uses. Any pino logger fits. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
  child(bindings: Record<string, unknown>): Logger;
  /** Set on Keelson's own child loggers when the level is changed at run time. */
  level?: string;
}

export const logLevels: readonly LogLevel[] = ["debug", "info", "warn", "error", "silent"];
/** The least level of the lines that are logged. */
export type LogLevel = "debug" | "info" | "warn" | "error" | "silent";

/** pino on standard error: JSON lines, or readable ones on a terminal. */
export function createLogger(level: LogLevel = "info"): Logger {
  const pino = dependencies.pino();
  const options = {
    level,
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  if (!process.stderr.isTTY) return pino(options, process.stderr);
  const { prettyFactory } = dependencies.pinoPretty();
  const format = prettyFactory({ colorize: process.stderr.hasColors(), singleLine: true });
  return pino(options, { write: (line) => void process.stderr.write(format(line)) });
}

/** The logger of parts that were given none. pino is loaded when there is something to say. */
export function defaultLogger(bindings: Record<string, unknown> = {}): Logger {
  let logger: Logger | undefined;
  const at =
    (level: "info" | "warn" | "error"): LogMethod =>
    (first: Record<string, unknown> | string, message?: string) => {
      logger ??= createLogger().child(bindings);
      if (typeof first === "string") logger[level](first);
      else logger[level](first, message ?? "");
    };
  return {
    debug: () => {},
    info: at("info"),
    warn: at("warn"),
    error: at("error"),
    child: (more) => defaultLogger({ ...bindings, ...more }),
  };
}

/** Lets one line a minute through for each topic, and counts the rest. */
export class LogLimiter {
  readonly #clock: Clock;
  readonly #topics = new RecentMap<string, { loggedAt: number; suppressed: number }>(1_000);

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Record<string, unknown> to add to the line, or `undefined` if it is to be left out. */
  allow(topic: string): { suppressed?: number } | undefined {
    const now = this.#clock.now();
    const last = this.#topics.get(topic);
    if (last !== undefined && now - last.loggedAt < 60_000) {
      last.suppressed += 1;
      return undefined;
    }
    this.#topics.set(topic, { loggedAt: now, suppressed: 0 });
    return last?.suppressed ? { suppressed: last.suppressed } : {};
  }
}
