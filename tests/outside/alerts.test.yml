# For `promtool test rules`. Each alert is quiet at first, and fires once its trouble has lasted.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="edge-session",instance="a"}', values: 1x4 0x30 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionDown }
      - eval_time: 30m
        alertname: EdgeSessionDown
        exp_alerts:
          - exp_labels: { job: edge-session, severity: critical, instance: a }
            exp_annotations: { summary: "A replica gives no metrics. On Spin, Redis may be down." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_store_up{job="edge-session",instance="a"}', values: 1x4 0x30 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionStoreDown }
      - eval_time: 30m
        alertname: EdgeSessionStoreDown
        exp_alerts:
          - exp_labels: { job: edge-session, severity: critical }
            exp_annotations: { summary: "Redis does not answer." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_requests_total{job="edge-session",instance="a",route="/a",status="200"}', values: 0+100x35 }
      - { series: 'edge_session_requests_total{job="edge-session",instance="a",route="/a",status="502"}', values: 0x4 0+50x30 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionErrors }
      - eval_time: 30m
        alertname: EdgeSessionErrors
        exp_alerts:
          - exp_labels: { job: edge-session, severity: critical, route: /a }
            exp_annotations: { summary: "Over 5% of a route's requests fail." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_refusals_total{job="edge-session",instance="a",problem="overloaded"}', values: 0x4 0+5x30 }
      - { series: 'edge_session_refusals_total{job="edge-session",instance="a",problem="login-required"}', values: 0+5x35 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionOverloaded }
      - eval_time: 30m
        alertname: EdgeSessionOverloaded
        exp_alerts:
          - exp_labels: { job: edge-session, severity: warning, problem: overloaded }
            exp_annotations: { summary: "Requests are refused at a limit." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_redis_duration_seconds_bucket{job="edge-session",instance="a",le="0.1"}', values: 0+100x4 400x30 }
      - { series: 'edge_session_redis_duration_seconds_bucket{job="edge-session",instance="a",le="1"}', values: 0+100x35 }
      - { series: 'edge_session_redis_duration_seconds_bucket{job="edge-session",instance="a",le="+Inf"}', values: 0+100x35 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionRedisSlow }
      - eval_time: 30m
        alertname: EdgeSessionRedisSlow
        exp_alerts:
          - exp_labels: { job: edge-session, severity: warning }
            exp_annotations: { summary: "One request in a hundred waits over 100 ms for Redis." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_sweep_lag_seconds{job="edge-session",instance="a"}', values: 0+60x35 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionSweepBehind }
      - eval_time: 30m
        alertname: EdgeSessionSweepBehind
        exp_alerts:
          - exp_labels: { job: edge-session, severity: warning }
            exp_annotations: { summary: "Sessions are over and have no event. Is a reaper running?" }
  - interval: 1m
    input_series:
      - { series: 'edge_session_pending_revocations{job="edge-session",instance="a"}', values: 1x35 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionLogoutUnfinished }
      - eval_time: 30m
        alertname: EdgeSessionLogoutUnfinished
        exp_alerts:
          - exp_labels: { job: edge-session, severity: critical }
            exp_annotations: { summary: "Sessions that an operator revoked are still valid." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_failing_webhooks{job="edge-session",instance="a"}', values: 1x35 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionWebhooksFailing }
      - eval_time: 30m
        alertname: EdgeSessionWebhooksFailing
        exp_alerts:
          - exp_labels: { job: edge-session, severity: warning }
            exp_annotations: { summary: "Events don't reach the webhook. The doctor has the cause." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_failed_webhooks{job="edge-session",instance="a"}', values: 0x4 1x30 }
      - { series: 'edge_session_dropped_webhooks_total{job="edge-session",instance="a"}', values: 0x35 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionWebhooksLost }
      - eval_time: 30m
        alertname: EdgeSessionWebhooksLost
        exp_alerts:
          - exp_labels: { job: edge-session, severity: critical }
            exp_annotations: { summary: "Events were given up on or dropped. Send them again, or clear them." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_origin_up{job="edge-session",instance="a",instance_url="http://o"}', values: 1x4 0x30 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionOriginDown }
      - eval_time: 30m
        alertname: EdgeSessionOriginDown
        exp_alerts:
          - exp_labels: { job: edge-session, severity: warning, instance_url: "http://o" }
            exp_annotations: { summary: "An instance of an origin can't be reached." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_refusals_total{job="edge-session",instance="a",problem="provider-unavailable"}', values: 0x4 0+5x30 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionProviderDown }
      - eval_time: 30m
        alertname: EdgeSessionProviderDown
        exp_alerts:
          - exp_labels: { job: edge-session, severity: critical }
            exp_annotations: { summary: "Users can't log in, since a provider fails." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_replica_lag_seconds{job="edge-session",instance="a"}', values: 0.1x4 Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf Inf }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionReplicaBehind }
      - eval_time: 16m
        alertname: EdgeSessionReplicaBehind
        exp_alerts:
          - exp_labels: { job: edge-session, severity: warning, instance: a }
            exp_annotations: { summary: "The Redis replica is behind or cut off, so reads go to the primary." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_reloads_total{job="edge-session",instance="a",outcome="refused"}', values: 0x4 1x30 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionReloadRefused }
      - eval_time: 30m
        alertname: EdgeSessionReloadRefused
        exp_alerts:
          - exp_labels: { job: edge-session, severity: warning, instance: a }
            exp_annotations: { summary: "New settings or secrets were refused, so the old ones are still in use. The log says why." }
  - interval: 1m
    input_series:
      - { series: 'edge_session_dropped_log_lines_total{job="edge-session",instance="a"}', values: 0x4 0+5x30 }
    alert_rule_test:
      - { eval_time: 4m, alertname: EdgeSessionLogLinesLost }
      - eval_time: 30m
        alertname: EdgeSessionLogLinesLost
        exp_alerts:
          - exp_labels: { job: edge-session, severity: warning, instance: a }
            exp_annotations: { summary: "Lines of the log were dropped, since standard error is not read in time." }
