/**
 * A code is a text's length, and then steps. Each step has the number of its own bytes, the length
 * and place of a run in the samples, and then those own bytes. Lengths take two bytes, places three.
 */
const lengthBytes = 2;
const stepBytes = 7;
export const maxTextBytes = 2 ** 16 - 1;
export const maxSampleBytes = 2 * 1024 * 1024;

/** One buffer holds a text, its code and the samples, so that a copy needs no view. */
const codeStart = maxTextBytes;
const samplesStart = codeStart + lengthBytes + maxTextBytes + stepBytes;

/** A run is found by its first bytes, from a quote on. It saves more than its step takes. */
const minRunBytes = 16;
const slotBits = 16;
const quote = 0x22;

/**
 * Writes JSON texts as what sets them apart from some samples. Samples are only ever added, so a
 * code keeps its meaning. It is a string of one byte for each character.
 */
export class Dictionary {
  #bytes = Buffer.allocUnsafeSlow(samplesStart);
  #view = new DataView(this.#bytes.buffer);
  #samplesEnd = samplesStart;
  /** By the hash of a run's first bytes, their last place in the samples. */
  readonly #places = new Int32Array(2 ** slotBits);

  get sampleBytes(): number {
    return this.#samplesEnd - samplesStart;
  }

  /** Its first `maxTextBytes` take the text that `encode` and `learn` work on. */
  get scratch(): Buffer {
    return this.#bytes;
  }

  encode(size: number): string {
    const bytes = this.#bytes;
    const view = this.#view;
    let out = codeStart + lengthBytes;
    let done = 0;
    for (let at = 0; at + minRunBytes <= size; at++) {
      if (bytes[at] !== quote) continue;
      const place = this.#places[slotOf(view, at)]!;
      const ahead = place === 0 ? 0 : this.#likenessAhead(at, place, size);
      if (ahead < minRunBytes || at + ahead < done + minRunBytes) continue;
      // The run may begin before the quote, and must not begin within the last one.
      const offset = place - at;
      const earliest = Math.max(done, samplesStart - offset);
      let start = Math.max(at, done);
      while (start > earliest && bytes[start - 1] === bytes[start - 1 + offset]) start--;
      const end = at + ahead;
      out = this.#writeStep(out, {
        from: done,
        to: start,
        place: start + offset,
        run: end - start,
      });
      done = end;
      // The run may have ended in the first bytes of a string that another sample has whole.
      for (at = end - 1; at > end - minRunBytes && bytes[at] !== quote;) at--;
      at--;
    }
    if (done < size) out = this.#writeStep(out, { from: done, to: size, place: 0, run: 0 });
    return this.#finish(size, out);
  }

  /** Adds the text to the samples, and returns its code. The caller keeps to `maxSampleBytes`. */
  learn(size: number): string {
    const place = this.#samplesEnd;
    this.#samplesEnd += size;
    if (this.#samplesEnd > this.#bytes.length) {
      const larger = Buffer.allocUnsafeSlow(samplesStart + 2 * this.sampleBytes);
      larger.set(this.#bytes);
      this.#bytes = larger;
      this.#view = new DataView(larger.buffer);
    }
    this.#bytes.copyWithin(place, 0, size);
    for (let at = place; at + minRunBytes <= this.#samplesEnd; at++) {
      if (this.#bytes[at] === quote) this.#places[slotOf(this.#view, at)] = at;
    }
    const whole = { from: 0, to: 0, place, run: size };
    return this.#finish(size, this.#writeStep(codeStart + lengthBytes, whole));
  }

  /** The text, in the scratch buffer. It is valid until the next call of any method. */
  decode(code: string): Buffer {
    const bytes = this.#bytes;
    const view = this.#view;
    const codeEnd = codeStart + bytes.write(code, codeStart, "latin1");
    let size = 0;
    for (let at = codeStart + lengthBytes; at < codeEnd;) {
      const own = view.getUint16(at);
      const run = view.getUint16(at + 2);
      const place = (view.getUint16(at + 4) << 8) | bytes[at + 6]!;
      at += stepBytes + own;
      bytes.copyWithin(size, at - own, at);
      bytes.copyWithin(size + own, place, place + run);
      size += own + run;
    }
    return bytes.subarray(0, size);
  }

  /** How many bytes of the text, from there to its end at most, are like those at the place. */
  #likenessAhead(at: number, place: number, end: number): number {
    const view = this.#view;
    const most = Math.min(end - at, this.#samplesEnd - place);
    let run = 0;
    // Eight bytes at a time. Equal numbers have equal bytes, except for the two zeros.
    for (; run + 8 <= most; run += 8) {
      const word = view.getFloat64(at + run, true);
      if (word !== view.getFloat64(place + run, true) || word === 0) break;
    }
    while (run < most && view.getUint8(at + run) === view.getUint8(place + run)) run++;
    return run;
  }

  #writeStep(
    start: number,
    step: { from: number; to: number; place: number; run: number },
  ): number {
    const bytes = this.#bytes;
    const view = this.#view;
    view.setUint16(start, step.to - step.from);
    view.setUint16(start + 2, step.run);
    view.setUint16(start + 4, step.place >> 8);
    bytes[start + 6] = step.place & 0xff;
    let out = start + stepBytes;
    for (let at = step.from; at < step.to; at++) bytes[out++] = bytes[at]!;
    return out;
  }

  #finish(size: number, codeEnd: number): string {
    this.#view.setUint16(codeStart, size);
    return this.#bytes.toString("latin1", codeStart, codeEnd);
  }
}

export function decodedSize(code: string): number {
  return (code.charCodeAt(0) << 8) | code.charCodeAt(1);
}

function slotOf(view: DataView, at: number): number {
  let hash = 0;
  for (let word = 0; word < minRunBytes; word += 4) {
    hash = Math.imul(hash ^ (hash >>> 15) ^ view.getInt32(at + word, true), 0x9e3779b1);
  }
  return hash >>> (32 - slotBits);
}
