export { Cluster, clusterOf } from "./cluster.ts";
export { connect, type ConnectOptions } from "./connect.ts";
