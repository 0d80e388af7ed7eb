import { connect, monitor } from "keelson";
import { Pod } from "keelson/kinds";
import { nextCommand, say } from "./protocol.js";

const options = { client: await connect(), keepObjects: false };
const jq = process.env.JQ;
const values = jq
  ? monitor(Pod, { ...options, jq })
  : monitor(Pod, { ...options, select: (pod) => pod.metadata.annotations?.value });

for await (const update of values) {
  if (update.type !== "snapshot") continue;
  say("converged", { sum: update.items.reduce((sum, { value }) => sum + Number(value), 0) });
  await nextCommand();
}
