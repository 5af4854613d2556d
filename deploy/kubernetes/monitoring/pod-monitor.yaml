apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fieldgate
spec:
  jobLabel: app.kubernetes.io/name # the alerts expect job="fieldgate"
  selector:
    matchLabels: { app.kubernetes.io/name: fieldgate }
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 15s
      authorization:
        credentials: { name: fieldgate-keys, key: scrape-key }
