import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** Command lines, by the name under which their figures are shown. */
export type Programs = Record<string, string[]>;

export const checkout = fileURLToPath(new URL("../..", import.meta.url));
const goFolder = join(checkout, "bench/go");
const rustFolder = join(checkout, "bench/rust");

/** The programs in `contenders/` that export an operator. The others use the library without one. */
const operators = [
  "bundles",
  "clusters",
  "events",
  "lister",
  "mutator",
  "namespaces",
  "operator",
  "pods",
  "shard",
];

export function buildPeers({ withRust }: { withRust: boolean }): void {
  const stdio = ["ignore", 2, 2] as const;
  execFileSync("go", ["build", "-o", "peer", "."], { cwd: goFolder, stdio: [...stdio] });
  if (withRust)
    execFileSync("cargo", ["build", "--release", "--locked"], {
      cwd: rustFolder,
      stdio: [...stdio],
    });
}

/** Bundles each operator of a built checkout with that checkout's own `keelson build`. */
export function buildBundles(folder: string): void {
  for (const name of operators) {
    const args = [`bench/dist/contenders/${name}.js`, "--out", `bench/dist/bundles/${name}`];
    execFileSync(process.execPath, ["dist/cli/main.js", "build", ...args], {
      cwd: folder,
      stdio: ["ignore", "ignore", 2],
    });
  }
}

/** One of the programs in `contenders/`, with no flags for Node. An operator runs as its bundle. */
export function nodeProgram(folder: string, name: string): string[] {
  if (!operators.includes(name))
    return [process.execPath, join(folder, `bench/dist/contenders/${name}.js`)];
  // Several contenders run at once, and the peers open no ports either.
  const ports = ["--health-port=off", "--metrics-port=off"];
  return [process.execPath, join(folder, `bench/dist/bundles/${name}/main.js`), ...ports];
}

export function goPeer(mode: string): Programs {
  return { go: [join(goFolder, "peer"), mode] };
}

export function bothPeers(mode: string): Programs {
  return { ...goPeer(mode), "kube-rs": [join(rustFolder, "target/release/peer"), mode] };
}
