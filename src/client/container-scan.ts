import { binary } from "./container-scan.generated.ts";

/** What `container-scan.wat` exports. */
interface Exports {
  readonly memory: { readonly buffer: ArrayBuffer };
  readonly scan: (at: number, end: number, resumes: number, maxDepth: number) => number;
}

interface Machine {
  readonly scan: Exports["scan"];
  readonly window: Uint8Array;
  loads: number;
}

// TypeScript declares this only among the browser's types.
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object) => { exports: Exports };
};

/** The API server's own limit on the nesting of an object. */
export const maxDepth = 10_000;
export const unfinished = -1;
export const tooDeep = -2;
export const windowBytes = 128 * 1024;

/**
 * One for the process, since each instance reserves gigabytes of address space. `loads` counts how
 * often its window was filled, which tells a scan whether its own bytes are still there.
 */
let machine: Machine | "unavailable" | undefined;

/** There is none under `--jitless`, a limit on address space, or a CPU without SIMD. */
function startMachine(): Machine | "unavailable" {
  try {
    const { exports } = new WebAssembly.Instance(
      new WebAssembly.Module(Buffer.from(binary, "base64")),
    );
    return { scan: exports.scan, window: new Uint8Array(exports.memory.buffer), loads: 0 };
  } catch {
    return "unavailable";
  }
}

/** Finds the ends of JSON objects and arrays, in bytes that do not change while it is in use. */
export class ContainerScan {
  readonly #bytes: Uint8Array;
  /** The part of the bytes that the window got at that load. */
  #load = -1;
  #from = 0;
  #to = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  /** From an opening bracket to just after its closing one, or `unfinished` or `tooDeep`. */
  endOf(start: number): number {
    const bytes = this.#bytes;
    machine ??= startMachine();
    if (machine === "unavailable") return endByteByByte(bytes, start);
    for (let at = start; at < bytes.length; at = this.#to) {
      if (this.#load !== machine.loads || at < this.#from || at >= this.#to) {
        this.#load = ++machine.loads;
        this.#from = at;
        this.#to = Math.min(bytes.length, at + windowBytes);
        machine.window.set(bytes.subarray(at, this.#to));
      }
      const end = machine.scan(at - this.#from, this.#to - this.#from, at - start, maxDepth);
      if (end !== unfinished) return end === tooDeep ? end : this.#from + end;
    }
    return unfinished;
  }
}

/** The same answer without WebAssembly, several times more slowly. */
export function endByteByByte(bytes: Uint8Array, start: number): number {
  let depth = 0;
  let isInString = false;
  for (let index = start; index < bytes.length; index++) {
    const character = String.fromCharCode(bytes[index]!);
    if (character === "\\") index++;
    else if (character === '"') isInString = !isInString;
    else if (isInString) continue;
    else if ((character === "{" || character === "[") && ++depth > maxDepth) return tooDeep;
    else if ((character === "}" || character === "]") && --depth === 0) return index + 1;
  }
  return unfinished;
}
