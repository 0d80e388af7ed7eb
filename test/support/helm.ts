import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { launch } from "./processes.ts";

/** Helm 3 patches on the client, and Helm 4 applies on the server. */
export const helmVersions = ["3.19.0", "4.2.0"];
const found = new Map();

async function install(version) {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "keelson", "tools");
  const program = join(cache, `helm-${version}`);
  if (existsSync(program)) return program;
  const conda = ["micromamba", "mamba", "conda"]
    .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
    .find(existsSync);
  if (conda === undefined)
    throw new Error(`Helm ${version} is missing. Put it at ${program}, or micromamba on the PATH`);
  mkdirSync(cache, { recursive: true });
  const scratch = mkdtempSync(`${program}-`);
  const { code, stderr } = await launch([
    conda,
    ..."create --yes --override-channels --channel conda-forge --prefix".split(" "),
    `${scratch}/env`,
    `kubernetes-helm=${version}`,
  ]).ended;
  if (code === 0) renameSync(`${scratch}/env/bin/helm`, program);
  rmSync(scratch, { recursive: true });
  if (code !== 0) throw new Error(`Helm ${version} cannot be installed: ${stderr}`);
  return program;
}

export function findHelm(version = helmVersions.at(-1)) {
  return found.get(version) ?? found.set(version, install(version)).get(version);
}

/** Returns a function that runs Helm in the test's folder, against the test's server, and rejects if it fails. */
export async function helmIn(w, version) {
  const program = await findHelm(version);
  const env = Object.fromEntries(
    ["CACHE", "CONFIG", "DATA"].map((name) => [`HELM_${name}_HOME`, join(w.folder, "helm")]),
  );
  return async (line, ...more) => {
    const { code, stdout, stderr } = await w.launch([program, ...line.split(" "), ...more], {
      cwd: w.folder,
      env,
    }).ended;
    if (code !== 0) throw new Error(`helm ${line}: ${stdout}${stderr}`);
    return stdout;
  };
}
