import { isInstance, type Clock, type Metrics } from "../base/index.ts";
import type { ExternalCall } from "../external/index.ts";
import { RetryableError } from "../resource/index.ts";

const counted = {
  name: "keelson_external_calls_total",
  help: "Calls of the handlers of external types.",
  type: "counter",
  labels: ["controller", "type", "operation", "result"],
} as const;
const timed = {
  name: "keelson_external_call_duration_seconds",
  help: "How long a handler of an external type took.",
  type: "histogram",
  labels: ["controller", "type", "operation"],
  buckets: [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120],
} as const;

/** Gives what to call before each of a controller's calls to other systems. */
export function callMetrics(
  metrics: Metrics,
  { controller, clock }: { controller: string; clock: Clock },
): (call: ExternalCall) => (error?: unknown) => void {
  const series = new Map<string, (value: number) => void>();
  const add = (
    spec: typeof counted | typeof timed,
    labels: Record<string, string>,
  ): ((value: number) => void) => {
    const id = Object.values(labels).join(" ");
    if (!series.has(id)) series.set(id, metrics.instrument(spec, { controller, ...labels }));
    return series.get(id)!;
  };
  return ({ type, operation }) => {
    const startedAt = clock.now();
    return (error) => {
      const isThrottled = isInstance(error, RetryableError) && error.retryAfterMs !== undefined;
      const result = error === undefined ? "success" : isThrottled ? "throttled" : "error";
      add(counted, { type, operation, result })(1);
      add(timed, { type, operation })((clock.now() - startedAt) / 1_000);
    };
  };
}
