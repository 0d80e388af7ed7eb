// Objects with Go template actions in them, and their text as a Helm template.
import { randomUUID } from "node:crypto";
import { escapedForYaml } from "../base/index.ts";
import { toQuotedYaml } from "../yaml/index.ts";

/** Either known now, or a pipeline that Helm evaluates. */
export type Condition = boolean | string;

/** Random, so that no text of the user's can pass for an action. It never reaches the output. */
const mark = `m${randomUUID()}`;
const marked = (type: "line" | "value", pipeline: string): string =>
  `${mark}${type}${Buffer.from(pipeline).toString("hex")}`;

/** These pass for names, so that an operator can say what it needs under any name and in any namespace. */
export const placeholders = {
  name: "keelson-placeholder-for-the-install",
  namespace: "keelson-placeholder-for-the-namespace",
  account: "keelson-placeholder-for-the-account",
  watched: "keelson-placeholder-for-a-watched-one",
};

/** Stands for a whole value that Helm computes. */
export function computed(pipeline: string): never {
  return marked("value", pipeline) as never;
}

/** Items of a list that are there only if the condition holds. */
export function when<const T>(condition: Condition, ...items: T[]): T[] {
  if (typeof condition === "boolean") return condition ? items : [];
  return items.length === 0 ? [] : within(`if ${condition}`, items);
}

/** Items of a list, or documents, inside an action such as `range`. */
export function within<T>(action: string, items: readonly T[]): T[] {
  return [marked("line", action) as T, ...items, marked("line", "end") as T];
}

/** Fields of an object that are there only if the condition holds. */
export function fieldsWhen(condition: Condition, fields: object): object {
  if (typeof condition === "boolean") return condition ? fields : {};
  return { [marked("line", `if ${condition}`)]: 0, ...fields, [marked("line", "end")]: 0 };
}

/** The fields of a map that Helm computes, and the fixed ones, which win. */
export function fieldsFrom(pipeline: string, fixed: object = {}): Record<string, string> {
  const names = Object.keys(fixed).filter((name) => !name.startsWith(mark));
  const omitted = names.map((name) => ` ${JSON.stringify(name)}`).join("");
  return {
    [`${mark}open`]: marked("line", `range $key, $value := omit ${pipeline}${omitted}`),
    [computed("$key")]: computed("$value"),
    [`${mark}close`]: marked("line", "end"),
    ...fixed,
  };
}

/** A pipeline for the union of maps that may be absent. Of a key that several have, the first counts. */
export function unionOf(...maps: string[]): string {
  return `(merge (dict) ${maps.map((map) => `(default dict ${map})`).join(" ")})`;
}

/** The template may use the variables `$name` and `$account`, and `$watched` where a `range` sets it. */
export function toTemplate(documents: readonly unknown[]): string {
  const decoded = (hex: string): string => Buffer.from(hex, "hex").toString();
  return (
    documents
      .map((document) =>
        typeof document === "string"
          ? `${document}\n`
          : `---\n${escapedForYaml(toQuotedYaml(document))}`,
      )
      .join("")
      .replaceAll("{{", '{{ "{{" }}')
      // Helm deletes this text from its output.
      .replaceAll("<no value>", "\\u003cno value>")
      .replace(
        new RegExp(`^( *).*${mark}line(\\w+).*$`, "gm"),
        (_line, indent: string, hex: string) => `${indent}{{- ${decoded(hex)} }}`,
      )
      .replace(
        new RegExp(`"?${mark}value(\\w+)"?`, "g"),
        (_text, hex: string) => `{{ ${decoded(hex)} | toJson }}`,
      )
      .replaceAll(placeholders.name, "{{ $name }}")
      .replaceAll(placeholders.namespace, "{{ $.Release.Namespace }}")
      .replaceAll(placeholders.account, "{{ $account }}")
      .replaceAll(placeholders.watched, "{{ $watched }}")
  );
}
