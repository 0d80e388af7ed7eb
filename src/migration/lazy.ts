// An operator whose resources have one version each loads none of this code.
import type { Resource } from "../crd/index.ts";
import type { MigrationHost } from "./migration.ts";

export async function keepMigrated(resource: Resource, host: MigrationHost): Promise<void> {
  return new (await import("./migration.ts")).Migration(resource, host).run();
}
