// An operator that has no webhooks loads none of their code.
import type { Webhooks } from "./declarations.ts";
import type { WebhookHost, WebhookRuntime } from "./serving/runtime.ts";

export async function createWebhookRuntime(
  webhooks: Webhooks,
  host: WebhookHost,
): Promise<WebhookRuntime> {
  return new (await import("./serving/runtime.ts")).WebhookRuntime(webhooks, host);
}
