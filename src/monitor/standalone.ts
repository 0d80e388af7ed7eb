import { prometheusMetrics } from "../base/index.ts";
import { JqFilter } from "../jq/index.ts";
import type { Frozen, Kind, KubeObject, UnknownObject } from "../resource/index.ts";
import { LiveMonitor } from "./monitor.ts";
import { planMonitor } from "./plan.ts";
import type { Monitor, MonitorOptions } from "./types.ts";

/** The type of the values that these options give. */
export type ValueOf<T, V, O> = O extends { select: unknown }
  ? V
  : O extends { jq: string }
    ? unknown
    : O extends { keepObjects: false }
      ? undefined
      : Frozen<T>;

/**
 * Starts to follow some objects of a kind, which is a value or a name such as `"deploy"`. A mistake
 * in the options throws here. A rejection by the server, such as a 403, is thrown by the loop over the updates.
 */
export function monitor<T extends KubeObject = UnknownObject, V = unknown, const O = unknown>(
  kind: Kind<T> | string,
  options: MonitorOptions<T, V> & O,
): Monitor<T, ValueOf<T, V, O>> {
  return standaloneMonitor(kind, options as MonitorOptions) as Monitor<T, ValueOf<T, V, O>>;
}

/** Outside an operator nothing reports readiness, so a monitor fails where it would otherwise wait. */
export function standaloneMonitor(kind: Kind | string, options: MonitorOptions): LiveMonitor {
  const plan = planMonitor(kind, options);
  if (plan.values instanceof JqFilter) plan.values.compileNow();
  const live: LiveMonitor = new LiveMonitor(plan, {
    metrics: prometheusMetrics(options.metrics?.registry),
    onRejected: (error) => live.fail(error),
  });
  return live;
}
