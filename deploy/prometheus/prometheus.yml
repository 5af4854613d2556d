global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: fieldgate
    authorization: { credentials_file: /run/secrets/scrape-key }
    static_configs:
      - targets: ["fieldgate:8000"]
