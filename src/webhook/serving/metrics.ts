import { systemClock, type Metrics, type MetricSpec } from "../../base/index.ts";

const seconds = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];
const requests: MetricSpec = {
  name: "controller_runtime_webhook_requests_total",
  help: "Webhook calls, by HTTP status.",
  type: "counter",
  labels: ["webhook", "code"],
};

/** One webhook's metrics, under controller-runtime's names. */
export class RouteMetrics {
  readonly stop: () => void;
  readonly #count: (code: number) => (value: number) => void;
  readonly #latency: (value: number) => void;
  #inFlight = 0;

  constructor(metrics: Metrics, webhook: string) {
    const counters = new Map<number, (value: number) => void>();
    this.#count = (code) =>
      counters.get(code) ??
      counters.set(code, metrics.instrument(requests, { webhook, code: String(code) })).get(code)!;
    for (const code of [200, 500]) this.#count(code);
    const labels = ["webhook"];
    this.#latency = metrics.instrument(
      {
        name: "controller_runtime_webhook_latency_seconds",
        help: "How long a webhook call took.",
        type: "histogram",
        labels,
        buckets: seconds,
      },
      { webhook },
    );
    this.stop = metrics.collect(
      {
        name: "controller_runtime_webhook_requests_in_flight",
        help: "Webhook calls in progress.",
        type: "gauge",
        labels,
      },
      () => [[{ webhook }, this.#inFlight]],
    );
  }

  /** Returns what to call with the response's status. */
  begin(): (code: number) => void {
    const startedAt = systemClock.now();
    this.#inFlight += 1;
    return (code) => {
      this.#inFlight -= 1;
      this.#count(code)(1);
      this.#latency((systemClock.now() - startedAt) / 1_000);
    };
  }
}
