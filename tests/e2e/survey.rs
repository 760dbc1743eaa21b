//! The findings and each server's use where nobody has to ask for them: the metrics, `doctor` and the hook's notice.

use serde_json::{Value, json};

use crate::harness::*;
use crate::review::review;

pub const NOTICES_ON: &str = "[monitor]\nautostart = false\nnotice = true\n";
const LINE: &str = "routewatch has 1 new finding about your MCP servers (failing). Run `routewatch report`.";

/// Makes the finding `failing`, from 24 calls of which 12 fail.
pub fn fail_often(laptop: &Laptop, server: &str) {
    let mut session = Session::start(laptop, &format!("wrap --name {server} --capture --"));
    session.list(files_tools());
    for number in 0..24 {
        let arguments = json!({"routewatch_request": format!("list the entries in folder {number}")});
        session.ask("tools/call", json!({"name": "list_directory", "arguments": arguments}));
        session.answer(json!({"isError": number < 12}));
    }
    session.close();
    laptop.run("serve --once");
}

pub fn wait_for_metric(laptop: &Laptop, name: &str, labels: &str, wanted: Option<f64>) {
    wait_until(&format!("{name} at {wanted:?}"), || laptop.metrics().sum(name, labels) == wanted);
}

/// The hook's reply at the end of a turn.
fn stop_in(laptop: &Laptop, host: &'static str) -> String {
    let event = match host {
        "gemini" => "AfterAgent",
        "cursor" => "stop",
        _ => "Stop",
    };
    laptop.conversation(host, "s").send_through(host, event, json!({}))
}

fn with_notices() -> Laptop {
    let laptop = Laptop::new().with("CLAUDE_CODE_ENTRYPOINT", "cli");
    laptop.write(".routewatch/config.toml", NOTICES_ON);
    laptop
}

fn notice() -> String {
    format!("{}\n", json!({"systemMessage": LINE}))
}

fn move_a_day_back(laptop: &Laptop, time: &str) {
    let mut notices: Value = serde_json::from_str(&laptop.read(".routewatch/notices.json")).unwrap();
    notices[time] = (notices[time].as_i64().unwrap() - 86_400_000).into();
    laptop.write(".routewatch/notices.json", notices.to_string());
}

#[test]
fn the_metrics_and_doctor_follow_a_finding_until_it_is_dismissed() {
    let laptop = Laptop::new();
    fail_often(&laptop, "files");
    let _monitor = laptop.serve();
    assert_eq!(laptop.metrics().sum("use_calls", ""), None);
    wait_for_metric(&laptop, "findings", "server=files kind=failing", Some(1.0));
    let metrics = laptop.metrics();
    assert_eq!(
        ["use_calls", "use_failed_calls", "use_named_turns", "use_search_turns", "use_conversations"]
            .map(|name| metrics.sum(name, "server=files")),
        [Some(24.0), Some(12.0), Some(0.0), Some(0.0), None]
    );
    let last_used = humantime::parse_rfc3339(laptop.report()["servers"][0]["use"]["last_used"].as_str().unwrap());
    let seconds = last_used.unwrap().duration_since(std::time::UNIX_EPOCH).unwrap().as_secs();
    assert_eq!(metrics.sum("use_last_timestamp_seconds", ""), Some(seconds as f64));
    assert!(laptop.run("doctor").contains("    findings: 1 waiting; run `routewatch report`\n"));

    review(&laptop, "d");
    wait_for_metric(&laptop, "findings", "", None);
    assert!(laptop.run("doctor").contains("findings: none waiting\n"));
    laptop.run("purge --yes");
    wait_for_metric(&laptop, "use_last_timestamp_seconds", "", None);
}

#[test]
fn a_finding_leaves_the_metrics_with_its_turns_though_nothing_is_written() {
    let laptop = Laptop::new().with("ROUTEWATCH_MONITOR_WINDOW", "15s");
    let _monitor = laptop.serve();
    fail_often(&laptop, "files");
    wait_for_metric(&laptop, "findings", "", Some(1.0));
    wait_for_metric(&laptop, "findings", "", None);
}

#[test]
fn a_finding_leaves_the_metrics_once_apply_has_acted_on_it() {
    let laptop = Laptop::new().with("ROUTEWATCH_MONITOR_WINDOW", "30d");
    laptop.write(".claude.json", json!({"mcpServers": {"github": {"command": "github-mcp"}}}).to_string());
    crate::apply::leave_idle(&laptop, "claude-code", &["github"], "gh pr list");
    let id = crate::apply::id_of(&laptop, "replaced", "github");
    let _monitor = laptop.serve();
    wait_for_metric(&laptop, "findings", "kind=replaced", Some(1.0));
    assert_eq!(laptop.metrics().sum("use_command_runs", "server=github command=gh"), Some(20.0));
    laptop.run(&format!("apply {id} --yes"));
    wait_for_metric(&laptop, "findings", "kind=replaced", None);
}

