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

  - name: a high rate fires on a small server with no history, unless chance explains it
    interval: 5m
    input_series:
      - {series: 'routewatch_rate_weight{server="tiny",rate="disagreement",term="part"}', values: 3x30}
      - {series: 'routewatch_rate_weight{server="tiny",rate="disagreement",term="whole"}', values: 5x30}
      - {series: 'routewatch_rate_turns{server="tiny",rate="disagreement",term="whole"}', values: 5x30}
      - {series: 'routewatch_rate_weight{server="small",rate="bypass",term="part"}', values: 7x30}
      - {series: 'routewatch_rate_weight{server="small",rate="bypass",term="whole"}', values: 20x30}
      - {series: 'routewatch_rate_turns{server="small",rate="bypass",term="whole"}', values: 20x30}
      - {series: 'routewatch_rate_weight{server="chance",rate="disagreement",term="part"}', values: 2x30}
      - {series: 'routewatch_rate_weight{server="chance",rate="disagreement",term="whole"}', values: 5x30}
      - {series: 'routewatch_rate_turns{server="chance",rate="disagreement",term="whole"}', values: 5x30}
      - {series: 'routewatch_rate_weight{server="chance",rate="bypass",term="part"}', values: 6x30}
      - {series: 'routewatch_rate_weight{server="chance",rate="bypass",term="whole"}', values: 20x30}
      - {series: 'routewatch_rate_turns{server="chance",rate="bypass",term="whole"}', values: 20x30}
      - {series: 'routewatch_rate_weight{server="tinier",rate="disagreement",term="part"}', values: 4x30}
      - {series: 'routewatch_rate_weight{server="tinier",rate="disagreement",term="whole"}', values: 4x30}
      - {series: 'routewatch_rate_turns{server="tinier",rate="disagreement",term="whole"}', values: 4x30}
      - {series: 'routewatch_rate_weight{server="lookups",rate="detour",term="part"}', values: 15x30}
      - {series: 'routewatch_rate_weight{server="lookups",rate="detour",term="whole"}', values: 20x30}
      - {series: 'routewatch_rate_turns{server="lookups",rate="detour",term="whole"}', values: 20x30}
      # It has an alert of its own.
      - {series: 'routewatch_rate_weight{server="large",rate="bypass",term="part"}', values: 40x30}
      - {series: 'routewatch_rate_weight{server="large",rate="bypass",term="whole"}', values: 100x30}
      - {series: 'routewatch_rate_turns{server="large",rate="bypass",term="whole"}', values: 100x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: RoutewatchRateHigh, exp_alerts: []}
      - eval_time: 2h
        alertname: RoutewatchRateHigh
        exp_alerts:
          - exp_labels: {severity: warning, server: tiny, rate: disagreement}
            exp_annotations:
              summary: "tiny: disagreement is at 60%"
              description: "`routewatch report` shows which tools, and which text to change."
          - exp_labels: {severity: warning, server: small, rate: bypass}
            exp_annotations:
              summary: "small: bypass is at 35%"
              description: "`routewatch report` shows which tools, and which text to change."

  - name: a dead proxy or monitor fires, and a restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="routewatch-proxy",instance="dead"}', values: 1x4 0x30}
      - {series: 'up{job="routewatch-proxy",instance="restarted"}', values: 1x19 0 1x20}
      - {series: 'up{job="routewatch",instance="monitor"}', values: 1x4 0x30}
      - {series: 'up{job="other",instance="other"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: RoutewatchMonitorDown, exp_alerts: []}
      - eval_time: 20m
        alertname: RoutewatchProxyDown
        exp_alerts:
          - exp_labels: {severity: critical, job: routewatch-proxy, instance: dead}
            exp_annotations:
              summary: "The proxy at dead does not answer"
              description: "Its callers may not reach the server. Check that `routewatch proxy` runs."
      - eval_time: 20m
        alertname: RoutewatchMonitorDown
        exp_alerts:
          - exp_labels: {severity: warning, job: routewatch, instance: monitor}
            exp_annotations:
              summary: "The monitor at monitor does not answer"
              description: "Calls still pass, and wait in the spool. Run `routewatch doctor` there."

  - name: a dead upstream, a failing one and a full proxy each fire once
    interval: 1m
    input_series:
      - {series: 'routewatch_proxy_info{job="p",instance="dead",server="files"}', values: 1x60}
      - {series: 'routewatch_proxy_upstream_up{job="p",instance="dead"}', values: 0x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="dead",code="200"}', values: 0+0x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="dead",code="502"}', values: 0+10x60}
      - {series: 'routewatch_proxy_turned_away_total{job="p",instance="dead",reason="full"}', values: 0+0x60}
      - {series: 'routewatch_proxy_info{job="p",instance="failing",server="files"}', values: 1x60}
      - {series: 'routewatch_proxy_upstream_up{job="p",instance="failing"}', values: 1x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="failing",code="200"}', values: 0+30x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="failing",code="502"}', values: 0+10x60}
      - {series: 'routewatch_proxy_turned_away_total{job="p",instance="failing",reason="full"}', values: 0+0x60}
      - {series: 'routewatch_proxy_info{job="p",instance="full",server="files"}', values: 1x60}
      - {series: 'routewatch_proxy_upstream_up{job="p",instance="full"}', values: 1x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="full",code="200"}', values: 0+10x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="full",code="502"}', values: 0+0x60}
      - {series: 'routewatch_proxy_turned_away_total{job="p",instance="full",reason="full"}', values: 0+10x60}
      - {series: 'routewatch_proxy_info{job="p",instance="busy",server="files"}', values: 1x60}
      - {series: 'routewatch_proxy_upstream_up{job="p",instance="busy"}', values: 1x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="busy",code="200"}', values: 0+1000x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="busy",code="502"}', values: 0+10x60}
      - {series: 'routewatch_proxy_turned_away_total{job="p",instance="busy",reason="full"}', values: 0+0x60}
      - {series: 'routewatch_proxy_info{job="p",instance="quiet",server="files"}', values: 1x60}
      - {series: 'routewatch_proxy_upstream_up{job="p",instance="quiet"}', values: 1x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="quiet",code="200"}', values: 0+1x60}
      - {series: 'routewatch_proxy_requests_total{job="p",instance="quiet",code="502"}', values: 0+0.2x60}
      - {series: 'routewatch_proxy_turned_away_total{job="p",instance="quiet",reason="full"}', values: 0+0x60}
    alert_rule_test:
      - eval_time: 20m
        alertname: RoutewatchUpstreamDown
        exp_alerts:
          - exp_labels: {severity: critical, job: p, instance: dead, server: files}
            exp_annotations:
              summary: "files: the proxy at dead cannot reach it"
              description: "Callers get 502. The proxy's log has the cause."
      - eval_time: 20m
        alertname: RoutewatchRequestsFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: p, instance: failing, server: files}
            exp_annotations:
              summary: "files: 25% of requests fail at failing"
              description: "The dashboard's proxy row shows whether the upstream fails or the proxy is full."
          - exp_labels: {severity: critical, job: p, instance: full, server: files}
            exp_annotations:
              summary: "files: 50% of requests fail at full"
              description: "The dashboard's proxy row shows whether the upstream fails or the proxy is full."

  - name: a proxy's spool and drops fire without any monitor
    interval: 1m
    input_series:
      - {series: 'routewatch_proxy_spool_bytes{job="p",instance="a"}', values: 75x30}
      - {series: 'routewatch_proxy_spool_limit_bytes{job="p",instance="a"}', values: 100x30}
      - {series: 'routewatch_proxy_spool_bytes{job="p",instance="b"}', values: 20x30}
      - {series: 'routewatch_proxy_spool_limit_bytes{job="p",instance="b"}', values: 100x30}
      - {series: 'routewatch_proxy_events_dropped_total{job="p",instance="a",reason="spool"}', values: 0+5x30}
      - {series: 'routewatch_proxy_events_dropped_total{job="p",instance="b",reason="message"}', values: 0x5 1x25}
    alert_rule_test:
      - eval_time: 20m
        alertname: RoutewatchSpoolFilling
        exp_alerts:
          - exp_labels: {severity: warning, job: p, instance: a}
            exp_annotations:
              summary: "The spool of a is 75% full"
              description: "Once it is full, calls pass unrecorded. Check that the monitor runs and keeps up."
      - eval_time: 20m
        alertname: RoutewatchEventsDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: p, instance: a}
            exp_annotations:
              summary: "a relays calls that it cannot record"
              description: "Check the disk, and that the monitor keeps up."

  - name: a finding fires once it has stood for two hours, for a server that is in use, and ends when it goes
    interval: 5m
    input_series:
      # One of a team's monitors hands over to another, which shows nothing for a while.
      - {series: 'routewatch_findings{instance="a",server="github",kind="replaced"}', values: 1x11 stale}
      - {series: 'routewatch_findings{instance="b",server="github",kind="replaced"}', values: _x13 1x22 stale}
      - {series: 'routewatch_turns_total{instance="a",server="github"}', values: 0+1x11 stale}
      # It is connected, and on the wire alone it has no turns.
      - {series: 'routewatch_findings{server="idle",kind="unused"}', values: 1x60}
      - {series: 'routewatch_connected_servers{server="idle"}', values: 1x60}
      - {series: 'routewatch_findings{server="brief",kind="failing"}', values: 1x12 stale}
      - {series: 'routewatch_turns_total{server="brief"}', values: 0+1x60}
      - {series: 'routewatch_findings{server="removed",kind="failing"}', values: 1x60}
      - {series: 'routewatch_turns_total{server="removed"}', values: 90x60}
      - {series: 'routewatch_connected_servers{server="removed"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 115m, alertname: RoutewatchFindingWaiting, exp_alerts: []}
      - eval_time: 130m
        alertname: RoutewatchFindingWaiting
        exp_alerts:
          - exp_labels: {severity: info, server: github, kind: replaced}
            exp_annotations:
              summary: "github: a finding of the kind replaced is waiting"
              description: &cure "`routewatch report` gives the command that acts on it, and `routewatch review` dismisses it."
          - &idle
            exp_labels: {severity: info, server: idle, kind: unused}
            exp_annotations: {summary: "idle: a finding of the kind unused is waiting", description: *cure}
      - {eval_time: 200m, alertname: RoutewatchFindingWaiting, exp_alerts: [*idle]}
