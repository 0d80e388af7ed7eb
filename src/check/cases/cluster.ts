// What the rest of a cluster would do: run workloads, and collect garbage.
import { timestamp } from "../../base/index.ts";
import { isApiError } from "../../client/index.ts";
import type { UnknownObject } from "../../resource/index.ts";
import { currentOf, type Ledger, type Tracked } from "../ledger.ts";
import { kindAndGroup } from "../operator-under-test.ts";

type Workload = UnknownObject & {
  spec?: {
    replicas?: number;
    completions?: number;
    suspend?: boolean;
    accessModes?: string[];
    resources?: { requests?: object };
  };
  status?: Record<string, unknown>;
};

/** The status that it would have once its Pods had run, if it does not have it yet. */
function statusWhenUp(object: Workload): object | undefined {
  const {
    metadata: { generation: observedGeneration, deletionTimestamp },
    spec = {},
    status = {},
  } = object;
  const { replicas = 1 } = spec;
  const now = timestamp(Date.now());
  const conditions = (...types: [type: string, reason?: string][]): object[] =>
    types.map(([type, reason]) => ({ type, reason, status: "True", lastTransitionTime: now }));
  const counts = {
    observedGeneration,
    replicas,
    readyReplicas: replicas,
    availableReplicas: replicas,
  };
  const isBehind = status.observedGeneration !== observedGeneration;
  if (deletionTimestamp !== undefined) return undefined;

  const byType: Record<string, object | false> = {
    "Deployment.apps": isBehind && {
      ...counts,
      updatedReplicas: replicas,
      conditions: conditions(
        ["Available", "MinimumReplicasAvailable"],
        ["Progressing", "NewReplicaSetAvailable"],
      ),
    },
    "ReplicaSet.apps": isBehind && { ...counts, fullyLabeledReplicas: replicas },
    "StatefulSet.apps": isBehind && {
      ...counts,
      currentReplicas: replicas,
      updatedReplicas: replicas,
      currentRevision: "1",
      updateRevision: "1",
    },
    "DaemonSet.apps": isBehind && {
      observedGeneration,
      desiredNumberScheduled: 1,
      currentNumberScheduled: 1,
      updatedNumberScheduled: 1,
      numberReady: 1,
      numberAvailable: 1,
    },
    "Job.batch": !spec.suspend &&
      !status.startTime && {
        startTime: now,
        completionTime: now,
        succeeded: spec.completions ?? 1,
        conditions: conditions(["SuccessCriteriaMet"], ["Complete"]),
      },
    "Pod.": status.phase === "Pending" && {
      phase: "Running",
      conditions: conditions(["PodScheduled"], ["Initialized"], ["ContainersReady"], ["Ready"]),
    },
    "PersistentVolumeClaim.": status.phase === "Pending" && {
      phase: "Bound",
      accessModes: spec.accessModes,
    },
  };
  return byType[kindAndGroup(object)] || undefined;
}

/** Kubernetes' own controllers take these off. */
const builtInFinalizer =
  /^(kubernetes\.io\/|service\.kubernetes\.io\/|foregroundDeletion$|orphan$)/;

/** The finalizers for which the operator has a `cleanUp`: those that are neither Kubernetes' nor Keelson's. */
export function addedFinalizers({ metadata }: UnknownObject): string[] {
  return (metadata.finalizers ?? []).filter(
    (name) => !builtInFinalizer.test(name) && !name.startsWith("keelson.dev/"),
  );
}

