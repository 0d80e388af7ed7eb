import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { checkNumbers } from "../base/index.ts";
import { checkDnsLabel, checkSubdomain } from "../resource/index.ts";

/** The options of `leaderElection`, `sharding` and `runAsLeader`. */
export interface ElectionOptions {
  /** The Lease's namespace. Default: the client's. */
  readonly namespace?: string | undefined;
  /** The Lease's name. An operator's default is its own name. */
  readonly name?: string | undefined;
  /** Must differ between replicas. Default: `<hostname>_<uuid>`. */
  readonly identity?: string | undefined;
  /** How long the others wait for a leader that has gone silent. Default: 15 s. */
  readonly leaseDurationMs?: number | undefined;
  /** How long a leader goes on without a renewal. Default: 10 s. */
  readonly renewDeadlineMs?: number | undefined;
  /** The pause between renewals, and between attempts to take over. Default: 2 s. */
  readonly retryPeriodMs?: number | undefined;
}

export type ElectionSettings = {
  readonly [K in keyof ElectionOptions]-?: NonNullable<ElectionOptions[K]>;
} & { readonly labels?: Readonly<Record<string, string>> | undefined };

export function electionSettings(options: ElectionOptions, ownNamespace: string): ElectionSettings {
  const { leaseDurationMs = 15_000, renewDeadlineMs = 10_000, retryPeriodMs = 2_000 } = options;
  const { namespace = ownNamespace, identity = `${hostname()}_${randomUUID()}` } = options;
  const timings = { leaseDurationMs, renewDeadlineMs, retryPeriodMs };
  checkNumbers(timings, { max: 2 ** 31 - 1 });
  if (leaseDurationMs <= renewDeadlineMs || renewDeadlineMs <= 1.2 * retryPeriodMs) {
    throw new RangeError(
      "Leader election needs leaseDurationMs > renewDeadlineMs > 1.2 x retryPeriodMs, " +
        `but they are ${leaseDurationMs}, ${renewDeadlineMs} and ${retryPeriodMs}`,
    );
  }
  if (typeof identity !== "string" || identity === "") {
    throw new TypeError("The election's identity must be text that is not empty");
  }
  const name = checkSubdomain(options.name, "The Lease's name");
  return {
    ...timings,
    identity,
    name,
    namespace: checkDnsLabel(namespace, "The Lease's namespace"),
  };
}

export const electionOptionNames =
  "namespace name identity leaseDurationMs renewDeadlineMs retryPeriodMs".split(" ");
