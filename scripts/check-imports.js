// Enforces the layering in docs/architecture.md: imports go down, through a folder's index.ts, and
// never in a circle. Imports of types count too.
import { readdirSync, readFileSync } from "node:fs";
import { posix, resolve, sep } from "node:path";

const tiers = [
  ["base"],
  ["resource", "json", "yaml", "queue", "jq"],
  ["crd", "kinds", "config"],
  ["transport", "zod"],
  ["client"],
  ["cache", "events"],
  ["cluster"],
  ["reads", "election", "monitor", "status-map", "lifecycle"],
  ["children", "settings", "sharding", "webhook", "migration"],
  ["external", "manifests"],
  ["fleet"],
  ["controller"],
  ["diagnostics"],
  ["operator"],
  ["shell", "testing", "deploy"],
  ["check"],
  ["cli"],
];
const network = /^node:(https?|http2|net|tls)$/;
// Besides the transport, some take types or checks from these modules, and some run servers.
const mayUseNetwork = new Set(["transport", "config", "client", "webhook", "operator", "testing"]);
const tierOf = (folder) => tiers.findIndex((folders) => folders.includes(folder));

function problemWith(file, specifier) {
  const from = file.includes("/") ? file.split("/")[0] : undefined;
  if (network.test(specifier) && !mayUseNetwork.has(from)) return "only the client calls the API";
  if (!specifier.startsWith(".")) return undefined;

  const [to, ...rest] = posix.join(posix.dirname(file), specifier).split("/");
  if (to === from) return undefined;
  if (tierOf(to) < 0) return "it is in no tier";
  if (from !== undefined && tierOf(to) >= tierOf(from)) return "imports go to a lower tier only";
  return rest.join("/") === "index.ts" ? undefined : `import ${to}/index.ts instead`;
}

/** One circle for each import that leads back to a file on the way to it. */
function circlesIn(imports) {
  const circles = [];
  const done = new Set();
  const visit = (file, way) => {
    if (way.includes(file)) circles.push([...way.slice(way.indexOf(file)), file]);
    if (way.includes(file) || done.has(file)) return;
    for (const next of imports.get(file) ?? []) visit(next, [...way, file]);
    done.add(file);
  };
  for (const file of imports.keys()) visit(file, []);
  return circles;
}

const source = resolve(process.argv[2] ?? "src");
const files = readdirSync(source, { recursive: true }).filter((file) => /\.tsx?$/.test(file));
const imports = new Map();
const problems = [];
for (const path of files.toSorted((a, b) => a.localeCompare(b))) {
  const file = path.split(sep).join("/");
  const text = readFileSync(resolve(source, path), "utf8");
  imports.set(file, new Set());
  for (const [, specifier] of text.matchAll(/(?:\bfrom |\bimport ?\(?)"([^"]+)"/g)) {
    if (specifier.startsWith("."))
      imports.get(file).add(posix.join(posix.dirname(file), specifier));
    const problem = problemWith(file, specifier);
    if (problem !== undefined) problems.push(`${file} may not import ${specifier}: ${problem}`);
  }
}
for (const circle of circlesIn(imports))
  problems.push(`These files import each other in a circle: ${circle.join(" -> ")}`);
for (const problem of problems) console.error(problem);
if (problems.length > 0) process.exitCode = 1;
