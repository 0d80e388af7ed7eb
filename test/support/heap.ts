import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

/** The bytes that are still reachable. */
export function liveHeap() {
  collectGarbage();
  return process.memoryUsage().heapUsed;
}
