import { valuesAt } from "./field-path.ts";
import { maxSelectorLength } from "./label-selector.ts";

/** `{ "spec.nodeName": "node-1" }`, or kubectl's text `"status.phase!=Running"`. */
export type FieldSelector = string | Readonly<Record<string, string>>;

export interface FieldRequirement {
  readonly field: string;
  readonly isEqual: boolean;
  readonly value: string;
}

/** Checks a selector and brings it to one form. Which fields exist, only the server knows. */
export function parseFieldSelector(selector: FieldSelector | undefined): FieldRequirement[] {
  if (selector === undefined) return [];
  const requirements =
    typeof selector === "string"
      ? splitTerms(selector).map(fromTerm)
      : Object.entries(selector).map(([field, value]) => ({ field, isEqual: true, value }));
  const length = requirements.reduce(
    (sum, { field, value }) => sum + `${field}=${value}`.length,
    0,
  );
  if (length > maxSelectorLength) throw new TypeError("A selector is limited to 64 KiB");
  return requirements.map(checkRequirement).toSorted((a, b) => (a.field < b.field ? -1 : 1));
}

function checkRequirement(requirement: FieldRequirement): FieldRequirement {
  const { field, value } = requirement;
  if (!/^[\w./-]+$/.test(field)) {
    throw new TypeError(
      `The field selector names ${JSON.stringify(field)}. A field is a path like status.phase`,
    );
  }
  if (typeof value !== "string" || /\p{Surrogate}/u.test(value)) {
    throw new TypeError(`The value for ${field} in the field selector must be text`);
  }
  return requirement;
}

function splitTerms(text: string): string[] {
  if (text.length > maxSelectorLength) throw new TypeError("A selector is limited to 64 KiB");
  return text.match(/(?:\\.?|[^\\,])+/gs) ?? [];
}

function fromTerm(term: string): FieldRequirement {
  const [, field, operator, value] = /^([^=!]*)(!=|==?)((?:\\[\\,=]|[^\\=])*)$/s.exec(term) ?? [];
  if (field === undefined || value === undefined) {
    throw new TypeError(
      `The field selector has a term that is not valid: ${JSON.stringify(term.slice(0, 300))}. ` +
        'Terms look like "field=value" or "field!=value", with "\\" before any "\\", "," or "="',
    );
  }
  return { field, isEqual: operator !== "!=", value: value.replace(/\\(.)/g, "$1") };
}

export function formatFieldSelector(requirements: readonly FieldRequirement[]): string {
  return requirements
    .map(({ field, isEqual, value }) => {
      return `${field}${isEqual ? "=" : "!="}${value.replace(/[\\,=]/g, "\\$&")}`;
    })
    .join(",");
}

export function matchesFields(
  requirements: readonly FieldRequirement[],
  object: { readonly kind: string },
): boolean {
  return requirements.every(
    ({ field, isEqual, value }) => valuesAt(object, field.split(".")).includes(value) === isEqual,
  );
}
