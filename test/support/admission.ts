import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from "keelson/kinds";

/**
 * A validating webhook for one kind in one namespace. It allows each request once `hold(request)`
 * has settled. With `mutate(object)`, which gives a JSON patch, it is a mutating one. `probe` makes a dry run that the webhook matches, to tell when it is in force.
 */
export async function startWebhook(
  client,
  { cert, key, namespace, kind, operations, hold, mutate, probe },
) {
  let isInForce = false;
  const answer = async (incoming, response) => {
    try {
      const { request, ...review } = await json(incoming);
      if (request.dryRun) isInForce = true;
      else await hold?.(request);
      const patch = mutate && {
        patchType: "JSONPatch",
        patch: btoa(JSON.stringify(mutate(request.object))),
      };
      response.setHeader("content-type", "application/json");
      response.end(
        JSON.stringify({ ...review, response: { uid: request.uid, allowed: true, ...patch } }),
      );
    } catch {
      response.destroy();
    }
  };
  const server = createServer(
    { cert, key },
    (incoming, response) => void answer(incoming, response),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const name = `${randomUUID()}.example.com`;
  const Configuration = mutate ? MutatingWebhookConfiguration : ValidatingWebhookConfiguration;
  await client.create(Configuration, {
    metadata: { name },
    webhooks: [
      {
        name,
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        timeoutSeconds: 30,
        failurePolicy: "Ignore",
        clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(cert) },
        namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
        rules: [{ apiGroups: ["*"], apiVersions: ["*"], resources: [kind.plural], operations }],
      },
    ],
  });
  // oxlint-disable-next-line no-unmodified-loop-condition -- The server's handler sets it.
  for (; !isInForce; await sleep(20)) await probe();
  return async () => {
    server.close().closeAllConnections();
    await client.delete(Configuration, { name }).catch(() => {});
  };
}
