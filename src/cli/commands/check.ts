import {
  parseIgnore,
  runCheck,
  type CheckJob,
  type CheckReport,
  type Finding,
} from "../../check/index.ts";
import { shutdownSignal } from "../../operator/index.ts";
import { startControlPlane } from "../../testing/index.ts";
import { toYaml } from "../../yaml/index.ts";
import { commandSubject, fileSubject, readCrds, type Subject } from "../check/subject.ts";
import { print, readObjects, sampleFiles, samplesPath } from "../files.ts";
import { UsageError } from "../usage-error.ts";

interface Flags {
  readonly samples?: string;
  readonly crds?: string;
  readonly json?: boolean;
  readonly seed?: number;
  readonly only?: string;
  readonly thorough?: boolean;
  readonly ignore?: string[];
}

/** Text from the cluster or from a program must not steer the terminal. */
function plain(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, " ");
}

function show({ property, message, replay }: Finding, command: (replay: string) => string): string {
  const text = plain(`${message}\nTo replay: ${command(replay)}`);
  return `FAIL ${property}\n${text.replace(/^/gm, "  ")}\n\n`;
}

function commandLine(
  words: readonly string[],
  { samples, crds, ignore: ignored, only = "" }: Flags,
): string {
  const flags = [
    ...(crds ? ["--crds", crds] : []),
    ...(samples ? ["--samples", samples] : []),
    ...(ignored ? ["--ignore", ...ignored] : []),
    "--only",
    only,
  ];
  return ["keelson", "check", ...(crds ? [...flags, "--", ...words] : [...words, ...flags])]
    .map((word) => (/^[\w./@:=-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`))
    .join(" ");
}

/** Each is a path, or `property:path`. */
function ignoreOf({ ignore: ignored = [] }: Flags): Record<string, string[]>[] {
  return ignored.map((text) => {
    const [, property = "all", path = text] = /^([a-z-]+):(.*)$/.exec(text) ?? [];
    return { [property]: [path] };
  });
}

async function readSamples(words: readonly string[], flags: Flags): Promise<object[]> {
  if (flags.crds === undefined && words.length > 1)
    throw new UsageError("Name one operator file. To check a command, give its CRDs with --crds");
  if (flags.crds !== undefined && flags.samples === undefined)
    throw new UsageError("With --crds, name the samples with --samples");
  const samples: object[] = [];
  for (const file of sampleFiles(samplesPath(flags.crds ?? words[0]!, flags.samples))) {
    for (const sample of await readObjects(file)) {
      // Kubebuilder keeps one beside the samples.
      if (/(^|[/\\])kustomization\.ya?ml$/i.test(file)) continue;
      for (const field of [
        sample.get("apiVersion"),
        sample.get("kind"),
        sample.get("metadata").get("name"),
      ])
        field.requiredText();
      samples.push(sample.value as object);
    }
  }
  if (samples.length > 0) return samples;
  throw new Error(
    "There are no samples. Put objects of your kinds into samples/ beside the operator, or name a file with --samples",
  );
}

const showProgress: CheckJob["onProgress"] = ({ done, share, id }) => {
  const line =
    done === 0
      ? "Running the samples without faults"
      : `Case ${done} (${Math.round(100 * share)}%): ${id}`;
  if (process.stderr.isTTY)
    process.stderr.write(`${line.slice(0, process.stderr.columns - 1)}\u001b[K\r`);
  else if (done % 10 === 0) console.error(line);
};

function clearProgress(): void {
  if (process.stderr.isTTY) process.stderr.write("\u001b[K");
}

function summary({ findings, notes, cases, lives, role }: CheckReport, seconds: number): string {
  const counted = (count: number, noun: string): string =>
    `${count} ${noun}${count === 1 ? "" : "s"}`;
  return [
    ...notes.map((note) => `NOTE ${plain(note)}\n`),
    role ? `\nThe program used these rights:\n\n${toYaml(role)}\n` : notes.length > 0 ? "\n" : "",
    findings.length === 0 ? "No findings" : counted(findings.length, "finding"),
    `, in ${seconds} s: ${counted(cases, "case")}, and ${counted(lives, "start")} of the operator\n`,
  ].join("");
}

export async function check(words: string[], flags: Flags): Promise<void> {
  const ignored = parseIgnore(...ignoreOf(flags));
  const samples = await readSamples(words, flags);
  const crds = flags.crds === undefined ? undefined : await readCrds(flags.crds);
  const signal = shutdownSignal();
  const startedAt = Date.now();
  console.error(
    "Checking on a local etcd and kube-apiserver. Your cluster is never touched, but the reconciler's calls to other systems are real.",
  );
  const plane = await startControlPlane({ signal });
  let subject: Subject | undefined;
  let report: CheckReport;
  try {
    subject = crds ? commandSubject(words, { plane, crds }) : await fileSubject(words[0]!, plane);
    const { seed, only, thorough } = flags;
    report = await runCheck({
      ...subject.job,
      plane,
      samples,
      seed,
      only,
      thorough,
      signal,
      ignore: parseIgnore(ignored, subject.job.ignore),
      onProgress: showProgress,
      onFinding(finding) {
        clearProgress();
        const command = (replay: string): string => commandLine(words, { ...flags, only: replay });
        if (!flags.json) process.stdout.write(show(finding, command));
      },
    });
  } catch (cause) {
    throw signal.aborted ? new Error("The check was stopped before its end", { cause }) : cause;
  } finally {
    await subject?.stop();
    await plane.stop();
    clearProgress();
  }
  if (report.findings.length > 0) process.exitCode = 1;
  const seconds = Math.round((Date.now() - startedAt) / 1_000);
  await print(flags.json ? `${JSON.stringify(report)}\n` : summary(report, seconds));
}
