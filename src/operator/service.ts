import type { HealthCheck, Probe, Service, ServiceHandle } from "../lifecycle/index.ts";
import type { Kind } from "../resource/index.ts";
import type { Inspection } from "./inspection.ts";
import type { OperatorOptions, Permission } from "./options.ts";
import type { SharedResources } from "./shared-resources.ts";

/** What all the services of one run of an operator get. */
export interface OperatorResources extends SharedResources {
  readonly checks: (probe: Probe) => HealthCheck[];
  readonly inspect: () => Inspection;
}

export type ServiceHost = OperatorResources & ServiceHandle<OperatorResources, Partial<Inspection>>;

/**
 * A part of an operator, as declared. It does no I/O and needs no cluster, so that
 * `keelson manifests` can ask what it needs. One of the stage `leader` is created for each term.
 */
export interface OperatorService extends Service<OperatorResources, Partial<Inspection>> {
  /** What it needs of RBAC, for an operator with these options that is deployed in `namespace`. */
  permissions?(deployment: { options: OperatorOptions; namespace: string }): Permission[];
  /** What it needs in each other cluster. */
  readonly remotePermissions?: readonly Permission[];
  /** The kinds that it watches, whose CRDs must be installed. */
  readonly kinds?: readonly Kind[];
  /** The kinds on each of whose objects it writes `status.observedGeneration`. */
  readonly observed?: readonly Kind[];
  /** Warnings about permissions that are not derived, and may have to be granted by hand. */
  readonly warnings?: readonly string[];
}
