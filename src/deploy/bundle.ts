import { basename, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** CommonJS dependencies expect this, and an ES module lacks it. */
const banner =
  'import { createRequire as keelsonCreateRequire } from "node:module";\nconst require = keelsonCreateRequire(import.meta.url);';

/** The files of a folder that runs the operator with no `node_modules`. `folder` is where the source map will lie. */
export async function bundle(
  file: string,
  folder: string,
): Promise<{ files: Record<string, string>; warnings: string[] }> {
  const { build, formatMessages } = await import("esbuild");
  const runner = fileURLToPath(new URL("../../dist/cli/built.js", import.meta.url));
  // The operator is loaded last, so that --help and a wrong flag run none of its code.
  const contents = `import { runBuilt } from ${JSON.stringify(runner)};
await runBuilt(${JSON.stringify(basename(file))}, () => import(${JSON.stringify(resolve(file))}));`;
  const { outputFiles, warnings } = await build({
    stdin: { contents, resolveDir: "." },
    outfile: resolve(folder, "main.js"),
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node20.19",
    banner: { js: banner },
    define: { __dirname: "import.meta.dirname", __filename: "import.meta.filename" },
    minify: true,
    // Node prints the whole line of an uncaught error.
    lineLimit: 200,
    // Stack traces stay readable, and the name of an error's class goes into Events.
    keepNames: true,
    sourcemap: "linked",
    sourcesContent: false,
    write: false,
    logLevel: "silent",
  });
  // Keelson's own build leaves such imports, and nothing depends on them.
  const relevant = warnings.filter(
    ({ id, location }) => id !== "ignored-bare-import" || !location?.file.includes("dist/chunks/"),
  );
  const files = Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text]));
  return {
    files: { ...files, "package.json": '{ "type": "module" }' },
    warnings: await formatMessages(relevant, { kind: "warning" }),
  };
}
