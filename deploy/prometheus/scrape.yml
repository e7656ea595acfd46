# For prometheus.yml. The token needs only the reach `metrics`. List every replica, by its admin port if it has one.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: edge-session
    metrics_path: /.edge-session/metrics
    authorization: { credentials_file: edge-session-token }
    static_configs:
      - targets: ["127.0.0.1:3000"]
