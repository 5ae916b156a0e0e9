global:
  scrape_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: attestgate
    authorization:
      credentials_file: /run/viewer/token
    static_configs:
      - targets: ["gateway-1:9901", "gateway-2:9901"]
