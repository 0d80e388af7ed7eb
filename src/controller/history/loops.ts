import { objectOf, type RunNote, type WriteNote } from "../run/notes.ts";

/** A key of some controller, with its recent runs, newest first. */
export interface Actor {
  readonly controller: string;
  /** Its object, as a trigger's `source` has it. */
  readonly object: string;
  readonly runs: readonly RunNote[];
}

/** A cycle is looked for after this many runs in a row that a change caused and that wrote something. */
export const suspectAfterRuns = 20;
const maxCycleLength = 4;
const changes: readonly string[] = ["added", "modified", "owned", "read", "watched"];

export function mayBeInLoop(note: RunNote, before: RunNote | undefined): boolean {
  const isSoon =
    before !== undefined && note.startedAt - before.startedAt - before.durationMs < 10_000;
  return (
    isSoon && note.writes !== undefined && note.triggers.every(({ type }) => changes.includes(type))
  );
}

/** The writes that an actor repeats in most of its recent runs, each with the paths that it repeats. */
function habitsOf({ runs }: Actor): { object: string; paths: string[]; isOfPrimary: boolean }[] {
  const writesTo = (object: string): WriteNote[] =>
    runs.flatMap(({ writes = [] }) => writes.filter(({ action }) => objectOf(action) === object));
  const objects = new Set(
    runs.flatMap(({ writes = [] }) => writes.map(({ action }) => objectOf(action))),
  );
  return [...objects].flatMap((object) => {
    const writes = writesTo(object);
    const all = writes.flatMap(({ paths }) => paths);
    const paths = [...new Set(all)].filter(
      (path) => all.filter((each) => each === path).length >= 3,
    );
    return writes.length >= 3
      ? [{ object, paths, isOfPrimary: writes.every((each) => each.isOfPrimary) }]
      : [];
  });
}

/** The writes by which a key causes its own runs, in words. Nothing else may have caused any of its recent ones. */
export function findCycle(start: Actor, all: readonly Actor[]): string | undefined {
  const causesOf = (actor: Actor): string[] =>
    actor.runs.flatMap(({ triggers }) => triggers.map(({ source }) => source ?? actor.object));
  const habits = new Map(
    [start, ...all].map((actor) => [actor, actor.runs.length >= 3 ? habitsOf(actor) : []]),
  );
  const isSame = (a: Actor, b: Actor): boolean =>
    a.controller === b.controller && a.object === b.object;

  const walkBack = (actor: Actor, depth: number): string[] | undefined => {
    const causes = new Set(causesOf(actor));
    let steps: string[] | undefined;
    for (const cause of causes) {
      let found: string[] | undefined;
      for (const [writer, writes] of habits) {
        const write = writes.find(
          ({ object, isOfPrimary }) => object === cause && !(isOfPrimary && isSame(writer, actor)),
        );
        if (write === undefined || (isSame(writer, actor) && !isSame(actor, start))) continue;
        const earlier = isSame(writer, start)
          ? []
          : depth < maxCycleLength
            ? walkBack(writer, depth + 1)
            : undefined;
        const what =
          write.paths.length > 0 ? `${write.paths.slice(0, 3).join(", ")} of ${cause}` : cause;
        if (earlier)
          found ??= [
            ...earlier,
            `${writer.controller} writes ${what}, which runs ${actor.controller} for ${actor.object}`,
          ];
      }
      if (found === undefined && actor === start) return undefined;
      steps ??= found;
    }
    return steps;
  };
  return walkBack(start, 1)?.join("; then ");
}
