import { connect, monitor } from "keelson";
import { Pod } from "keelson/kinds";
import { nextCommand, say, sayResult } from "./protocol.js";

const options = { client: await connect(), keepObjects: false };
const jq = process.argv[2];
const values =
  jq !== undefined
    ? monitor(Pod, { ...options, jq })
    : monitor(Pod, { ...options, select: (pod) => pod.metadata.annotations?.value });

await values[Symbol.asyncIterator]().next();
say("synced");
await nextCommand();
sayResult(values.snapshot().map(({ value }) => value));
await nextCommand();
