import { ignore } from "../../base/index.ts";
import type { Change } from "../../cache/index.ts";
import { pathOf, type Client } from "../../client/index.ts";
import type { KubeObject, UnknownObject } from "../../resource/index.ts";
import { isOfKind, workloadKinds, type StandInNode } from "../../testing/index.ts";
import type { Ledger } from "./ledger.ts";

function pathTo(object: KubeObject): string {
  const target = workloadKinds.find((kind) => isOfKind(object, kind))!;
  return pathOf({ verb: "get", target, ...object.metadata });
}

/** Tells the ledger of the present case what the workload controllers write. */
export class WorkloadFeed {
  readonly node: StandInNode;
  readonly stop: () => void;
  readonly #client: Client;
  /** What was there before the check, which it leaves alone. */
  readonly #foreignUids: Set<string>;
  /** What earlier cases had, whose last events may still come. */
  readonly #pastUids = new Set<string>();
  #ledger: Ledger | undefined;

  constructor(node: StandInNode, client: Client) {
    this.node = node;
    this.#client = client;
    this.#foreignUids = new Set(node.objects.map(({ metadata }) => metadata.uid));
    this.stop = node.takeOver((change) => this.#onChange(change));
  }

  attach(ledger: Ledger): void {
    this.#ledger = ledger;
  }

  detach(): void {
    for (const { states } of this.#ledger?.places.values() ?? []) {
      for (const state of states) if (state) this.#pastUids.add(state.metadata.uid);
    }
    this.#ledger = undefined;
  }

  #onChange({ previous, current }: Change): void {
    const object = (current ?? previous)!.read() as UnknownObject;
    const { uid, ownerReferences = [] } = object.metadata;
    const hasOwnerIn = (uids: Set<string>): boolean =>
      ownerReferences.some((owner) => uids.has(owner.uid));
    if (hasOwnerIn(this.#foreignUids)) this.#foreignUids.add(uid);
    const path = pathTo(object);
    const ledger = this.#ledger;
    if (this.#foreignUids.has(uid) || this.#pastUids.has(uid)) return;
    if (ledger === undefined || hasOwnerIn(this.#pastUids)) return this.#removeStray(uid, path);

    const place = ledger.placeAt(path);
    if (previous !== undefined && previous.uid !== current?.uid)
      ledger.noteGone(place, previous.uid);
    if (current === undefined) return;
    if (place.madeBy === undefined) ledger.noteMaker(place, "cluster");
    ledger.note(place, object);
  }

  /** A controller has replaced an object of an earlier case, before it saw that the owner was gone too. */
  #removeStray(uid: string, path: string): void {
    this.#pastUids.add(uid);
    const body = { gracePeriodSeconds: 0, preconditions: { uid } };
    void this.#client
      .request({ method: "PATCH", path, body: { metadata: { uid, finalizers: null } } })
      .then(() => this.#client.request({ method: "DELETE", path, body }))
      .catch(ignore);
  }
}
