# For your Ingress or Gateway. It does not lead to the operator's routes.
apiVersion: v1
kind: Service
metadata:
  name: edge-session
spec:
  ports:
    - { name: http, port: 80, targetPort: http }
---
# For Prometheus, which must scrape each pod, and for `kubectl port-forward`.
apiVersion: v1
kind: Service
metadata:
  name: edge-session-admin
spec:
  clusterIP: None
  ports:
    - { name: admin, port: 3001, targetPort: admin }
