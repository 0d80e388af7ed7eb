import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Clock } from "../base/index.ts";
import type { ClusterConfig } from "./cluster-config.ts";
import { fromKubeConfigObject, type KubeConfigLike } from "./foreign-config.ts";
import { inClusterConfig } from "./in-cluster.ts";
import { loadKubeconfig } from "./kubeconfig.ts";
import type { Environment } from "./proxy.ts";

/** Where the process finds its configuration. Tests pass their own. */
export interface ProcessEnvironment {
  readonly env: Environment;
  readonly home: string;
  readonly serviceAccountFolder: string;
}

interface ConfigSearch {
  readonly kubeconfig?: string | KubeConfigLike | undefined;
  readonly context?: string | undefined;
  readonly clock: Clock;
}

/** The first of: the given kubeconfig, `KUBECONFIG`, the Pod's service account, `~/.kube/config`. */
export function findConfig(where: ProcessEnvironment, options: ConfigSearch): ClusterConfig {
  const { kubeconfig, context, clock } = options;
  const { env } = where;
  if (typeof kubeconfig === "object") {
    if (context === undefined) return fromKubeConfigObject(kubeconfig, clock);
    throw new TypeError("With a KubeConfig object, choose the context by its setCurrentContext");
  }
  if (kubeconfig !== undefined) checkIsPath(kubeconfig, "kubeconfig");
  else checkIsPath(env.KUBECONFIG ?? "", "KUBECONFIG");
  const search = { context, env, clock, mustExist: kubeconfig !== undefined };
  if (kubeconfig !== undefined) return loadKubeconfig({ ...search, paths: [kubeconfig] });

  const paths = [...new Set(env.KUBECONFIG?.split(delimiter).filter((path) => path !== ""))];
  if (paths.length > 0) return loadKubeconfig({ ...search, paths });
  const own = context === undefined && inClusterConfig(where.serviceAccountFolder, { env, clock });
  return own || loadKubeconfig({ ...search, paths: [join(where.home, ".kube", "config")] });
}

/** Errors name the file, so content in the place of its path would put a token into the log. */
function checkIsPath(text: string, setting: string): void {
  // YAML, JSON, or either in base64 as a Secret holds it.
  const isContent = /\S\s*\n\s*\S|^\s*\{|apiVersion:|^[A-Za-z\d+/]{200,}={0,2}\s*$/.test(
    text.slice(0, 4_096),
  );
  if (isContent && !existsSync(text))
    throw new TypeError(
      `${setting} takes the path of a file, and was given its content. Save that to a file`,
    );
}
