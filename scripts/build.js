// Builds dist/. The code is bundled, as Node takes a millisecond and 70 KB for each module it loads.
import { execSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";

const root = new URL("..", import.meta.url);
const entries = [
  "index",
  "kinds/index",
  "zod/index",
  "testing",
  "cli/main",
  // Each of these is started by its path.
  "cli/built",
  "cli/tune-v8",
  "cli/dev/process",
  "cli/check/process",
  "cli/check/serve",
  "testing/supervisor-process",
];

// No module has side effects, and a user's esbuild warns of a chunk that is imported only for them.
function dropBareImports(file) {
  if (file.type === "chunk") file.code = file.code.replace(/^import "\.[^"]+";$/gm, "");
}

const { output } = await build({
  cwd: fileURLToPath(root),
  input: Object.fromEntries(entries.map((entry) => [entry, `src/${entry}.ts`])),
  platform: "node",
  external: (id) => !id.startsWith(".") && !isAbsolute(id) && !id.startsWith("src/"),
  plugins: [
    { generateBundle: (_options, bundle) => Object.values(bundle).forEach(dropBareImports) },
  ],
  output: {
    dir: "dist",
    cleanDir: true,
    // As deep as a module of src/, so that `../../package.json` is the same file from both.
    chunkFileNames: "chunks/[name]-[hash].js",
    sourcemap: true,
    sourcemapExcludeSources: true,
  },
});
// The name of an error's class goes into Events, and a bundler numbers names that clash.
const renamed = output.flatMap(({ code = "" }) => code.match(/\w+Error\$\d+(?= = class)/g) ?? []);
if (renamed.length > 0) throw new Error(`Give these classes names of their own: ${renamed.join()}`);

// The jq worker is one text with all that it needs, so that it survives a user's bundler.
const worker = await build({
  cwd: fileURLToPath(root),
  input: "src/jq/worker.ts",
  platform: "node",
  write: false,
  output: { format: "cjs", codeSplitting: false },
});
mkdirSync(new URL("dist/jq", root), { recursive: true });
const source = `module.exports = ${JSON.stringify(worker.output[0].code)};\n`;
writeFileSync(new URL("dist/jq/worker-source.cjs", root), source);

// So are the files of the debug page. Its script includes Preact, whose licence goes with it.
const read = (path) => readFileSync(new URL(path, root), "utf8");
const page = "src/diagnostics/page/browser";
const script = await build({
  cwd: fileURLToPath(root),
  input: `${page}/main.tsx`,
  tsconfig: `${page}/tsconfig.json`,
  platform: "browser",
  write: false,
  output: { minify: true },
});
const files = {
  "index.html": read(`${page}/index.html`),
  "page.css": read(`${page}/page.css`),
  "page.js": `/*! Preact\n${read("node_modules/preact/LICENSE")}*/\n${script.output[0].code}`,
};
// Not JSON, as esbuild drops the content of a JSON file that it makes into a module of its own.
writeFileSync(new URL("dist/debug-page.cjs", root), `module.exports = ${JSON.stringify(files)};\n`);

execSync("tsc -p tsconfig.build.json", { cwd: root, stdio: "inherit" });
