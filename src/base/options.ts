import { quote } from "./text.ts";

interface Bounds {
  readonly min?: number;
  readonly max?: number;
  readonly isInteger?: boolean;
}

/** Fails set-up, naming the option, unless each given value is a finite number within bounds. */
export function checkNumbers(values: Record<string, unknown>, bounds: Bounds = {}): void {
  const { min = 1, max = Number.MAX_SAFE_INTEGER, isInteger = false } = bounds;
  for (const [option, value] of Object.entries(values)) {
    if (value === undefined) continue;
    const isInRange = typeof value === "number" && value >= min && value <= max;
    if (isInRange && (!isInteger || Number.isInteger(value))) continue;
    const range = max === Number.MAX_SAFE_INTEGER ? `at least ${min}` : `${min} to ${max}`;
    const noun = isInteger ? "a whole number" : "a number";
    throw new RangeError(`${option} must be ${noun}, ${range}, not ${quote(value)}`);
  }
}

/** Fails set-up on an option that does not exist: a misspelt selector would select everything. */
export function checkOptionNames(
  options: object,
  { of, known }: { readonly of: string; readonly known: readonly string[] },
): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new TypeError(`${of} has no option ${quote(unknown)}. It takes: ${known.join(", ")}`);
}
