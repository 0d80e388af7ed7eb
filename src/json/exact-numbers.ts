import { toJson } from "../base/index.ts";
import { parseText } from "./json-cursor.ts";

const mayHaveLongInteger = /[:,[]\s*-?\d{16}/;
const longInteger = /^-?\d{16,19}$/;

/** Replaces the numbers of a JSON text, and nothing inside its strings. */
function mapNumbers(json: string, map: (token: string) => string): string {
  let isInString = false;
  return json.replace(/\\.|"|-?\d[\d.eE+-]{15,}/g, (token) => {
    if (token === '"') isInString = !isInString;
    return isInString || token.length < 16 ? token : map(token);
  });
}

/**
 * Carries 64-bit integers through JavaScript unchanged. Each is read as a number of its own, near
 * its value, and wherever that number is written again it gets its original digits back.
 */
export class ExactNumbers {
  readonly #digits = new Map<number, string>();
  readonly #numbers = new Map<string, number>();

  parse(json: string): unknown {
    if (!mayHaveLongInteger.test(json)) return parseText(json);
    return parseText(
      mapNumbers(json, (token) => (longInteger.test(token) ? String(this.#standIn(token)) : token)),
    );
  }

  stringify(value: unknown): string {
    const json = toJson(value);
    return this.#digits.size === 0
      ? json
      : mapNumbers(json, (token) => this.#digits.get(Number(token)) ?? token);
  }

  #standIn(digits: string): number {
    let number = this.#numbers.get(digits) ?? Number(digits);
    if (Number.isSafeInteger(number) || this.#numbers.has(digits)) return number;
    // Steps double, so that thousands of integers which round alike do not take quadratic time.
    for (let steps = 1; this.#digits.has(number); steps = 2 * steps + (this.#digits.size % steps))
      number *= 1 + steps * Number.EPSILON;
    this.#digits.set(number, digits);
    this.#numbers.set(digits, number);
    return number;
  }
}
