import { connect, createEventPipeline } from "keelson";
import { count, namespace, nextCommand, say } from "./protocol.js";

const events = createEventPipeline({ client: await connect() });
const recorder = events.recorder({ component: "bench" });
say("ready");

await nextCommand();
for (let index = 0; index < count; index++) {
  const name = `pod-${index}`;
  recorder
    .about({ apiVersion: "v1", kind: "Pod", namespace, name, uid: name })
    .record({ reason: "Checked", message: `Checked ${name}` });
}
await events.close({ timeoutMs: 600_000 });
say("done");
await nextCommand();
