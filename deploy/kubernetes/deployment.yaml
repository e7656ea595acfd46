apiVersion: apps/v1
kind: Deployment
metadata:
  name: edge-session
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    spec:
      automountServiceAccountToken: false
      # The Services' names would else become variables that start with EDGE_SESSION_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: edge-session }
      containers:
        - name: edge-session
          image: edge-session:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:3000
            - --admin-listen=0.0.0.0:3001
            - --config=/etc/edge-session/settings/edge-session.toml
            - --secrets=/etc/edge-session/secrets
            # The time for a stopping pod to leave the Service's endpoints.
            - --drain-delay=5
            # The default is one for each of the node's cores.
            - --threads=2
          env:
            - name: EDGE_SESSION_ORIGIN
              valueFrom:
                configMapKeyRef: { name: edge-session, key: origin }
          ports:
            - { name: http, containerPort: 3000 }
            - { name: admin, containerPort: 3001 }
          # A new pod must reach Redis. After that only `health` is asked, or an outage of Redis would take every pod
          # out, and the routes that need no session with them. The admin port answers when the public one is full.
          startupProbe:
            httpGet: { path: /.edge-session/ready, port: admin }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /.edge-session/health, port: admin }
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /.edge-session/health, port: admin }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/edge-session/settings, readOnly: true }
            - { name: secrets, mountPath: /etc/edge-session/secrets, readOnly: true }
      volumes:
        - name: settings
          configMap: { name: edge-session }
        # Each key is a variable, such as redis_url. The server follows a change with no restart.
        - name: secrets
          secret: { secretName: edge-session, defaultMode: 0440 }
