import {
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, inject, vi } from "vitest";
import { launch, root } from "./processes.ts";

/** The folder of an earlier commit, built once for all the tests. A program that runs there imports that `keelson`. */
export async function builtRelease(commit) {
  const folder = join(inject("releases"), commit);
  const outcome = `${folder}.json`;
  // Of the workers that ask, only one makes the folder.
  if (mkdirSync(folder, { recursive: true }) !== undefined) {
    writeFileSync(`${outcome}.part`, JSON.stringify(await build(commit, folder).catch(String)));
    renameSync(`${outcome}.part`, outcome);
  }
  await vi.waitUntil(() => existsSync(outcome), { timeout: 170_000 });
  expect(JSON.parse(readFileSync(outcome, "utf8"))).toMatchObject({ code: 0 });
  return folder;
}

async function build(commit, folder) {
  // Nothing here blocks, as other tests of this worker are renewing their Leases.
  const unpack = 'set -o pipefail; git archive "$0" | tar -x -C "$1"';
  const unpacked = await launch(["bash", "-c", unpack, commit, folder]).ended;
  if (unpacked.code !== 0) return unpacked;
  symlinkSync(`${root}node_modules`, join(folder, "node_modules"));
  // It is built with today's packages, which lack the types of some that it imported.
  const path = join(folder, "tsconfig.build.json");
  const config = JSON.parse(readFileSync(path, "utf8"));
  config.compilerOptions.noCheck = true;
  writeFileSync(path, JSON.stringify(config));
  return launch(["npm", "run", "build"], { cwd: folder }).ended;
}
