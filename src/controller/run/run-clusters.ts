import type { ChildrenOptions } from "../../children/index.ts";
import { FleetRun, type Visit } from "../../fleet/index.ts";
import type { KindSource } from "../../reads/index.ts";
import type { Context, RemoteCluster } from "../context.ts";
import type { RunHost, RunInput } from "./run-input.ts";

interface Options {
  readonly input: RunInput;
  readonly home: ChildrenOptions;
  readonly run: { readonly events: Context["events"] };
}

export function fleetRunOf(host: RunHost, { input, home, run }: Options): FleetRun {
  const { record, aborting, trace } = input;
  record.remote ??= { clusters: new Map(), failures: 0 };
  return new FleetRun({
    home,
    aborting,
    trace,
    key: record.key,
    memory: record.remote,
    sites: host.sites,
    items: host.declaration.remote,
    releaseWorker: () => host.releaseWorker(record.key),
    warn: host.warn,
    record: (warning) => run.events.record({ type: "Warning", ...warning }),
  });
}

/** What the reconciler gets of a cluster. Like the context's, its members work when destructured. */
export function remoteCluster(
  visit: Visit,
  fleetRun: FleetRun,
): RemoteCluster<KindSource, KindSource> {
  return {
    name: visit.member.name,
    labels: visit.member.labels,
    get state() {
      return visit.state;
    },
    get client() {
      return visit.client;
    },
    get: (kind, key) => visit.use(({ reads }) => reads.get(kind, key)) as never,
    list: (kind, options) =>
      visit.use(
        ({ reads }) => reads.list(kind, options),
        options?.owned ? kind : undefined,
      ) as never,
    apply: (kind, object, options) =>
      visit.use(({ children }) => children.apply(kind, object as object, options), kind) as never,
    ensure: (kind, object, options) =>
      visit.use(({ children }) => children.ensure(kind, object as object, options), kind) as never,
    create: (kind, object) =>
      visit.use(({ children }) => children.create(kind, object as object), kind) as never,
    delete: (kind, key) => visit.use(({ children }) => children.delete(kind, key), kind),
    applyAll: (manifests, options) => visit.applyAll(manifests, options) as never,
    prune: (kind) => fleetRun.pruneOne(visit, kind),
  };
}
