#!/bin/sh
# Print the alerts as a PrometheusRule, for `kubectl apply -f -`. Kustomize cannot embed a file.
set -eu
cat <<EOF
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fieldgate
spec:
EOF
sed 's/^/  /' "$(dirname "$0")/../../prometheus/alerts.yml"
