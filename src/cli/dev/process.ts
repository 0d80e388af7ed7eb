// The process in which `keelson dev` runs an operator.
import * as inspector from "node:inspector";
import { createLogger, messageOf } from "../../base/index.ts";
import type { Client } from "../../client/index.ts";
import { connect } from "../../cluster/index.ts";
import { whereThrown } from "../../diagnostics/index.ts";
import { createEventPipeline } from "../../events/index.ts";
import { internalsOf, shutdownSignal, type Operator } from "../../operator/index.ts";
import { hooksOperator, hooksSettings } from "../../shell/index.ts";
import {
  awaitAdmission,
  installCrds,
  localOverrides,
  putClusterSecret,
} from "../../testing/index.ts";
import type { Field } from "../../yaml/index.ts";
import { listenOn } from "../commands/run.ts";
import { sampleFiles } from "../files.ts";
import { loadOperator } from "../load-operator.ts";
import { tell, type DevJob } from "./messages.ts";
import { show, showEvent, showRun } from "./output.ts";
import { PageAnswers } from "./page-answers.ts";
import { applySamples } from "./samples.ts";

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
  return hooksOperator(hooksSettings(given, { isLocal: true }), {
    logger: createLogger(job.logLevel),
    signal,
  });
}

function tellFailure(error: unknown): void {
  const where = whereThrown(error);
  tell({
    type: "failed",
    error: `${messageOf(error)}${where ? `\nat ${where}` : ""}`,
  });
}

const job = JSON.parse(process.argv[2] ?? "") as DevJob;
const signal = shutdownSignal();
const answers = new PageAnswers();
answers.listen();
// The user's own frame can lie below a dozen of Keelson's.
Error.stackTraceLimit = 50;
process.on("disconnect", () => process.exit(1));
// Node would otherwise wait for a debugger to disconnect, and so hold up each reload.
process.on("exit", () => inspector.close());
process.on("uncaughtExceptionMonitor", tellFailure);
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
  if (job.hasPage) await answers.follow(operator);
  await operator.run({
    signal,
    client,
    events,
    stats: { report: showRun },
    leaderElection: false,
    sharding: false,
    logLevel: job.logLevel,
    health: listenOn(job.healthPort),
    metrics: listenOn(job.metricsPort),
    webhooks: { ...localOverrides(operator).webhooks, port: job.webhookPort },
    debug: false,
    shutdownTimeoutMs: 1_000,
  });
  process.exit(0);
} catch (error) {
  tellFailure(error);
  console.error(job.debug ? error : `keelson: ${messageOf(error)}`);
  process.exit(1);
}
