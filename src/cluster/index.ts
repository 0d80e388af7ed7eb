export { Cluster, clusterOf } from "./cluster.ts";
export { checkRateLimit, connect, type ConnectOptions } from "./connect.ts";
export { keepUp } from "./upkeep.ts";
