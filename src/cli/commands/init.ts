import { execSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { packageFile } from "../package-file.ts";

const packageFolder = fileURLToPath(packageFile(""));
const archive = "vendor/keelson.tgz";

export function init(folder: string): void {
  if (existsSync(folder) && !statSync(folder).isDirectory())
    throw new Error(`${folder} is a file. Name a folder`);
  const words = basename(resolve(folder))
    .toLowerCase()
    .match(/[a-z0-9]+/g) ?? ["operator"];
  const name = words.join("-").slice(0, 50).replace(/-$/, "");

  const template = join(packageFolder, "template");
  const files = new Map<string, string | Buffer>();
  for (const path of readdirSync(template, { recursive: true, encoding: "utf8" })) {
    if (!statSync(join(template, path)).isFile()) continue;
    // npm would leave a .gitignore out of the package, and act on a package.json inside it.
    const target = path
      .replace(/^_package/, "package")
      .replace(/^_tsconfig/, "tsconfig")
      .replace(/^_/, ".");
    files.set(target, readFileSync(join(template, path), "utf8").replaceAll("my-operator", name));
  }
  const taken = [...files.keys(), archive].filter((path) =>
    lstatSync(join(folder, path), { throwIfNoEntry: false }),
  );
  if (taken.length > 0)
    throw new Error(
      `Nothing was written, as ${folder} already has: ${taken.join(", ")}. Name another folder`,
    );

  files.set(archive, packKeelson());
  for (const [path, content] of files) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, { flag: "wx" });
  }
  console.log(
    `Wrote ${name} to ${folder}. In that folder:\n\n  npm install\n  npm run dev\n  npm test`,
  );
}

/** Keelson is in no registry, so a project carries its own copy. That also works inside Docker. */
function packKeelson(): Buffer {
  const scratch = mkdtempSync(join(tmpdir(), "keelson-pack-"));
  try {
    const text = readFileSync(join(packageFolder, "package.json"), "utf8");
    const {
      scripts: _scripts,
      devDependencies: _tools,
      ...manifest
    } = JSON.parse(text) as { files: string[]; [field: string]: unknown };
    for (const path of [...manifest.files, "LICENSE", "README.md"]) {
      cpSync(join(packageFolder, path), join(scratch, path), { recursive: true });
    }
    writeFileSync(join(scratch, "package.json"), JSON.stringify(manifest, undefined, 2));
    execSync("npm pack --silent", { cwd: scratch, stdio: ["ignore", "ignore", "inherit"] });
    return readFileSync(join(scratch, `keelson-${String(manifest.version)}.tgz`));
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
