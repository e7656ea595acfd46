# Alerts on /.edge-session/metrics, scraped as the job edge-session. Those on requests need the native server.
# Every replica reports the same figures from Redis, so those rules take the highest.
groups:
  - name: edge-session
    rules:
      - alert: EdgeSessionDown
        expr: up{job="edge-session"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "A replica gives no metrics. On Spin, Redis may be down." }
      - alert: EdgeSessionStoreDown
        expr: min by (job) (edge_session_store_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Redis does not answer." }
      - alert: EdgeSessionErrors
        expr: >-
          sum by (job, route) (rate(edge_session_requests_total{status=~"5.."}[5m]))
          / sum by (job, route) (rate(edge_session_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Over 5% of a route's requests fail." }
      - alert: EdgeSessionOverloaded
        expr: sum by (job, problem) (rate(edge_session_refusals_total{problem=~"overloaded|origin-busy"}[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Requests are refused at a limit." }
      - alert: EdgeSessionRedisSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(edge_session_redis_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "One request in a hundred waits over 100 ms for Redis." }
      - alert: EdgeSessionSweepBehind
        expr: max by (job) (edge_session_sweep_lag_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Sessions are over and have no event. Is a reaper running?" }
      - alert: EdgeSessionLogoutUnfinished
        expr: max by (job) (edge_session_pending_revocations) > 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "Sessions that an operator revoked are still valid." }
      - alert: EdgeSessionWebhooksFailing
        expr: max by (job) (edge_session_failing_webhooks) > 0 or max by (job) (edge_session_webhook_lag_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Events don't reach the webhook. The doctor has the cause." }
      - alert: EdgeSessionWebhooksLost
        expr: max by (job) (edge_session_failed_webhooks + edge_session_dropped_webhooks_total) > 0
        labels: { severity: critical }
        annotations: { summary: "Events were given up on or dropped. Send them again, or clear them." }
      - alert: EdgeSessionOriginDown
        expr: min by (job, instance_url) (edge_session_origin_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "An instance of an origin can't be reached." }
      - alert: EdgeSessionProviderDown
        expr: sum by (job) (rate(edge_session_refusals_total{problem="provider-unavailable"}[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "Users can't log in, since a provider fails." }
      - alert: EdgeSessionReplicaBehind
        expr: edge_session_replica_lag_seconds == Inf
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The Redis replica is behind or cut off, so reads go to the primary." }
      - alert: EdgeSessionReloadRefused
        expr: sum by (job, instance) (increase(edge_session_reloads_total{outcome="refused"}[1h])) > 0
        labels: { severity: warning }
        annotations: { summary: "New settings or secrets were refused, so the old ones are still in use. The log says why." }
      - alert: EdgeSessionLogLinesLost
        expr: increase(edge_session_dropped_log_lines_total[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "Lines of the log were dropped, since standard error is not read in time." }
