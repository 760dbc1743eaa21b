//! Past a limit the relay still relays and counts what it skipped, and an API or a file is refused. The limits on a
//! message's size are tested with the relay.

use serde_json::{Value, json};

use crate::harness::*;

fn nested(depth: usize) -> String {
    format!("{}{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn too_many_tools_and_too_many_pending_calls_are_relayed_and_counted() {
    let laptop = Laptop::new();
    let mut host = laptop.connect("--capture");
    let many: Value = (0..5001).map(|n| json!({"name": format!("t{n}"), "inputSchema": {}})).collect();
    assert_eq!(host.list(many).as_array().unwrap().len(), 5001);
    let unanswered: String = (10..10 + 4100)
        .map(|id| format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "a"}})))
        .collect();
    assert_eq!(text(&host.host_sends(&unanswered)), unanswered);
    assert!(host.close().contains("past a limit"));
    laptop.turns();
    let metrics = laptop.scrape_once();
    assert_eq!(metrics.sum("events_dropped_total", ""), Some(1.0 + 4.0));
}

#[test]
fn a_file_or_a_request_past_a_limit_is_refused() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let (status, reply) = laptop.post_turns(nested(100_000));
    assert!(status == 400 && reply["error"].as_str().unwrap().contains("recursion limit"), "{reply}");
    laptop.write("deep.yaml", format!("intents: {}", nested(100_000)));
    assert!(laptop.fail("eval deep.yaml", 2).contains("deep.yaml: "));
    let tools: Value = (0..5001).map(|n| json!({"name": n.to_string()})).collect();
    let refused =
        feed(&mut laptop.command("route --batch"), json!({"query": "a", "tools": tools}).to_string().as_bytes());
    assert!(text(&refused.stderr).contains("over the limit of 5000 tools"));
}

#[test]
fn a_full_store_refuses_and_its_events_wait_for_a_purge() {
    let laptop = Laptop::new().with("ROUTEWATCH_STORE_MAX_SIZE", "1MB");
    let _monitor = laptop.serve();
    let turn = |id: usize| json!({"id": id, "session": "bulk", "text": "la ".repeat(2000), "servers": ["files"]});
    assert_eq!(laptop.post_turns((0..200).map(turn).collect::<Value>()).0, 200);
    let (status, reply) = laptop.post_turns(turn(200));
    assert!(status == 507 && reply["error"].as_str().unwrap().contains("raise `max_size`"), "{reply}");
    let mut host = laptop.connect("--capture");
    host.quote("rename it", "move_file");
    assert_eq!(host.close(), "");
    assert!(
        laptop.run("report").contains("Nothing new is taken in")
            && laptop.exit_with("doctor", 1).0.contains("of at most 1 MB")
    );
    assert!(laptop.metrics().sum("store_bytes", "") > laptop.metrics().sum("store_limit_bytes", ""));
    laptop.run("purge --session bulk --yes");
    assert_eq!((laptop.post_turns(turn(200)).0, laptop.turns().len()), (200, 2));
}
