import { isApiError } from "../../client/index.ts";
import { awaitAdmission } from "../../testing/index.ts";
import { configurationKinds } from "../../webhook/index.ts";
import { addedFinalizers, deleteNow, undoCase } from "./garbage.ts";
import { kindAndKey, type Ledger } from "./ledger.ts";
import { Stuck, type Sample } from "./setup.ts";
import type { Trial } from "./trial.ts";

/**
 * Lets the operator clean up, and puts the server back. Resolves to the finalizers that had to be taken
 * off. `originals` are the user's own forms of the samples, in case an edit keeps the clean-up from ending.
 */
export async function endTrial(trial: Trial, originals: readonly Sample[]): Promise<string[]> {
  const { ledger, setup } = trial;
  try {
    if (setup.collectsGarbage) await ledger.refresh();
    if (heldIn(ledger).length > 0) await cleanUp(trial, originals);
    const left = heldIn(ledger).map(
      ({ object }) => `${kindAndKey(object)}: ${addedFinalizers(object).join(", ")}`,
    );
    // To read an object may need its conversions, so then it lives on until the objects are gone.
    const converts = setup.description.crds.some(({ spec }) => spec.versions.length > 1);
    await (converts ? trial.cutOff() : trial.kill());
    await withdrawAdmission(trial);
    await undoCase(ledger);
    return left;
  } finally {
    setup.workloads?.detach();
    await trial.kill();
  }
}

function heldIn({ alive }: Ledger): Ledger["alive"] {
  return alive.filter(
    ({ place, object }) => place.original === undefined && addedFinalizers(object).length > 0,
  );
}

/** What a finalizer removes is in another system and is real, so taking the finalizer off would leak it. */
async function cleanUp(trial: Trial, originals: readonly Sample[]): Promise<void> {
  const { ledger } = trial;
  trial.isEnding = true;
  trial.checksInvariants = false;
  trial.beginStep();
  const hasTried = ledger.part === "deletion";
  ledger.part = "clean-up";
  try {
    // Deleted first, so that a new life does not go back to what it was stuck on.
    await withdrawAdmission(trial);
    for (const { place } of heldIn(ledger)) await deleteNow(ledger, place);
    // A patient case that was stuck in its deletion has had its chance.
    if (!hasTried || !trial.isPatient) {
      if (trial.isStuck || hasTried) await trial.start();
      // Their children may have finalizers too.
      await trial.rest();
    }
    // What holds an object may also be an edit of something that it reads, such as its credentials.
    const edited = originals.filter(({ id, isServed }) =>
      heldIn(ledger).some(({ place }) => place.id === id || !isServed),
    );
    if (edited.length === 0) return;
    for (const sample of edited) await trial.apply(sample);
    await trial.start();
    await trial.rest();
  } catch (error) {
    if (!(error instanceof Stuck) && !isApiError(error)) throw error;
  }
}

async function withdrawAdmission({ setup: { client, description } }: Trial): Promise<void> {
  if (!description.hasAdmission) return;
  const deletions = Object.values(configurationKinds).map((kind) =>
    client.delete(kind, { name: description.configurationName }),
  );
  if ((await Promise.all(deletions)).includes(true)) await awaitAdmission(client);
}
