import { objectOf, type RunNote, type WriteNote } from "../controller/index.ts";

/** A key of some controller, with its recent runs, newest first. */
export interface Writer {
  readonly controller: string;
  /** Its object, as a trigger's `source` has it. */
  readonly object: string;
  readonly runs: readonly RunNote[];
}

const maxCycleLength = 4;

/** The writes that a key repeats in most of its recent runs, each with the paths that it repeats. */
function repeatedWritesOf({
  runs,
}: Writer): { object: string; paths: string[]; isOfPrimary: boolean }[] {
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
export function findCycle(start: Writer, all: readonly Writer[]): string | undefined {
  const causesOf = ({ runs, object }: Writer): string[] =>
    runs.flatMap(({ triggers }) => triggers.map(({ source }) => source ?? object));
  const repeated = new Map(
    [start, ...all].map((each) => [each, each.runs.length >= 3 ? repeatedWritesOf(each) : []]),
  );
  const isSame = (a: Writer, b: Writer): boolean =>
    a.controller === b.controller && a.object === b.object;

  const walkBack = (caused: Writer, depth: number): string[] | undefined => {
    const causes = new Set(causesOf(caused));
    let steps: string[] | undefined;
    for (const cause of causes) {
      let found: string[] | undefined;
      for (const [writer, writes] of repeated) {
        const write = writes.find(
          ({ object, isOfPrimary }) => object === cause && !(isOfPrimary && isSame(writer, caused)),
        );
        if (write === undefined || (isSame(writer, caused) && !isSame(caused, start))) continue;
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
            `${writer.controller} writes ${what}, which runs ${caused.controller} for ${caused.object}`,
          ];
      }
      if (found === undefined && caused === start) return undefined;
      steps ??= found;
    }
    return steps;
  };
  return walkBack(start, 1)?.join("; then ");
}
