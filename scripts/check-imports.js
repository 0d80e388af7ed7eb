// Enforces the layering in docs/architecture.md: imports go down, through a folder's index.ts.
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
  ["monitor", "controller", "election", "status-map"],
  ["settings", "webhook", "sharding"],
  ["operator"],
  ["shell", "testing", "deploy"],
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

const source = resolve(process.argv[2] ?? "src");
const files = readdirSync(source, { recursive: true }).filter((file) => file.endsWith(".ts"));
for (const path of files) {
  const file = path.split(sep).join("/");
  const text = readFileSync(resolve(source, path), "utf8");
  for (const [, specifier] of text.matchAll(/(?:\bfrom |\bimport ?\(?)"([^"]+)"/g)) {
    const problem = problemWith(file, specifier);
    if (problem === undefined) continue;
    console.error(`${file} may not import ${specifier}: ${problem}`);
    process.exitCode = 1;
  }
}
