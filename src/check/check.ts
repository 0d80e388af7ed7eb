import { checkNumbers, checkOptionNames, sleep, systemClock } from "../base/index.ts";
import { pathOf } from "../client/index.ts";
import { CustomResourceDefinition, Namespace } from "../kinds/index.ts";
import type { Operator } from "../operator/index.ts";
import { parseFieldPath, type KubeObject, type UnknownObject } from "../resource/index.ts";
import {
  accessOf,
  installCrds,
  installOperator,
  upstreamAgent,
  type ControlPlane,
  type CrdSource,
} from "../testing/index.ts";
import { casesOf, runReference, type Reference } from "./cases/cases.ts";
import { Stuck, Trial, type CheckSetup, type PlacedSample } from "./cases/trial.ts";
import { differences } from "./compare.ts";
import { idOfPath } from "./ledger.ts";
import { kindAndGroup, underTest, type OperatorUnderTest } from "./operator-under-test.ts";

/** One bug that the checker has found. */
export interface Finding {
  /** Today one of `settles`, `permissions`, `restart`, `crash`, `lost-reply`, `stale-read`, `drift`, `history`, `clean-up` and `conversion`. More may come. */
  readonly property: string;
  readonly message: string;
  /** Pass it as `only` to run just this case. */
  readonly replay: string;
}

/** The options of `checkOperator`. */
export interface CheckOptions {
  /** The checker deletes all that it and the operator create there. */
  readonly plane: ControlPlane;
  /** Called for each life of the operator. Make any state that it keeps in memory inside this call. */
  readonly operator: () => Operator | Promise<Operator>;
  /** Objects with `apiVersion` and `kind`, applied in order. A second one with the same name is an edit. */
  readonly samples: readonly object[];
  /** Paths that are not compared, such as `status.lastSync`. */
  readonly ignore?: readonly string[] | undefined;
  /** State outside the cluster. `observe` gives it as plain data, and `reset` is called after each case. */
  readonly external?: { observe(): unknown; reset(): unknown } | undefined;
  /** Chooses the edits and the generated values. Default: 1. */
  readonly seed?: number | undefined;
  /** A finding's `replay`, or a property. */
  readonly only?: string | undefined;
}

