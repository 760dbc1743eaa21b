//! The push, into a real OTLP receiver.

use serde_json::json;

use crate::harness::http::Upstream;
use crate::harness::prometheus::Prometheus;
use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;

#[test]
#[ignore = "needs Prometheus; scripts/test runs it"]
fn a_receiver_gets_what_a_scrape_shows_and_latency_under_the_mcp_name() {
    let laptop = Laptop::plain();

    let receiver = Prometheus::receiving(&laptop);
    let laptop = laptop
        .with("ROUTEWATCH_OTLP_ENDPOINT", &format!("{}/opentelemetry", receiver.url))
        .with("ROUTEWATCH_OTLP_INTERVAL", "300ms");
    let (_monitor, laptop) = monitored(laptop);
    let mut host = laptop.connect("");
    host.call("move_file").call("move_file").ask("tools/call", json!({"name": "read_file"}));
    host.answer(json!({"isError": true}));
    host.close();
    Traffic::seeded(1).ordinary(40, 50, Some("read_file")).send(&laptop);

    let report = laptop.report();
    let (findings, calls) =
        (report["findings"].as_array().unwrap().len() as f64, &report["servers"][0]["use"]["calls"]);
    wait_until("the findings", || receiver.value("sum(routewatch_findings{server='files'})") == Some(findings));
    wait_until("the use", || receiver.value("routewatch_use_calls{server='files'}") == Some(calls.as_f64().unwrap()));
    let scraped = laptop.metrics();
    for name in ["turns_total", "replays_total", "disagreement_ratio", "rate_weight", "tool_calls_total"] {
        let expected = scraped.sum(name, "server=files");
        assert!(expected > Some(0.0));
        wait_until(name, || {
            receiver.value(&format!("sum(routewatch_{name}{{server='files', service_name='routewatch'}})")) == expected
        });
    }
    let latency = |series: &str| receiver.value(&format!("sum(mcp_server_operation_duration_seconds_{series})"));
    assert_eq!(latency("count{mcp_method_name='tools/call', gen_ai_tool_name='move_file', error_type=''}"), Some(2.0));
    assert_eq!(latency("bucket{le='120', gen_ai_tool_name='read_file', error_type='tool_error'}"), Some(1.0));
    assert!((latency("sum").unwrap() - scraped.sum("tool_call_duration_seconds_sum", "").unwrap()).abs() < 1e-9);
}

#[test]
fn a_push_carries_its_headers_and_no_words_and_a_refusal_is_told() {
    let receiver = Upstream::start();
    let laptop = Laptop::new()
        .with("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", receiver.address))
        .with("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20hush,X-Team=a");
    let mut host = laptop.connect("--capture");
    host.quote("rename xylophone", "move_file");
    host.close();
    std::thread::scope(|scope| {
        let refusal = scope.spawn(|| laptop.fail("serve --once", 2));
        let (push, mut wire) = receiver.next();
        wire.send("HTTP/1.1 401 Unauthorized", "");
        assert!(
            push.header("authorization") == "Bearer hush"
                && text(&push.body).contains("move_file")
                && text(&push.body).contains("routewatch.use_calls")
                && !text(&push.body).contains("xylophone")
        );
        let refusal = refusal.join().unwrap();
        assert!(refusal.contains("under [otlp]: it answered 401") && !refusal.contains("hush"), "{refusal}");
    });
}
