export type { ClusterConfig, Identity, Tls } from "./cluster-config.ts";
export { fromKubeConfigObject, type KubeConfigLike } from "./foreign-config.ts";
export { inClusterConfig, serviceAccountFolder } from "./in-cluster.ts";
export { loadKubeconfig } from "./kubeconfig.ts";
export { hostOf, proxyFromEnvironment, type Environment } from "./proxy.ts";
