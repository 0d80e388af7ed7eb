import {
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  rmSync,
  statSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { JsonCursor, parseText } from "../../json/index.ts";
import { Field, maxFileBytes, parseYamlFile } from "../../yaml/index.ts";

/** Writes the files, calls back with their paths, and removes them. Only this user may enter their folder, as contexts can hold Secrets. */
export async function withFiles<Name extends string, T>(
  { parent, contents }: { parent: string; contents: Readonly<Record<Name, string>> },
  use: (paths: Record<Name, string>) => Promise<T>,
): Promise<T> {
  // These calls take microseconds, and far longer by way of the thread pool.
  const folder = mkdtempSync(join(parent, `keelson-hook-${process.pid}-`));
  const paths = Object.fromEntries(
    Object.keys(contents).map((name) => [name, join(folder, `${name}.json`)]),
  ) as Record<Name, string>;
  try {
    for (const name of Object.keys(paths) as Name[])
      writeFileSync(paths[name], contents[name], { mode: 0o600 });
    return await use(paths);
  } finally {
    try {
      for (const path of Object.values<string>(paths)) unlinkSync(path);
      rmdirSync(folder);
    } catch {
      // The hook has removed a file, or added one.
      rmSync(folder, { recursive: true, force: true });
    }
  }
}

/** Removes what a process that was killed has left. In a container, that had the same ID as this one. */
export function removeLeftovers(parent: string): void {
  for (const name of readdirSync(parent)) {
    const pid = Number(/^keelson-hook-(\d+)-/.exec(name)?.[1]);
    const isOurs =
      pid > 0 &&
      statSync(join(parent, name), { throwIfNoEntry: false })?.uid === process.getuid?.();
    if (isOurs && (pid === process.pid || !isAlive(pid)))
      rmSync(join(parent, name), { recursive: true, force: true });
  }
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** The values in a file that a hook has written: JSON ones in a row, or YAML documents. */
export function readOutput(path: string, variable: string): Field[] {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size === 0) return [];
  if (stats.size > 2 * maxFileBytes) throw new Error(`${variable} is over the limit of 32 MiB`);

  const bytes = readFileSync(path);
  const cursor = new JsonCursor(bytes);
  const values: Field[] = [];
  let line = 1;
  let counted = 0;
  try {
    while (cursor.hasMore()) {
      for (; counted < cursor.position; counted++) line += Number(bytes[counted] === 0x0a);
      const position = { line, value: parseText(cursor.readJson()), parts: [] };
      values.push(new Field(position.value, { file: variable, locate: () => position, path: [] }));
    }
    return values;
  } catch (cause) {
    // Unlike kubectl, shell-operator reads a bare `yes` or `on` in this file as text.
    if (values.length === 0 || /^---/m.test(bytes.toString()))
      return parseYamlFile(bytes, variable, { hasBooleanWords: false });
    throw new Error(`${variable}:${line}: this is not valid JSON`, { cause });
  }
}