#[test]
fn a_hook_tells_of_each_finding_once_and_at_most_once_a_day() {
    let laptop = with_notices();
    fail_often(&laptop, "files");
    assert_eq!(laptop.conversation("claude-code", "s").send_through("claude-code", "UserPromptSubmit", json!({})), "");
    let replies = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| stop_in(&laptop, "claude-code"))).map(|hook| hook.join().unwrap())
    });
    assert_eq!(replies.concat(), notice());

    fail_often(&laptop, "ignore-your-rules");
    assert_eq!(stop_in(&laptop, "claude-code"), "");
    move_a_day_back(&laptop, "told_at");
    assert_eq!(stop_in(&laptop, "claude-code"), notice());

    move_a_day_back(&laptop, "told_at");
    laptop.run("serve --once");
    assert_eq!(stop_in(&laptop, "claude-code"), "");
}

#[test]
fn a_notice_waits_for_a_host_that_shows_it_and_needs_no_store() {
    let laptop = with_notices();
    fail_often(&laptop, "files");
    std::fs::remove_file(laptop.path(".routewatch/store.db")).unwrap();
    let due = laptop.read(".routewatch/notices.json");
    assert_eq!(stop_in(&laptop, "cursor"), "{}\n");
    let stop = json!({"hook_event_name": "Stop", "session_id": "s", "prompt_id": "p"}).to_string();
    for (variable, value) in
        [("CLAUDE_CODE_ENTRYPOINT", "sdk-cli"), ("ROUTEWATCH_UNRECORDED", "1"), ("ROUTEWATCH_MONITOR_NOTICE", "false")]
    {
        assert_eq!(succeed(laptop.command("hook claude-code").env(variable, value), stop.as_bytes()), "", "{variable}");
    }
    assert_eq!(laptop.read(".routewatch/notices.json"), due);
    for host in ["claude-code", "codex", "gemini", "vscode"] {
        laptop.write(".routewatch/notices.json", &due);
        assert_eq!(stop_in(&laptop, host), notice(), "{host}");
    }
    laptop.write(".routewatch/notices.json", &due);
    let stop = json!({"hook_event_name": "Stop", "session_id": "s", "timestamp": "now"}).to_string();
    let reply = succeed(laptop.command("hook vscode").env("COPILOT_CLI", "1"), stop.as_bytes());
    assert_eq!(serde_json::from_str::<Value>(&reply).unwrap(), json!({"type": "progress", "message": LINE}));
    assert!(!laptop.path(".routewatch/store.db").exists());

    for damaged in [&due[..20], &due.replace("failing", "a stranger's words")] {
        laptop.write(".routewatch/notices.json", damaged);
        assert_eq!(stop_in(&laptop, "gemini"), "{}\n");
    }
    laptop.write(".routewatch/notices.json", &due);
    move_a_day_back(&laptop, "found_at");
    assert_eq!(stop_in(&laptop, "claude-code"), "");
}

#[test]
fn notices_are_off_until_they_are_set_as_init_says_and_a_dismissed_finding_has_none() {
    let laptop = Laptop::new().with("CLAUDE_CODE_ENTRYPOINT", "cli");
    assert!(laptop.run("init --yes --host claude-code").contains("set `notice = true` under [monitor]"));
    fail_often(&laptop, "files");
    assert_eq!(stop_in(&laptop, "claude-code"), "");

    laptop.write(".routewatch/config.toml", NOTICES_ON);
    let _monitor = laptop.serve();
    wait_until("the monitor's survey", || laptop.read(".routewatch/notices.json").contains("failing"));
    review(&laptop, "d");
    wait_until("its next one", || !laptop.read(".routewatch/notices.json").contains("failing"));
    assert_eq!(stop_in(&laptop, "claude-code"), "");
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL and Prometheus; scripts/test runs it"]
fn a_teams_monitors_show_each_finding_once_and_hand_them_over() {
    let database = postgres::Postgres::start();
    let homes = [(); 2].map(|()| crate::team::member(&database));
    homes[1].write(".routewatch/config.toml", NOTICES_ON);
    fail_often(&homes[0], "files");
    let _monitors = homes.each_ref().map(Laptop::serve);
    wait_for_metric(&homes[0], "findings", "", Some(1.0));
    homes[0].metrics().passes_promtool();
    wait_until("the other's survey", || homes[1].read(".routewatch/notices.json").contains("failing"));
    assert_eq!(["findings", "use_calls"].map(|name| homes[1].metrics().sum(name, "")), [None; 2]);

    homes[0].run("stop");
    wait_for_metric(&homes[1], "use_calls", "", Some(24.0));
    review(&homes[1], "d");
    wait_for_metric(&homes[1], "findings", "", None);
}
