import { Cron } from "croner";
import { quote } from "../../base/index.ts";

const unitMs: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  ms: 1,
  s: 1_000,
  m: 60_000,
  h: 3_600_000,
};

/** Go's form, such as `1m30s`. */
export function parseDuration(text: string): number {
  const parts = [...text.matchAll(/(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)/gy)];
  if (text !== "0" && (parts.length === 0 || parts.map(([whole]) => whole).join("") !== text))
    throw new TypeError(`${quote(text)} is not a duration, such as 30s or 1m30s`);
  return parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * unitMs[unit!]!, 0);
}

/** Gives the first time after the given one at which it is due, or `undefined` if it never is. */
export type Crontab = (after: number) => number | undefined;

export function parseCrontab(text: string): Crontab {
  const [, timezone, pattern = ""] = /^(?:TZ=(\S+)\s+)?(.*)$/s.exec(text.trim()) ?? [];
  if (pattern.startsWith("@every")) {
    const seconds = Math.max(1, Math.floor(parseDuration(pattern.slice(6).trim()) / 1_000));
    return (after) => (Math.floor(after / 1_000) + seconds) * 1_000;
  }
  const fields = pattern.split(/\s+/);
  if (!pattern.startsWith("@") && fields.length !== 5 && fields.length !== 6)
    throw new TypeError("A crontab has 5 fields, or 6 with the seconds first");
  // shell-operator takes a step beyond a field's range, such as */90, to mean the first value alone.
  const sizes = [60, 60, 24, 31, 12, 7].slice(-fields.length);
  const bounded = fields.map((field, index) =>
    field
      .replace(/(?<=\/)\d+/g, (step) => String(Math.min(Number(step), sizes[index]!)))
      .replaceAll("?", "*"),
  );
  const domAndDow = /\*/.test(`${bounded.at(-3)}${bounded.at(-1)}`);
  const cron = new Cron(bounded.join(" "), { timezone, domAndDow, sloppyRanges: true });
  const next: Crontab = (after) => cron.nextRun(new Date(after))?.getTime();
  // Only this finds a time zone that does not exist.
  next(0);
  return next;
}
