import { canonicalJson, sleep, systemClock, type TreePath } from "../../base/index.ts";
import { differences, type Difference } from "../compare/compare.ts";
import type { Snapshot } from "../compare/snapshot.ts";
import { ignoredFor, type Property } from "../options.ts";
import { endTrial } from "../trial/ending.ts";
import type { CheckSetup } from "../trial/setup.ts";
import { Trial } from "../trial/trial.ts";
import { play, type Playing, type Run } from "./play.ts";
import type { Script } from "./script.ts";

/** The runs of a script without faults. What differs among them is not compared. */
export interface Baseline {
  readonly script: Script;
  readonly runs: Run[];
  readonly wasCutShort: boolean;
  beganAt: number;
}

/** What all the attempts of one check share. */
export class Baselines {
  readonly setup: CheckSetup;
  readonly byScript = new Map<string, Baseline>();
  /** By object and finalizer, the number of cases that ended without its clean-up. */
  readonly uncleaned = new Map<string, number>();
  /** The fields in which the first two runs differed, as `name path`. */
  #noise: Set<string> | undefined;
  /** Names or keys differed too, so a single run of a script is of no use. */
  needsPairs = true;

  constructor(setup: CheckSetup) {
    this.setup = setup;
  }

  get hasNoise(): boolean {
    return this.#noise?.size !== 0;
  }

  learnNoise({ runs: [first, second] }: Baseline): void {
    const comparing = { ignore: [], isSameHistory: true };
    const found = second!.stages
      .flatMap(({ snapshot }, index) =>
        differences([first!.stages[index]!.snapshot], snapshot, comparing),
      )
      .filter(({ type }) => type !== "past");
    this.#noise = new Set(found.map(({ name, path }) => `${name} ${path.join(".")}`));
    this.needsPairs = found.some((each) => !isOtherValue(each));
  }

  readonly isRandom = (name: string, path: TreePath): boolean =>
    this.#noise?.has(`${name} ${path.join(".")}`) ?? path[0] !== "metadata";

  /** How a state differs from that of the baseline after a step. After another history, what `history` ignores is left out too. */
  compare(
    actual: Snapshot,
    to: { baseline: Baseline; step: number; property: Property; isSameHistory: boolean },
  ): Difference[] {
    const { baseline, step, property, isSameHistory } = to;
    const expected = baseline.runs.flatMap(({ stages }) => stages[step]?.snapshot ?? []);
    const ignore = ignoredFor(this.setup.ignored, property, isSameHistory ? property : "history");
    return differences(expected, actual, { ignore, isSameHistory }).filter(
      (each) => expected.length > 1 || !isOtherValue(each) || !this.isRandom(each.name, each.path),
    );
  }

  /** What the operator has left in other systems. */
  leftOutside({ atStart }: Run, now: unknown): Difference[] {
    const ignore = ignoredFor(this.setup.ignored, "clean-up");
    const actual = { objects: [], external: now };
    return differences([{ ...atStart, objects: [] }], actual, { ignore, isSameHistory: true });
  }
}

function isOtherValue({ type, text }: Difference): boolean {
  return type === "value" && !/expected nothing|found nothing$/.test(text);
}

interface PlayOptions<T> {
  /** In the place of the script's own. */
  readonly words?: string;
  readonly playing?: (trial: Trial) => Partial<Playing>;
  readonly afterwards?: (trial: Trial, run: Run) => Promise<T>;
}

const maxRuns = 6;

/** One try of a case, with the runs that it needs. */
export class Attempt {
  /** What is being done to the operator, for a finding. */
  words = "";
  wasCutShort = false;
  readonly #baselines: Baselines;
  readonly #isPatient: boolean;

  constructor(baselines: Baselines, { isPatient }: { isPatient: boolean }) {
    this.#baselines = baselines;
    this.#isPatient = isPatient;
  }

  /** Made once for each script, unless this attempt has more patience. It has one run unless others are compared with it. */
  async baseline(script: Script, { isReference = true } = {}): Promise<Baseline> {
    const { byScript, needsPairs } = this.#baselines;
    const key = canonicalJson(
      script.steps.map((step) =>
        step.type === "apply" ? [step.samples.map(({ object }) => object), step.failingPods] : step,
      ),
    );
    let baseline = byScript.get(key);
    if (baseline === undefined || (this.#isPatient && baseline.wasCutShort)) {
      const isPair = isReference && needsPairs;
      const beganAt = systemClock.now();
      const first = await this.#run(script, { isPatient: this.#isPatient, isPair });
      baseline = { script, runs: [first.run], wasCutShort: first.wasCutShort, beganAt };
      // The very first pair tells which values are times, so it must lie a second apart.
      if (isPair && byScript.size === 0) await this.#awaitNextSecond(baseline);
      byScript.set(key, baseline);
      if (isPair) await this.#addRun(baseline, { isPair: false });
    }
    this.wasCutShort ||= baseline.wasCutShort;
    return baseline;
  }

  /** What the runs so far had alike by chance, such as the minute, differs in one that is made now. */
  async runAgain(baseline: Baseline): Promise<void> {
    if (baseline.runs.length >= maxRuns) return;
    const isPair = baseline.runs.length === 1 && this.#baselines.setup.external !== undefined;
    if (isPair) await this.#addRun(baseline, { isPair });
    await this.#awaitNextSecond(baseline);
    await this.#addRun(baseline, { isPair: false });
  }

  /** Runs a script, and then `afterwards` while the operator still lives. */
  async play<T = never>(script: Script, options: PlayOptions<T>): Promise<{ run: Run; result: T }> {
    const { run, result, wasCutShort } = await this.#run(script, {
      ...options,
      isPatient: this.#isPatient,
      isPair: false,
    });
    this.wasCutShort ||= wasCutShort;
    return { run, result };
  }

  async #awaitNextSecond({ beganAt }: Baseline): Promise<void> {
    await sleep(beganAt + 1_100 - systemClock.now(), { clock: systemClock });
  }

  async #addRun(baseline: Baseline, { isPair }: { isPair: boolean }): Promise<void> {
    baseline.beganAt = systemClock.now();
    const { run } = await this.#run(baseline.script, { isPatient: false, isPair });
    baseline.runs.push(run);
  }

  /**
   * After the first run of a pair, other systems are not reset if they look clean. IDs that they count
   * up then differ in the second, and so are known as IDs.
   */
  async #run<T = never>(
    script: Script,
    options: PlayOptions<T> & { isPatient: boolean; isPair: boolean },
  ): Promise<{ run: Run; result: T; wasCutShort: boolean }> {
    const baselines = this.#baselines;
    const { setup, isRandom, uncleaned } = baselines;
    const movesTime = script.steps.some(({ type }) => type === "time");
    const trial = new Trial(setup, { isPatient: options.isPatient, movesTime });
    const onStep = (step: number): void => void (this.words = options.words ?? script.words[step]!);
    this.words = options.words ?? "It was started";
    let run: Run | undefined;
    try {
      run = await play(trial, script, { isRandom, onStep, ...options.playing?.(trial) });
      const result = (await options.afterwards?.(trial, run)) as T;
      return { run, result, wasCutShort: trial.wasCutShort };
    } finally {
      for (const left of await endTrial(trial, script.originals ?? []))
        uncleaned.set(left, (uncleaned.get(left) ?? 0) + 1);
      const now = options.isPair && run && setup.external && (await trial.snapshot());
      if (!now || baselines.leftOutside(run!, now.external).length > 0)
        await setup.external?.reset();
    }
  }
}
