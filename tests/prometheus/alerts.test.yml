rule_files:
  - ../../config/prometheus/recording.yml
  - ../../config/prometheus/alerts.yml
evaluation_interval: 5m

tests:
  - name: a rate rises only with enough turns and beyond chance, summed over monitors
    interval: 5m
    input_series:
      # Two monitors that have too few turns each: 10% of 80, then 40%.
      - {series: 'routewatch_rate_weight{instance="a",server="rising",rate="disagreement",term="part"}', values: 8x400 32x100}
      - {series: 'routewatch_rate_weight{instance="a",server="rising",rate="disagreement",term="whole"}', values: 45x501}
      - {series: 'routewatch_rate_turns{instance="a",server="rising",rate="disagreement",term="whole"}', values: 45x501}
      - {series: 'routewatch_rate_weight{instance="b",server="rising",rate="disagreement",term="part"}', values: 0x501}
      - {series: 'routewatch_rate_weight{instance="b",server="rising",rate="disagreement",term="whole"}', values: 35x501}
      - {series: 'routewatch_rate_turns{instance="b",server="rising",rate="disagreement",term="whole"}', values: 35x501}
      # The same rise in 10 replayed turns.
      - {series: 'routewatch_rate_weight{server="few",rate="disagreement",term="part"}', values: 8x400 72x100}
      - {series: 'routewatch_rate_weight{server="few",rate="disagreement",term="whole"}', values: 80x501}
      - {series: 'routewatch_rate_turns{server="few",rate="disagreement",term="whole"}', values: 80x400 10x100}
      # From 10% to 18% of 80, which chance can do.
      - {series: 'routewatch_rate_weight{server="noisy",rate="disagreement",term="part"}', values: 8x400 14x100}
      - {series: 'routewatch_rate_weight{server="noisy",rate="disagreement",term="whole"}', values: 80x501}
      - {series: 'routewatch_rate_turns{server="noisy",rate="disagreement",term="whole"}', values: 80x501}
    alert_rule_test:
      - {eval_time: 34h, alertname: RoutewatchRateRising, exp_alerts: []}
      - eval_time: 36h
        alertname: RoutewatchRateRising
        exp_alerts:
          - exp_labels: {severity: warning, server: rising, rate: disagreement}
            exp_annotations:
              summary: "rising: disagreement has risen to 40%"
              description: "`routewatch report` shows what changed and what to fix."

  - name: a steady high share of bypasses or corrections fires with enough turns
    interval: 5m
    input_series:
      - {series: 'routewatch_rate_weight{server="ignored",rate="bypass",term="part"}', values: 40x30}
      - {series: 'routewatch_rate_weight{server="ignored",rate="bypass",term="whole"}', values: 100x30}
      - {series: 'routewatch_rate_turns{server="ignored",rate="bypass",term="whole"}', values: 100x30}
      - {series: 'routewatch_rate_weight{server="few",rate="bypass",term="part"}', values: 40x30}
      - {series: 'routewatch_rate_weight{server="few",rate="bypass",term="whole"}', values: 100x30}
      - {series: 'routewatch_rate_turns{server="few",rate="bypass",term="whole"}', values: 10x30}
      - {series: 'routewatch_rate_weight{server="ignored",rate="correction",term="part"}', values: 5x30}
      - {series: 'routewatch_rate_weight{server="ignored",rate="correction",term="whole"}', values: 100x30}
      - {series: 'routewatch_rate_turns{server="ignored",rate="correction",term="whole"}', values: 100x30}
      - {series: 'routewatch_rate_weight{server="misleading",rate="correction",term="part"}', values: 20x30}
      - {series: 'routewatch_rate_weight{server="misleading",rate="correction",term="whole"}', values: 100x30}
      - {series: 'routewatch_rate_turns{server="misleading",rate="correction",term="whole"}', values: 100x30}
    alert_rule_test:
      - eval_time: 2h
        alertname: RoutewatchServerBypassed
        exp_alerts:
          - exp_labels: {severity: warning, server: ignored, rate: bypass}
            exp_annotations:
              summary: "ignored: the host uses other tools for 40% of its requests"
              description: "`routewatch report` shows which tools, and which text to change."
      - eval_time: 2h
        alertname: RoutewatchUsersCorrecting
        exp_alerts:
          - exp_labels: {severity: warning, server: misleading, rate: correction}
            exp_annotations:
              summary: "misleading: users correct the host in 20% of its turns"
              description: "`routewatch report` shows which tools, and which text to change."

  - name: a shadow is down once turns have waited for it
    interval: 5m
    input_series:
      - {series: 'routewatch_shadow_up{instance="a",shadow="gpt-5-mini"}', values: 1 1 0x10}
      - {series: 'routewatch_shadow_up{instance="a",shadow="embedded"}', values: 1x12}
      - {series: 'routewatch_backlog_turns{instance="a"}', values: 3x12}
      - {series: 'routewatch_shadow_up{instance="idle",shadow="gpt-5-mini"}', values: 0x12}
      - {series: 'routewatch_backlog_turns{instance="idle"}', values: 0x12}
    alert_rule_test:
      - {eval_time: 20m, alertname: RoutewatchShadowDown, exp_alerts: []}
      - eval_time: 30m
        alertname: RoutewatchShadowDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, shadow: gpt-5-mini}
            exp_annotations:
              summary: gpt-5-mini does not answer on a, so turns wait
              description: "`routewatch doctor` names the cause."

  - name: dropped events count when they are many and recent
    interval: 5m
    input_series:
      - {series: 'routewatch_events_dropped_total{instance="a"}', values: 0x12 50x30}
      - {series: 'routewatch_events_dropped_total{instance="b"}', values: 900x12 901x30}
    alert_rule_test:
      - {eval_time: 1h, alertname: RoutewatchEventsDropped, exp_alerts: []}
      - eval_time: 80m
        alertname: RoutewatchEventsDropped
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a relays calls that it cannot record
              description: Check the disk, and that the monitor keeps up.
      - {eval_time: 3h, alertname: RoutewatchEventsDropped, exp_alerts: []}
