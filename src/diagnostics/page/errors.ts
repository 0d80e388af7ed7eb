import { fitBytes, isInstance, isRecord, messageOf } from "../../base/index.ts";
import { classOf } from "../../client/index.ts";
import type { RunNote } from "../../controller/index.ts";
import { whereThrown } from "../where-thrown.ts";
import type { Finding } from "./model.ts";

const maxErrors = 8;
const maxErrorBytes = 8_192;

/** Outside `keelson dev` a note lacks the error itself, and this is what the object's Event says. */
export function errorOf({ error, thrown }: RunNote): Pick<Finding, "text" | "where"> {
  if (thrown === undefined) return { text: error };
  const errors: unknown[] = [thrown];
  for (const each of errors) errors.push(...causesOf(each).slice(0, maxErrors - errors.length));
  return {
    text: fitBytes(errors.map(textOf).join("\nCaused by: "), maxErrorBytes),
    where: errors.map(whereThrown).find(Boolean),
  };
}

function causesOf(error: unknown): unknown[] {
  if (isInstance(error, AggregateError)) return error.errors;
  return isInstance(error, Error) && error.cause !== undefined ? [error.cause] : [];
}

/** The error of a run with external children has been made into plain data, without their values. */
function textOf(error: unknown): string {
  if (isInstance(error, Error)) return messageOf(error) || classOf(error);
  if (!isRecord(error)) return messageOf(error);
  if (typeof error.message === "string") return error.message;
  const fields = Object.entries(error).map(([name, value]) => `${name}: ${messageOf(value)}`);
  return `{ ${fields.join(", ")} }`;
}
