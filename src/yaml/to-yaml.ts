import type { DumpOptions } from "js-yaml";
import * as dependencies from "#dependencies";
import { isRecord } from "../base/index.ts";

/** The API server's parser takes more for a number than the library does, such as `1_000` and `0X1F`. */
const numberToGo = /^[-+]?(\.?[\d_]+(\.[\d_]*)?(e[-+]?\d+)?|0[box][\da-f_]+)$/i;

/** YAML that the API server reads as meant. */
export function toYaml(value: unknown): string {
  return dump(value, {});
}

/** The same, with every text value on one line and in double quotes. */
export function toQuotedYaml(value: unknown): string {
  return dump(value, { forceQuotes: true });
}

function dump(value: unknown, options: DumpOptions): string {
  const yaml = dependencies.yaml();
  // The library quotes any text that its schema would read as something else.
  const number = new yaml.Type("!number", {
    kind: "scalar",
    resolve: (text: string) => numberToGo.test(text),
  });
  const schema = yaml.DEFAULT_SCHEMA.extend({ implicit: [number] });
  const style = { quotingType: '"', lineWidth: -1, noRefs: true } as const;
  return yaml.dump(value, { ...style, ...options, schema, replacer: asPlainData });
}

/** The status map takes any value of a user's. */
function asPlainData(_key: string, value: unknown): unknown {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (typeof value === "bigint")
    return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (!isRecord(value)) return value;
  // The library refuses an instance of a built-in class, such as an Error.
  return typeof value.toJSON === "function" ? value.toJSON() : { ...value };
}
