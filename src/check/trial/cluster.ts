import { sleep, systemClock, valueIn } from "../../base/index.ts";
import { handoverManager } from "../../children/index.ts";
import { isApiError } from "../../client/index.ts";
import { controllerOf, type ManagedFieldsEntry, type UnknownObject } from "../../resource/index.ts";
import { progressOf, quietNeededMs } from "../../testing/index.ts";
import { collectGarbage, rereadAfterConflict } from "./garbage.ts";
import { currentOf, type Ledger, type Tracked } from "./ledger.ts";
import { statusWhenUp } from "./pretended-status.ts";
import type { CheckSetup } from "./setup.ts";

/** The count that an idle autoscaler would give the workload, if the operator has left the count to one. */
export function autoscaledCount(
  { kind, metadata }: UnknownObject,
  objects: readonly UnknownObject[],
): number | undefined {
  if (kind !== "Deployment" && kind !== "StatefulSet") return undefined;
  const autoscaler = objects.find(
    (each) =>
      each.kind === "HorizontalPodAutoscaler" &&
      each.metadata.namespace === metadata.namespace &&
      valueIn(each, ["spec", "scaleTargetRef", "kind"]) === kind &&
      valueIn(each, ["spec", "scaleTargetRef", "name"]) === metadata.name,
  );
  if (autoscaler) return Number(valueIn(autoscaler, ["spec", "minReplicas"]) ?? 1);
  const owners = ((metadata.managedFields ?? []) as ManagedFieldsEntry[]).filter(
    ({ fieldsV1 }) => valueIn(fieldsV1, ["f:spec", "f:replicas"]) !== undefined,
  );
  const isHandedOver = ({ manager }: ManagedFieldsEntry): boolean =>
    manager === handoverManager || manager === "autoscaler";
  return owners.length > 0 && owners.every(isHandedOver) ? 1 : undefined;
}

/**
 * What the rest of a cluster would do during one case. It moves only while the operator rests, so the
 * operator sees each state, such as a Pod that is pending or ending, and a case goes the same way each time.
 */
export class SimulatedCluster {
  /** The workload controllers were taken to be at rest only because they had gone quiet. */
  hasGuessed = false;
  readonly #ledger: Ledger;
  readonly #setup: CheckSetup;
  readonly #patience: number;
  readonly #scaled = new Set<string>();
  #changedAt = 0;
  #countedAt = 0;

  constructor(ledger: Ledger, { setup, isPatient }: { setup: CheckSetup; isPatient: boolean }) {
    this.#ledger = ledger;
    this.#setup = setup;
    this.#patience = isPatient ? 3 : 1;
  }

  noteChange(): void {
    this.#changedAt = systemClock.now();
  }

  beginStep(): void {
    this.#scaled.clear();
  }

  /** Takes each object one step further. Resolves to whether anything was to be done. */
  async step({ deletesGarbage }: { deletesGarbage: boolean }): Promise<boolean> {
    const ledger = this.#ledger;
    const hasNode = this.#setup.workloads !== undefined;
    if (this.#setup.collectsGarbage) await ledger.refresh();
    // The Pods of a workload that is garbage are not started first.
    if (await collectGarbage(ledger, { deletes: deletesGarbage, hasNode })) return true;
    const writes = [...this.#autoscale(), ...this.#pretend({ hasNode })];
    await Promise.all(writes);
    return writes.length > 0 || (hasNode && (await this.#runNode()));
  }

  /** Waits until the workload controllers have acted on what is stored, or with `isLast` until they have nothing left to do. */
  async awaitControllers({ isLast }: { isLast: boolean }): Promise<void> {
    if (this.#setup.workloads === undefined) return;
    for (;;) {
      const objects = this.#ledger.local.map(({ object }) => object);
      const progress = progressOf(objects);
      if (progress === "done" || (progress === "unfinished" && !isLast)) return;
      if (systemClock.now() - this.#changedAt >= this.#patience * quietNeededMs(objects)) break;
      const changedAt = this.#changedAt;
      await sleep(3, { clock: systemClock });
      // A rollout has moved, so now it may be waiting for the kubelet.
      if (isLast && this.#changedAt !== changedAt) return;
    }
    this.hasGuessed = true;
    if (this.#countedAt !== this.#changedAt)
      this.#setup.used.waitedMs += quietNeededMs(this.#ledger.objects);
    this.#countedAt = this.#changedAt;
  }

  async #runNode(): Promise<boolean> {
    const ledger = this.#ledger;
    const places = new Map<unknown, Tracked>(ledger.local.map((each) => [each.object, each.place]));
    const steps = await this.#setup.workloads!.node.stepsFor([...places.keys()] as UnknownObject[]);
    // The Job controller looks at what has become of a Pod a second later.
    if (steps.some(({ object }) => controllerOf(object.metadata.ownerReferences)?.kind === "Job"))
      this.#setup.used.waitedMs += 1_000;
    // One after the other, so that an operator which takes the first ready Pod takes the same each time.
    const inOrder = steps.toSorted((a, b) =>
      a.object.metadata.name.localeCompare(b.object.metadata.name, "en", { numeric: true }),
    );
    for (const { object, writes } of inOrder) {
      try {
        for (const write of writes) await ledger.write(places.get(object)!, write);
      } catch (error) {
        // A write names the UID, and the object has been replaced since.
        if (isApiError(error, "Invalid")) await ledger.read(places.get(object)!);
        else await rereadAfterConflict(ledger, error);
      }
    }
    return steps.length > 0;
  }

  #pretend({ hasNode }: { hasNode: boolean }): Promise<void>[] {
    return this.#ledger.alive.flatMap(({ place, object }) => {
      const status = hasNode && place.cluster === undefined ? undefined : statusWhenUp(object);
      const write = { method: "PATCH", subresource: "/status", body: { status } } as const;
      return status ? [this.#ledger.write(place, write)] : [];
    });
  }

  /** Once in a step, so that an operator which puts its own count back ends the matter. */
  #autoscale(): Promise<void>[] {
    const { alive, objects } = this.#ledger;
    return alive.flatMap(({ place, object }) => {
      const replicas = autoscaledCount(object, objects);
      const stored = valueIn(currentOf(place), ["spec", "replicas"]);
      const turn = `${object.metadata.uid} ${replicas}`;
      // No autoscaler raises a count of 0.
      if (replicas === undefined || stored === replicas || stored === 0 || this.#scaled.has(turn))
        return [];
      this.#scaled.add(turn);
      const query = { fieldManager: "autoscaler" };
      return this.#ledger.write(place, { method: "PATCH", query, body: { spec: { replicas } } });
    });
  }
}
