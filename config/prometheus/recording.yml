# Each rate over all monitors. A mean of the monitors' own ratios would count a quiet one like a busy one.
groups:
  - name: routewatch-rates
    rules:
      - record: server_rate:routewatch_turns:ratio
        expr: |
          sum by (server, shadow, source, rate) (routewatch_rate_weight{term="part"})
            / sum by (server, shadow, source, rate) (routewatch_rate_weight{term="whole"})
      - record: server_rate:routewatch_turns:sum
        expr: sum by (server, shadow, source, rate) (routewatch_rate_turns{term="whole"})
      # What the rate has been, up to yesterday, whenever it rested on enough turns.
      - record: server_rate:routewatch_turns:usual_ratio
        expr: |
          avg_over_time((server_rate:routewatch_turns:ratio and server_rate:routewatch_turns:sum >= 50)[6d:1h] offset 1d)

  - name: routewatch-proxy
    rules:
      # Requests that got a 5xx, and callers that a full proxy turned away.
      - record: instance:routewatch_proxy_failures:increase5m
        expr: |
          sum by (job, instance) (increase(routewatch_proxy_requests_total{code=~"5.."}[5m]))
            + sum by (job, instance) (increase(routewatch_proxy_turned_away_total{reason="full"}[5m]))
