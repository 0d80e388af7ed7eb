import { createOperator } from "keelson";
import { Namespace, Pod } from "keelson/kinds";
import { mark, measureStalls, nextCommand, say, sayResult } from "./protocol.js";

const operator = createOperator({ name: "bench", logLevel: "warn" });
let isSynced = false;
let isResultDue = false;

// A cache is reached through a controller. This one has a single object.
const controller = operator.controller(Namespace, {
  fields: { "metadata.name": "default" },
  reads: [Pod],
  async reconcile(_namespace, ctx) {
    const last = await ctx.get(Pod, { namespace: "team-0", name: "pod-0" });
    if (last?.metadata.annotations?.last === mark) say("updated");
    if (isResultDue) sayResult((await ctx.list(Pod)).map((pod) => pod.metadata.annotations?.value));
    if (isSynced) return;
    // Each of these builds an index.
    for (const query of [{ namespace: "none" }, { labels: { app: "none" } }, { owned: true }]) {
      await ctx.list(Pod, query);
      await new Promise((resolve) => setTimeout(resolve));
    }
    isSynced = true;
    say("synced", { stallMs: stalls(), objects: operator.inspect().caches[1]?.objects });
  },
});
void operator.run();
// Loading the logger and reading the kubeconfig come before the sync.
await new Promise((resolve) => setImmediate(resolve));
const stalls = measureStalls();

await nextCommand();
isResultDue = true;
controller.enqueue({ name: "default" });
await nextCommand();
