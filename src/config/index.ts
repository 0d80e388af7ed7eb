export type { ClusterConfig, Identity, Tls } from "./cluster-config.ts";
export { cachedCredentials } from "./credentials.ts";
export { findConfig, type ProcessEnvironment } from "./find-config.ts";
export type { KubeConfigLike } from "./foreign-config.ts";
export { serviceAccountFolder } from "./in-cluster.ts";
export { hostOf, proxyFromEnvironment } from "./proxy.ts";
export { isFieldName, untrustedConfig, type Distrust } from "./untrusted.ts";
