import type { Ledger, OperatorWrite } from "./ledger.ts";
import { Stuck } from "./setup.ts";

const maxChanges = 40;
/** A status may follow each Pod through a rollout. */
const changesForPod = 5;
const maxPods = 30;
const maxCreations = 10;

/** Whether the last of a step's changes is one too many of its object, or of those that share its generated name. */
export function endlessWrites(changes: readonly OperatorWrite[], { objects }: Ledger): boolean {
  const { place, object } = changes.at(-1)!;
  const { generateName } = object.metadata;
  const own = changes.filter((each) => each.place === place);
  const alike = generateName
    ? changes.filter((each) => each.object.metadata.generateName === generateName)
    : own;
  const pods = Math.min(maxPods, objects.filter(({ kind }) => kind === "Pod").length);
  return (
    alike.length > maxChanges + changesForPod * pods ||
    own.filter(({ type }) => type !== "changed").length > 2 * maxCreations
  );
}

export function writesNeverStop({ changes }: Ledger): Stuck {
  const last = changes.slice(-6);
  const texts = [...new Set(last.map(({ text }) => text))].slice(0, 4);
  const kinds = new Set(last.map(({ object }) => object.kind));
  return new Stuck(`Its writes never stop. Again and again it has:\n  ${texts.join("\n  ")}`, {
    type: "loop",
    key: [...kinds].toSorted().join(),
  });
}
