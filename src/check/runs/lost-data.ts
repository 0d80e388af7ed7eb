// The built-in invariant: what holds data is not deleted while it is still wanted.
import { diffTrees, type TreePath } from "../../base/index.ts";
import { ensuredMark, type UnknownObject } from "../../resource/index.ts";
import { isOfKind, workloadKinds } from "../../testing/index.ts";
import { contentOf } from "../compare/content.ts";
import { marksOf } from "../compare/snapshot.ts";
import { ignoredFor, ignoresObject } from "../options.ts";
import { currentOf, kindAndKey } from "../trial/ledger.ts";
import { Stuck } from "../trial/setup.ts";
import type { Trial } from "../trial/trial.ts";

/** Whether a field of an object differs from run to run. */
export type IsRandom = (name: string, path: TreePath) => boolean;

/** Call at the end of a step. That a child is back by then, or that a Pod still holds a claim, shows that it was wanted. */
export function checkNothingLost(trial: Trial, isRandom: IsRandom): void {
  const ignored = ignoredFor(trial.setup.ignored, "always");
  const deleted = trial.changesOfStep.filter(({ type }) => type === "deleted");
  for (const place of deleted.length > 0 ? trial.ledger.places.values() : []) {
    const now = currentOf(place);
    if (now === undefined || ignoresObject({ kind: now.kind, name: kindAndKey(now) }, ignored))
      continue;
    const isClaim = now.kind === "PersistentVolumeClaim";
    for (const { object, text } of deleted) {
      const { uid } = object.metadata;
      const lost = place.states.findLast(
        (state) =>
          state !== undefined &&
          (state.metadata.uid === uid || (isClaim && isOwnedToTheEnd(state, { uid, place }))),
      );
      if (lost === undefined) continue;
      const isBack = now.metadata.uid !== lost.metadata.uid;
      const isLoss = isClaim
        ? isBack || now.metadata.deletionTimestamp !== undefined
        : isBack && isEnsured(lost) && isSameWish([lost, now], isRandom);
      if (!isLoss) continue;
      const outcome = isBack
        ? "was then made anew, without its data"
        : "goes as soon as its Pod does";
      throw new Stuck(`It ${text}. ${kindAndKey(now, place)} was still wanted, and ${outcome}`, {
        type: "lost-data",
        key: now.kind,
      });
    }
  }
}

/** The garbage collector deletes a claim with its owner, unless it was orphaned first. */
function isOwnedToTheEnd(
  state: UnknownObject,
  { uid, place }: { uid: string; place: { states: readonly (UnknownObject | undefined)[] } },
): boolean {
  const last = place.states.findLast((each) => each?.metadata.uid === state.metadata.uid);
  return last?.metadata.ownerReferences?.some((owner) => owner.uid === uid) ?? false;
}

/** To delete a workload and make it again is how one that cannot be changed is replaced. */
function isEnsured(object: UnknownObject): boolean {
  const holdsNoData =
    object.kind === "Service" || workloadKinds.some((kind) => isOfKind(object, kind));
  return marksOf(object).includes(ensuredMark) && !holdsNoData;
}

/** A child that is made anew for other input, such as a certificate for other hosts, was replaced on purpose. */
function isSameWish(both: readonly UnknownObject[], isRandom: IsRandom): boolean {
  const contents = both.map((object) => contentOf(object, { isOfCluster: false }));
  return [...diffTrees(contents)].every(
    ({ path }) => path[0] === "status" || isRandom(kindAndKey(both[0]!), path),
  );
}
