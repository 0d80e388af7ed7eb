// Any Pod can reach a webhook's port, and few API servers have a client certificate. So a handler that
// reads is called at a path with a random last segment, which only the webhook configuration has.
// Release 0.2 does not serve such paths, so they are set only once none of its replicas can be left.
import type { Deployment } from "../../kinds/index.ts";

/** On a configuration and on the Pod template, from the manifests. Those of 0.2, as after a rollback, lack it. */
export const privatePathsAnnotation = "keelson.dev/private-paths";

/** What the operator's Deployment says of the replicas. `unknown`: there is none of the install's name. */
export type Rollout = "unknown" | "earlier-release" | "first" | "under-way" | "complete";

interface PathFacts {
  /** The configuration has the annotation. */
  readonly isAllowed: boolean;
  readonly rollout: Rollout;
  /** No replica has ever served the configuration. */
  readonly isNew: boolean;
  /** It has had private paths in all the time that they have been allowed. */
  readonly wasPrivate: boolean;
  /** For how long `isAllowed` and `rollout` have been as they are. */
  readonly unchangedForMs: number;
}

/** A Pod that is being deleted no longer counts as a replica, and still answers for a while. */
const afterRolloutMs = 30_000;
/** A Deployment's default deadline for a rollout. */
const withoutDeploymentMs = 600_000;

/** How long it is until the paths may be private. */
export function msUntilPrivate(facts: PathFacts): number {
  const { isAllowed, rollout, isNew, wasPrivate, unchangedForMs } = facts;
  if (!isAllowed || rollout === "earlier-release") return Infinity;
  if (isNew || wasPrivate || rollout === "first") return 0;
  if (rollout === "under-way") return Infinity;
  return Math.max(
    0,
    (rollout === "complete" ? afterRolloutMs : withoutDeploymentMs) - unchangedForMs,
  );
}

export function rolloutOf(deployment: Deployment | undefined): Rollout {
  if (deployment === undefined) return "unknown";
  const { metadata, spec, status = {} } = deployment;
  if (spec?.template.metadata?.annotations?.[privatePathsAnnotation] !== "true")
    return "earlier-release";
  if (metadata.generation === 1) return "first";
  const isComplete =
    status.observedGeneration === metadata.generation && status.updatedReplicas === status.replicas;
  return isComplete ? "complete" : "under-way";
}

/** A private path without its last segment, and any other as it is. */
export function plainPathOf(path: string): string {
  return path.replace(/\/[\da-f]{32}$/, "");
}