/** Acts once on each object. Resolves to whether anything was to be done. */
export async function playCluster(
  ledger: Ledger,
  { collectsGarbage }: { collectsGarbage: boolean },
): Promise<boolean> {
  await ledger.refresh();
  const { alive } = ledger;
  const uids = new Set(alive.map(({ object }) => object.metadata.uid));
  const homes = new Map(
    [...ledger.places.values()].flatMap(({ states }) =>
      states.flatMap((state) => (state ? [[state.metadata.uid, state.metadata.namespace]] : [])),
    ),
  );
  /** Kubernetes looks for a namespaced owner in the child's namespace, and never for that of a cluster-scoped child. */
  const hasLost = (uid: string, namespace: string): boolean => {
    const home = homes.get(uid);
    if (home === undefined) return homes.has(uid) && !uids.has(uid);
    return namespace !== "" && (home !== namespace || !uids.has(uid));
  };
  const ending = new Set(
    alive
      .filter(({ object }) => object.kind === "Namespace" && object.metadata.deletionTimestamp)
      .map(({ object }) => object.metadata.name),
  );
  const writes = alive.map(({ place, object }): Promise<void> | undefined => {
    const {
      ownerReferences: owners = [],
      finalizers = [],
      deletionTimestamp,
      namespace = "",
      name,
      resourceVersion,
    } = object.metadata;
    const isGarbage =
      ending.has(namespace) ||
      (owners.length > 0 && owners.every(({ uid }) => hasLost(uid, namespace)));
    const status = statusWhenUp(object);

    if (deletionTimestamp === undefined && isGarbage && collectsGarbage)
      return deleteNow(ledger, place);
    if (deletionTimestamp === undefined)
      return (
        status && ledger.write(place, { method: "PATCH", subresource: "/status", body: { status } })
      );
    if (finalizers.some((each) => builtInFinalizer.test(each)))
      return ledger.write(place, {
        method: "PATCH",
        body: {
          metadata: {
            resourceVersion,
            finalizers: finalizers.filter((each) => !builtInFinalizer.test(each)),
          },
        },
      });
    if (finalizers.length > 0) return undefined;
    if (object.kind !== "Namespace")
      return object.kind === "Pod" ? deleteNow(ledger, place) : undefined;
    return alive.some((each) => each.object.metadata.namespace === name)
      ? undefined
      : finalizeNamespace(ledger, place);
  });
  const begun = writes.filter((write) => write !== undefined);
  await Promise.all(begun.map((write) => write.catch(unlessConflict)));
  return begun.length > 0;
}

function unlessConflict(error: unknown): void {
  if (!isApiError(error, "Conflict")) throw error;
}

export function deleteNow(ledger: Ledger, place: Tracked): Promise<void> {
  return ledger.write(place, {
    method: "DELETE",
    body: { propagationPolicy: "Background", gracePeriodSeconds: 0 },
  });
}

function finalizeNamespace(ledger: Ledger, place: Tracked): Promise<void> {
  return ledger.write(place, {
    method: "PUT",
    subresource: "/finalize",
    body: { ...currentOf(place), spec: { finalizers: [] } },
  });
}

/** Puts the server back as it was before the case, whatever finalizers say. */
export async function undoCase(ledger: Ledger): Promise<void> {
  await ledger.refresh();
  const remove = async (place: Tracked): Promise<void> => {
    if (currentOf(place)?.metadata.finalizers)
      await ledger.write(place, { method: "PATCH", body: { metadata: { finalizers: null } } });
    if (currentOf(place)) await deleteNow(ledger, place);
    if (currentOf(place)?.kind === "Namespace")
      await finalizeNamespace(ledger, place)
        .catch(unlessConflict)
        .then(() => currentOf(place) && remove(place));
  };
  const isNew = ({ place, object }: Ledger["alive"][number]): boolean =>
    object.metadata.uid !== place.original?.metadata.uid;
  for (const isLast of [false, true]) {
    await Promise.all(
      ledger.alive
        .filter((each) => isNew(each) && (each.object.kind === "Namespace") === isLast)
        .map(({ place }) => remove(place)),
    );
  }
  for (const place of ledger.places.values()) {
    const { original } = place;
    const now = currentOf(place);
    if (
      original === undefined ||
      now?.metadata.resourceVersion === original.metadata.resourceVersion
    )
      continue;
    const body = {
      ...original,
      metadata: {
        ...original.metadata,
        uid: undefined,
        resourceVersion: now?.metadata.resourceVersion,
      },
    };
    await ledger.write(now ? place : { ...place, path: place.path.replace(/\/[^/]+$/, "") }, {
      method: now ? "PUT" : "POST",
      body,
    });
  }
}
