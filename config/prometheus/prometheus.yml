global:
  scrape_interval: 30s
  evaluation_interval: 1m

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  - job_name: routewatch
    file_sd_configs:
      - files: [targets.yml]

  - job_name: routewatch-proxy
    file_sd_configs:
      - files: [proxies.yml]
