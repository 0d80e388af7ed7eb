import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { ManualClock } from "keelson/testing";
import { expect } from "vitest";
import { deferred } from "../../../src/base/waiting.ts";
import { keelson, project } from "../../support/cli.ts";
import { root, script } from "../../support/processes.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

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

test.concurrent(
  "onStop flushes the span of a run that ends during the stop, before keelson run exits",
  async ({ w }) => {
    await w.widget("a");
    project(w);
    symlinkSync(
      `${root}node_modules/@opentelemetry`,
      join(w.folder, "node_modules/@opentelemetry"),
    );
    w.file(
      "operator.ts",
      `import { setTimeout as sleep } from "node:timers/promises";
    import { trace } from "@opentelemetry/api";
    import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
    import { createOperator } from "keelson";
    const exporter = { export: (spans, done) => setTimeout(() => done({ code: 0 }, console.log(spans[0].name)), 200) };
    const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter, { scheduledDelayMillis: 600_000 })] });
    trace.setGlobalTracerProvider(provider);
    const operator = createOperator({ name: "test", namespaces: ["${w.ns}"], onStop: () => provider.forceFlush() });
    operator.controller(${JSON.stringify({ ...Widget, definition: undefined })}, { async reconcile() {
      process.kill(process.pid, "SIGTERM");
      await sleep(300);
    } });
    export default operator;`,
    );
    const run = keelson(w, ["run", "operator.ts", "--health-port", "off", "--metrics-port", "off"]);
    expect(await run.ended, run.stderr).toMatchObject({ code: 0, stdout: "reconcile widget\n" });
  },
);

test.concurrent.for([
  ["throws", () => Promise.reject(new Error("no collector")), /onStop has failed/],
  ["hangs", () => new Promise(() => {}), /onStop has not ended within 5000 ms/],
])("an onStop that %s is logged, and the stop succeeds", async ([, act, line], { w }) => {
  const clock = new ManualClock();
  const called = deferred();
  const onStop = () => {
    called.resolve();
    return act();
  };
  const operator = w.operator({ clock, onStop });
  const { stop } = w.run(operator);
  await eventually(() => expect(operator.inspect().phase).toBe("running"));
  const stopping = stop();
  await called.promise;
  await clock.advance(5_000);
  await stopping;
  expect(w.logs.matching(line)).toHaveLength(1);
});
