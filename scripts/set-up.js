// Makes a fresh clone runnable: installs the locked dependencies when they are missing or out of
// date, then builds. Plain JavaScript, since it runs before any tool is installed.
import { execSync } from "node:child_process";
import { statSync } from "node:fs";

const root = new URL("..", import.meta.url);
const modifiedAt = (path) => statSync(new URL(path, root), { throwIfNoEntry: false })?.mtimeMs ?? 0;
// Standard output belongs to the command that follows, which may print data.
const run = (command) => execSync(command, { cwd: root, stdio: ["ignore", 2, 2] });

// npm writes the two files of one install a moment apart.
if (modifiedAt("node_modules/.package-lock.json") + 5_000 < modifiedAt("package-lock.json")) {
  run("npm ci --include=dev --ignore-scripts");
}
run("npm run --silent build");
