apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: fieldgate
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: fieldgate }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fieldgate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: fieldgate }
