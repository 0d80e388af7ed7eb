import { createReadStream, existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { decodeText } from "../base/index.ts";
import { JsonCursor } from "../json/index.ts";
import { maxFileBytes, parseYamlFile, type Field } from "../yaml/index.ts";

/** The documents of a YAML or JSON file, or of standard input for `-`. */
export async function readDocuments(path: string): Promise<Field[]> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      chunks.push(chunk as Buffer);
      size += (chunk as Buffer).length;
      // The parser refuses what is over the limit, so there is no need to read on.
      if (size > maxFileBytes) break;
    }
  } catch (cause) {
    throw new Error(
      `Cannot read ${path} (${(cause as NodeJS.ErrnoException).code}). Check the path`,
      { cause },
    );
  }
  const bytes = Buffer.concat(chunks);
  return parseYamlFile(separated(bytes) ?? bytes, path === "-" ? "standard input" : path);
}

/** JSON objects in a row, as jq prints them and kubectl reads them, as YAML documents. Nothing if it is anything else. */
function separated(file: Buffer): Buffer | undefined {
  const documents: string[] = [];
  try {
    const bytes = Buffer.from(decodeText(file));
    const cursor = new JsonCursor(bytes);
    for (let end = 0; cursor.hasMore(); end = cursor.position) {
      // The line breaks stay, so that an error names the right line.
      const breaks = bytes.toString("utf8", end, cursor.position).replace(/[^\n]/g, "");
      const json = cursor.readJson();
      if (!json.startsWith("{")) return undefined;
      documents.push(`${breaks || (end > 0 ? "\n" : "")}--- ${json}`);
    }
  } catch {
    return undefined;
  }
  return documents.length > 1 ? Buffer.from(documents.join("")) : undefined;
}

/** The Kubernetes objects of a file, also those inside a `List`. */
export async function readObjects(path: string): Promise<Field[]> {
  return (await readDocuments(path)).flatMap((document) =>
    document.get("kind").text()?.endsWith("List") && document.get("items").isSet
      ? document.get("items").items()
      : document,
  );
}

/** Writes to standard output, and waits for a slow reader. */
export function print(text: string): Promise<void> {
  return new Promise((resolve) => void process.stdout.write(text, () => resolve()));
}

/** Checks that the operator's file exists, and any samples that were named. By default they are beside it. */
export function samplesPath(operatorFile: string, named: string | undefined): string {
  for (const path of [operatorFile, named]) {
    if (path !== undefined && !existsSync(path))
      throw new Error(`There is no file ${path}. Check the path`);
  }
  return resolve(named ?? join(dirname(operatorFile), "samples"));
}

export function sampleFiles(path: string): string[] {
  if (!existsSync(path)) return [];
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path)
    .filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name))
    .toSorted()
    .map((name) => join(path, name));
}
