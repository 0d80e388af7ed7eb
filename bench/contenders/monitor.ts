import { connect, monitor } from "keelson";
import { Pod } from "keelson/kinds";
import { nextCommand, say, sayResult } from "./protocol.js";

const options = { client: await connect(), keepObjects: false };
const values =
  process.argv[2] === "jq"
    ? monitor(Pod, { ...options, jq: ".metadata.annotations.value" })
    : monitor(Pod, { ...options, select: (pod) => pod.metadata.annotations?.value });

await values[Symbol.asyncIterator]().next();
say("synced");
await nextCommand();
sayResult(values.snapshot().map(({ value }) => value));
await nextCommand();
