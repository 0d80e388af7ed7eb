// The process in which `keelson dev` runs an operator: arguments are its file and any samples.
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../base/index.ts";
import { connect, type Client } from "../client/index.ts";
import type { Stat } from "../controller/index.ts";
import { createEventPipeline, type RecordedEvent } from "../events/index.ts";
import { shutdownSignal } from "../operator/index.ts";
import { formatKey, type UnknownObject } from "../resource/index.ts";
import { installCrds } from "../testing/index.ts";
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

/** Whether all of them were applied. One that is refused does not hold back the rest. */
async function applySamples(client: Client, path: string): Promise<boolean> {
  if (!existsSync(path)) return true;
  const files = statSync(path).isDirectory()
    ? readdirSync(path)
        .filter((name) => /\.(ya?ml|json)$/i.test(name))
        .toSorted()
        .map((name) => join(path, name))
    : [path];
  let areAllApplied = true;
  const report = (error: unknown): [] => {
    console.error(`keelson: ${messageOf(error)}`);
    areAllApplied = false;
    return [];
  };
  for (const file of files) {
    for (const sample of await readObjects(file).catch(report)) {
      try {
        const [name, apiVersion] = [
          sample.get("kind").requiredText(),
          sample.get("apiVersion").requiredText(),
        ];
        await applySample(client, {
          name,
          apiVersion,
          object: sample.value as UnknownObject,
        }).catch((error: unknown) => sample.fail(`was not applied. ${messageOf(error)}`));
      } catch (error) {
        report(error);
      }
    }
  }
  return areAllApplied;
}

async function applySample(
  client: Client,
  sample: { name: string; apiVersion: string; object: UnknownObject },
): Promise<void> {
  const kind = await client.resolveKind(sample.name, sample);
  const namespace =
    kind.scope === "Namespaced" ? (sample.object.metadata?.namespace ?? "default") : undefined;
  const object = { ...sample.object, metadata: { ...sample.object.metadata, namespace } };
  const { metadata } = await client.apply(kind, object, { force: true });
  show(`Applied ${kind.kind} ${formatKey(metadata)}`);
}

const [file = "", samples] = process.argv.slice(2);
const signal = shutdownSignal();
process.on("disconnect", () => process.exit(1));
try {
  const operator = await loadOperator(file);
  const client = await connect();
  await installCrds(client, operator.requirements({ namespace: client.namespace }).resources);
  if (samples !== undefined && (await applySamples(client, samples)))
    process.send?.("samples applied");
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
  console.error(`keelson: ${messageOf(error)}`);
  process.exit(1);
}
