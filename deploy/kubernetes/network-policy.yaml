# Anyone may reach the public port. The admin port is only for namespaces that have the label below.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: edge-session
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: edge-session }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: http }]
    - ports: [{ port: admin }]
      from:
        - namespaceSelector:
            matchLabels: { edge-session-operators: "true" }
