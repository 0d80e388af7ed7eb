import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { loadJq, type JqResult } from "jq-wasm";

type Imports = Record<string, Record<string, unknown>>;
type Instance = { readonly exports: Record<string, unknown> };

// TypeScript declares this only among the browser's types.
declare const WebAssembly: {
  Memory: new () => { readonly buffer: ArrayBuffer };
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object, imports: Imports) => Instance;
};

export type RunJq = (input: Uint8Array, call: { program: string; flags: string[] }) => JqResult;

/**
 * jq, with a way of its own to read the input: the library's hands over each byte in a call, which
 * takes an eighth of jq's time. The library's version is pinned, since this knows one name in it.
 */
export async function loadEngine(): Promise<RunJq> {
  const binary = await readFile(createRequire(import.meta.url).resolve("jq-wasm/jq.wasm"));
  let memory: InstanceType<typeof WebAssembly.Memory>;
  let unread: Uint8Array = new Uint8Array();

  /** WASI's `fd_read`. jq has no files but its input. */
  function read(_file: number, vectors: number, count: number, sizeAt: number): number {
    const view = new DataView(memory.buffer);
    const before = unread.length;
    for (let vector = vectors; vector < vectors + 8 * count; vector += 8) {
      const piece = unread.subarray(0, view.getUint32(vector + 4, true));
      new Uint8Array(memory.buffer).set(piece, view.getUint32(vector, true));
      unread = unread.subarray(piece.length);
    }
    view.setUint32(sizeAt, before - unread.length, true);
    return 0;
  }

  const jq = await loadJq({
    instantiateWasm(imports: Imports, onSuccess: (instance: Instance, module: object) => void) {
      replaceImport(imports, { name: "_fd_read", by: read });
      const module = new WebAssembly.Module(binary);
      const instance = new WebAssembly.Instance(module, imports);
      memory = Object.values(instance.exports).find((each) => each instanceof WebAssembly.Memory)!;
      onSuccess(instance, module);
    },
  });
  return (input, { program, flags }) => {
    unread = input;
    return jq.raw("", program, flags);
  };
}

/** The keys are minified, so it goes by the function's own name. */
function replaceImport(imports: Imports, { name, by }: { name: string; by: unknown }): void {
  for (const functions of Object.values(imports)) {
    const key = Object.keys(functions).find(
      (each) => (functions[each] as () => void).name === name,
    );
    if (key !== undefined) return void (functions[key] = by);
  }
  throw new Error("jq-wasm is not of the version that keelson depends on. Remove the override");
}
