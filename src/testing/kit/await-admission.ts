import { randomUUID } from "node:crypto";
import { sleep, systemClock } from "../../base/index.ts";
import { isApiError, type Client } from "../../client/index.ts";
import { Namespace } from "../../kinds/index.ts";
import { configurationKinds, type WebhookEntry } from "../../webhook/index.ts";

/**
 * Resolves when the API server acts on the webhook configurations that are stored now. It learns of
 * them through a watch, in order. So this stores one more of each type, which rejects one dry run.
 */
export async function awaitAdmission(client: Client): Promise<void> {
  await Promise.all(
    Object.values(configurationKinds).map(async (kind) => {
      const name = `probe-${randomUUID()}`;
      const labels = { "keelson.dev/probe": name };
      const webhook: WebhookEntry = {
        name: `${name}.keelson.dev`,
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        clientConfig: { service: { namespace: "default", name } },
        objectSelector: { matchLabels: labels },
        rules: [
          {
            apiGroups: [""],
            apiVersions: ["v1"],
            resources: ["namespaces"],
            operations: ["CREATE"],
          },
        ],
      };
      await client.create(kind, { metadata: { name }, webhooks: [webhook] });
      try {
        const isRejected = (): Promise<boolean> =>
          client.create(Namespace, { metadata: { name, labels } }, { dryRun: true }).then(
            () => false,
            (error: unknown) => {
              if (isApiError(error) && error.code !== 0) return true;
              throw error;
            },
          );
        while (!(await isRejected())) await sleep(10, { clock: systemClock });
      } finally {
        await client.delete(kind, { name });
      }
    }),
  );
}
