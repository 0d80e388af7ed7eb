import { readFileSync } from "node:fs";
import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "keelson/testing";
import { Registry } from "prom-client";
import { expect } from "vitest";
import { parse } from "yaml";
import { controlled } from "../support/controlled.ts";
import { root, script } from "../support/processes.ts";
import { promtool } from "../support/promtool.ts";
import { Widget } from "../support/widget.ts";
import { eventually, test, times } from "../support/world.ts";

const read = (path) => readFileSync(root + path, "utf8");
const namesIn = (text) =>
  new Set(
    text.match(
      /\b(?:keelson|controller_runtime|workqueue|rest_client|leader_election|process|nodejs)_\w+/g,
    ),
  );

test.concurrent(
  "/metrics passes promtool, and has each metric that the dashboard, the alerts and the reference name",
  async ({ w }) => {
    await w.widget("a");
    const operator = w.operator({ leaderElection: true, metrics: { port: 0, host: "127.0.0.1" } });
    operator.controller(Widget, {
      reconcile: (_widget, ctx) => (
        ctx.stats.count("runs"),
        ctx.setCondition({ type: "Ready", status: "True", reason: "Done" })
      ),
    });
    operator.monitor(ConfigMap, { onUpdate() {} });
    w.run(operator);
    const text = await eventually(async () => {
      const scraped = await (
        await fetch(`http://127.0.0.1:${operator.inspect().ports.metrics}/metrics`)
      ).text();
      expect(scraped).toContain(
        'controller_runtime_reconcile_total{controller="widget",result="success"} 1',
      );
      return scraped;
    });
    for (const line of [
      'leader_election_master_status{name="test"} 1',
      'workqueue_adds_total{name="widget",controller="widget"} 1',
      'keelson_ready_latency_seconds_count{controller="widget"} 1',
    ])
      expect(text).toContain(line);
    expect(await promtool(["check", "metrics"], text)).toMatchObject({ code: 0, stderr: "" });

    const served = namesIn(text);
    for (const path of ["monitoring/dashboard.json", "monitoring/alerts.yaml", "docs/metrics.md"]) {
      expect(namesIn(read(path)).size).toBeGreaterThan(5);
      expect(
        [...namesIn(read(path))].filter((name) => !served.has(name)),
        path,
      ).toEqual([]);
    }
    const own = [...text.matchAll(/^# TYPE (?!process_|nodejs_)(\w+)/gm)].map(([, name]) => name);
    expect(own.filter((name) => !namesIn(read("docs/metrics.md")).has(name))).toEqual([]);

    const rules = parse(read("monitoring/alerts.yaml"));
    const panels = JSON.parse(read("monitoring/dashboard.json")).panels.map(({ id, targets }) => ({
      record: `panel${id}`,
      expr: targets[0].expr.replaceAll("$__rate_interval", "5m"),
    }));
    const checked = w.file(
      "rules.json",
      JSON.stringify({ groups: [...rules.groups, { name: "panels", rules: panels }] }),
    );
    expect(await promtool(["check", "rules", checked])).toMatchObject({ code: 0 });
  },
);

test.concurrent(
  "two operators can feed a registry of the user's own, and each takes its gauges away",
  async ({ w }) => {
    const registry = new Registry();
    const stops = ["one", "two"].map((name) => {
      const operator = w.operator({ name, metrics: { registry } });
      operator.controller(Widget, { name, reconcile() {} });
      return w.run(operator).stop;
    });
    const workers = async () =>
      (await registry.metrics()).match(
        /(?<=^controller_runtime_active_workers\{controller=")\w+/gm,
      );
    await eventually(async () => expect(await workers()).toEqual(["one", "two"]));
    await eventually(async () =>
      expect((await registry.metrics()).match(/^keelson_ready\{.*/gm)).toEqual([
        'keelson_ready{operator="one"} 1',
        'keelson_ready{operator="two"} 1',
      ]),
    );
    await stops[0]();
    expect(await workers()).toEqual(["two"]);
  },
);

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
      throw new TerminalError("hunter2");
    } });
    await operator.run({ signal: stopping.signal });
    const spans = exporter.getFinishedSpans();
    const parentOf = (span) => spans.find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId)?.name ?? null;
    const { metrics: all } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
    console.log(JSON.stringify(spans.map((span) => [span.name, parentOf(span), span.attributes["error.type"] ?? null, span.status.message ?? null])));
    console.log(all.find(({ descriptor }) => descriptor.name === "controller_runtime_reconcile_errors_total").dataPoints[0].value);`;
    const run = w.launch(script(program));
    const { stderr } = await run.ended;
    expect(run.json(), stderr).toEqual([
      [
        ["patch configmaps", "reconcile widget", null, null],
        ["patch widgets.test.example.com/status", "reconcile widget", null, null],
        ["reconcile widget", null, "TerminalError", null],
      ],
      1,
    ]);
    expect(
      stderr
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    ).toContainEqual(
      expect.objectContaining({
        level: "error",
        controller: "widget",
        key: `${w.ns}/a`,
        run: expect.any(String),
      }),
    );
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

test.concurrent("on a terminal, log lines are readable text", async ({ w }) => {
  const program = `import { createOperator } from "keelson";
    Object.assign(process.stderr, { isTTY: true, hasColors: () => false });
    const [operator, stopping] = [createOperator({ name: "test" }), new AbortController()];
    operator.task({ name: "t", run: async ({ log }) => (log.warn({ a: 1 }, "Hello"), stopping.abort()) });
    await operator.run({ signal: stopping.signal });`;
  expect((await w.launch(script(program)).ended).stderr).toMatch(
    /^\[[\d:.]+\] WARN: Hello \{"operator":"test",.*"a":1\}$/m,
  );
});

test.concurrent(
  "however many keys fail, and with whatever texts, the log is bounded and inspect has them all",
  async ({ w }) => {
    await times(150, (index) => w.widget(`w${index}`));
    const clock = new ManualClock();
    let count = 0;
    const { operator } = controlled(
      w,
      { reconcile: () => Promise.reject(new RangeError(`failure ${count++}`)) },
      { clock },
    );
    const failing = () => operator.inspect().controllers[0].failing;
    await eventually(() => expect(failing()).toHaveLength(150));
    expect(failing()).toContainEqual({
      key: `${w.ns}/w7`,
      error: "RangeError",
      failures: 1,
      isTerminal: false,
    });
    expect(w.logs.matching(/^The run failed/)).toHaveLength(100);
    await clock.advance(2_000);
    expect(w.logs.matching(/^The run failed/).slice(100)).toMatchObject([
      { otherLinesSuppressed: expect.toSatisfy((lines) => lines >= 50) },
    ]);
  },
);
