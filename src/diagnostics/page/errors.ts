import { fitBytes, isInstance, isRecord, messageOf } from "../../base/index.ts";
import type { RunNote } from "../../controller/index.ts";
import type { Finding } from "./model.ts";

/** What `keelson dev` brings, so that the page may show the texts of errors and changed values. */
export interface Disclosure {
  /** Resolves when `hide` knows all the Secrets that exist now. */
  catchUp(): Promise<void>;
  /** Takes the values of Secrets out of a text. */
  hide(text: string): string;
  /** The innermost place in the user's code that an error has passed. */
  locate(error: unknown): string | undefined;
}

const maxCauses = 5;
const maxErrorBytes = 8_192;

/** Without a disclosure it is what the object's Event says. */
export function errorOf(
  { error, thrown }: RunNote,
  disclosure: Disclosure | undefined,
): Pick<Finding, "text" | "where"> {
  if (disclosure === undefined || thrown === undefined) return { text: error };
  const chain: unknown[] = [];
  for (let next: unknown = thrown; next !== undefined && chain.length < maxCauses;) {
    chain.push(next);
    next = isInstance(next, Error) ? next.cause : undefined;
  }
  return {
    // It is cut afterwards, as a part of a value would not be found.
    text: fitBytes(disclosure.hide(chain.map(textOf).join("\nCaused by: ")), maxErrorBytes),
    where: chain.map((each) => disclosure.locate(each)).find(Boolean),
  };
}

/** The error of a run with external children has been made into plain data, without their values. */
function textOf(error: unknown): string {
  return isRecord(error) && typeof error.message === "string" ? error.message : messageOf(error);
}
