import { readFileSync } from "node:fs";
import { ConfigMap } from "keelson/kinds";
import { installCrds } from "keelson/testing";
import { Registry } from "prom-client";
import { expect } from "vitest";
import { parse } from "yaml";
import { root } from "../../support/processes.ts";
import { promtool } from "../../support/promtool.ts";
import { shopsOf } from "../../support/webhooks.ts";
import { labels, putSecret } from "../../support/fleet.ts";
import { recordSystem } from "../../support/records.ts";
import { Widget } from "../../support/widget.ts";
import { eventually, test } from "../../support/world.ts";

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
    const operator = w.operator({ sharding: true, metrics: { port: 0, host: "127.0.0.1" } });
    operator.controller(Widget, {
      reconcile: (_widget, ctx) => {
        ctx.stats.count("runs");
        return ctx.setCondition({ type: "Ready", status: "True", reason: "Done" });
      },
    });
    const { Shop, V1 } = shopsOf(w);
    await installCrds(w.admin, [Shop]);
    operator.controller(Shop, { reconcile() {} });
    const type = recordSystem().type();
    await w.map("owner");
    await putSecret(w, { name: "edge" }, { kubeconfig: readFileSync(w.kubeconfig(), "utf8") });
    operator.controller(ConfigMap, {
      name: "remote",
      in: operator.clusters({ labels }),
      namespaces: [w.ns],
      reconcile() {},
    });
    operator.controller(ConfigMap, {
      owns: [type],
      reconcile: (_map, ctx) => ctx.manage(type, {}),
    });
    operator.monitor(ConfigMap, { onUpdate() {} });
    w.run(operator, { webhooks: { local: true } });
    const text = await eventually(async () => {
      const scraped = await (
        await fetch(`http://127.0.0.1:${operator.inspect().ports.metrics}/metrics`)
      ).text();
      expect(scraped).toContain(
        'controller_runtime_reconcile_total{controller="widget",result="success"} 1',
      );
      expect(scraped).toContain("keelson_external_calls_total");
      expect(scraped).toContain("keelson_cluster_requests_total");
      expect(scraped).toMatch(/^keelson_migration_pending.* 0$/m);
      await w.admin.create(V1, { metadata: w.key("a"), spec: { host: "a" } }, { dryRun: true });
      expect(scraped).toContain("controller_runtime_webhook_latency_seconds_bucket");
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
    const served = namesIn(await registry.metrics());
    expect(
      [...namesIn(read("monitoring/dashboard.json"))].filter((name) => !served.has(name)).join(" "),
    ).toMatch(/^(\w*(webhook|migration|shard|leader|bucket)\w* ?)*$/);
    await stops[0]();
    expect(await workers()).toEqual(["two"]);
  },
);
