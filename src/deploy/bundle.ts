import { basename, dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { BuildOptions, BuildResult } from "esbuild";
import { builtinsByRequire, dependenciesApart } from "./bundle-plugins.ts";

/** CommonJS dependencies expect this, and an ES module lacks it. */
const banner =
  'import { createRequire as keelsonCreateRequire } from "node:module";\nconst require = keelsonCreateRequire(import.meta.url);';

const common = {
  bundle: true,
  platform: "node",
  target: "node20.19",
  minify: true,
  // Node prints the whole line of an uncaught error.
  lineLimit: 200,
  // Stack traces stay readable, and the name of an error's class goes into Events.
  keepNames: true,
  sourcemap: "linked",
  sourcesContent: false,
  write: false,
  metafile: true,
  logLevel: "silent",
} satisfies BuildOptions;

type Built = BuildResult<typeof common>;

function inPackage(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

/**
 * The files of a folder that runs the operator with no `node_modules`. `main.js` sets V8 up and
 * loads `program.js`. What only some operators need lies in files that are loaded at first use.
 */
export async function bundle(
  file: string,
  folder: string,
): Promise<{ files: Record<string, string>; warnings: string[] }> {
  const { build, formatMessages } = await import("esbuild");
  const apart = dependenciesApart(inPackage("src/base/dependencies.cjs"));
  const program = await buildProgram(file, { folder, plugins: [builtinsByRequire, apart.plugin] });
  const dependencies = await build({
    ...common,
    entryPoints: apart.entryPoints(),
    outdir: folder,
    format: "cjs",
    outExtension: { ".js": ".cjs" },
  });
  const contents = `import { tuneV8 } from ${JSON.stringify(inPackage("dist/cli/tune-v8.js"))};
if (import.meta.main) tuneV8(process);
await import("./program.js");`;
  const main = await build({
    ...common,
    stdin: { contents, resolveDir: "." },
    outfile: resolve(folder, "main.js"),
    format: "esm",
    external: ["./program.js"],
  });

  const outputs = [main, program, dependencies].flatMap(({ outputFiles }) => outputFiles);
  const files = Object.fromEntries(outputs.map(({ path, text }) => [basename(path), text]));
  // Keelson's own build leaves such imports, and nothing depends on them.
  const relevant = program.warnings.filter(
    ({ id, location }) => id !== "ignored-bare-import" || !location?.file.includes("dist/chunks/"),
  );
  return {
    files: { ...files, "package.json": '{ "type": "module" }' },
    warnings: await formatMessages(relevant, { kind: "warning" }),
  };
}

async function buildProgram(
  file: string,
  { folder, plugins }: { folder: string } & Required<Pick<BuildOptions, "plugins">>,
): Promise<Built> {
  const { build } = await import("esbuild");
  // The operator is loaded last, so that --help and a wrong flag run none of its code.
  const contents = `import { runBuilt } from ${JSON.stringify(inPackage("dist/cli/built.js"))};
await runBuilt(${JSON.stringify(basename(file))}, () => import(${JSON.stringify(resolve(file))}));`;
  const options = {
    ...common,
    stdin: { contents, resolveDir: "." },
    outdir: folder,
    entryNames: "program",
    chunkNames: "[name]-[hash]",
    format: "esm",
    banner: { js: banner },
    define: { __dirname: "import.meta.dirname", __filename: "import.meta.filename" },
    plugins,
  } satisfies BuildOptions;
  const split = await build({ ...options, splitting: true });
  // Splitting moves a module that two files share ahead of the imports before it. Keelson's modules
  // do nothing when they load, but one of the user's may need an earlier import, such as of dotenv.
  return hasForeignDynamicImport(split) ? build(options) : split;
}

function hasForeignDynamicImport({ metafile }: Built): boolean {
  const isOurs = (input: string): boolean =>
    input === "<stdin>" || resolve(input).startsWith(dirname(inPackage("dist/index.js")));
  return Object.entries(metafile.inputs).some(
    ([input, { imports }]) =>
      !isOurs(input) &&
      imports.some(({ kind, external }) => kind === "dynamic-import" && !external),
  );
}
