// How an owner lets go of a cluster: when it is deleted, and when the cluster's Secret is.
import { isInstance } from "../../base/index.ts";
import {
  propagationOf,
  releaseChildren,
  withCluster,
  type Propagation,
} from "../../children/index.ts";
import { classOf, isApiError } from "../../client/index.ts";
import { Secret } from "../../kinds/index.ts";
import { RetryableError } from "../../resource/index.ts";
import type { RunSetting } from "./run-setting.ts";
import type { Visit } from "./visit.ts";

/** A Secret may be deleted and made again, or be restored after the owner. Its children are cleaned up if it is back by then. */
const rememberMs = 24 * 3_600_000;

function listed(names: readonly string[]): string {
  return names.slice(0, 5).join(", ") + (names.length > 5 ? ` and ${names.length - 5} more` : "");
}

function reportRemoved(names: readonly string[], { home }: RunSetting): void {
  if (names.length === 0) return;
  const message = `The children in the cluster ${listed(names)} were kept, as its Secret has gone. Delete them if nothing needs them`;
  home.report({ reason: "ChildrenKept", message });
}

function forget(name: string, { home }: RunSetting): Promise<void> {
  return home.inventory!.update((data) => withCluster(data, { name, entry: undefined }));
}

export async function noteRemovals(run: RunSetting): Promise<void> {
  const {
    home,
    sites: { fleets },
  } = run;
  if (fleets.length === 0 || !fleets.every(({ view }) => view.isSynced)) return;
  const now = home.cluster.clock.wallTime();
  const gone = [...(home.inventory?.data.clusters ?? [])].filter(
    ([name]) => !fleets.some(({ members }) => members.has(name)),
  );
  for (const [name] of gone) home.observer.onRead({ kind: Secret, key: name });
  await Promise.all(
    gone.map(async ([name, entry]) => {
      if (entry.goneAt === undefined)
        await home.inventory!.update((data) =>
          withCluster(data, { name, entry: { ...entry, goneAt: now } }),
        );
      else if (now - entry.goneAt > rememberMs) await forget(name, run);
    }),
  );
  reportRemoved(
    gone.flatMap(([name, { goneAt }]) => (goneAt === undefined ? name : [])),
    run,
  );
}

/** It goes by the inventory alone. Trouble with one cluster keeps no other from being cleaned up. */
export async function releaseClusters(
  run: RunSetting,
  visitTo: (name: string) => Visit | undefined,
): Promise<string | undefined> {
  const { home, sites } = run;
  const names = [...home.inventory!.data.clusters!.keys()];
  const propagation = await propagationOf(home, { hasOrigins: true });
  if (sites.fleets.length === 0 && propagation === "cascade")
    throw new RetryableError(
      `This object has children in the cluster ${listed(names)}, and the operator declares no clusters. Put operator.clusters back`,
      { reason: "ClustersUnknown" },
    );
  for (const live of sites.fleets) live.assertLoaded();

  const removed = names.filter((name) => visitTo(name) === undefined);
  const outcomes = await Promise.allSettled(
    names.map(async (name) => {
      const visit = visitTo(name);
      const waitingFor = visit && (await releaseIn(visit, propagation));
      if (waitingFor === undefined) await forget(name, run);
      return waitingFor;
    }),
  );
  if (propagation !== "orphan") reportRemoved(removed, run);
  const failure = outcomes.find((outcome) => outcome.status === "rejected");
  if (failure) throw failure.reason;
  const [first, ...more] = outcomes.flatMap((outcome) =>
    outcome.status === "fulfilled" ? (outcome.value ?? []) : [],
  );
  return first && `${first}${more.length > 0 ? `, and for ${more.length} more` : ""}`;
}

async function releaseIn(visit: Visit, propagation: Propagation): Promise<string | undefined> {
  const { member } = visit;
  try {
    const waitingFor = await visit.upkeep(async ({ options }) =>
      options.memory.unsureCreates?.length
        ? "a request that may yet create a child"
        : releaseChildren(options, propagation),
    );
    return waitingFor && `${waitingFor} in the cluster ${member.name}`;
  } catch (cause) {
    if (
      member.connected === undefined ||
      (isInstance(cause, RetryableError) && cause.reason === "ClusterUnreachable")
    )
      return propagation === "cascade"
        ? `the cluster ${member.name}, which ${member.trouble}`
        : undefined;
    if (!isApiError(cause)) throw cause;
    const isForbidden = isApiError(cause, "Forbidden");
    const remedy = isForbidden ? ". Grant it there, or remove that cluster's Secret" : "";
    const message = `The children in the cluster ${member.name} cannot be removed (${classOf(cause)})${remedy}`;
    throw new RetryableError(message, {
      reason: isForbidden ? "CleanUpForbidden" : "CleanUpFailed",
      cause,
    });
  }
}
