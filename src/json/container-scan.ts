/** The API server's own limit on the nesting of an object. */
export const maxDepth = 10_000;
export const unfinished = -1;
export const tooDeep = -2;

const quote = 0x22;
const backslash = 0x5c;

/** The bits of what a pair of bytes does. */
const depthChangePlusTwo = 0b111;
/** Also the distance from a pair's effect outside a string to its effect inside one. */
const entersOrLeavesString = 8;
/** How far below its start the depth gets on the way. */
const dipShift = 4;
const hasEscape = 0x80;

/**
 * For each pair of bytes, its effect outside a string and then inside one. With that the loop has
 * no branch that depends on the text, and takes half the time of one that looks at each byte.
 */
const effects = tableOfPairs();

/** From the opening bracket of an object or array to just after its end, or `unfinished` or `tooDeep`. */
export function endOfContainer(bytes: DataView, start: number): number {
  const { byteLength: length } = bytes;
  // V8 would load these anew in each turn of the loop.
  const table = effects;
  const lastPair = length - 3;
  const safeDepth = maxDepth - 2;
  let depth = 0;
  let inString = 0;
  for (let at = start; at < length; at++) {
    for (; depth <= safeDepth && at <= lastPair; at += 2) {
      const effect = table[bytes.getUint16(at, true)]! >> inString;
      if ((effect & hasEscape) !== 0 || depth <= ((effect >> dipShift) & 0b11)) break;
      depth += (effect & depthChangePlusTwo) - 2;
      inString ^= effect & entersOrLeavesString;
    }
    // An escape, the end or the limit is near.
    const byte = bytes.getUint8(at);
    if (byte === backslash) at++;
    else if (byte === quote) inString ^= entersOrLeavesString;
    else if (inString === 0) {
      depth += depthChangeOf(byte);
      if (depth === 0) return at + 1;
      if (depth > maxDepth) return tooDeep;
    }
  }
  return unfinished;
}

/** Where an object or array lies. */
export interface Extent {
  readonly start: number;
  readonly end: number;
}

/**
 * Whether the bytes from `start` on have their quotes, escapes and brackets just where an earlier
 * container has, and so end as it does. Neighbours in a list mostly differ only in names and times,
 * and comparing is several times faster than scanning.
 */
export function isShapedLike(bytes: DataView, start: number, earlier: Extent): boolean {
  const distance = start - earlier.start;
  const end = earlier.end + distance;
  if (end > bytes.byteLength) return false;
  for (let at = start; at < end;) {
    while (at + 8 <= end && bytes.getFloat64(at, true) === bytes.getFloat64(at - distance, true)) {
      at += 8;
    }
    for (const stop = Math.min(at + 8, end); at < stop; at++) {
      const ours = bytes.getUint8(at);
      const theirs = bytes.getUint8(at - distance);
      if (ours !== theirs && (isSpecial(ours) || isSpecial(theirs))) return false;
    }
  }
  return true;
}

function isSpecial(byte: number): boolean {
  return byte === quote || byte === backslash || depthChangeOf(byte) !== 0;
}

/** Setting the bit 0x20 makes "[" a "{", and "]" a "}". */
function depthChangeOf(byte: number): number {
  return Number((byte | 0x20) === 0x7b) - Number((byte | 0x20) === 0x7d);
}

function effectOf(pair: readonly number[], startsInString: boolean): number {
  if (pair.includes(backslash)) return hasEscape;
  let isInString = startsInString;
  let [depth, dip] = [0, 0];
  for (const byte of pair) {
    if (byte === quote) isInString = !isInString;
    else if (!isInString) depth += depthChangeOf(byte);
    dip = Math.max(dip, -depth);
  }
  const crossing = isInString === startsInString ? 0 : entersOrLeavesString;
  return (depth + 2) | crossing | (dip << dipShift);
}

function tableOfPairs(): Uint16Array {
  const special = Buffer.from('"\\{}[]');
  const both = (pair: number[]): number =>
    effectOf(pair, false) | (effectOf(pair, true) << entersOrLeavesString);
  // All other bytes are alike, so 0 stands for them.
  const rowEndingIn = (second: number): Uint16Array => {
    const row = new Uint16Array(256).fill(both([0, second]));
    for (const first of special) row[first] = both([first, second]);
    return row;
  };
  const table = new Uint16Array(256 * 256);
  const plain = rowEndingIn(0);
  for (let second = 0; second < 256; second++) {
    table.set(special.includes(second) ? rowEndingIn(second) : plain, second * 256);
  }
  return table;
}
