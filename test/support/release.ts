import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { launch, root } from "./processes.ts";

/** Builds an earlier commit. A program that runs in the folder imports that `keelson`. */
export async function buildRelease(commit, folder) {
  mkdirSync(folder);
  const input = execFileSync("git", ["archive", commit], { cwd: root, maxBuffer: 2 ** 27 });
  execFileSync("tar", ["-x", "-C", folder], { input });
  symlinkSync(`${root}node_modules`, join(folder, "node_modules"));
  expect(await launch(["npm", "run", "build"], { cwd: folder }).ended).toMatchObject({ code: 0 });
  return folder;
}
