import type { Filter } from "../../cache/index.ts";
import { groupOf, type KubeObject } from "../../resource/index.ts";
import type { Needs } from "../../testing/index.ts";

/** What the checker learns of an operator before it starts it. */
export interface Description extends Needs {
  /** The kinds that it controls, admits or converts, as `Kind.group`. */
  readonly served: readonly string[];
  readonly configurationName: string;
  /** If it has `operator.clusters`: their Secrets, its rights in each, and the kinds that it controls there. */
  readonly remote?:
    | {
        readonly fleets: readonly Filter[];
        readonly rbac: Needs["rbac"];
        readonly served: readonly string[];
      }
    | undefined;
  /** It is not built on Keelson, so its requests are all that the checker sees of it. */
  readonly isForeign: boolean;
}

/** A key whose last run has failed, and will be retried. */
export interface Failure {
  readonly text: string;
  /** The same for all failures that have one cause. */
  readonly cause: string;
  /**
   * `mistake`: an error such as reading a field of `undefined`. `invalid`: the server has rejected
   * what was written. `expected`: a `RetryableError`.
   */
  readonly type: "mistake" | "invalid" | "expected" | "other";
  /** For `invalid`, the fields that the server has named. */
  readonly fields: readonly string[];
}

export interface Rest {
  readonly failing: readonly Failure[];
  readonly terminalKeys: readonly string[];
  /** When each key that has asked for a requeue is due. */
  readonly requeuesInMs: readonly number[];
}

/** One life of the operator under check. All that goes in and out is plain data, so that it can be another process. */
export interface OperatorUnderTest {
  describe(): Promise<Description>;
  start(options: { kubeconfig: string; aheadMs: number }): Promise<void>;
  /** Resolves when the caches of the plurals have caught up, and no run is due. */
  settle(changed: readonly string[]): Promise<Rest>;
  /** The failing keys with the places of their errors, which cost more to find than a short life does. */
  locateFailures(): Promise<readonly Failure[]>;
  /** Runs the keys that wait for a retry or a requeue now, with `ctx.now()` this far ahead. */
  hurry(aheadMs: number): Promise<void>;
  checkConversions(options: { samples: readonly KubeObject[]; seed: number }): Promise<string[]>;
  kill(): Promise<void>;
}

export function kindAndGroup(type: { apiVersion: string; kind: string }): string {
  return `${type.kind}.${groupOf(type)}`;
}
