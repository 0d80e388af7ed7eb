import { isRecord, quote } from "../base/index.ts";

/** A field that must have a value. Where the path leads through a list, any item may have it. */
export interface FieldMatch {
  /** As it was written. */
  readonly path: string;
  readonly steps: readonly string[];
  readonly value: string;
}

const step = /(?:^|\.)([^.[\]'"\s]+)|\['([^']+)'\]|\["([^"]+)"\]/gy;

export function parseFieldMatches(
  fields: Readonly<Record<string, string>> | undefined,
): FieldMatch[] {
  if (fields === undefined) return [];
  if (!isRecord(fields))
    throw new TypeError('fields must be an object, such as { "spec.plan": "gold" }');
  return Object.entries(fields).map(([path, value]) => {
    if (typeof value !== "string")
      throw new TypeError(`The value for ${quote(path)} in fields must be text`);
    return { path, steps: parseFieldPath(path), value };
  });
}

export function parseFieldPath(path: string): string[] {
  const found = path.length > 1_024 ? [] : [...path.matchAll(step)];
  if (path === "" || found.map(([whole]) => whole).join("") !== path) {
    throw new TypeError(
      `${quote(path)} is not a path like spec.plan or metadata.annotations['example.com/x']`,
    );
  }
  return found.map(([, plain, single, double]) => (plain ?? single ?? double)!);
}

/** Selectable fields of built-in kinds that are not at the path which their name suggests. */
const actualPaths: Readonly<Record<string, readonly string[]>> = {
  "Event:source": ["source", "component"],
  "Job:status.successful": ["status", "succeeded"],
};

/** Built-in kinds leave a zero value out of their JSON, and still select on it. */
const zeroValues: Readonly<Record<string, string>> = {
  "Job:status.successful": "0",
  "Node:spec.unschedulable": "false",
  "Pod:spec.hostNetwork": "false",
  "ReplicaSet:status.replicas": "0",
  "ReplicationController:status.replicas": "0",
};

/**
 * The distinct strings, numbers and booleans at the path, as text. As in the API server's field
 * selectors, an absent field has its zero value. An absent label or annotation has no value.
 */
export function valuesAt(object: unknown, steps: readonly string[]): string[] {
  const id = `${String(valueAtPath(object, ["kind"]))}:${steps.join(".")}`;
  let values = [object];
  for (const name of actualPaths[id] ?? steps) {
    values = values.flatMap((value) =>
      isRecord(value) && Object.hasOwn(value, name) ? (value[name] ?? []) : [],
    );
  }
  const isKeyOfMap = ["labels", "annotations"].includes(steps.at(-2) ?? "");
  if (values.length === 0 && !isKeyOfMap) return [zeroValues[id] ?? ""];
  return [...new Set(values.filter((value) => typeof value !== "object").map(String))];
}

export function hasFieldValues(object: unknown, fields: readonly FieldMatch[]): boolean {
  return fields.every(({ steps, value }) => valuesAt(object, steps).includes(value));
}

/** For a path through objects only. */
export function valueAtPath(object: unknown, steps: readonly string[]): unknown {
  return steps.reduce((value, name) => (isRecord(value) ? value[name] : undefined), object);
}

/** A copy that has the value at the path. */
export function withValueAt<T extends object>(
  object: T,
  steps: readonly string[],
  value: unknown,
): T {
  const [name = "", ...rest] = steps;
  const member = valueAtPath(object, [name]);
  const inner =
    rest.length === 0 ? value : withValueAt(isRecord(member) ? member : {}, rest, value);
  return { ...object, [name]: inner };
}
