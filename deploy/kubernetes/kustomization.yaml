# The native server. docs/deployment.md has an overlay, and the command that makes the Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: { app.kubernetes.io/name: edge-session }
    includeSelectors: true
resources:
  - deployment.yaml
  - services.yaml
  - network-policy.yaml
  - disruption-budget.yaml
# New settings get a new name, and so roll out pod by pod. A mistake in them stops the rollout.
configMapGenerator:
  - name: edge-session
    files: [edge-session.toml]
    literals: ["origin=http://app:8080"]
