import { RecentMap } from "../base/index.ts";

const longInteger = /[:,[]\s*(-?\d{16,19})(?=\s*[,}\]])/g;

/**
 * Kubernetes has 64-bit integers, and `JSON.parse` rounds those beyond 2^53. Writing one back would
 * change it unnoticed. Most such numbers show it by their many digits. But 1000000000000000001 is
 * read as 1e18, which somebody may also mean exactly, so what was rounded on reading is remembered.
 */
export class RoundedIntegers {
  readonly #values = new RecentMap<number, true>(4_096);

  note(json: string): void {
    for (const [, digits] of json.matchAll(longInteger)) {
      if (String(Number(digits)) !== digits) this.#values.set(Number(digits), true);
    }
  }

  /** Throws if the body, of which this is the JSON, has an integer that is not exact. */
  check(body: unknown, json: string): void {
    if (!/\d{16}/.test(json)) return;
    const pending: [path: string, value: unknown][] = [["", body]];
    for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
      const [path, value] = next;
      if (typeof value === "number" && this.#isRounded(value))
        throw new RoundedIntegerError(path.slice(1));
      if (typeof value !== "object" || value === null) continue;
      for (const [name, member] of Object.entries(value)) pending.push([`${path}.${name}`, member]);
    }
  }

  /** Beyond 2^63 a number is a float to the server too. */
  #isRounded(value: number): boolean {
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER || !(Math.abs(value) <= 2 ** 63)) return false;
    return Number(value.toPrecision(15)) !== value || this.#values.get(value) !== undefined;
  }
}

export class RoundedIntegerError extends RangeError {
  readonly field: string;

  constructor(field: string) {
    super(
      `${field} is an integer beyond 2^53, which JavaScript has rounded, so nothing was written. ` +
        "Leave the field out of a patch or an apply, or keep such a value in a string",
    );
    this.field = field;
  }
}
