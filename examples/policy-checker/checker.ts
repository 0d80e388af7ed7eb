import { createEventPipeline, createStatusMap, monitor, type Client } from "keelson";
import { Pod } from "keelson/kinds";

/** Reports Pods whose images are not pinned as Events, and keeps a count in a status ConfigMap. */
export async function checkPolicy(client: Client, signal: AbortSignal): Promise<void> {
  const events = createEventPipeline({ client });
  const recorder = events.recorder({ component: "policy-checker", defaultType: "Warning" });
  const status = createStatusMap({ client, events, component: "policy-checker" });
  const unpinned = monitor(Pod, {
    client,
    signal,
    namespaces: [client.namespace],
    select: ({ spec }) =>
      spec?.containers.flatMap(({ image = "" }) => (image.includes("@sha256:") ? [] : image)) ?? [],
  });

  status.record({ type: "Normal", reason: "Started", message: "Checking image references" });
  try {
    for await (const update of unpinned) {
      const changed =
        update.type === "snapshot" ? update.items : update.type === "deleted" ? [] : [update.item];
      for (const { ref, value: images } of changed) {
        for (const image of images)
          recorder
            .about(ref)
            .record({ reason: "PolicyViolation", message: `${image} is not pinned to a digest` });
      }
      const pods = unpinned.snapshot();
      await status
        .write({
          pods: pods.length,
          violations: pods.filter(({ value }) => value.length > 0).length,
        })
        .catch(console.error);
    }
  } finally {
    const { delivered, dropped } = await events.close();
    console.log(`${delivered} Events delivered, ${dropped} dropped`);
  }
}
