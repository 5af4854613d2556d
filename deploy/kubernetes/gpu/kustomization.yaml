apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - { name: registry.invalid/fieldgate, newTag: 0.2.0-gpu }
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: fieldgate
      spec:
        # A surge would wait for a spare GPU.
        strategy:
          rollingUpdate: { maxUnavailable: 1, maxSurge: 0 }
        template:
          spec:
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: fieldgate
                env:
                  - { name: FIELDGATE_DEVICE, value: cuda }
                resources:
                  requests: { cpu: "2", memory: 2Gi }
                  limits: { memory: 4Gi, nvidia.com/gpu: 1 }
  - target: { kind: HorizontalPodAutoscaler }
    patch: |
      - { op: replace, path: /spec/maxReplicas, value: 4 }
      - { op: replace, path: /spec/metrics/0/resource/target/averageUtilization, value: 50 }
