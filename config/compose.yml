# routewatch in front of an HTTP server, with Prometheus and Grafana. Every port is published on loopback only.
#
#   UPSTREAM=https://mcp.example.com/mcp TOKEN=a-long-random-text docker compose -f config/compose.yml up
name: routewatch

services:
  routewatch:
    build:
      context: ..
    # Add --capture only with your users' consent: see docs/reference/production.md.
    command:
      - proxy
      - --listen=0.0.0.0:8080
      - --admin=0.0.0.0:19465
      - "--upstream=${UPSTREAM:?set it to the MCP server's address}"
    environment:
      ROUTEWATCH_MONITOR_LISTEN: 0.0.0.0:19464
      ROUTEWATCH_MONITOR_TOKEN: ${TOKEN:?set it to a password for routewatch's page and for Grafana}
    init: true
    stop_grace_period: 30s
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:19464:19464"]
    volumes: ["routewatch:/home/routewatch"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/recording.yml:/etc/prometheus/recording.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - ./prometheus/targets.compose.yml:/etc/prometheus/targets.yml:ro
      - ./prometheus/proxies.compose.yml:/etc/prometheus/proxies.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${TOKEN}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/routewatch.json:/var/lib/grafana/dashboards/routewatch.json:ro

volumes:
  routewatch:
  prometheus:
