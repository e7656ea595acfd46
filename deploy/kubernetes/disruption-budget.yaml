apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: edge-session
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: edge-session }
