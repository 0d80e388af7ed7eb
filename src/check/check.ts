import { checkNumbers, checkOptionNames } from "../base/index.ts";
import type { Operator, RbacObject } from "../operator/index.ts";
import { accessOf, installOperator, overHttp2, type ControlPlane } from "../testing/index.ts";
import { Selection } from "./agenda.ts";
import { OtherClusters } from "./clusters/other-clusters.ts";
import { examine, type Progress } from "./examine.ts";
import { underTest } from "./operators/keelson.ts";
import type { OperatorUnderTest } from "./operators/operator-under-test.ts";
import {
  brokenInvariant,
  checkSettings,
  parseIgnore,
  settingNames,
  type CheckSettings,
} from "./options.ts";
import { checkedSamples, placeSamples, prepareWorkloads } from "./prepare.ts";
import { Findings, type Finding } from "./report/findings.ts";
import { Notes } from "./report/notes.ts";
import type { Problem } from "./report/problem.ts";
import { UsedRights } from "./report/rbac.ts";
import { Baselines } from "./runs/baselines.ts";
import type { CheckSetup, Sample } from "./trial/setup.ts";

/** The options of `checkOperator`. */
export interface CheckOptions extends CheckSettings {
  /** The checker deletes all that it and the operator create there. */
  readonly plane: ControlPlane;
  /** Called for each life of the operator. Make any state that it keeps in memory inside this call. */
  readonly operator: () => Operator | Promise<Operator>;
  /** Objects with `apiVersion` and `kind`, applied in order. A second one with the same name is an edit. */
  readonly samples: readonly object[];
  /** Chooses the generated values, and among cases that are equally likely. Default: 1. */
  readonly seed?: number | undefined;
  /** A finding's `replay`, or a property. */
  readonly only?: string | undefined;
  /** Runs every case, and not only the likeliest. */
  readonly thorough?: boolean | undefined;
}

/** What `checkOperator` gives. */
export interface CheckResult {
  readonly findings: Finding[];
  /** What went untried, and what looks odd without being wrong. */
  readonly notes: string[];
}

export interface CheckJob extends Omit<CheckOptions, "operator" | "always"> {
  readonly newOperator: () => Promise<OperatorUnderTest>;
  readonly brokenInvariant?: CheckSetup["brokenInvariant"];
  readonly onProgress?: ((progress: Progress) => void) | undefined;
  readonly onFinding?: ((finding: Finding) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface CheckReport extends CheckResult {
  readonly cases: number;
  /** How often the operator was started. */
  readonly lives: number;
  /** The rights that a foreign operator has used. */
  readonly role?: RbacObject | undefined;
}

/** Runs an operator's samples under faults, and gives what goes wrong. Its calls to other systems are real. */
export async function checkOperator(options: CheckOptions): Promise<CheckResult> {
  const known = ["plane", "operator", "samples", "seed", "only", "thorough", ...settingNames];
  checkOptionNames(options, { of: "checkOperator", known });
  checkSettings(options);
  const { operator, always, ...job } = options;
  if (typeof operator !== "function")
    throw new TypeError("operator must be a function that makes a new operator each time");
  const { findings, notes } = await runCheck({
    ...job,
    newOperator: async () => underTest(await operator()),
    brokenInvariant: always && (async (objects) => brokenInvariant(always, objects)),
  });
  return { findings, notes };
}

export async function runCheck(job: CheckJob): Promise<CheckReport> {
  const { newOperator, external, signal, onProgress, onFinding } = job;
  const access = accessOf(job.plane);
  const { client, servers, collectsGarbage } = access;
  const [only, seedText] = job.only?.split("@") ?? [];
  const seed = Number(seedText ?? job.seed ?? 1);
  checkNumbers({ seed }, { min: 0, isInteger: true });
  const selection = new Selection(only);
  const ignored = parseIgnore(job.ignore);
  const objects = checkedSamples(job.samples);

  const operator = await newOperator();
  const [description, conversions] = await Promise.all([
    operator.describe(),
    operator.checkConversions({ samples: objects, seed }),
  ]).finally(() => operator.kill());
  const findings = new Findings({ isForeign: description.isForeign, onFinding });
  const notes = new Notes();
  for (const heading of conversions)
    findings.add(plainProblem("conversion", heading), { replay: `conversion@${seed}` });
  // A kind that cannot be converted cannot be read, and all else would fail for that.
  if (conversions.length > 0 || only === "conversion")
    return { findings: findings.all, notes: [], cases: 0, lives: 0 };

  const token = await installOperator(client, description);
  const clusters = new OtherClusters({ client, description, samples: objects, signal });
  const prepare = async (): Promise<Sample[]> => {
    await clusters.start();
    const placed = await placeSamples(objects, {
      client,
      description,
      cluster: clusters.all[0]?.name,
    });
    await external?.reset();
    return placed;
  };
  const samples = await prepare().catch(async (error: unknown) => {
    await clusters.stop();
    throw error;
  });
  const workloads = await prepareWorkloads(access, { description, notes, exec: job.exec });
  const rights = new UsedRights();
  const upstream = servers.asUpstream();
  const { forward, close } = overHttp2(upstream.url, upstream.cert);
  const baselines = new Baselines({
    client,
    servers,
    collectsGarbage,
    token,
    clusters,
    description,
    newOperator,
    external,
    ignored,
    signal,
    upstream: { ...upstream, forward },
    workloads: workloads.feed,
    brokenInvariant: job.brokenInvariant,
    waits: new Map(),
    emptyPlaces: new Set(),
    onRequest: rights.note,
    used: { lives: 0, changes: 0, waitedMs: 0 },
  });
  const isThorough = job.thorough ?? false;
  const examination = {
    samples,
    baselines,
    findings,
    notes,
    selection,
    seed,
    isThorough,
    onProgress,
  };
  try {
    const cases = await examine(examination);
    reportUncleaned(examination, job.only ?? `clean-up@${seed}`);
    return {
      findings: findings.all,
      notes: notes.list({
        hasEdited:
          cases > 0 && (selection.isAll || (selection.isProperty && notes.varied.size > 0)),
      }),
      cases,
      lives: baselines.setup.used.lives,
      role: description.isForeign ? rights.role("operator") : undefined,
    };
  } finally {
    close();
    await Promise.all([workloads.stop(), clusters.stop()]);
  }
}

function plainProblem(property: Problem["property"], heading: string): Problem {
  return { property, heading, lines: [], advice: "", accept: [], causes: [], effects: [] };
}

/** Beside another finding, this is most likely an effect of that one. */
function reportUncleaned(
  { baselines, findings, notes }: { baselines: Baselines; findings: Findings; notes: Notes },
  replay: string,
): void {
  const lines = [...baselines.uncleaned].map(
    ([what, cases]) => `${what}, after ${cases === 1 ? "one case" : `${cases} cases`}`,
  );
  const heading = "These finalizers had to be removed without their clean-up";
  const advice = "Remove by hand what they stood for in other systems";
  if (lines.length === 0) return;
  if (findings.all.length > 0) notes.add(`${heading}: ${lines.join("; ")}. ${advice}`);
  else findings.add({ ...plainProblem("clean-up", heading), lines, advice }, { replay });
}
