import pino from "pino";

/** A real pino logger whose lines are kept. */
export function captureLogs(level = "debug") {
  const lines = [];
  const logger = pino(
    { level, formatters: { level: (label) => ({ level: label }) } },
    { write: (line) => lines.push(JSON.parse(line)) },
  );
  const matching = (pattern) => lines.filter(({ msg }) => pattern.test(msg));
  const problems = () => lines.filter((line) => line.level === "warn" || line.level === "error");
  return { logger, lines, matching, problems };
}
