import { quote } from "../base/index.ts";

const decimalSuffixes = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const binarySuffixes = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const form = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:[eE]([+-]?\d{1,3})|([KMGTPE]i)|([numkMGTPE]?))$/;
const nanosPerUnit = 10n ** 9n;
const maxBinaryNanos = (2n ** 63n - 1n) * nanosPerUnit;

/** The exact value in billionths. Like the API server, it rounds anything finer away from zero. */
function toNanos(quantity: string | number): bigint {
  const text = String(quantity).trim();
  const [, sign, whole, fraction = "", exponent, binary, decimal = ""] =
    (text.length <= 256 && form.exec(text)) || [];
  if (whole === undefined)
    throw new TypeError(
      `${quote(quantity)} is not a quantity, such as 2, "500m", "1.5Gi" or "1e3"`,
    );
  const power =
    9 - fraction.length + Number(exponent ?? 3 * (decimalSuffixes.indexOf(decimal) - 3));
  const scaled =
    BigInt(whole + fraction) *
    1024n ** BigInt(binarySuffixes.indexOf(binary ?? "")) *
    10n ** BigInt(Math.max(0, power));
  const divisor = 10n ** BigInt(Math.max(0, -power));
  const nanos = (scaled + divisor - 1n) / divisor;
  const capped = binary !== undefined && nanos > maxBinaryNanos ? maxBinaryNanos : nanos;
  return sign === "-" ? -capped : capped;
}

/** The nearest number: `parseQuantity("500m")` is 0.5. */
export function parseQuantity(quantity: string | number): number {
  return Number(`${toNanos(quantity)}e-9`);
}

/** Exactly: negative if the first is less, 0 if they are equal, and positive if it is more. */
export function compareQuantities(first: string | number, second: string | number): number {
  return Math.sign(Number(toNanos(first) - toNanos(second)));
}

/** Arithmetic leaves an error in a number's last digits, which rounding up would make a whole billionth. */
function withoutNoise(value: number): number {
  const isFraction = Number.isFinite(value) && !Number.isInteger(value);
  return isFraction ? Number(Number(value.toPrecision(15)).toFixed(9)) : value;
}

/** As the API server writes it, to the nearest billionth. `binary` uses Ki, Mi and so on for multiples of 1,024. */
export function formatQuantity(
  value: number,
  { format = "decimal" }: { readonly format?: "decimal" | "binary" | undefined } = {},
): string {
  if (format !== "decimal" && format !== "binary")
    throw new TypeError('format must be "decimal" or "binary"');
  const nanos = toNanos(withoutNoise(value));
  if (nanos === 0n) return "0";
  const isBinary = format === "binary" && nanos % (1024n * nanosPerUnit) === 0n;
  const [suffixes, base] = isBinary ? [binarySuffixes, 1024n] : [decimalSuffixes, 1000n];
  let digits = isBinary ? nanos / nanosPerUnit : nanos;
  let index = 0;
  for (; digits % base === 0n && index < suffixes.length - 1; index++) digits /= base;
  return `${digits}${suffixes[index]}`;
}
