const maxNamed = 8;

export function listed(items: readonly string[]): string {
  const more = items.length > maxNamed ? ` and ${items.length - maxNamed} more` : "";
  return `${items.slice(0, maxNamed).join(", ")}${more}`;
}

/** What went untried, and what looks odd without being wrong. */
export class Notes {
  /** Each as `Kind field`, like the next three. */
  readonly fields = new Set<string>();
  /** An edit of it has reached the operator. */
  readonly varied = new Set<string>();
  /** Another value of it has made no difference. */
  readonly inert = new Set<string>();
  readonly effective = new Set<string>();
  /** By what came of it, the fields of which an edit was not carried out. */
  readonly #unfinished = new Map<string, Set<string>>();
  readonly #others = new Map<string, string>();

  /** Of several with one topic, the first is kept. */
  add(text: string, topic: string = text): void {
    if (!this.#others.has(topic)) this.#others.set(topic, text);
  }

  addUnfinished(field: string, outcome: string): void {
    this.#unfinished.set(outcome, (this.#unfinished.get(outcome) ?? new Set<string>()).add(field));
  }

  isInert(field: string): boolean {
    return this.inert.has(field) && !this.effective.has(field);
  }

  list({ hasEdited }: { hasEdited: boolean }): string[] {
    const isWithin = (inner: string, outer: string): boolean => `${inner}.`.startsWith(`${outer}.`);
    const unvaried = [...this.fields].filter(
      (field) => ![...this.varied].some((each) => isWithin(each, field)),
    );
    const inert = [...this.inert].filter(
      (field) => ![...this.effective].some((each) => isWithin(each, field)),
    );
    const kinds = new Set([...this.fields, ...this.varied].map((field) => field.split(" ")[0]));
    const named = (fields: readonly string[]): string =>
      listed(fields.map((field) => (kinds.size > 1 ? field : field.replace(/^\S+ /, ""))));
    const ofFields = [
      inert.length > 0 &&
        `A change of ${named(inert)} altered nothing that the checker sees. That is a bug, unless it matters only later or together with another change`,
      unvaried.length > 0 &&
        `${unvaried.length} of ${this.fields.size} fields never varied: ${named(unvaried)}`,
      ...[...this.#unfinished].map(
        ([outcome, fields]) => `After an edit of ${named([...fields])}, ${outcome}`,
      ),
    ].filter((text) => text !== false);
    return [...(hasEdited ? ofFields : []), ...this.#others.values()].map((text) => `${text}.`);
  }
}
