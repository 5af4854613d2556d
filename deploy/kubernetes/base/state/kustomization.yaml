apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [valkey.yaml]
labels:
  - pairs: { app.kubernetes.io/name: fieldgate-state }
    includeSelectors: true
