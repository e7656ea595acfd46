# The proxy scaled out, and the reaper apart, since its pod ends whenever it loses Redis.
# docs/deployment.md has the commands that push the two images and make the Secret.
apiVersion: v1
kind: ConfigMap
metadata:
  name: edge-session
data:
  origin: http://shop.default.svc.cluster.local:8080
  config: |
    [proxy]
    trusted_proxies = ["10.0.0.0/8"]   # the ingress controller's pods
---
apiVersion: core.spinkube.dev/v1alpha1
kind: SpinApp
metadata:
  name: edge-session
spec:
  image: registry.example/edge-session:0.1.0
  executor: containerd-shim-spin
  replicas: 3
  checks:
    # `health` fails on a wrong setting, which stops a rollout.
    # Not `ready`: a Redis outage would take every pod out, and routes that need no session with them.
    readiness:
      httpGet: { path: /.edge-session/health }
    liveness:
      httpGet: { path: /.edge-session/health }
  variables:
    - { name: origin, valueFrom: { configMapKeyRef: { name: edge-session, key: origin } } }
    - { name: config, valueFrom: { configMapKeyRef: { name: edge-session, key: config } } }
    - { name: redis_url, valueFrom: { secretKeyRef: { name: edge-session, key: redis_url } } }
    - { name: redis_read_url, valueFrom: { secretKeyRef: { name: edge-session, key: redis_read_url, optional: true } } }
    - { name: origin_secret, valueFrom: { secretKeyRef: { name: edge-session, key: origin_secret, optional: true } } }
    - { name: signing_key, valueFrom: { secretKeyRef: { name: edge-session, key: signing_key, optional: true } } }
    - { name: admin_token, valueFrom: { secretKeyRef: { name: edge-session, key: admin_token, optional: true } } }
    - { name: operator_tokens, valueFrom: { secretKeyRef: { name: edge-session, key: operator_tokens, optional: true } } }
    - { name: sweep_token, valueFrom: { secretKeyRef: { name: edge-session, key: sweep_token, optional: true } } }
    - { name: gateway_token, valueFrom: { secretKeyRef: { name: edge-session, key: gateway_token, optional: true } } }
    - { name: client_secrets, valueFrom: { secretKeyRef: { name: edge-session, key: client_secrets, optional: true } } }
    - { name: encryption_key, valueFrom: { secretKeyRef: { name: edge-session, key: encryption_key, optional: true } } }
    - { name: webhook_secret, valueFrom: { secretKeyRef: { name: edge-session, key: webhook_secret, optional: true } } }
---
apiVersion: core.spinkube.dev/v1alpha1
kind: SpinApp
metadata:
  name: edge-session-reaper
spec:
  image: registry.example/edge-session-reaper:0.1.0
  executor: containerd-shim-spin
  replicas: 1
  variables:
    - { name: config, valueFrom: { configMapKeyRef: { name: edge-session, key: config } } }
    - { name: redis_url, valueFrom: { secretKeyRef: { name: edge-session, key: redis_url } } }
    - { name: redis_db, value: "0" }
    - { name: webhook_secret, valueFrom: { secretKeyRef: { name: edge-session, key: webhook_secret, optional: true } } }
