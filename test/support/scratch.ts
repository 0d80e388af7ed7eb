import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { eventually } from "./world.ts";

export const processesUsing = (folder) =>
  execFileSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => line.includes(folder));

export function scratch(w) {
  const folder = join(w.folder, "scratch");
  mkdirSync(folder);
  const expectNothingLeft = () =>
    eventually(() =>
      expect([
        readdirSync(folder).filter((name) => name.startsWith("keelson")),
        processesUsing(folder),
      ]).toEqual([[], []]),
    );
  return { env: { TMPDIR: folder, KUBECONFIG: "/nonexistent" }, folder, expectNothingLeft };
}
