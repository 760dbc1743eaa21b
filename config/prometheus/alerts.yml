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
        expr: increase(routewatch_events_dropped_total[1h]) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} relays calls that it cannot record"
          description: "Check the disk, and that the monitor keeps up."
