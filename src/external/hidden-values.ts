import { isInstance, messageOf } from "../base/index.ts";
import { classOf } from "../client/index.ts";

/** Shorter texts, such as `A` or `tcp`, would hide parts of any message. */
const minLength = 4;

/** The texts in one run's desired and found values. An error of another system's client often quotes them. */
export class HiddenValues {
  readonly #values: unknown[] = [];
  readonly #shown = new Set<string>();

  /** `shown` is a key or an ID, which the inventory has in any case. */
  add(value: unknown, shown: string): void {
    this.#values.push(value);
    this.#shown.add(shown);
  }

  hideIn(text: string): string {
    return this.#texts().reduce((rest, each) => rest.replaceAll(each, "[hidden]"), text);
  }

  /** The error for the log: its class, and its stack and those of its causes without the values. Its other fields are left out. */
  forLog(error: unknown): unknown {
    if (this.#values.length === 0) return error;
    const hide = (text: string): string => this.hideIn(text);
    const chain: unknown[] = [];
    for (
      let next = error;
      next !== undefined && chain.length < 5;
      next = isInstance(next, Error) ? next.cause : undefined
    )
      chain.push(next);
    const stacks = chain.map((each) =>
      isInstance(each, Error) && typeof each.stack === "string" ? each.stack : messageOf(each),
    );
    return {
      type: classOf(error),
      message: hide(chain.map(messageOf).join(": ")),
      stack: hide(stacks.join("\ncaused by: ")),
    };
  }

  /** Also as JSON and a URL have them. The longest come first, as one may contain another. */
  #texts(): string[] {
    const texts = new Set<string>();
    const objects = new Set<unknown>([this.#values]);
    for (const object of objects) {
      for (const value of Object.values(object as object)) {
        if (typeof value === "object" && value !== null && !ArrayBuffer.isView(value))
          objects.add(value);
        if (typeof value !== "string" || value.length < minLength || this.#shown.has(value))
          continue;
        texts
          .add(value)
          .add(JSON.stringify(value).slice(1, -1))
          .add(new URLSearchParams({ v: value }).toString().slice(2));
      }
    }
    return [...texts].toSorted((a, b) => b.length - a.length);
  }
}
