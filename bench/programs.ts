import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** Command lines, by the name under which their figures are shown. */
export type Programs = Record<string, string[]>;

export const checkout = fileURLToPath(new URL("../..", import.meta.url));
const [goFolder, rustFolder] = [join(checkout, "bench/go"), join(checkout, "bench/rust")];

export function buildPeers(): void {
  const stdio = ["ignore", 2, 2] as const;
  execFileSync("go", ["build", "-o", "peer", "."], { cwd: goFolder, stdio: [...stdio] });
  execFileSync("cargo", ["build", "--release", "--locked"], { cwd: rustFolder, stdio: [...stdio] });
}

/** One of the programs in `contenders/`, with no flags for Node. */
export function nodeProgram(folder: string, [name = "", ...args]: readonly string[]): string[] {
  return [process.execPath, join(folder, `bench/dist/contenders/${name}.js`), ...args];
}

export function goPeer(mode: string): Programs {
  return { go: [join(goFolder, "peer"), mode] };
}

export function bothPeers(mode: string): Programs {
  return { ...goPeer(mode), "kube-rs": [join(rustFolder, "target/release/peer"), mode] };
}
