import { CoreV1Api, KubeConfig, makeInformer } from "@kubernetes/client-node";
import type { Pod } from "keelson/kinds";
import { nextCommand, podTally } from "./protocol.js";

const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
const informer = makeInformer(config, "/api/v1/pods", () => api.listPodForAllNamespaces());
// The library has no work queue, so its users read each Pod in the informer's own callbacks.
const tally = podTally();
for (const verb of ["add", "update"] as const)
  informer.on(verb, (pod) => tally(pod as unknown as Pod));
await informer.start();
await nextCommand();
