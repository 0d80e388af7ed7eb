import { formatKey } from "../../resource/index.ts";
import { differences } from "../compare.ts";
import { currentOf, type OperatorWrite } from "../ledger.ts";
import { seeded, shuffled } from "../random.ts";
import type { Snapshot } from "../snapshot.ts";
import { deleteNow } from "./cluster.ts";
import { childrenOf, editChild } from "./drift.ts";
import {
  beginCase,
  deleteSamples,
  leftovers,
  applySamples,
  pluralOf,
  whileHeldBack,
  type AppliedSamples,
} from "./script.ts";
import type { PlacedSample, Trial, WriteFault } from "./trial.ts";

/** A run without faults, and what it showed. */
export interface Reference extends AppliedSamples {
  readonly deleted: Snapshot;
  readonly changes: readonly OperatorWrite[];
  /** The keys that ended in a `TerminalError`, by which an operator may refuse an edit as the server does. */
  readonly terminalKeys: readonly string[];
  /** The plurals of the kinds that the operator watches. */
  readonly watched: readonly string[];
  readonly leftovers: readonly string[];
}

export interface CaseSetting {
  readonly samples: readonly PlacedSample[];
  /** It grows when a case has to be held against one more. */
  readonly references: readonly Reference[];
  readonly ignore: readonly string[];
  readonly seed: number;
}

/** The lines of a diff. It is asked again if another reference is made. */
export type Differences = () => string[];

export interface CheckCase {
  readonly property: string;
  /** Stable from run to run, for `only`. */
  readonly id: string;
  readonly fault?: WriteFault;
  /** What was done to the operator. */
  readonly heading: (trial: Trial) => string;
  readonly remedy: string;
  readonly run: (trial: Trial) => Promise<Differences>;
}

const maxFaultPoints = 60;
const lateMs = 150;

export async function runReference(
  trial: Trial,
  samples: readonly PlacedSample[],
): Promise<Reference> {
  const applied = await applySamples(trial, samples);
  const { terminalKeys } = trial;
  const requests = trial.proxy.requests({ verb: "watch" });
  const watched = [...new Set(requests.map(({ resource }) => resource))]
    .filter((plural) => plural !== "customresourcedefinitions")
    .toSorted();
  const deleted = await deleteAll(trial, applied.final);
  return {
    ...applied,
    deleted,
    watched,
    terminalKeys,
    changes: trial.ledger.changes,
    leftovers: leftovers(trial),
  };
}

async function deleteAll(trial: Trial, samples: readonly PlacedSample[]): Promise<Snapshot> {
  trial.ledger.part = "deletion";
  for (const isServed of [true, false]) {
    await deleteSamples(trial, samples, { isServed });
    await trial.rest();
  }
  return trial.snapshot();
}

function compared(
  { references, ignore }: CaseSetting,
  pick: (reference: Reference) => Snapshot,
  actual: Snapshot,
  isSameHistory = true,
): string[] {
  return differences(references.map(pick), actual, { ignore, isSameHistory });
}

const atEnd = (reference: AppliedSamples): Snapshot => reference.stages.at(-1)!;

/** The first stage that differs, since a later edit may hide the damage. */
function sameStages(setting: CaseSetting, { stages }: AppliedSamples): string[] {
  return (
    stages
      .map((snapshot, index) => compared(setting, (each) => each.stages[index]!, snapshot))
      .find((lines) => lines.length > 0) ?? []
  );
}

function faultCases(setting: CaseSetting, type: WriteFault["type"]): CheckCase[] {
  const { samples, references, seed } = setting;
  const points = shuffled([...references[0]!.changes.entries()], seeded(seed))
    .slice(0, maxFaultPoints)
    .toSorted(([a], [b]) => a - b);
  return points.map(([index, { part }]) => ({
    property: type,
    id: `${type}:${index + 1}`,
    fault: { type, index },
    heading: ({ struck }) =>
      `${type === "crash" ? "It was killed, and started afresh," : "The response was lost"} after write ${index + 1}, which ${struck?.text ?? "never came"}`,
    remedy:
      type === "crash"
        ? "Each run must work out what is left to do from what exists, and not from a flag or from memory. Do the work before you record that it is done, and make it safe to repeat"
        : "A write that has failed may still have happened. Let the error through so that the run is retried, and look before you create. ctx.ensure and ctx.create help with that",
    async run(trial) {
      const applied = await applySamples(trial, samples);
      const deleted =
        part === "deletion" || trial.struck === undefined
          ? await deleteAll(trial, applied.final)
          : undefined;
      return () =>
        [
          sameStages(setting, applied),
          deleted ? compared(setting, (each) => each.deleted, deleted) : [],
        ].find((lines) => lines.length > 0) ?? [];
    },
  }));
}

function restartCase(setting: CaseSetting): CheckCase {
  return {
    property: "restart",
    id: "restart",
    heading: () => "A fresh process was started when all was at rest",
    remedy:
      "A run must give the same result for the same input. Keep random values and times that you have chosen once, with ctx.ensure or in the status, and nothing in memory",
    async run(trial) {
      const { external } = atEnd(await applySamples(trial, setting.samples));
      const count = trial.ledger.changes.length;
      await trial.start();
      await trial.rest();
      const changes = trial.ledger.changes.slice(count);
      const outside = differences(
        [{ objects: [], external }],
        { ...(await trial.snapshot()), objects: [] },
        { ...setting, isSameHistory: true },
      );
      return () => [...changes.map(({ text }) => `It ${text}`), ...outside];
    },
  };
}

