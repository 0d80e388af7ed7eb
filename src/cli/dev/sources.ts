import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { watch, type FSWatcher } from "chokidar";
import { messageOf } from "../../base/index.ts";
import type { DevJob } from "./messages.ts";

/** Tells of each file that is saved, if it is one of the operator's sources or samples. */
export function watchSources(
  { file, samples, isHooks }: DevJob,
  onSaved: (path: string) => void,
): FSWatcher {
  const root = isHooks ? resolve(file) : projectFolder(resolve(file));
  const ignored = (path: string): boolean =>
    path !== root && /^(node_modules|dist|\..+)$/.test(basename(path));
  return watch([root, samples], { ignored, ignoreInitial: true })
    .on("all", (_event, path) => {
      if (isHooks ? isSourceOfHooks(path) : /\.([cm]?[jt]sx?|json|ya?ml)$/.test(path))
        onSaved(path);
    })
    .on("error", (error) =>
      console.error(`keelson: a change may go unnoticed: ${messageOf(error)}`),
    );
}

/** A hook may write files beside itself, which must not reload it. */
function isSourceOfHooks(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  return (
    /\.(sh|py|jq|ya?ml)$/.test(path) ||
    (stats !== undefined && stats.isFile() && (stats.mode & 0o111) !== 0)
  );
}

/** The nearest folder with a package.json, or else the file's own. */
function projectFolder(file: string): string {
  for (let folder = dirname(file); folder !== dirname(folder); folder = dirname(folder)) {
    if (existsSync(join(folder, "package.json"))) return folder;
  }
  return dirname(file);
}
