/** The API server's own limit on the nesting of an object. */
export const maxDepth = 10_000;
export const unfinished = -1;
export const tooDeep = -2;

// Each scanning module names these itself, since an imported constant is slower in a hot loop.
const quote = 0x22;
const backslash = 0x5c;
const openBrace = 0x7b;
const closeBrace = 0x7d;
const openBracket = 0x5b;
const closeBracket = 0x5d;

/** From the opening bracket of an object or array to just after its end, or `unfinished` or `tooDeep`. */
export function endOfContainer(bytes: Buffer, start: number): number {
  const { length } = bytes;
  let depth = 0;
  for (let at = start; at < length; at++) {
    const byte = bytes[at];
    if (byte === quote) {
      for (at++; at < length && bytes[at] !== quote; at++) if (bytes[at] === backslash) at++;
    } else if (byte === openBrace || byte === openBracket) {
      if (++depth > maxDepth) return tooDeep;
    } else if ((byte === closeBrace || byte === closeBracket) && --depth === 0) return at + 1;
  }
  return unfinished;
}
