import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { parse } from "yaml";
import { root } from "../../support/processes.ts";
import { promtool } from "../../support/promtool.ts";
import { test } from "../../support/world.ts";

const path = `${root}monitoring/alerts.yaml`;
const alerts = parse(readFileSync(path, "utf8")).groups[0].rules.map(({ alert }) => alert);
const always = (value) => `${value}x90`;
const target = (instance, namespace = "a") =>
  `job="j",namespace="${namespace}",instance="${instance}"`;

/** What a controller in trouble shows under the names that Keelson shares with controller-runtime. */
const sharedTrouble = (at) => ({
  [`leader_election_master_status{${at},name="lease"}`]: always(0),
  [`workqueue_longest_running_processor_seconds{${at},controller="c"}`]: always(700),
  [`workqueue_depth{${at},controller="c"}`]: always(500),
  [`controller_runtime_webhook_requests_total{${at},webhook="/w",code="500"}`]: "0+5x90",
});
const healthy = (at) => ({
  [`keelson_ready{${at},operator="shop"}`]: always(1),
  [`leader_election_master_status{${at},name="lease"}`]: always(1),
  [`keelson_shard_buckets{${at},name="lease"}`]: always(256),
  [`keelson_cache_stale{${at},resource="r"}`]: always(0),
  [`keelson_webhook_certificate_expiry_timestamp_seconds{${at},service="s"}`]: always(9e6),
});
const ours = target("ours");

const cases = {
  "a Go operator in trouble, beside a healthy one of ours, in one job": [
    { ...healthy(ours), ...sharedTrouble(target("go", "b")) },
    [],
  ],
  "the same trouble in ours, beside a healthy install in another namespace": [
    { ...healthy(ours), ...sharedTrouble(ours), ...healthy(target("other", "b")) },
    ["KeelsonNoLeader", "KeelsonReconcileStuck", "KeelsonQueueBacklog", "KeelsonWebhookFailing"],
  ],
  "every replica gone, beside a healthy install": [
    { [`keelson_ready{${ours},operator="shop"}`]: "1x10 stale", ...healthy(target("other", "b")) },
    ["KeelsonDown"],
  ],
  "one replica replaced": [
    { [`keelson_ready{${target("old")},operator="shop"}`]: "1x10 stale", ...healthy(ours) },
    [],
  ],
  "Keelson's own series": [
    {
      [`keelson_ready{${ours},operator="shop"}`]: always(0),
      [`keelson_cache_stale{${ours},resource="r"}`]: always(1),
      [`keelson_failing_keys{${ours},controller="c"}`]: always(1),
      [`keelson_events_total{${ours},outcome="dropped",cause="full"}`]: "0+1x90",
      [`keelson_shard_buckets{${ours},name="lease"}`]: always(128),
    },
    [
      "KeelsonNotReady",
      "KeelsonCacheStale",
      "KeelsonReconcilesFailing",
      "KeelsonEventsDropped",
      "KeelsonBucketsUnheld",
    ],
  ],
  "a certificate that is scraped directly": [
    {
      [`keelson_webhook_certificate_expiry_timestamp_seconds{${ours},service="hooks"}`]: always(1),
    },
    ["KeelsonWebhookCertificateExpiring"],
    "hooks",
  ],
  "a certificate that is scraped through a ServiceMonitor": [
    {
      [`keelson_webhook_certificate_expiry_timestamp_seconds{${ours},service="metrics",exported_service="hooks"}`]:
        always(1),
    },
    ["KeelsonWebhookCertificateExpiring"],
    "hooks",
  ],
};

test.concurrent.for(Object.keys(cases))(
  "exactly the right alerts fire for %s",
  async (name, { w }) => {
    const [series, firing, service] = cases[name];
    const labelsOf = (alert) => `{alertname="${alert}"${service ? `,service="${service}"` : ""}}`;
    const expectation = {
      expr: 'count by (alertname, service) (ALERTS{alertstate="firing"})',
      eval_time: "80m",
      exp_samples: firing.map((alert) => ({ labels: labelsOf(alert), value: 1 })),
    };
    const input = Object.entries(series).map(([each, values]) => ({ series: each, values }));
    const tests = [{ interval: "1m", input_series: input, promql_expr_test: [expectation] }];
    const file = w.file("test.json", JSON.stringify({ rule_files: [path], tests }));
    const { code, stdout, stderr } = await promtool(["test", "rules", file]);
    expect(code, stdout + stderr).toBe(0);
  },
);

test("each rule fires in one of those cases", () =>
  expect(new Set(Object.values(cases).flatMap(([, firing]) => firing))).toEqual(new Set(alerts)));
