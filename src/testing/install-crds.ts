import { sleep, systemClock } from "../base/index.ts";
import type { Client } from "../client/index.ts";
import { crdsOf, type Resource } from "../crd/index.ts";
import { CustomResourceDefinition } from "../kinds/index.ts";
import type { Draft } from "../resource/index.ts";

/** A result of `defineResource`, or a CRD. */
export type CrdSource = Resource | Draft<CustomResourceDefinition>;

/** Applies the CRDs, and resolves when the server serves them. */
export async function installCrds(client: Client, sources: readonly CrdSource[]): Promise<void> {
  const given = sources.filter(
    (source) => !("definition" in source),
  ) as Draft<CustomResourceDefinition>[];
  const crds = [...crdsOf(sources.filter((source) => "definition" in source)), ...given];
  await Promise.all(crds.map((crd) => install(client, crd)));
}

async function install(client: Client, crd: Draft<CustomResourceDefinition>): Promise<void> {
  const { metadata } = await client.apply(CustomResourceDefinition, crd, { force: true });
  for (let attempt = 0; attempt < 600; attempt++) {
    const { status } = (await client.get(CustomResourceDefinition, metadata)) ?? {};
    const condition = (type: string) => status?.conditions?.find((each) => each.type === type);
    if (condition("Established")?.status === "True") return;
    if (condition("NamesAccepted")?.status === "False") {
      throw new Error(`The CRD ${metadata.name} clashes: ${condition("NamesAccepted")?.message}`);
    }
    await sleep(50, { clock: systemClock });
  }
  throw new Error(`The CRD ${metadata.name} was not established within 30 s`);
}
