import { checkLabelValue, checkQualifiedName } from "./names.ts";

/** Labels, by their keys. */
export type Labels = Readonly<Record<string, string>>;

/** The structured form, as in a Deployment's `spec.selector`. */
export interface StructuredSelector {
  readonly matchLabels?: Labels | undefined;
  readonly matchExpressions?:
    | readonly {
        readonly key: string;
        /** `In`, `NotIn`, `Exists` or `DoesNotExist`. */
        readonly operator: string;
        readonly values?: readonly string[] | undefined;
      }[]
    | undefined;
}

/** `{ app: "web" }`, kubectl's text `"app=web,tier in (a,b)"`, or the structured form. */
export type LabelSelector = string | Labels | StructuredSelector;

export interface LabelRequirement {
  readonly key: string;
  readonly operator: "In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt";
  readonly values: readonly string[];
}

export const maxSelectorLength = 64 * 1024;

/** Checks a selector and brings it to one form, in which equal selectors have equal text. */
export function parseLabelSelector(selector: LabelSelector | undefined): LabelRequirement[] {
  if (selector === undefined) return [];
  const requirements = typeof selector === "string" ? fromText(selector) : fromObject(selector);
  const length = requirements.reduce(
    (sum, { key, values }) => sum + `${key}=${values.join()}`.length,
    0,
  );
  if (length > maxSelectorLength) throw new TypeError("A selector is limited to 64 KiB");
  return requirements
    .map(({ key, operator, values }) => ({
      key: checkQualifiedName(key, "A label key in the selector"),
      operator,
      values: [...new Set(values)]
        .map((value) => checkLabelValue(value, `The value of the label ${key} in the selector`))
        .toSorted(),
    }))
    .toSorted((a, b) => (formatRequirement(a) < formatRequirement(b) ? -1 : 1));
}

function fromObject(selector: Labels | StructuredSelector): LabelRequirement[] {
  if (typeof selector !== "object" || selector === null || Array.isArray(selector)) {
    throw new TypeError('A label selector is text or an object, such as { app: "web" }');
  }
  const isStructured = (name: string, value: unknown): boolean =>
    (name === "matchLabels" || name === "matchExpressions") && typeof value !== "string";
  const plain = Object.entries(selector).filter(([name, value]) => !isStructured(name, value));
  const { matchLabels, matchExpressions }: StructuredSelector = Object.fromEntries(
    Object.entries(selector).filter(([name, value]) => isStructured(name, value)),
  );
  return [
    ...[...plain, ...Object.entries(matchLabels ?? {})].map(([key, value]): LabelRequirement => ({
      key,
      operator: "In",
      values: [value as string],
    })),
    ...(matchExpressions ?? []).map(({ key, operator, values = [] }): LabelRequirement => {
      const needsValues = operator === "In" || operator === "NotIn";
      if (needsValues && Array.isArray(values) && values.length > 0) {
        return { key, operator, values };
      }
      if ((operator === "Exists" || operator === "DoesNotExist") && values.length === 0) {
        return { key, operator, values };
      }
      throw new TypeError(
        `The selector's expression for ${JSON.stringify(key)} is not valid. ` +
          "Use In or NotIn with values, or Exists or DoesNotExist without",
      );
    }),
  ];
}

function fromText(text: string): LabelRequirement[] {
  if (text.length > maxSelectorLength) throw new TypeError("A selector is limited to 64 KiB");
  if (text.trim() === "") return [];
  const terms = [""];
  let isInList = false;
  for (const character of text.replace(/\s+/g, " ")) {
    if (character === "(" || character === ")") isInList = character === "(";
    if (character === "," && !isInList) terms.push("");
    else terms[terms.length - 1] += character;
  }
  return terms.map((term) => fromTerm(term.trim()));
}

function fromTerm(term: string): LabelRequirement {
  const [, not, key = "", rest = ""] = /^(! ?)?([^ =!<>(),]*) ?(.*)$/.exec(term) ?? [];
  if (key !== "" && rest === "") {
    return { key, operator: not ? "DoesNotExist" : "Exists", values: [] };
  }
  if (key !== "" && !not) {
    const [, equality, value = ""] = /^(==?|!=) ?(.*)$/.exec(rest) ?? [];
    if (equality) return { key, operator: equality === "!=" ? "NotIn" : "In", values: [value] };

    const [, sign, limit = ""] = /^([<>]) ?(\d{1,18})$/.exec(rest) ?? [];
    if (sign) return { key, operator: sign === ">" ? "Gt" : "Lt", values: [limit] };

    const [, word, list = ""] = /^(in|notin) ?\(([^()]*)\)$/.exec(rest) ?? [];
    const values = list.split(",").map((item) => item.trim());
    if (word) return { key, operator: word === "in" ? "In" : "NotIn", values };
  }
  throw new TypeError(
    `The label selector has a term that is not valid: ${JSON.stringify(term.slice(0, 300))}. ` +
      'Terms look like "k=v", "k!=v", "k in (a,b)", "k notin (a)", "k" or "!k"',
  );
}

export function formatLabelSelector(requirements: readonly LabelRequirement[]): string {
  return requirements.map(formatRequirement).join(",");
}

function formatRequirement({ key, operator, values }: LabelRequirement): string {
  const list = values.join(",");
  switch (operator) {
    case "In":
      return values.length === 1 ? `${key}=${list}` : `${key} in (${list})`;
    case "NotIn":
      return values.length === 1 ? `${key}!=${list}` : `${key} notin (${list})`;
    case "Exists":
      return key;
    case "DoesNotExist":
      return `!${key}`;
    case "Gt":
      return `${key}>${list}`;
    case "Lt":
      return `${key}<${list}`;
  }
}

/** A label's value. A key such as `constructor` must not find what every object inherits. */
export function labelOf(labels: Labels | undefined, key: string): string | undefined {
  return labels !== undefined && Object.hasOwn(labels, key) ? labels[key] : undefined;
}

export function matchesLabels(
  requirements: readonly LabelRequirement[],
  labels: Labels | undefined,
): boolean {
  return requirements.every(({ key, operator, values }) => {
    const value = labelOf(labels, key);
    if (value === undefined) return operator === "NotIn" || operator === "DoesNotExist";
    if (operator === "In" || operator === "NotIn") {
      return values.includes(value) === (operator === "In");
    }
    if (operator === "Exists" || operator === "DoesNotExist") return operator === "Exists";
    if (!/^\d{1,18}$/.test(value)) return false;
    const difference = BigInt(value) - BigInt(values[0] ?? 0);
    return operator === "Gt" ? difference > 0n : difference < 0n;
  });
}