function staleCases(setting: CaseSetting): CheckCase[] {
  const { samples, references } = setting;
  const remedy =
    "A run sees only the newest state, and may see it late. Act on what exists now, and not on ctx.triggers, on what an earlier run saw, or on a write being visible in another cache";
  return references[0]!.watched.flatMap((resource): CheckCase[] => {
    const match = { verb: "watch", resource };
    const late: CheckCase = {
      property: "stale-read",
      id: `stale-read:late:${resource}`,
      heading: () => `The watch of ${resource} was late`,
      remedy,
      async run(trial) {
        trial.staleResource = resource;
        trial.onProxy = (proxy) => proxy.inject(match, { type: "delay", delayMs: lateMs });
        const applied = await applySamples(trial, samples);
        return () => sameStages(setting, applied);
      },
    };
    const folded: CheckCase = {
      property: "stale-read",
      id: `stale-read:folded:${resource}`,
      heading: () => `The changes of ${resource} were folded together by a relist`,
      remedy,
      async run(trial) {
        trial.staleResource = resource;
        const whileBlind = (act: () => Promise<unknown>): Promise<void> =>
          whileHeldBack(trial, act, { relists: true });
        const [first = [], ...edits] = await beginCase(trial, samples);
        const applyAll = async (list: readonly PlacedSample[]): Promise<void> => {
          for (const sample of list) await trial.apply(sample);
        };
        await whileBlind(() => applyAll(first));
        // Whether the operator refuses an edit may depend on the one before it, so it must then see each.
        const hasRefused = references[0]!.terminalKeys.length > 0;
        for (const stage of hasRefused || edits.length === 0 ? edits : [edits.flat()])
          await whileBlind(() => applyAll(stage));
        const edited = await trial.snapshot();
        // An object without a finalizer can be replaced unseen.
        const free = references[0]!.final.filter(
          (each) =>
            each.isServed &&
            pluralOf(each) === resource &&
            !currentOf(trial.ledger.places.get(each.id)!)?.metadata.finalizers,
        );
        if (free.length === 0 || hasRefused) return () => compared(setting, atEnd, edited, false);
        await whileBlind(() =>
          deleteSamples(trial, free, { isServed: true }).then(() => applyAll(free)),
        );
        const replaced = await trial.snapshot();
        return () =>
          [edited, replaced]
            .map((each) => compared(setting, atEnd, each, false))
            .find((lines) => lines.length > 0) ?? [];
      },
    };
    return [late, folded];
  });
}

function driftCase({ samples, seed }: CaseSetting): CheckCase {
  return {
    property: "drift",
    id: "drift",
    heading: () => "Its children were edited and deleted, one at a time",
    remedy:
      "Declare the kind in owns, and call ctx.apply in every run. Do not skip it because the child exists, or because the status says that it is done",
    async run(trial) {
      await applySamples(trial, samples);
      const lines: string[] = [];
      for (const { place, name, isApplied } of childrenOf(trial)) {
        const edit =
          isApplied && currentOf(place)
            ? await editChild(trial, place, seeded(`${seed} ${name}`))
            : undefined;
        if (edit) await trial.rest();
        if (edit && !edit.isBack()) lines.push(`${name}: an edit of ${edit.field} was not undone`);
        const uid = currentOf(place)?.metadata.uid;
        const others = trial.ledger.alive.length;
        await deleteNow(trial.ledger, place);
        await trial.rest();
        const now = currentOf(place);
        // A child whose name is chosen at random may come back under another.
        if (uid && (now ? now.metadata.uid === uid : trial.ledger.alive.length < others))
          lines.push(`${name}: was deleted, and not made again`);
      }
      return () => lines;
    },
  };
}

/** Here the references, which went through the edits, are what is wrong. */
function reversed(line: string): string {
  return line
    .replace(/: (is missing|should not exist)$/, (_all, text) =>
      text === "is missing" ? ": is left over from an earlier spec" : ": is missing",
    )
    .replace(/: expected (.*), found (.*)$/, ": expected $2, found $1");
}

function historyCases(setting: CaseSetting): CheckCase[] {
  const { samples, references } = setting;
  const { final, terminalKeys } = references[0]!;
  const edited = samples.filter((sample) => !final.includes(sample));
  if (edited.some(({ object }) => terminalKeys.includes(formatKey(object.metadata)))) return [];
  const alone: CheckCase = {
    property: "history",
    id: "history:edit",
    heading: () =>
      "After the edits, the outcome differs from what the last form of each sample gives by itself",
    remedy:
      "Remove what an earlier spec made: call ctx.prune, set a status field to undefined when it no longer holds, and apply each child in every run",
    async run(trial) {
      const snapshot = atEnd(await applySamples(trial, final));
      return () => compared(setting, atEnd, snapshot, false).map(reversed);
    },
  };
  const again: CheckCase = {
    property: "history",
    id: "history:recreate",
    heading: () => "The samples were deleted and created again",
    remedy:
      "An object that has an old name is a new object. Keep nothing by name from one to the next, in memory or in the cluster, or go by its UID",
    async run(trial) {
      const before = atEnd(await applySamples(trial, final));
      await deleteSamples(trial, final, { isServed: true });
      await trial.rest();
      for (const sample of final.filter(({ isServed }) => isServed)) await trial.apply(sample);
      await trial.rest();
      const after = await trial.snapshot();
      // If the edits leave more than the last form alone, that is the other case's finding.
      return () =>
        compared(setting, atEnd, before, false).length > 0
          ? []
          : compared(setting, atEnd, after, false);
    },
  };
  return [...(edited.length > 0 ? [alone] : []), ...(terminalKeys.length > 0 ? [] : [again])];
}

export function casesOf(setting: CaseSetting): CheckCase[] {
  return [
    restartCase(setting),
    driftCase(setting),
    ...historyCases(setting),
    ...staleCases(setting),
    ...faultCases(setting, "lost-reply"),
    ...faultCases(setting, "crash"),
  ];
}
