import type { LoadOptions, Schema, State, Type } from "js-yaml";
import * as dependencies from "#dependencies";

/** Where a value stands in the text. A map's parts are its keys and values in turn. */
export interface Position {
  readonly line: number;
  readonly value: unknown;
  readonly parts: readonly Position[];
}

const maxDepth = 500;
const maxValuesFromAliases = 1_000_000;
const trueWords = /^(y|Y|yes|Yes|YES|on|On|ON)$/;
const falseWords = /^(n|N|no|No|NO|off|Off|OFF)$/;

export function isBooleanWord(typed: unknown): typed is string {
  return typeof typed === "string" && (trueWords.test(typed) || falseWords.test(typed));
}

/**
 * Reads documents as Kubernetes' tools do: `yes` and `0644` are YAML 1.1's, a date is text, and
 * of a repeated key the last one counts. Throws js-yaml's errors, which quote the text.
 */
export function parseDocuments(text: string, dialect = { hasBooleanWords: true }): unknown[] {
  const documents = load(text, { schema: schemaOf(dialect) });
  if (countValues(documents, new Map()) > text.length + maxValuesFromAliases) {
    throw new RangeError("an alias (*name) expands too far");
  }
  return documents;
}

/** The same documents with their lines, and with words such as `yes` as they were typed. */
export function locateDocuments(text: string): Position[] {
  const open: { line: number; parts: Position[] }[] = [{ line: 0, parts: [] }];
  const listener = (event: string, state: State): void => {
    if (event === "open") return void open.push({ line: state.line + 1, parts: [] });
    const { line, parts } = open.pop()!;
    const value: unknown = state.result;
    // The parser first tries each value as the key of a map, which leaves it wrapped once more.
    const isWrapper = parts.length === 1 && parts[0]!.value === value;
    open.at(-1)!.parts.push(isWrapper ? parts[0]! : { line, value, parts });
  };
  load(text, { schema: schemaOf({ hasBooleanWords: false }), listener });
  return open[0]!.parts;
}

function load(text: string, options: LoadOptions): unknown[] {
  return dependencies
    .yaml()
    .loadAll(text, null, { ...options, json: true, maxDepth } as LoadOptions);
}

function schemaOf({ hasBooleanWords }: { hasBooleanWords: boolean }): Schema {
  const yaml = dependencies.yaml();
  const { types } = yaml as unknown as {
    types: Record<"null" | "bool" | "int" | "float" | "merge", Type>;
  };
  const scalar = (tag: string, pattern: RegExp, construct: (text: string) => unknown): Type =>
    new yaml.Type(`!${tag}`, {
      kind: "scalar",
      resolve: (text: string) => pattern.test(text),
      construct,
    });
  const words = [scalar("yes", trueWords, () => true), scalar("no", falseWords, () => false)];
  const octal = scalar("octal", /^0[0-7]+$/, (text) => Number.parseInt(text, 8));
  return yaml.FAILSAFE_SCHEMA.extend({
    implicit: [
      types.null,
      types.bool,
      ...(hasBooleanWords ? words : []),
      octal,
      types.int,
      types.float,
      types.merge,
    ],
  });
}

/** As if every alias were written out. A value that contains itself has no end. */
function countValues(value: unknown, counted: Map<object, number>): number {
  if (typeof value !== "object" || value === null) return 1;
  let count = counted.get(value);
  if (count !== undefined) return count;
  counted.set(value, Infinity);
  count = 1;
  for (const part of Object.values(value)) count += countValues(part, counted);
  counted.set(value, count);
  return count;
}
