import { writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Metafile } from "esbuild";
import { packageFile } from "../package-file.ts";

/** Such code finds files from where it lies, so it must be loaded from there. */
const needsItsPlace =
  /\bimport_meta\d*\b|chunks\/any\.js|\b__(dir|file)name\b|\brequire\.resolve\b|(?<![\w.`])require\((?!")/;

/** The user's own files and the packages that they import, other than Keelson. */
function filesFrom(entry: string, { inputs }: Metafile): Set<string> {
  const files = new Set([entry]);
  for (const file of files) {
    for (const { path, original = "", external } of inputs[file]?.imports ?? [])
      if (!external && path in inputs && !/^keelson(\/|$)/.test(original)) files.add(path);
  }
  return files;
}

/**
 * Bundles an operator into the folder, and gives the bundle's path. A check starts the operator hundreds
 * of times, and to load and compile its modules takes three times as long as all the rest of such a life.
 * Gives nothing for code that would not work as one script, which is then loaded as `keelson run` does.
 */
export async function bundleForCheck(file: string, folder: string): Promise<string | undefined> {
  const { build } = await import("esbuild");
  const server = fileURLToPath(packageFile("dist/cli/check/serve.js"));
  const outfile = join(folder, "operator.cjs");
  const contents = `export { serve } from ${JSON.stringify(server)};
export const load = () => import(${JSON.stringify(resolve(file))});`;
  const result = await build({
    stdin: { contents, resolveDir: "." },
    outfile,
    bundle: true,
    platform: "node",
    format: "cjs",
    target: `node${process.versions.node}`,
    supported: { "dynamic-import": false },
    // What Keelson loads on first use stays where it is.
    external: ["#dependencies"],
    define: { "import.meta.url": JSON.stringify(packageFile("dist/chunks/any.js")) },
    keepNames: true,
    sourcemap: "external",
    sourcesContent: false,
    metafile: true,
    write: false,
    logLevel: "silent",
  }).catch(() => undefined);
  if (result === undefined) return undefined;

  const { imports } = result.metafile.inputs["<stdin>"]!;
  const entry = imports.find(({ kind }) => kind === "dynamic-import")!.path;
  const own = filesFrom(entry, result.metafile);
  // The code of each file follows a comment with its path, and has lost its own comments.
  const parts = result.outputFiles.find(({ path }) => path === outfile)!.text.split(/^\/\/ /m);
  if (parts.some((part) => own.has(part.split("\n", 1)[0]!) && needsItsPlace.test(part)))
    return undefined;
  await Promise.all(result.outputFiles.map(({ path, contents: bytes }) => writeFile(path, bytes)));
  return outfile;
}
