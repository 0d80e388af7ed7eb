const surrogate = /[\ud800-\udfff]/;
const loneSurrogate = /\p{Surrogate}/gu;

/**
 * Valid Unicode of at most `maxBytes` in UTF-8. Longer text is cut between characters and ends
 * with the mark.
 */
export function fitBytes(text: string, maxBytes: number, mark = "..."): string {
  // No code unit takes more than three bytes.
  if (text.length * 3 <= maxBytes && !surrogate.test(text)) return text;
  // No code unit takes less than a byte, so the rest cannot matter.
  const head = text.slice(0, maxBytes + 1).replace(loneSurrogate, "\ufffd");
  if (Buffer.byteLength(head) <= maxBytes) return head;
  const room = new Uint8Array(maxBytes - Buffer.byteLength(mark));
  const { read } = new TextEncoder().encodeInto(head, room);
  return ownCopy(head.slice(0, read) + mark);
}

/** V8's slices keep the whole of the string that they were cut from alive. */
function ownCopy(text: string): string {
  return Buffer.from(text).toString();
}

/** Decodes a file as people save it: UTF-8, or UTF-16 with a byte order mark. Throws on any other. */
export function decodeText(bytes: Uint8Array): string {
  const mark = Buffer.from(bytes.subarray(0, 2)).toString("hex");
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[mark] ?? "utf-8";
  return new TextDecoder(encoding, { fatal: true }).decode(bytes);
}

/** Users' text for a message: quoted, on one line and of bounded length. */
export function quote(value: unknown): string {
  return typeof value === "string" ? JSON.stringify(fitBytes(value, 300)) : String(value);
}

/** For text inside double quotes. JSON allows these characters there as they are, and Go's YAML parser rejects or folds them. */
export function escapedForYaml(json: string): string {
  return json.replace(
    /[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g,
    (text) => `\\u${text.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
