import { isInstance, messageOf } from "../base/index.ts";
import { classOf } from "../client/index.ts";

/** Shorter texts, such as `A` or `tcp`, would hide parts of any message. */
const minLength = 4;
const cutMark = "...";

/** The texts in one run's desired and found values. An error of another system's client often quotes them. */
export class HiddenValues {
  readonly #values: unknown[] = [];
  readonly #shown = new Set<string>();
  #texts: string[] | undefined;

  /** `shown` is a key or an ID, which the inventory has in any case. */
  add(value: unknown, shown: string): void {
    this.#values.push(value);
    this.#shown.add(shown);
    this.#texts = undefined;
  }

  hideIn(text: string): string {
    this.#texts ??= this.#findTexts();
    const rest = this.#texts.reduce((left, each) => left.replaceAll(each, "[hidden]"), text);
    return rest.endsWith(cutMark) ? this.#texts.reduce(hideCutValue, rest) : rest;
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
  #findTexts(): string[] {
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
          .add(new URLSearchParams({ v: value }).toString().slice(2))
          // It throws on a lone surrogate, which the way through bytes replaces.
          .add(encodeURIComponent(Buffer.from(value).toString()));
      }
    }
    return [...texts].toSorted((a, b) => b.length - a.length);
  }
}

/** A text that was cut to fit, as an Event's is, may end in the first part of a value. */
function hideCutValue(text: string, value: string): string {
  const kept = text.slice(0, -cutMark.length);
  const start = value.slice(0, minLength);
  for (let at = kept.indexOf(start); at >= 0; at = kept.indexOf(start, at + 1)) {
    if (value.startsWith(kept.slice(at))) return `${kept.slice(0, at)}[hidden]${cutMark}`;
  }
  return text;
}
