import { createEventPipeline, createOperator } from "keelson";
import { count, namespace, nextCommand, say } from "./protocol.js";

const operator = createOperator({ name: "bench", logLevel: "warn" });
operator.task({
  name: "record",
  async run({ client }) {
    // A pipeline of its own, since closing one is how to wait for its last Event.
    const events = createEventPipeline({ client });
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
  },
});

export default operator;
