// An operator that has no webhooks loads none of their code.
import type { Resource } from "../crd/index.ts";
import type { Webhooks } from "./declarations.ts";
import type { MigrationHost } from "./migration.ts";
import type { WebhookHost, WebhookRuntime } from "./serving/runtime.ts";

export async function createWebhookRuntime(
  webhooks: Webhooks,
  host: WebhookHost,
): Promise<WebhookRuntime> {
  return new (await import("./serving/runtime.ts")).WebhookRuntime(webhooks, host);
}

export async function keepMigrated(resource: Resource, host: MigrationHost): Promise<void> {
  return new (await import("./migration.ts")).Migration(resource, host).run();
}
