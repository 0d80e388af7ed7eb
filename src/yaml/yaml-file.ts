import { decodeText, formatTreePath, isRecord, messageOf, type TreePath } from "../base/index.ts";
import { isBooleanWord, locateDocuments, parseDocuments, type Position } from "./parse.ts";

interface Origin {
  readonly file: string;
  /** Only a mistake or a word such as `yes` needs this, so it is worked out then. */
  readonly locate: () => Position | undefined;
}

export const maxFileBytes = 16 * 1024 * 1024;

/**
 * Reads the documents of a YAML or JSON file, leaving out empty ones. No error quotes the file's
 * content, which may hold credentials.
 */
export function parseYamlFile(bytes: Uint8Array, file: string, dialect?: Dialect): Field[] {
  if (bytes.length > maxFileBytes) throw new Error(`${file} is over the limit of 16 MiB`);
  const text = decodeFile(bytes, file).replace(/\r\n?/g, "\n");
  let positions: Position[] | undefined;
  return documentsOf(text, { file, dialect }).flatMap((value, index) => {
    const locate = (): Position | undefined => (positions ??= locateDocuments(text))[index];
    return value === null || value === undefined
      ? []
      : [new Field(value, { file, locate, path: [] })];
  });
}

type Dialect = Parameters<typeof parseDocuments>[1];

function decodeFile(bytes: Uint8Array, file: string): string {
  try {
    return decodeText(bytes);
  } catch {
    throw new Error(`${file} is not in UTF-8, and may be in Windows-1252. Save it as UTF-8`);
  }
}

function documentsOf(
  text: string,
  { file, dialect }: { file: string; dialect: Dialect },
): unknown[] {
  try {
    return parseDocuments(text, dialect);
  } catch (error) {
    const { mark, reason = messageOf(error) } = error as {
      mark?: { line: number };
      reason?: string;
    };
    const upToThere = text.split("\n", (mark?.line ?? 0) + 1);
    // The parser quotes names, and a token that starts with `*` or `!` is taken for one.
    const problem =
      pastingMistake(upToThere.slice(-2)) ??
      reason.replace(/ ?(".*"|!<.*|(?<=characters):.*)/s, "");
    // oxlint-disable-next-line preserve-caught-error -- The cause quotes the file.
    throw new Error(
      `${file}${mark ? `:${mark.line + 1}` : ""}: this is not valid YAML or JSON (${problem})`,
    );
  }
}

/** Names what copying from a web page leaves behind, since the parser's own error would not. */
function pastingMistake(lastLines: readonly string[]): string | undefined {
  if (lastLines.some((line) => line.startsWith("```"))) return "remove the Markdown fence";
  return lastLines.join("").includes("\u00a0")
    ? "replace the non-breaking space on this line or the one before"
    : undefined;
}

/** A value in a file. Reading it as the wrong type fails with the file, the line and the field. */
export class Field {
  readonly value: unknown;
  readonly #origin: Origin & { readonly path: TreePath };

  constructor(value: unknown, origin: Origin & { readonly path: TreePath }) {
    this.value = value ?? undefined;
    this.#origin = origin;
  }

  get file(): string {
    return this.#origin.file;
  }

  get isSet(): boolean {
    return this.value !== undefined;
  }

  get(name: string): Field {
    const members = this.#members();
    return this.#child(name, Object.hasOwn(members, name) ? members[name] : undefined);
  }

  names(): string[] {
    return Object.keys(this.#members());
  }

  /** Fails on any field but the known ones. */
  allowOnly(known: readonly string[]): this {
    const unknown = this.names().find((name) => !known.includes(name));
    if (unknown === undefined) return this;
    return this.get(unknown).fail(`is not a known field. Known here: ${known.join(", ")}`);
  }

  items(): Field[] {
    if (this.value === undefined) return [];
    if (!Array.isArray(this.value)) this.fail("must be a list");
    return this.value.map((item: unknown, index) => this.#child(index, item));
  }

  /** The text, or `undefined` if it is absent or empty. */
  text(): string | undefined {
    if (this.value === undefined || this.value === "") return undefined;
    if (typeof this.value === "string") return this.value;
    // Where text belongs, `no` is a name.
    const typed = typeof this.value === "boolean" && this.#position()?.value;
    if (isBooleanWord(typed)) return typed;
    return this.fail(typeof this.value === "object" ? "must be text" : "must be text: quote it");
  }

  requiredText(): string {
    return this.text() ?? this.fail("is required");
  }

  texts(): string[] {
    return this.items().map((item) => item.text() ?? "");
  }

  /** YAML 1.1's words count in quotes too. */
  flag(): boolean | undefined {
    const { value } = this;
    if (value === undefined || typeof value === "boolean") return value;
    if (typeof value === "string" && /^(y|yes|on)$/i.test(value)) return true;
    if (typeof value === "string" && /^(n|no|off)$/i.test(value)) return false;
    return this.fail("must be true or false, without quotes");
  }

  /** The file, the line and the field. */
  get place(): string {
    const { file, path } = this.#origin;
    return `${file}:${this.#position()?.line ?? 1}: ${formatTreePath(path) || "the file"}`;
  }

  fail(problem: string): never {
    throw new Error(`${this.place} ${problem}`);
  }

  #members(): Record<string, unknown> {
    if (this.value === undefined) return {};
    return isRecord(this.value) ? this.value : this.fail("must be a map of fields");
  }

  #child(step: string | number, value: unknown): Field {
    return new Field(value, { ...this.#origin, path: [...this.#origin.path, step] });
  }

  /** An absent field is placed at its nearest parent. */
  #position(): Position | undefined {
    let position = this.#origin.locate();
    for (const step of this.#origin.path) {
      const parts = position?.parts ?? [];
      const at =
        typeof step === "number"
          ? step
          : parts.findLastIndex(({ value }, index) => index % 2 === 0 && String(value) === step);
      const part = parts[at];
      if (part === undefined) break;
      position = typeof step === "number" ? part : { ...(parts[at + 1] ?? part), line: part.line };
    }
    return position;
  }
}
