import { isAbsolute, join, relative } from "node:path";
import { fileURLToPath } from "node:url";

const frame = /^\s+at (?:.*? \(|async )?(.+?):(\d+):\d+\)?$/gm;

/** The innermost place in the user's own code that an error has passed, as `operator.ts:12`. */
export function whereThrown(error: unknown): string | undefined {
  // The error of a run with external children is plain data.
  const { stack } = (error ?? {}) as { stack?: unknown };
  if (typeof stack !== "string") return undefined;
  // This module is in src/diagnostics, or in a bundle in dist/chunks.
  const root = fileURLToPath(import.meta.url).replace(/(src.diagnostics|dist.chunks).[^/\\]+$/, "");
  const ours = ["src", "dist"].map((folder) => join(root, folder, "/"));
  for (const [, location = "", line] of stack.matchAll(frame)) {
    const file = location.startsWith("file:") ? fileURLToPath(location) : location;
    const isOthers = /node_modules/.test(file) || ours.some((folder) => file.startsWith(folder));
    if (isAbsolute(file) && !isOthers) return `${relative(process.cwd(), file)}:${line}`;
  }
  return undefined;
}
