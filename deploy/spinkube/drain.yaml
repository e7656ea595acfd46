# A patch for the proxy's Deployment, since a SpinApp has no field for this. Spin cuts its requests
# at SIGTERM, so the signal waits until the pod has left the Service and its requests have ended.
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: edge-session
          lifecycle:
            preStop:
              sleep: { seconds: 30 }
