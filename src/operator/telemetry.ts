import * as dependencies from "#dependencies";
import type * as Otel from "@opentelemetry/api";
import { ignore, noMetrics, type Logger, type Metrics } from "../base/index.ts";
import { classOf, isApiError, resourceOf, type Trace } from "../client/index.ts";
import type { RunTracer } from "../controller/index.ts";

export interface Telemetry {
  readonly tracer: RunTracer;
  readonly metrics: Metrics;
}

/** Reports to the providers registered with `@opentelemetry/api`, if there are any. */
export function loadTelemetry(logger: Logger): Telemetry {
  // The API puts this in place when a provider is registered. Until then it need not be loaded.
  const api = Symbol.for("opentelemetry.js.api.1") in globalThis ? loadApi(logger) : undefined;
  if (api)
    return { tracer: runTracer(api), metrics: meterMetrics(api.metrics.getMeter("keelson")) };
  return {
    tracer: (_attributes, work) => work({ trace: undefined, fail: ignore }),
    metrics: noMetrics,
  };
}

/** Injected instrumentation brings a copy of its own, which cannot be imported from here. */
function loadApi(logger: Logger): typeof Otel | undefined {
  const api = dependencies.openTelemetry();
  if (api === undefined) {
    logger.warn("Runs are not traced. To trace them, install @opentelemetry/api beside keelson");
  }
  return api as typeof Otel | undefined;
}

function runTracer(api: typeof Otel): RunTracer {
  const tracer = api.trace.getTracer("keelson");
  const fail = (span: Otel.Span, errorClass: string): void => {
    span.setAttribute("error.type", errorClass).setStatus({ code: api.SpanStatusCode.ERROR });
  };
  return ({ controller, key, cluster }, work) => {
    const attributes = {
      "keelson.controller": controller,
      "keelson.key": key,
      "keelson.cluster": cluster,
    };
    const run = tracer.startSpan(`reconcile ${controller}`, { root: true, attributes });
    const runContext = api.trace.setSpan(api.ROOT_CONTEXT, run);
    const trace: Trace = (action) => {
      const { verb, namespace, name } = action;
      // Under a context manager, a span of the user's own may be active in between.
      const parent = api.trace.getActiveSpan() ? api.context.active() : runContext;
      const options = {
        kind: api.SpanKind.CLIENT,
        attributes: {
          "k8s.namespace.name": namespace,
          "keelson.name": name,
          "keelson.cluster": action.cluster,
        },
      };
      const span = tracer.startSpan(`${verb} ${resourceOf(action)}`, options, parent);
      return (error?: unknown): void => {
        if (isApiError(error)) span.setAttribute("http.response.status_code", error.code);
        if (error !== undefined) fail(span, classOf(error));
        span.end();
      };
    };
    const ids = run.spanContext();
    // These are OpenTelemetry's own names. With a meter provider alone, the IDs are all zeros.
    const logFields = api.isSpanContextValid(ids)
      ? { trace_id: ids.traceId, span_id: ids.spanId }
      : undefined;
    return api.context
      .with(runContext, () =>
        work({ trace, logFields, fail: (errorClass) => fail(run, errorClass) }),
      )
      .finally(() => run.end());
  };
}

function meterMetrics(meter: Otel.Meter): Metrics {
  return {
    instrument({ name, help: description, type, buckets = [] }, labels) {
      if (type === "histogram") {
        const advice = { explicitBucketBoundaries: [...buckets] };
        const histogram = meter.createHistogram(name, { description, advice });
        return (value) => histogram.record(value, labels);
      }
      const counter = meter.createCounter(name, { description });
      return (value) => counter.add(value, labels);
    },
    collect({ name, help: description, type }, read) {
      const observable =
        type === "counter"
          ? meter.createObservableCounter(name, { description })
          : meter.createObservableGauge(name, { description });
      const callback = (result: Otel.ObservableResult): void => {
        for (const [labels, value] of read()) result.observe(value, labels);
      };
      observable.addCallback(callback);
      return () => observable.removeCallback(callback);
    },
  };
}
