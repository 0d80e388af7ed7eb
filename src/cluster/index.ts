export { Cluster, clusterOf } from "./cluster.ts";
export { checkRateLimit, clusterFor, connect, type ConnectOptions } from "./connect.ts";
export { maintain } from "./maintain.ts";
export { clusterIdOf, identityNamespace, ownClusterId } from "./identity.ts";
export { probe, probeTimeoutMs, untilUnreachable } from "./probe.ts";
