groups:
  - name: routewatch-alerts
    rules:
      # At least 50 turns, and a rise of over five points and over two standard errors.
      - alert: RoutewatchRateRising
        expr: |
          server_rate:routewatch_turns:ratio{rate!="unsure"}
            > server_rate:routewatch_turns:usual_ratio + clamp_min(
                2 * sqrt(2 * server_rate:routewatch_turns:ratio * (1 - server_rate:routewatch_turns:ratio)
                  / server_rate:routewatch_turns:sum), 0.05)
          and server_rate:routewatch_turns:sum >= 50
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.server }}: {{ $labels.rate }} has risen to {{ $value | humanizePercentage }}"
          description: "`routewatch report` shows what changed and what to fix."

      # These two are bad at any steady level, so they need no rise.
      - alert: RoutewatchServerBypassed
        expr: server_rate:routewatch_turns:ratio{rate="bypass"} > 0.25 and server_rate:routewatch_turns:sum >= 50
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.server }}: the host uses other tools for {{ $value | humanizePercentage }} of its requests"
          description: "`routewatch report` shows which tools, and which text to change."

      - alert: RoutewatchUsersCorrecting
        expr: server_rate:routewatch_turns:ratio{rate="correction"} > 0.1 and server_rate:routewatch_turns:sum >= 50
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.server }}: users correct the host in {{ $value | humanizePercentage }} of its turns"
          description: "`routewatch report` shows which tools, and which text to change."

      # This needs no history and few turns: 3 of 5 will do, or 7 of 20. The long term is the lower end of the
      # rate's Wilson interval.
      - alert: RoutewatchRateHigh
        expr: |
          server_rate:routewatch_turns:ratio{rate!~"unsure|detour"}
            and (server_rate:routewatch_turns:ratio + 2 / server_rate:routewatch_turns:sum
              - 2 * sqrt(server_rate:routewatch_turns:ratio * (1 - server_rate:routewatch_turns:ratio)
                / server_rate:routewatch_turns:sum + 1 / server_rate:routewatch_turns:sum ^ 2))
              / (1 + 4 / server_rate:routewatch_turns:sum) > 0.15
            and server_rate:routewatch_turns:sum >= 5
            unless server_rate:routewatch_turns:sum{rate=~"bypass|correction"} >= 50
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.server }}: {{ $labels.rate }} is at {{ $value | humanizePercentage }}"
          description: "`routewatch report` shows which tools, and which text to change."

      # A monitor shows no findings until it has surveyed its store, so a short gap does not begin the wait again.
      # A server that no host has had for a day is no reason to tell anyone.
      - alert: RoutewatchFindingWaiting
        expr: |
          max by (server, kind) (max_over_time(routewatch_findings[15m])) > 0
            and on (server) (increase(routewatch_turns_total[1d]) > 0 or max_over_time(routewatch_connected_servers[1d]) > 0)
        for: 2h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.server }}: a finding of the kind {{ $labels.kind }} is waiting"
          description: "`routewatch report` gives the command that acts on it, and `routewatch review` dismisses it."

      - alert: RoutewatchShadowDown
        expr: routewatch_shadow_up == 0 and on (job, instance) routewatch_backlog_turns > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.shadow }} does not answer on {{ $labels.instance }}, so turns wait"
          description: "`routewatch doctor` names the cause."

      # A lone huge message is no reason to wake anyone.
      - alert: RoutewatchEventsDropped
        expr: |
          increase(routewatch_events_dropped_total[1h]) >= 10
            or sum without (reason) (increase(routewatch_proxy_events_dropped_total[1h])) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} relays calls that it cannot record"
          description: "Check the disk, and that the monitor keeps up."

      - alert: RoutewatchMonitorDown
        expr: up{job="routewatch"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The monitor at {{ $labels.instance }} does not answer"
          description: "Calls still pass, and wait in the spool. Run `routewatch doctor` there."

  - name: routewatch-proxy-alerts
    rules:
      - alert: RoutewatchProxyDown
        expr: up{job="routewatch-proxy"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The proxy at {{ $labels.instance }} does not answer"
          description: "Its callers may not reach the server. Check that `routewatch proxy` runs."

      - alert: RoutewatchUpstreamDown
        expr: (routewatch_proxy_upstream_up == 0) * on (job, instance) group_left (server) routewatch_proxy_info
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.server }}: the proxy at {{ $labels.instance }} cannot reach it"
          description: "Callers get 502. The proxy's log has the cause."

      # For a server that takes connections and then fails, and for a proxy at its limit.
      - alert: RoutewatchRequestsFailing
        expr: |
          (instance:routewatch_proxy_failures:increase5m >= 5)
            / (sum by (job, instance) (increase(routewatch_proxy_requests_total[5m]))
              + sum by (job, instance) (increase(routewatch_proxy_turned_away_total{reason="full"}[5m])))
            * on (job, instance) group_left (server) routewatch_proxy_info > 0.05
          unless on (job, instance) routewatch_proxy_upstream_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.server }}: {{ $value | humanizePercentage }} of requests fail at {{ $labels.instance }}"
          description: "The dashboard's proxy row shows whether the upstream fails or the proxy is full."

      # It fires for a monitor that is dead or too slow, even one that nothing scrapes.
      - alert: RoutewatchSpoolFilling
        expr: routewatch_proxy_spool_bytes / routewatch_proxy_spool_limit_bytes > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The spool of {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: "Once it is full, calls pass unrecorded. Check that the monitor runs and keeps up."