export interface CheckJob extends Omit<CheckOptions, "operator"> {
  readonly newOperator: () => Promise<OperatorUnderTest>;
  readonly onProgress?:
    ((progress: { done: number; total: number; property: string }) => void) | undefined;
  readonly onFinding?: ((finding: Finding) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

const properties =
  "settles permissions restart crash lost-reply stale-read drift history clean-up conversion".split(
    " ",
  );
const maxFindingsPerProperty = 3;
const remedies = {
  settles:
    "Make the run succeed, or throw TerminalError if it cannot. Write only values that stay the same from run to run",
  permissions:
    "Declare that right in the permissions of createOperator, or the kind in owns or reads",
  "clean-up":
    'Make it with ctx.apply, which for another namespace needs ownedBy: "label", or delete it in a finalizer. cleanUp must end even when what it removes is gone already',
};

/** Runs an operator's samples under faults, and gives what goes wrong. Its calls to other systems are real. */
export async function checkOperator(options: CheckOptions): Promise<{ findings: Finding[] }> {
  checkOptionNames(options, {
    of: "checkOperator",
    known: ["plane", "operator", "samples", "ignore", "external", "seed", "only"],
  });
  const { operator, ...job } = options;
  if (typeof operator !== "function")
    throw new TypeError("operator must be a function that makes a new operator each time");
  return {
    findings: await runCheck({ ...job, newOperator: async () => underTest(await operator()) }),
  };
}

export async function runCheck(job: CheckJob): Promise<Finding[]> {
  /** By object and finalizer, the number of cases that ended without its clean-up. */
  const uncleaned = new Map<string, number>();
  const findings = await runCases(job, (left) => {
    for (const each of left) uncleaned.set(each, (uncleaned.get(each) ?? 0) + 1);
  });
  if (uncleaned.size === 0) return findings;
  const lines = [...uncleaned].map(
    ([what, cases]) => `\n  ${what}, after ${cases === 1 ? "one case" : `${cases} cases`}`,
  );
  const finding = {
    property: "clean-up",
    message: `These finalizers had to be removed without their cleanUp:${lines.join("")}\nRemove by hand what they stood for in other systems.`,
    replay: job.only ?? `clean-up@${job.seed ?? 1}`,
  };
  job.onFinding?.(finding);
  return [...findings, finding];
}

async function runCases(
  job: CheckJob,
  onUncleaned: (left: readonly string[]) => void,
): Promise<Finding[]> {
  const { ignore = [], onProgress } = job;
  const [only, seedText] = job.only?.split("@") ?? [];
  const seed = Number(seedText ?? job.seed ?? 1);
  checkNumbers({ seed }, { min: 0, isInteger: true });
  ignore.forEach(parseFieldPath);
  if (only !== undefined && !properties.includes(only.split(":")[0]!))
    throw new TypeError(`only must be a finding's replay, or one of: ${properties.join(", ")}`);
  const findings: Finding[] = [];
  const isWanted = (id: string): boolean => only === undefined || `${id}:`.startsWith(`${only}:`);
  const report = (
    property: string,
    id: string,
    parts: { heading: string; lines?: readonly string[]; remedy?: string },
  ): void => {
    const { heading, lines = [], remedy } = parts;
    const diff = [
      ...lines.slice(0, 8),
      ...(lines.length > 8 ? [`and ${lines.length - 8} more`] : []),
    ]
      .map((line) => `\n  ${line}`)
      .join("");
    findings.push({
      property,
      message: `${heading}${diff && ":"}${diff}${remedy ? `\n${remedy}.` : ""}`,
      replay: `${id}@${seed}`,
    });
    job.onFinding?.(findings.at(-1)!);
  };

  const { setup, samples, conversions } = await prepare(job, seed);
  for (const heading of conversions) report("conversion", "conversion", { heading });
  // A kind that cannot be converted cannot be read, and all else would fail for that.
  if (findings.length > 0 || only === "conversion") return findings;

  const references: Reference[] = [];
  const attempt = async <T>(trial: Trial, work: () => Promise<T>): Promise<T | Stuck> => {
    try {
      return await work();
    } catch (error) {
      if (error instanceof Stuck) return error;
      throw error;
    } finally {
      onUncleaned(await trial.end());
    }
  };
  let nextReferenceAt = 0;
  const addReference = async (): Promise<Stuck | undefined> => {
    // A time in whole seconds must differ between the references, to be masked.
    await sleep(nextReferenceAt - systemClock.now(), { clock: systemClock });
    nextReferenceAt = systemClock.now() + 1_100;
    const trial = new Trial(setup);
    const outcome = await attempt(trial, () => runReference(trial, samples));
    setup.waits.isLearning = false;
    if (!(outcome instanceof Stuck)) return void references.push(outcome);
    const isDeleting = trial.ledger.part === "deletion" && outcome.property === "settles";
    const property = isDeleting ? "clean-up" : outcome.property;
    report(property, property, {
      heading: `${isDeleting ? "The samples were deleted" : "Without any fault"}: ${outcome.message}`,
      remedy: remedies[property],
    });
    return outcome;
  };

  onProgress?.({ done: 0, total: 0, property: "reference" });
  if ((await addReference()) ?? (await addReference())) return findings;
  const outside = (): string[] =>
    differences(
      references.map(({ atStart }) => ({ ...atStart, objects: [] })),
      { ...references[0]!.deleted, objects: [] },
      { ignore, isSameHistory: true },
    );
  const left = [...references[0]!.leftovers, ...outside()];
  if (left.length > 0 && isWanted("clean-up"))
    report("clean-up", "clean-up", {
      heading: "The samples were deleted",
      lines: left,
      remedy: remedies["clean-up"],
    });

  const cases = casesOf({ samples, references, ignore, seed }).filter(({ id }) => isWanted(id));
  if (cases.length === 0 && only?.includes(":"))
    throw new TypeError(
      `There is no case ${only}. The operator or the samples have changed, so run the whole check`,
    );
  for (const [done, { property, id, fault, heading, remedy, run }] of cases.entries()) {
    onProgress?.({ done, total: cases.length, property });
    if (findings.filter((each) => each.property === property).length >= maxFindingsPerProperty)
      continue;
    const trial = new Trial(setup, fault);
    const differencesOf = await attempt(trial, () => run(trial));
    if (differencesOf instanceof Stuck) {
      const isDenied = differencesOf.property === "permissions";
      report(isDenied ? "permissions" : property, id, {
        heading: `${heading(trial)}. ${differencesOf.message}`,
        remedy: isDenied ? remedies.permissions : remedy,
      });
      continue;
    }
    // What the first two references had alike by chance, such as the minute, differs in one that is made now.
    if (differencesOf().length > 0 && references.length < 6 && (await addReference()))
      return findings;
    const lines = differencesOf();
    if (lines.length > 0) report(property, id, { heading: heading(trial), lines, remedy });
  }
  return findings;
}

async function prepare(
  { plane, samples: given, newOperator, external, signal, ignore = [] }: CheckJob,
  seed: number,
): Promise<{ setup: CheckSetup; samples: PlacedSample[]; conversions: string[] }> {
  const access = accessOf(plane);
  const { client } = access;
  if (!Array.isArray(given) || given.length === 0)
    throw new TypeError("The check needs at least one sample");
  const objects = given.map((each: Partial<UnknownObject>, index) => {
    if (
      typeof each?.apiVersion === "string" &&
      typeof each.kind === "string" &&
      each.metadata?.name
    )
      return JSON.parse(JSON.stringify(each)) as UnknownObject;
    throw new TypeError(`Sample ${index + 1} needs apiVersion, kind and metadata.name`);
  });
  const operator = await newOperator();
  const [description, conversions] = await Promise.all([
    operator.describe(),
    operator.checkConversions({ samples: objects, seed }),
  ]).finally(() => operator.kill());
  const token = await installOperator(client, description);
  const isCrd = ({ kind }: KubeObject): boolean => kind === CustomResourceDefinition.kind;
  await installCrds(client, objects.filter(isCrd) as CrdSource[]);

  const named = description.rbac
    .flatMap((role) => ("rules" in role && role.rules) || [])
    .flatMap(({ resourceNames }) => resourceNames ?? []);
  const samples: PlacedSample[] = [];
  for (const object of objects.filter((each) => !isCrd(each))) {
    const target = await client.resolveKind(object.kind, object);
    const namespace =
      target.scope === "Namespaced" ? (object.metadata.namespace ?? "default") : undefined;
    if (
      namespace !== undefined &&
      !objects.some(({ kind, metadata }) => kind === "Namespace" && metadata.name === namespace)
    )
      await client.apply(Namespace, { metadata: { name: namespace } });
    const path = pathOf({ verb: "get", target, namespace, name: object.metadata.name });
    samples.push({
      object: { ...object, metadata: { ...object.metadata, namespace } },
      path,
      readPath: samples.find(({ id }) => id === idOfPath(path))?.path ?? path,
      id: idOfPath(path),
      mustPrecede: object.kind === "Namespace" || named.includes(object.metadata.name),
      isServed: description.served.includes(kindAndGroup(object)),
    });
  }
  await external?.reset();
  return {
    setup: {
      ...access,
      token,
      agent: upstreamAgent(access.servers.asUpstream()),
      description,
      newOperator,
      external,
      signal,
      ignore,
      waits: { isLearning: true, byPart: new Map() },
    },
    samples,
    conversions,
  };
}
