apiVersion: 1
providers:
  - name: fieldgate
    type: file
    options: { path: /etc/grafana/dashboards }
