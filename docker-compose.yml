# Start this with `make up`, which first generates deploy/secrets.
name: fieldgate

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  restart: unless-stopped
  logging: { driver: json-file, options: { max-size: 10m, max-file: "3" } }

services:
  fieldgate:
    <<: *confined
    build: { context: ., target: cpu }
    env_file: [deploy/secrets/fieldgate.env]
    environment:
      FIELDGATE_MODELS: /models
      FIELDGATE_WORKERS: ${WORKERS:-1}
    volumes:
      - type: bind
        source: ${MODELS:-./models/fieldgate_models}
        target: /models
        read_only: true
        bind: { create_host_path: false }
      - streams:/state
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 30s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    secrets: [scrape-key]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fieldgate.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/providers:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    secrets: [grafana-password]
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

  demo:
    <<: *confined
    profiles: [demo]
    build: { context: ., target: demo }
    command: [--url, "http://fieldgate:8000", --key-file, /run/secrets/api-key]
    secrets: [api-key]
    init: true
    restart: "no"
    depends_on:
      fieldgate: { condition: service_healthy }

volumes:
  streams:
  prometheus:
  grafana:

secrets:
  api-key: { file: deploy/secrets/api-key }
  scrape-key: { file: deploy/secrets/scrape-key }
  grafana-password: { file: deploy/secrets/grafana-password }
