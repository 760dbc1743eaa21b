//! The dashboard's queries and the rules, in a real Prometheus that scrapes two monitors and a proxy.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::http::{Proxy, call, result};
use crate::harness::prometheus::Prometheus;
use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;

#[test]
#[ignore = "needs Prometheus and Python; scripts/test runs it"]
fn the_dashboard_is_what_grafanas_sdk_builds_and_the_rules_pass_their_tests() {
    let built =
        succeed(Command::new(project_file("target/venv/bin/python")).arg(project_file("tools/make_dashboard.py")), b"");
    assert!(
        built == fs::read_to_string(project_file("grafana/routewatch.json")).unwrap(),
        "run tools/make_dashboard.py"
    );
    succeed(
        Command::new("promtool").args(["check", "config"]).arg(project_file("config/prometheus/prometheus.yml")),
        b"",
    );
    succeed(
        Command::new("promtool").args(["test", "rules"]).arg(project_file("tests/prometheus/alerts.test.yml")),
        b"",
    );
}

/// With the project's config, but for its pace and its targets.
fn prometheus(laptop: &Laptop, targets: Value, proxy: &str) -> Prometheus {
    for file in ["prometheus.yml", "recording.yml", "alerts.yml"] {
        let content = fs::read_to_string(project_file("config/prometheus").join(file)).unwrap();
        laptop.write(
            file,
            content.replace("interval: 30s", "interval: 500ms").replace("interval: 1m", "interval: 500ms"),
        );
    }
    laptop.write("targets.yml", format!("- targets: {targets}"));
    laptop.write("proxies.yml", format!("- targets: [\"{proxy}\"]"));
    Prometheus::start(laptop)
}

#[test]
#[ignore = "needs Prometheus and the encoder's model; scripts/test runs it"]
fn every_query_has_data_and_the_headlines_equal_the_reports() {
    let monitors = [Laptop::plain(), Laptop::plain()].map(Laptop::with_encoder).map(monitored);
    let mut reports = Vec::new();
    for ((_, laptop), (turns, wrong)) in monitors.iter().zip([(200, 30), (30, 80)]) {
        let mut session = laptop.connect_from("claude-code", "--name files");
        session.call("move_file");
        session.close();
        let mut traffic = Traffic::seeded(turns as u64);
        traffic.ordinary(turns, wrong, None).repeat(3, &["rename {}", "zebra"], &[&[], &["read_file", "move_file"]]);
        let conversation =
            [("rename the lease", "files.read_file"), ("that's not what I asked for", "files.move_file")];
        traffic.turns.extend(conversation.map(|(text, calls)| router::turn("corrected", text, calls)));
        reports.push(
            traffic
                .say("tell me a joke about my cat", &["read_file"])
                .say("read or search?", &["read_file"])
                .send(laptop),
        );
    }
    let laptop = &monitors[0].1;
    let twin = json!([{"tool": "Bash", "command": "gh pr list"}]);
    laptop.post_turns(json!({"id": "twin", "text": "what is open?", "servers": ["github"], "calls": twin}));
    let (elsewhere, upstream, proxy) = crate::proxy::started("--admin 0");
    let call_through_proxy = || proxy.ask(&upstream, "", &call(1, "move_file", ""), &result(1, json!({})));
    let prometheus = prometheus(
        laptop,
        monitors.iter().map(|(_, laptop)| laptop.monitor_state().unwrap()["address"].take()).collect(),
        &Proxy::admin(&elsewhere),
    );
    let ask = |query: &str| -> Option<f64> {
        let server = if query.contains("command_runs") { "github" } else { "files" };
        let query = query.replace("$server", server).replace("$shadow", ".+").replace("$__rate_interval", "1m");
        prometheus.value(&query).filter(|value| value.is_finite())
    };
    let mut session = laptop.connect("");
    wait_until("both monitors' scrapes", || ask("count(count_over_time(routewatch_shadow_up[1m]) > 1)") == Some(2.0));
    session.call("read_file");

    let board: Value = serde_json::from_slice(&fs::read(project_file("grafana/routewatch.json")).unwrap()).unwrap();
    let mut compared = 0;
    for panel in board["panels"].as_array().unwrap() {
        for query in panel["targets"].as_array().into_iter().flatten().map(|target| target["expr"].as_str().unwrap()) {
            let value = wait_for(query, || {
                call_through_proxy();
                ask(query)
            });
            let Some(rate) = query.split("rate=\"").nth(1).and_then(|rest| rest.split('"').next()) else { continue };
            let sum = |term: &str| -> f64 {
                let series = reports.iter().map(|report| &report["servers"][0]["series"][0]);
                series.map(|series| series["rates"][rate][term].as_f64().unwrap()).sum()
            };
            let wanted = match (query.contains("\"part\""), query.contains("\"whole\"")) {
                (true, true) => sum("count") / sum("of"),
                (true, false) => sum("count"),
                _ => sum("of"),
            };
            assert!((value - wanted).abs() < 1e-9, "{query}: {value} for {wanted}");
            compared += 1;
            if query.contains(" / ") {
                let recorded = format!("server_rate:routewatch_turns:ratio{{rate=\"{rate}\"}}");
                wait_until(&recorded, || ask(&recorded) == Some(value));
            }
        }
    }
    assert_eq!(compared, 27);
    let findings: usize =
        monitors.iter().map(|(_, laptop)| laptop.report()["findings"].as_array().unwrap().len()).sum();
    wait_until("the reports' findings", || ask("sum(routewatch_findings)") == Some(findings as f64));
    wait_until("the alert", || ask("ALERTS{alertname='RoutewatchFindingWaiting', server='files'}").is_some());
    for variable in board["templating"]["list"].as_array().unwrap().iter().skip(1) {
        let (metric, label) = variable["query"].as_str().unwrap()["label_values(".len()..]
            .trim_end_matches(')')
            .split_once(", ")
            .unwrap();
        assert!(ask(&format!("{metric}{{{label}!=\"\"}}")).is_some(), "{variable}");
    }
}
