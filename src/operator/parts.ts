import {
  callAll,
  combineMetrics,
  createRegistry,
  prometheusMetrics,
  type Clock,
  type Metrics,
  type MetricsRegistry,
} from "../base/index.ts";
import type { ApiClient } from "../client/index.ts";
import { classOf, Controller } from "../controller/index.ts";
import { Candidate, leaseAccess } from "../election/index.ts";
import {
  collectEventMetrics,
  createEventPipeline,
  registryOf,
  type EventPipeline,
  type EventRecorder,
} from "../events/index.ts";
import type { LiveMonitor } from "../monitor/index.ts";
import { Endpoints } from "./endpoints.ts";
import { cacheCheck, inspectCache, workerCheck, type Check, type UsedView } from "./health.ts";
import type { Inspection } from "./inspection.ts";
import type { Loggers } from "./loggers.ts";
import { collectOperatorMetrics } from "./operator-metrics.ts";
import { electionOf } from "./options.ts";
import type { Plan } from "./plan.ts";
import { grantsOf } from "./rbac/grants.ts";
import { describeGrant, PermissionCheck } from "./rbac/permission-check.ts";
import { loadTelemetry } from "./telemetry.ts";

interface Wiring {
  readonly client: ApiClient;
  readonly loggers: Loggers;
  /** Fires on lost leadership and at the shutdown deadline. */
  readonly halted: AbortSignal;
  /** Fires when the caches stop. */
  readonly ended: AbortSignal;
  readonly beforeWrite: () => void;
  readonly onCacheState: () => void;
}

/** The parts of one run of an operator, connected but not started, and what they tell of themselves. */
export class Parts {
  phase: Inspection["phase"] = "starting";
  readonly clock: Clock;
  readonly registry: MetricsRegistry | undefined;
  readonly metrics: Metrics;
  readonly events: EventPipeline;
  readonly recorder: EventRecorder;
  readonly controllers: readonly Controller[];
  readonly candidate: Candidate | undefined;
  readonly permissions: PermissionCheck;
  readonly endpoints = new Endpoints();
  /** Those of the user and of settings, as they start. */
  readonly monitors: { name: string; monitor: LiveMonitor }[] = [];
  /** Takes the operator's metrics out of the registry and off the client. */
  readonly detach: () => void;
  readonly #plan: Plan;

  constructor(plan: Plan, wiring: Wiring) {
    const { options } = plan;
    const { name, namespaces } = options;
    const { client, loggers, halted: signal, beforeWrite, onCacheState: onState } = wiring;
    const logger = loggers.root;
    const telemetry = loadTelemetry(logger);
    this.#plan = plan;
    const clock = (this.clock = options.clock ?? client.connection.settings.clock);
    this.registry = options.metrics && (options.metrics.registry ?? createRegistry());
    const metrics = (this.metrics = combineMetrics([
      prometheusMetrics(this.registry),
      telemetry.metrics,
    ]));
    this.events = options.events ?? createEventPipeline({ client, clock, logger });
    const recorder = (this.recorder = this.events.recorder({ component: name }));

    const shared = {
      client,
      namespaces,
      clock,
      metrics,
      signal,
      beforeWrite,
      onState,
      tracer: telemetry.tracer,
    };
    this.controllers = plan.controllers.map((declaration) => {
      const { name: own, options: given } = declaration;
      return new Controller(declaration, {
        ...shared,
        isElected: Boolean(options.leaderElection),
        fieldManager: `${name}/${own}`,
        logger: loggers.of(own),
        recorder: given.recorder ?? recorder,
        stats: given.stats ?? options.stats,
      });
    });
    const election = electionOf(options, client.namespace);
    this.candidate =
      election && new Candidate(election, { ...leaseAccess(client), clock, logger, recorder });
    const grants = grantsOf(plan, client.namespace);
    this.permissions = new PermissionCheck(grants, {
      name,
      client,
      clock,
      logger,
      signal: wiring.ended,
    });

    const isMetered = registryOf(this.events) === this.registry;
    this.detach = callAll([
      collectEventMetrics(isMetered ? telemetry.metrics : metrics, () => this.events.stats()),
      collectOperatorMetrics(metrics, {
        connection: client.connection,
        operator: name,
        leaseName: election?.name,
        inspect: () => this.inspect(),
        informers: () => [...new Set(this.views().flatMap(({ view }) => view.informers()))],
      }),
    ]);
  }

  views(): UsedView[] {
    return [
      ...this.controllers.flatMap(({ declaration, sources }) =>
        sources.map(({ view, isOptional }) => ({ user: declaration.name, view, isOptional })),
      ),
      ...this.monitors.flatMap(({ name: user, monitor: { view } }) =>
        view ? { user, view, isOptional: false } : [],
      ),
    ];
  }

  liveness(): Check[] {
    const { stuckAfterMs = 120_000 } = this.#plan.options.health ?? {};
    return this.controllers.map((controller) => workerCheck(controller, stuckAfterMs));
  }

  inspect(): Inspection {
    const { phase, candidate } = this;
    const { staleAfterMs = 30_000 } = this.#plan.options.health ?? {};
    const views = this.views();
    const caches = views.map((view) => inspectCache(view, { now: this.clock.now(), staleAfterMs }));
    const missing = this.permissions.missing?.map(describeGrant);
    const readiness: Check[] = [
      { name: "started", problem: phase === "running" || phase === "standby" ? undefined : phase },
      {
        name: "permissions",
        problem: missing
          ? missing.map((each) => `may not ${each}`).join("; ") || undefined
          : "not checked yet",
      },
      ...caches.map((cache, index) => cacheCheck(cache, views[index]!.isOptional)),
      ...(candidate
        ? [{ name: "lease", problem: candidate.problem ? classOf(candidate.problem) : undefined }]
        : []),
    ];
    return {
      phase,
      isReady: readiness.every(({ problem }) => problem === undefined),
      readiness,
      leader: candidate
        ? {
            isLeader: candidate.isLeader,
            identity: candidate.settings.identity,
            holder: candidate.leader,
          }
        : { isLeader: phase === "running" },
      controllers: this.controllers.map((controller) => controller.inspect()),
      caches,
      missingPermissions: missing ?? [],
      events: this.events.stats(),
      ports: { ...this.endpoints.ports },
    };
  }
}
