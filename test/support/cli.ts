import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { cli, root } from "./processes.ts";

export const keelson = (w, args, options) =>
  w.launch([...cli, ...args], { cwd: w.folder, ...options });

/** The template as a project that uses this checkout, with a group of its own. */
export function project(w, manifest = { type: "module" }) {
  mkdirSync(join(w.folder, "node_modules"));
  symlinkSync(root, join(w.folder, "node_modules/keelson"));
  for (const name of ["zod", "@types"])
    symlinkSync(`${root}node_modules/${name}`, join(w.folder, "node_modules", name));
  cpSync(`${root}template/samples`, join(w.folder, "samples"), { recursive: true });
  w.file("package.json", JSON.stringify(manifest));
  const source = readFileSync(`${root}template/operator.ts`, "utf8").replace("my-operator", w.ns);
  w.file("operator.ts", source);
  return source;
}

export const deployedPod = (metadata, image) => ({
  metadata,
  spec: { containers: [{ name: "a", image }] },
});
