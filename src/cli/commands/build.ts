import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../base/index.ts";
import { bundle, writeGenerated } from "../../deploy/index.ts";
import { loadOperator } from "../load-operator.ts";
import { UsageError } from "../usage-error.ts";

export async function build(file: string, { out }: { readonly out: string }): Promise<void> {
  if (out === "") throw new UsageError("--out must name a folder");
  // A file that exports no operator should fail here, and not in a Pod.
  await loadOperator(file);
  const { files, warnings } = await bundle(file, out).catch((cause: unknown) => {
    throw new Error(
      `${file} cannot be bundled. ${messageOf(cause)}\nAn operator that needs a native module must keep its node_modules, and use keelson run`,
      { cause },
    );
  });
  for (const warning of warnings) console.error(warning);
  // The names of some files change with their content, and those of an earlier build would pile up.
  const isFolder = statSync(out, { throwIfNoEntry: false })?.isDirectory();
  const outdated = Object.fromEntries((isFolder ? readdirSync(out) : []).map((name) => [name, ""]));
  writeGenerated(out, { files: { ...outdated, ...files }, madeBy: "keelson build" });
  console.error(`Wrote ${join(out, "main.js")} and what it loads. Deploy the whole folder`);
}
