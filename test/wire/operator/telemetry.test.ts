import { expect } from "vitest";
import { script } from "../../support/processes.ts";
import { Widget } from "../../support/widget.ts";
import { test } from "../../support/world.ts";

test.concurrent(
  "with OpenTelemetry, a run is a span over its API calls, counters reach the meter, and logs are JSON",
  async ({ w }) => {
    await w.widget("a");
    const program = `import { metrics, trace } from "@opentelemetry/api";
    import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
    import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
    import { createOperator, TerminalError } from "keelson";
    import { ConfigMap } from "keelson/kinds";
    const [exporter, stopping] = [new InMemorySpanExporter(), new AbortController()];
    const reader = new (class extends MetricReader { async onShutdown() {} async onForceFlush() {} })();
    trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
    metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
    const operator = createOperator({ name: "test", namespaces: ["${w.ns}"], stats: { report: () => stopping.abort() } });
    operator.controller(${JSON.stringify({ ...Widget, definition: undefined })}, { owns: [ConfigMap], async reconcile(_, ctx) {
      await ctx.apply(ConfigMap, { metadata: { name: "child" } });
      ctx.setStatus({ note: "a" });
      ctx.log.info("own line");
      throw new TerminalError("hunter2");
    } });
    await operator.run({ signal: stopping.signal });
    const spans = exporter.getFinishedSpans();
    const parentOf = (span) => spans.find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId)?.name ?? null;
    const { metrics: all } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
    console.log(JSON.stringify(spans.map((span) => [span.name, parentOf(span), span.attributes["error.type"] ?? null, span.status.message ?? null])));
    console.log(all.find(({ descriptor }) => descriptor.name === "controller_runtime_reconcile_errors_total").dataPoints[0].value);
    console.log(JSON.stringify(spans.at(-1).spanContext()));`;
    const run = w.launch(script(program));
    const { stderr } = await run.ended;
    expect(run.json(), stderr).toEqual([
      [
        ["patch configmaps", "reconcile widget", null, null],
        ["patch widgets.test.example.com/status", "reconcile widget", null, null],
        ["reconcile widget", null, "TerminalError", null],
      ],
      1,
      expect.anything(),
    ]);
    const { traceId, spanId } = run.json()[2];
    const ofRun = { controller: "widget", key: `${w.ns}/a`, trace_id: traceId, span_id: spanId };
    const lines = stderr
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(lines.filter((line) => line.run)).toMatchObject([
      { msg: "own line", ...ofRun },
      { level: "error", ...ofRun },
    ]);
  },
);

test.concurrent(
  "instrumentation whose API Keelson cannot import costs the spans, and not the start",
  async ({ w }) => {
    const program = `import Module from "node:module";
    import { createOperator } from "keelson";
    globalThis[Symbol.for("opentelemetry.js.api.1")] = {};
    const find = Module._resolveFilename;
    Module._resolveFilename = (name, ...rest) => find(name.replace("@opentelemetry", "@absent"), ...rest);
    const [operator, stopping] = [createOperator({ name: "test" }), new AbortController()];
    operator.task({ name: "stop", run: async () => stopping.abort() });
    await operator.run({ signal: stopping.signal });`;
    expect(await w.launch(script(program)).ended).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("install @opentelemetry/api"),
    });
  },
);
