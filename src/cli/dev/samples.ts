import { messageOf } from "../../base/index.ts";
import type { Client } from "../../client/index.ts";
import { formatKey, type Draft, type UnknownObject } from "../../resource/index.ts";
import { installCrds } from "../../testing/index.ts";
import type { Field } from "../../yaml/index.ts";
import { readObjects } from "../files.ts";
import { tell } from "./messages.ts";
import { show } from "./output.ts";

/** A file that is refused does not hold back the others. */
export async function applySamples(
  clientsFor: (sample: Field) => readonly Client[],
  { files, isDue }: { files: Set<string>; isDue: (sample: Field) => boolean },
): Promise<void> {
  for (const file of files) {
    try {
      const samples = await readObjects(file);
      if (!samples.every(isDue)) continue;
      for (const sample of samples)
        for (const client of clientsFor(sample)) await applySample(client, sample);
      tell({ type: "applied", file });
      files.delete(file);
    } catch (error) {
      files.delete(file);
      tell({ type: "refused", error: messageOf(error) });
      console.error(`keelson: ${messageOf(error)}`);
    }
  }
}

async function applySample(client: Client, sample: Field): Promise<void> {
  const name = sample.get("kind").requiredText();
  const apiVersion = sample.get("apiVersion").requiredText();
  const object = sample.value as Draft<UnknownObject>;
  try {
    const kind = await client.resolveKind(name, { apiVersion });
    const namespace =
      kind.scope === "Namespaced" ? (object.metadata?.namespace ?? "default") : undefined;
    const draft = { ...object, metadata: { ...object.metadata, namespace } };
    const { metadata } = await client.apply(kind, draft, { force: true });
    // The samples that follow may be of this kind.
    if (kind.kind === "CustomResourceDefinition") await installCrds(client, [draft as object]);
    show(`Applied ${kind.kind} ${formatKey(metadata)}`);
  } catch (error) {
    sample.fail(`was not applied. ${messageOf(error)}`);
  }
}
