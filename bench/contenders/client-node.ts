import { CoreV1Api, KubeConfig, makeInformer } from "@kubernetes/client-node";
import { mark, measureStalls, nextCommand, say, sayResult } from "./protocol.js";

const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
const informer = makeInformer(config, "/api/v1/pods", () => api.listPodForAllNamespaces());
informer.on("update", (pod) => pod.metadata?.annotations?.last === mark && say("updated"));

const stalls = measureStalls();
await informer.start();
say("synced", { stallMs: stalls() });
await nextCommand();
sayResult(informer.list().map((pod) => pod.metadata?.annotations?.value));
await nextCommand();
