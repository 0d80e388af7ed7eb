import { createEventPipeline } from "keelson";

export function pipeline(w, options = {}) {
  const events = createEventPipeline({ client: w.client, ...options });
  w.defer(() => events.close({ timeoutMs: 0 }));
  const recorder = events.recorder({ component: "example.com/test" });
  const pod = (name) => ({ apiVersion: "v1", kind: "Pod", ...w.key(name), uid: name });
  const record = (input = {}, subject = pod("a")) =>
    recorder.about(subject).record({ reason: "Done", message: "text", ...input });
  return { events, record, pod };
}
