// The process in which `keelson dev` runs an operator.
import { createLogger, messageOf } from "../base/index.ts";
import type { Client } from "../client/index.ts";
import { connect } from "../cluster/index.ts";
import { inCluster, type Stat } from "../controller/index.ts";
import { createEventPipeline, type RecordedEvent } from "../events/index.ts";
import { internalsOf, shutdownSignal, type Operator } from "../operator/index.ts";
import { formatKey, type Draft, type UnknownObject } from "../resource/index.ts";
import { hooksOperator, hooksSettings } from "../shell/index.ts";
import { awaitAdmission, installCrds, localOverrides, putClusterSecret } from "../testing/index.ts";
import type { Field } from "../yaml/index.ts";
import type { DevJob } from "./commands/dev.ts";
import { readObjects, sampleFiles } from "./files.ts";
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
    `${stat.controller} ${inCluster(stat.key, stat.cluster)}  ${stat.result} in ${Math.round(stat.durationMs)} ms  (${why})`,
  );
}

function showEvent({ type, reason, regarding, message }: RecordedEvent): void {
  show(`Event on ${regarding.kind} ${formatKey(regarding)}  ${type} ${reason}: ${message}`);
}

/** A file that is refused does not hold back the others. */
async function applySamples(
  clientsFor: (sample: Field) => readonly Client[],
  { files, isDue }: { files: Set<string>; isDue: (sample: Field) => boolean },
): Promise<void> {
  for (const file of files) {
    try {
      const samples = await readObjects(file);
      if (!samples.every(isDue)) continue;
      for (const sample of samples)
        for (const client of clientsFor(sample)) await applySample(client, sample);
      process.send?.(file);
      files.delete(file);
    } catch (error) {
      files.delete(file);
      console.error(`keelson: ${messageOf(error)}`);
    }
  }
}

async function applySample(client: Client, sample: Field): Promise<void> {
  const name = sample.get("kind").requiredText();
  const apiVersion = sample.get("apiVersion").requiredText();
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

/** Gives each further control plane the CRDs, and a Secret in the first. Resolves to their clients. */
async function joinClusters(operator: Operator, client: Client): Promise<Client[]> {
  const { fleets } = internalsOf(operator);
  if (fleets.length === 0 && job.clusters.length > 0)
    throw new Error("--clusters needs an operator that calls operator.clusters");
  if (fleets.length > 0 && job.clusters.length === 0)
    show("There are no other clusters. To start two, pass --clusters 2");
  const { resources } = operator.requirements({ namespace: client.namespace });
  return Promise.all(
    job.clusters.map(async (kubeconfigPath, index) => {
      const other = await connect({ kubeconfig: kubeconfigPath });
      await installCrds(other, resources);
      const name = await putClusterSecret(client, {
        fleets,
        kubeconfigPath,
        metadata: { name: `cluster-${index + 1}` },
      });
      show(`The cluster ${name} is kubectl${index + 1}`);
      return other;
    }),
  );
}

async function loadHooksFolder(folder: string): Promise<Operator> {
  const given = {
    SHELL_OPERATOR_HOOKS_DIR: folder,
    SHELL_OPERATOR_LISTEN_ADDRESS: "127.0.0.1",
    SHELL_OPERATOR_LISTEN_PORT: "0",
  };
  return hooksOperator(hooksSettings(given, { isLocal: true }), { logger: createLogger(), signal });
}

const job = JSON.parse(process.argv[2] ?? "") as DevJob;
const signal = shutdownSignal();
process.on("disconnect", () => process.exit(1));
try {
  const operator = job.isHooks ? await loadHooksFolder(job.file) : await loadOperator(job.file);
  const client = await connect();
  const { resources, webhooks } = operator.requirements({ namespace: client.namespace });
  await installCrds(client, resources);
  const others = await joinClusters(operator, client);
  const remoteKinds = internalsOf(operator).servedRemotely.map(({ kind }) => kind);
  const clientsFor = (sample: Field): readonly Client[] =>
    remoteKinds.includes(String(sample.get("kind").value)) ? others : [client];
  // Samples that a webhook concerns wait for it. The others come first, as the operator may need them to start.
  const hooked = webhooks ? internalsOf(operator).served.map(({ kind }) => kind) : [];
  const files = new Set(sampleFiles(job.samples).filter((file) => !job.applied?.includes(file)));
  await applySamples(clientsFor, {
    files,
    isDue: (sample) => !job.isHooks && !hooked.includes(String(sample.get("kind").value)),
  });
  const events = createEventPipeline({ client });
  events.subscribe(showEvent);
  if (files.size > 0) {
    operator.task({
      name: "samples",
      run: () =>
        awaitAdmission(client).then(() => applySamples(clientsFor, { files, isDue: () => true })),
    });
  }
  await operator.run({
    signal,
    client,
    events,
    stats: { report: showRun },
    leaderElection: false,
    sharding: false,
    webhooks: localOverrides(operator).webhooks,
    debug: job.debugPort ? { port: job.debugPort } : undefined,
    shutdownTimeoutMs: 1_000,
  });
  process.exit(0);
} catch (error) {
  console.error(job.debug ? error : `keelson: ${messageOf(error)}`);
  process.exit(1);
}
