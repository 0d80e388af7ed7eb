import type { JsonSchema } from "../../crd/index.ts";
import type { UnknownObject } from "../../resource/index.ts";
import type { PlaneAccess, Tap, Upstream } from "../../testing/index.ts";
import type { OtherClusters } from "../clusters/other-clusters.ts";
import type { Description, OperatorUnderTest } from "../operators/operator-under-test.ts";
import type { CheckSettings, Ignored } from "../options.ts";
import type { WorkloadFeed } from "./workload-feed.ts";

/** A sample, with the path at which it is applied. */
export interface Sample {
  readonly object: UnknownObject;
  readonly path: string;
  /** Samples of one object may have different API versions. It is always read in that of the first. */
  readonly readPath: string;
  readonly id: string;
  /** The operator controls, admits or converts its kind, so it is applied only while that runs. */
  readonly isServed: boolean;
  /** The operator may need it to start, as it does its settings. */
  readonly mustPrecede: boolean;
  /** Only a custom resource has one. */
  readonly schema: JsonSchema | undefined;
  /** The checker has made this form of it, so the server may well refuse it. */
  readonly isGenerated: boolean;
}

/** What all the cases of one check share. */
export interface CheckSetup extends Pick<PlaneAccess, "client" | "servers" | "collectsGarbage"> {
  readonly token: string;
  readonly clusters: OtherClusters;
  /** The proxies of all lives share their connections to the API server. */
  readonly upstream: Upstream;
  readonly description: Description;
  readonly newOperator: () => Promise<OperatorUnderTest>;
  /** Absent if the operator has nothing to do with workloads, or there is no kube-controller-manager. */
  readonly workloads: WorkloadFeed | undefined;
  readonly external: CheckSettings["external"];
  /** Gives the name of an invariant that the objects break. */
  readonly brokenInvariant: ((objects: UnknownObject[]) => Promise<string | undefined>) | undefined;
  readonly ignored: Ignored;
  /** By what is waited for, the longest wait after which the operator has got further. */
  readonly waits: Map<string, number>;
  /** The places that are empty between cases, which saves a look before their first write. */
  readonly emptyPlaces: Set<string>;
  readonly onRequest: Tap["onRequest"];
  /** What the cases have used so far. `waitedMs` counts pauses that were chosen, and not time that work took. */
  readonly used: { lives: number; changes: number; waitedMs: number };
  readonly signal: AbortSignal | undefined;
}

export function pluralOf({ id }: { id: string }): string {
  return id.split("/").at(-2)!;
}

/** The operator cannot finish the case. */
export class Stuck extends Error {
  readonly type:
    "loop" | "ended" | "forbidden" | "invariant" | "lost-data" | "duplicate" | "not-found";
  /** The same for all that have one cause. */
  readonly key: string;

  constructor(message: string, { type, key }: Pick<Stuck, "type" | "key">) {
    super(message);
    this.type = type;
    this.key = key;
  }
}
