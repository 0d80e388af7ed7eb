import type { Document, LineCounter, Node } from "yaml";
import { decodeText, isRecord } from "../base/index.ts";
import { loadYaml } from "./to-yaml.ts";

type Path = readonly (string | number)[];

interface Origin {
  readonly file: string;
  readonly document: Document;
  readonly lines: LineCounter;
}

export const maxFileBytes = 16 * 1024 * 1024;

/**
 * Reads the documents of a YAML or JSON file, leaving out empty ones. No error quotes the file's
 * content, which may hold credentials.
 */
export function parseYamlFile(bytes: Uint8Array, file: string): Field[] {
  if (bytes.length > maxFileBytes) throw new Error(`${file} is over the limit of 16 MiB`);
  const yaml = loadYaml();
  const lines = new yaml.LineCounter();
  const text = decodeText(bytes).replace(/\r\n?/g, "\n");
  const options = { lineCounter: lines, prettyErrors: false, merge: true };
  return yaml.parseAllDocuments(text, options).flatMap((document) => {
    const [error] = document.errors;
    if (error !== undefined) {
      const { line } = lines.linePos(error.pos[0]);
      const problem =
        pastingMistake(text.split("\n")[line - 1] ?? "") ??
        error.code.toLowerCase().replaceAll("_", " ");
      throw new Error(`${file}:${line}: this is not valid YAML or JSON (${problem})`);
    }
    const value = valueOf(document, file);
    return value === null ? [] : [new Field(value, { file, document, lines, path: [] })];
  });
}

/** Names what copying from a web page leaves behind, since the parser's own error would not. */
function pastingMistake(line: string): string | undefined {
  if (line.startsWith("```")) return "remove the Markdown fence";
  return line.includes("\u00a0") ? "replace the non-breaking space" : undefined;
}

function valueOf(document: Document, file: string): unknown {
  try {
    return document.toJS();
  } catch {
    throw new Error(`${file}: a YAML alias (*name) has no anchor, or expands too far`);
  }
}

/** A value in a file. Reading it as the wrong type fails with the file, the line and the field. */
export class Field {
  readonly value: unknown;
  readonly #origin: Origin & { readonly path: Path };

  constructor(value: unknown, origin: Origin & { readonly path: Path }) {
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
    return this.fail(typeof this.value === "object" ? "must be text" : "must be text: quote it");
  }

  requiredText(): string {
    return this.text() ?? this.fail("is required");
  }

  texts(): string[] {
    return this.items().map((item) => item.text() ?? "");
  }

  /** Also takes YAML 1.1's words, as Kubernetes' own tools do. */
  flag(): boolean | undefined {
    const { value } = this;
    if (value === undefined || typeof value === "boolean") return value;
    if (typeof value === "string" && /^(y|yes|on)$/i.test(value)) return true;
    if (typeof value === "string" && /^(n|no|off)$/i.test(value)) return false;
    return this.fail("must be true or false, without quotes");
  }

  fail(problem: string): never {
    const { file, path } = this.#origin;
    const name = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`)).join("");
    throw new Error(`${file}:${this.#line()}: ${name.replace(/^\./, "") || "the file"} ${problem}`);
  }

  #members(): Record<string, unknown> {
    if (this.value === undefined) return {};
    return isRecord(this.value) ? this.value : this.fail("must be a map of fields");
  }

  #child(step: string | number, value: unknown): Field {
    return new Field(value, { ...this.#origin, path: [...this.#origin.path, step] });
  }

  /** An absent field is placed at its nearest parent. */
  #line(): number {
    const { document, lines, path } = this.#origin;
    for (let depth = path.length; depth >= 0; depth--) {
      const node = document.getIn(path.slice(0, depth), true) as Node | undefined;
      if (node?.range) return lines.linePos(node.range[0]).line;
    }
    return 1;
  }
}
