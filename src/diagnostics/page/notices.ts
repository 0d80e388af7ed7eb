// What holds up a whole operator, controller or cluster, in sentences.
import { classOf } from "../../client/index.ts";
import type { Controller } from "../../controller/index.ts";
import type { HealthCheck } from "../../lifecycle/index.ts";
import { resourceName } from "../../resource/index.ts";

/** The part of `operator.inspect()` that the page needs. */
export interface OperatorState {
  readonly phase: string;
  readonly leader: { readonly holder?: string | undefined };
  readonly shard?: object;
  readonly readiness: readonly HealthCheck[];
  readonly clusters: readonly {
    readonly name: string;
    readonly state: string;
    readonly problem: string | undefined;
  }[];
}

export function noticesOf(operator: OperatorState, controllers: readonly Controller[]): string[] {
  const { phase, leader, readiness, clusters } = operator;
  // What a controller waits for has a sentence of its own.
  const unmet = readiness.filter(({ name, problem }) => problem && !/^(cache|started$)/.test(name));
  const standby = `This replica is on standby, and runs nothing. The leader is ${leader.holder ?? "not known yet"}`;
  return [
    ...(phase === "standby" ? [standby] : []),
    ...controllers.flatMap((each) => obstacleOf(each) ?? outageOf(each) ?? []),
    ...unmet.map(({ name, problem }) => `The readiness check ${name} fails: ${problem}`),
    ...clusters
      .filter(({ state }) => state === "unreachable" || state === "invalid")
      .map(({ name, state, problem }) => `The cluster ${name} is ${state}: ${problem}`),
  ];
}

/** Why a controller starts no run. */
export function obstacleOf({ id, sources }: Controller): string | undefined {
  for (const { view, kind, isOptional } of sources.all) {
    const name = resourceName(kind);
    if (!view.isServed && !isOptional)
      return `The controller ${id} waits for the CRD ${name}, which must serve ${kind.apiVersion}`;
    if (view.isSynced) continue;
    const cause = view.problem ? ` (${classOf(view.problem.error)})` : "";
    return `The controller ${id} waits for its cache of ${name} to load${cause}`;
  }
  return undefined;
}

function outageOf({ id, sources }: Controller): string | undefined {
  const { kind, view } = sources.all.find(({ view }) => view.isServed && view.problem) ?? {};
  return (
    kind &&
    `The controller ${id} cannot watch ${resourceName(kind)}, so what it knows may be out of date (${classOf(view?.problem?.error)})`
  );
}
