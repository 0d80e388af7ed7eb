export { Cluster, clusterOf } from "./cluster.ts";
export { checkRateLimit, connect, type ConnectOptions } from "./connect.ts";
export { maintain } from "./maintain.ts";
