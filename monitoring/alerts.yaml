# Prometheus alert rules for operators built with Keelson. Go operators use some of the same metric
# names, so those rules count only the targets that also have keelson_ready.
groups:
  - name: keelson
    rules:
      - alert: KeelsonDown
        expr: >-
          max by (job, namespace, operator) (max_over_time(keelson_ready[1d]))
          unless max by (job, namespace, operator) (keelson_ready)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No replica of {{ $labels.operator }} can be scraped." }
      - alert: KeelsonNotReady
        expr: keelson_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is not ready. Its /readyz says why." }
      - alert: KeelsonNoLeader
        expr: >-
          max by (job, namespace, name)
          (leader_election_master_status and on (job, instance) keelson_ready) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No replica holds the Lease {{ $labels.name }}." }
      - alert: KeelsonCacheStale
        expr: keelson_cache_stale > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The cache of {{ $labels.resource }} is not following the server." }
      - alert: KeelsonReconcilesFailing
        expr: keelson_failing_keys > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $value }} objects of {{ $labels.controller }} keep failing." }
      - alert: KeelsonReconcileStuck
        expr: workqueue_longest_running_processor_seconds > 600 and on (job, instance) keelson_ready
        labels: { severity: warning }
        annotations: { summary: "A run of {{ $labels.controller }} has lasted over 10 minutes." }
      - alert: KeelsonQueueBacklog
        expr: >-
          sum by (job, namespace, controller)
          (workqueue_depth and on (job, instance) keelson_ready) > 100
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.controller }} is not keeping up." }
      - alert: KeelsonEventsDropped
        expr: increase(keelson_events_total{outcome="dropped",cause!="budget"}[15m]) > 0
        labels: { severity: info }
        annotations: { summary: "Events were dropped: {{ $labels.cause }}." }
      - alert: KeelsonWebhookCertificateExpiring
        # A ServiceMonitor sets `service` itself, and Prometheus then renames ours.
        expr: >-
          label_replace(keelson_webhook_certificate_expiry_timestamp_seconds,
          "service", "$1", "exported_service", "(.+)") - time() < 7 * 86400
        for: 1h
        labels: { severity: critical }
        annotations: { summary: "The certificate of {{ $labels.service }} expires within a week." }
      - alert: KeelsonWebhookFailing
        expr: >-
          rate(controller_runtime_webhook_requests_total{code=~"5.."}[5m]) > 0
          and on (job, instance) keelson_ready
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Calls of the webhook {{ $labels.webhook }} fail." }
      - alert: KeelsonBucketsUnheld
        expr: sum by (job, namespace, name) (keelson_shard_buckets) < 256
        for: 2m
        labels: { severity: critical }
        annotations:
          { summary: "Only {{ $value }} of the 256 buckets of {{ $labels.name }} have a holder." }
