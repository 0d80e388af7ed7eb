// Prints the phases of Pods in the current context's namespace: npx tsx examples/pod-phases/main.ts
import { connect, monitor, shutdownSignal } from "keelson";
import { Pod } from "keelson/kinds";

const client = await connect();
const phases = monitor(Pod, {
  client,
  namespaces: [client.namespace],
  jq: ".status.phase",
  keepObjects: false,
  signal: shutdownSignal(),
});

for await (const update of phases) {
  if (update.type === "snapshot") console.log(`${update.items.length} pods`);
  else console.log(update.type, update.item.ref.name, update.item.value);
}
