import { Agenda, type Selection } from "./agenda.ts";
import { cleanUpProblem } from "./cases/at-work.ts";
import type { CaseSetting, CheckCase, Outcome } from "./cases/case.ts";
import { firstCases } from "./cases/samples.ts";
import { isTerminal, storedIn } from "./cases/verdicts.ts";
import type { Findings } from "./report/findings.ts";
import { listed, type Notes } from "./report/notes.ts";
import { failureProblem, stuckProblem, type Problem } from "./report/problem.ts";
import { Attempt, type Baseline, type Baselines } from "./runs/baselines.ts";
import { lastForms, scriptOf } from "./runs/script.ts";
import { isReady } from "./runs/signals.ts";
import { kindAndKey } from "./trial/ledger.ts";
import { Stuck, type Sample } from "./trial/setup.ts";

export interface Progress {
  /** It is 0 while the samples run without faults. */
  readonly done: number;
  /** How far the check has got, from 0 to 1. */
  readonly share: number;
  readonly id: string;
}

interface Examination {
  readonly samples: readonly Sample[];
  readonly baselines: Baselines;
  readonly findings: Findings;
  readonly notes: Notes;
  readonly selection: Selection;
  readonly seed: number;
  readonly isThorough: boolean;
  readonly onProgress: ((progress: Progress) => void) | undefined;
}

/** Runs the samples without faults, and then the cases. Resolves to the number of those. */
export async function examine(examination: Examination): Promise<number> {
  const { baselines, findings, notes, selection, isThorough, onProgress } = examination;
  onProgress?.({ done: 0, share: 0, id: "" });
  const reference = await runReference(examination);
  if (reference === undefined) {
    notes.add("No fault or edit was tried, as the samples themselves went wrong");
    return 0;
  }
  noteGaps(examination, reference);
  const setting = { ...examination, reference, planned: new Set<string>() };
  const cases = firstCases(setting);
  const size =
    notes.fields.size + reference.runs[0]!.stages.flatMap(({ changes }) => changes).length;
  const agenda = new Agenda(selection, { used: baselines.setup.used, size, isThorough });
  agenda.add([leftoverCase(setting), ...cases]);

  for (let next = agenda.next(); next !== undefined; next = agenda.next()) {
    onProgress?.({ done: agenda.done, share: agenda.progress, id: next.id });
    if (!findings.hasCause(next.causes ?? [])) agenda.add(await tryCase(examination, next));
  }
  if (!agenda.hasMatched && !selection.isProperty && findings.all.length === 0)
    throw selection.missing();
  if (agenda.left > 0)
    notes.add(`${agenda.left} less likely cases were left out. A thorough check runs them too`);
  return agenda.done;
}

/** Gives nothing if the samples go wrong in a way that would spoil every case. */
async function runReference(examination: Examination): Promise<Baseline | undefined> {
  const { samples, baselines, findings, seed } = examination;
  const attempt = new Attempt(baselines, { isPatient: true });
  const script = scriptOf(samples);
  const frameOf = (words: string): Pick<Problem, "property" | "heading"> =>
    words === script.words.at(-1)
      ? { property: "clean-up", heading: words }
      : { property: "settles", heading: `${words}, without any fault` };
  let problem: Problem | undefined;
  try {
    const reference = await attempt.baseline(script);
    const run =
      reference.runs.find(({ stages }) => stages.at(-1)!.failing.length > 0) ?? reference.runs[0]!;
    const frame = frameOf(script.words[run.stages.length - 1]!);
    // Each case would leak what the finalizer stands for.
    const isHeld = run.leftovers.some(({ finalizers }) => finalizers.length > 0);
    problem =
      failureProblem(run.stages.at(-1)!.failing, frame) ??
      (isHeld ? cleanUpProblem(examination, run, frame) : undefined);
    if (problem === undefined) {
      baselines.learnNoise(reference);
      return reference;
    }
  } catch (error) {
    if (!(error instanceof Stuck)) throw error;
    problem = stuckProblem(error, frameOf(attempt.words));
  }
  findings.add(problem, { replay: `${problem.property}:samples@${seed}` });
  return undefined;
}

function leftoverCase(setting: CaseSetting): CheckCase {
  const { runs, script } = setting.reference;
  const problem = cleanUpProblem(setting, runs[0]!, { heading: script.words.at(-1)! });
  return {
    id: "clean-up:samples",
    property: "clean-up",
    rank: -1,
    run: async () => ({ problem: () => problem }),
  };
}

/** A problem is reported only if it outlasts another run of the baselines, and a try with all the time that it could need. */
async function tryCase(
  { baselines, findings, selection, seed }: Examination,
  checkCase: CheckCase,
): Promise<CheckCase[]> {
  for (const isPatient of [false, true]) {
    const attempt = new Attempt(baselines, { isPatient });
    const counts = (problem: Problem): boolean =>
      findings.isNew(problem) && selection.reports(checkCase, problem);
    let outcome: Outcome;
    try {
      outcome = await checkCase.run(attempt);
      const suspected = outcome.problem();
      if (suspected && findings.isNew(suspected))
        for (const baseline of outcome.baselines ?? []) await attempt.runAgain(baseline);
    } catch (error) {
      if (!(error instanceof Stuck)) throw error;
      outcome = { problem: () => stuckProblem(error, { ...checkCase, heading: attempt.words }) };
    }
    const problem = outcome.problem();
    if (problem === undefined) return outcome.conclude?.() ?? [];
    if (!counts(problem)) break;
    if (attempt.wasCutShort && !isPatient) continue;
    findings.add(problem, { replay: `${checkCase.id}@${seed}`, also: checkCase.causes });
    break;
  }
  return [];
}

function noteGaps({ samples, notes, baselines }: Examination, { runs }: Baseline): void {
  const { stages, atStart } = runs[0]!;
  const last = stages.at(-2)!;
  const served = lastForms(samples).filter(({ isServed }) => isServed);
  const named = (some: readonly Sample[]): string =>
    listed(some.map(({ object }) => kindAndKey(object)));
  const refused = served.filter((sample) => isTerminal(last, sample));
  const unready = served.filter((sample) => {
    const states = stages.flatMap((stage) => storedIn(stage, sample) ?? []).map(isReady);
    return !refused.includes(sample) && states.includes(false) && !states.includes(true);
  });
  if (refused.length > 0)
    notes.add(`${named(refused)} ended in a TerminalError, so what follows that went untried`);
  if (unready.length > 0)
    notes.add(`${named(unready)} never became Ready, so what follows that went untried`);
  if (served.length === 0) notes.add("No sample is of a kind that the operator serves");
  else if (stages.every(({ changes }) => changes.length === 0))
    notes.add("The operator wrote nothing for the samples");

  const { external } = baselines.setup;
  const hasFinalizer = served.some((sample) =>
    storedIn(last, sample)?.metadata.finalizers?.some((name) => !name.startsWith("keelson.dev/")),
  );
  if (!external && hasFinalizer)
    notes.add(
      "It has a finalizer, but no state outside the cluster was compared, as there is no external",
    );
  if (
    external &&
    stages.every(
      ({ snapshot }) => JSON.stringify(snapshot.external) === JSON.stringify(atStart.external),
    )
  )
    notes.add(
      "external.observe always gave the same. Under the command it runs in a process of its own, and sees no variable of the operator's",
    );
}
