import { createOperator } from "keelson";
import { Pod } from "keelson/kinds";
import { Registry } from "prom-client";
import { podTally } from "./protocol.js";

// controller-runtime always keeps its metrics, so Keelson's contenders do too.
const metrics = { registry: new Registry() };
const operator = createOperator({ name: "bench", metrics, logLevel: "warn" });
operator.controller(Pod, { concurrency: 8, reconcile: podTally() });

export default operator;
