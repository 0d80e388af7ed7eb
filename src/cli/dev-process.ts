// The process in which `keelson dev` runs an operator.
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../base/index.ts";
import type { Client } from "../client/index.ts";
import { connect } from "../cluster/index.ts";
import type { Stat } from "../controller/index.ts";
import { createEventPipeline, type RecordedEvent } from "../events/index.ts";
import { shutdownSignal } from "../operator/index.ts";
import { formatKey, type Draft, type UnknownObject } from "../resource/index.ts";
import { installCrds } from "../testing/index.ts";
import type { Field } from "../yaml/index.ts";
import type { DevJob } from "./dev.ts";
import { readObjects } from "./files.ts";
import { loadOperator } from "./load-operator.ts";

function show(line: string): void {
  console.log(`${new Date().toTimeString().slice(0, 8)}  ${line.replace(/\p{Cc}+/gu, " ")}`);
}

function showRun(stat: Stat): void {
  if (stat.type !== "reconcile") return;
  const why = stat.triggers
    .map(({ type, source }) => (source ? `${type} ${source}` : type))
    .join(", ");
  show(
    `${stat.controller} ${stat.key}  ${stat.result} in ${Math.round(stat.durationMs)} ms  (${why})`,
  );
}

function showEvent({ type, reason, regarding, message }: RecordedEvent): void {
  show(`Event on ${regarding.kind} ${formatKey(regarding)}  ${type} ${reason}: ${message}`);
}

/** A file that is refused does not hold back the others. */
async function applySamples(client: Client, { samples, applied = [] }: DevJob): Promise<void> {
  if (!existsSync(samples)) return;
  const files = statSync(samples).isDirectory()
    ? readdirSync(samples)
        .filter((name) => /\.(ya?ml|json)$/i.test(name))
        .toSorted()
        .map((name) => join(samples, name))
    : [samples];
  for (const file of files.filter((each) => !applied.includes(each))) {
    try {
      for (const sample of await readObjects(file)) await applySample(client, sample);
      process.send?.(file);
    } catch (error) {
      console.error(`keelson: ${messageOf(error)}`);
    }
  }
}

async function applySample(client: Client, sample: Field): Promise<void> {
  const [name, apiVersion] = [
    sample.get("kind").requiredText(),
    sample.get("apiVersion").requiredText(),
  ];
  const object = sample.value as Draft<UnknownObject>;
  try {
    const kind = await client.resolveKind(name, { apiVersion });
    const namespace =
      kind.scope === "Namespaced" ? (object.metadata?.namespace ?? "default") : undefined;
    const draft = { ...object, metadata: { ...object.metadata, namespace } };
    const { metadata } = await client.apply(kind, draft, { force: true });
    // The samples that follow may be of this kind.
    if (kind.kind === "CustomResourceDefinition") await installCrds(client, [draft as object]);
    show(`Applied ${kind.kind} ${formatKey(metadata)}`);
  } catch (error) {
    sample.fail(`was not applied. ${messageOf(error)}`);
  }
}

const job = JSON.parse(process.argv[2] ?? "") as DevJob;
const signal = shutdownSignal();
process.on("disconnect", () => process.exit(1));
try {
  const operator = await loadOperator(job.file);
  const client = await connect();
  await installCrds(client, operator.requirements({ namespace: client.namespace }).resources);
  await applySamples(client, job);
  const events = createEventPipeline({ client });
  events.subscribe(showEvent);
  await operator.run({
    signal,
    client,
    events,
    stats: { report: showRun },
    leaderElection: false,
    shutdownTimeoutMs: 1_000,
  });
  process.exit(0);
} catch (error) {
  console.error(job.debug ? error : `keelson: ${messageOf(error)}`);
  process.exit(1);
}
