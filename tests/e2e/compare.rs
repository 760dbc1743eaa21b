//! A turn's agent, model and time, and the comparisons by agent and by model.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::harness::router::{turn, with};
use crate::harness::traffic::{Traffic, days_before, monitored};
use crate::harness::*;

fn ago(seconds: u64) -> Value {
    humantime::format_rfc3339_millis(SystemTime::now() - Duration::from_secs(seconds)).to_string().into()
}

fn rename(session: &str, time: Value) -> Value {
    with(turn(session, "rename it", "files.move_file"), "time", time)
}

/// Adds a hundred turns by an agent and a model, of which `percent` go to the wrong tool.
fn add<'a>(traffic: &'a mut Traffic, agent: &str, model: &str, percent: usize) -> &'a mut Traffic {
    let start = traffic.turns.len();
    for turn in &mut traffic.ordinary(100, percent, Some("search_files")).turns[start..] {
        (turn["agent"], turn["model"]) = (agent.into(), model.into());
    }
    traffic
}

fn conclusions(report: &Value) -> Vec<String> {
    let line =
        |change: &Value| format!("{}: {}", change["of"].as_str().unwrap(), change["conclusion"].as_str().unwrap());
    report["changes"].as_array().unwrap().iter().map(line).collect()
}

fn reword(laptop: &Laptop) {
    let (mut session, mut tools) = (Session::start(laptop, "wrap --name files --"), files_tools());
    tools[3]["description"] = "Search for files by a glob pattern, only.".into();
    session.list(tools);
    session.close();
}

#[test]
fn a_new_model_that_routes_worse_is_in_every_form_of_the_report() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut traffic = Traffic::seeded(1);
    assert_eq!(add(&mut traffic, "desk", "old-1", 0).send(&laptop)["changes"], json!([]));
    assert!(!laptop.run("report --all").contains("old-1"));

    let report = add(&mut traffic, "desk", "<new>", 60).send(&laptop);
    let change = &report["changes"][0];
    assert!(change["title"].as_str().unwrap().starts_with("The model changed from old-1 to <new> by "), "{change}");
    assert_eq!((&change["of"], &change["directions"]["disagreement"]), (&json!("model"), &json!("higher")));
    let brief = laptop.run("report");
    println!("{brief}");
    let words = Vec::from_iter(brief.split_whitespace()).join(" ");
    assert!(words.contains("With <new>, disagreement is higher. The disagreement rate is "), "{brief}");
    assert!(words.contains("against 0% (0% to ") && words.contains("with the same descriptions."), "{brief}");
    assert!(brief.lines().count() <= 80);
    for format in ["markdown", "html"] {
        let shown = laptop.run(&format!("report --format {format}"));
        assert!(shown.contains("The model changed from old") && !shown.contains("<new>"), "{shown}");
    }
    assert_eq!(laptop.run("turns --json --agent desk --host-model old-1").lines().count(), 100);
    assert_eq!(laptop.run("turns --json --agent shop"), "");
}

#[test]
fn models_whose_long_names_differ_at_the_end_are_told_apart() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let [old, new] = [4, 5]
        .map(|version| format!("arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.maker.model-{version}"));
    let report = add(add(&mut Traffic::seeded(6), "desk", &old, 0), "desk", &new, 60).send(&laptop);
    let mut names = [0, 1].map(|side| report["changes"][0]["sides"][side]["name"].as_str().unwrap());
    names.sort();
    assert_eq!(names, [&old, &new]);
}

#[test]
fn a_model_that_ceases_to_call_the_server_stands_out() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut traffic = Traffic::seeded(2);
    add(add(&mut traffic, "desk", "a", 0), "desk", "b", 0);
    traffic.turns[100..].iter_mut().for_each(|turn| turn["calls"] = json!([]));
    assert_eq!(traffic.send(&laptop)["changes"][0]["directions"]["host_to_none"], "higher");
}

#[test]
fn a_rewording_and_a_model_that_came_together_are_told_apart_only_once_the_turns_can() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut traffic = Traffic::seeded(3);
    add(&mut traffic, "desk", "a", 0).send(&laptop);
    reword(&laptop);
    assert_eq!(
        conclusions(&add(&mut traffic, "desk", "b", 60).send(&laptop)),
        [
            "catalog: After the change, disagreement is higher. The model differs too (b against a), and that alone can move a rate."
        ]
    );
    let found = conclusions(&add(&mut traffic, "desk", "a", 0).send(&laptop));
    assert!(found[0].starts_with("model: With a, disagreement is lower."), "{found:?}");
    assert_eq!(found[1..], ["catalog: No clear change. This counts only the turns with the model a."]);
}

#[test]
fn a_model_is_not_blamed_for_the_agent_that_uses_it_most() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut traffic = Traffic::seeded(4);
    assert_eq!(
        conclusions(&add(add(&mut traffic, "desk", "a", 0), "shop", "b", 60).send(&laptop))
            .concat()
            .matches("agent: ")
            .count(),
        1
    );
    assert!(!conclusions(&laptop.report()).concat().contains("model: "));
    let found = conclusions(&add(&mut traffic, "desk", "b", 0).send(&laptop));
    assert_eq!(
        found,
        [
            "model: No clear difference between the models.",
            "agent: In shop, disagreement is higher. This counts only the turns with the model b."
        ]
    );
}

#[test]
fn a_new_name_in_each_turn_adds_no_series_and_hides_no_change() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut traffic = Traffic::seeded(5);
    for (number, turn) in traffic.ordinary(400, 0, None).turns.iter_mut().enumerate() {
        (turn["agent"], turn["model"]) = (format!("spray-{number}").into(), format!("spray-{number}").into());
    }
    let found = conclusions(&add(add(&mut traffic, "x", "y", 0), "x", "z", 60).send(&laptop));
    assert!(found.len() == 1 && found[0].starts_with("model: With z, disagreement is higher."), "{found:?}");
    assert!(!laptop.request("GET", "/metrics").send().unwrap().text().unwrap().contains("spray"));
    assert_eq!(laptop.turn_fields(&["model"])[399], "spray-399");
    let (status, reply) = laptop.post_turns(with(turn("long", "hi", ""), "model", "m".repeat(201).into()));
    assert_eq!((status, &reply["error"]), (400, &json!("`model` must be a string of 1 to 200 characters")));
}

#[test]
fn hooks_name_the_model_that_made_the_first_choice_and_never_a_subagents() {
    let laptop = Laptop::new();
    let call = |id: &str, mut more: Value| {
        (more["tool_name"], more["tool_use_id"]) = ("mcp__files__move_file".into(), id.into());
        more
    };
    let _session = laptop.connect_from("claude-code", "--name files");
    let mut claude = laptop.conversation("claude-code", "one");
    claude
        .user_says("rename it")
        .send("PostToolUse", call("1", json!({"agent_id": "7", "agent_type": "Explore", "model": "small"})))
        .send("PostToolUse", call("2", json!({"agent_type": "reviewer", "model": "large[1m]"})))
        .send("Stop", json!({"agent_type": "reviewer", "model": "fallback"}));
    claude.user_says("rename that").send("PostToolUse", call("3", json!({"model": "<synthetic>"}))).stops();
    laptop.run("serve --once");
    let named = Vec::from_iter(laptop.turns().iter().map(|turn| json!([turn["agent"], turn["model"]])));
    assert_eq!(named, [json!(["reviewer", "large"]), json!([null, null])]);
}

#[test]
fn each_hosts_history_names_its_model() {
    let laptop = Laptop::new();
    let write = |name: &str, records: Value| {
        let line = |record: &Value| format!("{}\n", with(record.clone(), "timestamp", days_before(1).into()));
        laptop.write(&format!("past/{name}.jsonl"), String::from_iter(records.as_array().unwrap().iter().map(line)));
    };
    let call = json!([{"type": "tool_use", "id": "c", "name": "mcp__files__move_file", "input": {}}]);
    write(
        "claude",
        json!([
            {"type": "agent-setting", "sessionId": "a", "agentSetting": "reviewer"},
            {"type": "user", "sessionId": "a", "uuid": "u", "message": {"content": "rename it"}},
            {"type": "assistant", "sessionId": "a", "message": {"model": "<synthetic>", "content": []}},
            {"type": "assistant", "sessionId": "a", "isSidechain": true, "message": {"model": "small", "content": []}},
            {"type": "assistant", "sessionId": "a", "message": {"model": "opus", "content": call}},
        ]),
    );
    write(
        "codex",
        json!([
            {"type": "session_meta", "payload": {"id": "b"}},
            {"type": "turn_context", "payload": {"model": "earlier"}},
            {"type": "event_msg", "payload": {"type": "user_message", "message": "rename it"}},
            {"type": "turn_context", "payload": {"model": "gpt"}},
            {"type": "event_msg", "payload": {"type": "mcp_tool_call_end", "invocation": {"server": "files", "tool": "move_file"}}},
        ]),
    );
    write(
        "copilot",
        json!([
            {"type": "session.start", "data": {"sessionId": "c"}},
            {"type": "user.message", "id": "u", "data": {"content": "rename it"}},
            {"type": "assistant.message", "agentId": "7", "data": {"model": "small"}},
            {"type": "assistant.message", "data": {"model": "sonnet", "toolRequests": [{}]}},
            {"type": "tool.execution_start", "data": {"toolName": "x", "mcpServerName": "files", "mcpToolName": "move_file"}},
        ]),
    );
    write(
        "gemini",
        json!([
            {"sessionId": "d", "projectHash": "0"},
            {"type": "user", "id": "u", "content": "rename it"},
            {"type": "gemini", "id": "g", "model": "pro", "toolCalls": [{"name": "x", "displayName": "move_file (files MCP Server)"}]},
        ]),
    );
    laptop.run("import past");
    let mut models = laptop.turn_fields(&["host", "model"]);
    models.sort();
    assert_eq!(models, ["claude-code | opus", "codex | gpt", "copilot | sonnet", "gemini | pro"]);
    assert_eq!(laptop.run("turns --json --agent reviewer").lines().count(), 1);
}

#[test]
fn a_time_that_cannot_be_right_is_refused_with_its_cure() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    for (time, cure) in [
        (json!("yesterday"), "RFC 3339"),
        (json!(days_before(1).trim_end_matches('Z')), "with its offset"),
        (json!(true), "RFC 3339"),
        (json!(now.as_secs() + 3600), "in the future"),
        (json!(now.as_millis() as u64), "in milliseconds"),
        (json!(1e300), "in the future"),
        (json!(1.5), "over a year ago"),
    ] {
        let (status, reply) = laptop.post_turns(rename("a", time));
        assert!(status == 400 && reply["error"].as_str().unwrap().contains(cure), "{reply}");
    }
    assert_eq!(laptop.post_turns(rename("fast clock", json!(now.as_secs_f64() + 60.0))).0, 200);
    assert!(laptop.turns()[0]["time"].as_str() <= ago(0).as_str());
}

#[test]
fn a_late_turn_takes_its_place_in_time_with_the_wording_of_then_and_stays_out_of_the_counters() {
    let (_monitor, laptop) = monitored(Laptop::new());
    reword(&laptop);
    let noon = format!("{}T12:00:00", &days_before(3)[..10]);
    let late = [
        rename("now", Value::Null),
        rename("late", format!("{noon}+02:00").into()),
        rename("old", days_before(60).into()),
    ];
    assert_eq!(laptop.post_turns(json!(late)).1["stored"], 3);
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["session", "verdict"]), ["old | agree", "late | agree", "now | agree"]);
    assert_eq!(laptop.turns()[1]["time"], noon.replace("T12", "T10") + ".000Z");
    let metrics = laptop.metrics();
    assert_eq!(
        ["turns_total", "replays_total", "scored_turns"].map(|name| metrics.sum(name, "")),
        [1.0, 1.0, 2.0].map(Some)
    );
    let sides = &laptop.report()["changes"][0]["sides"];
    assert_eq!([0, 1].map(|side| sides[side]["rates"]["disagreement"]["of"].as_u64()), [Some(1); 2]);
}

#[test]
fn turns_with_their_times_join_the_calls_that_followed_each() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut turns = Vec::new();
    for name in ["a", "b"] {
        turns.push(rename(name, ago(0)));
        let mut session = laptop.connect("");
        session.call("move_file");
        session.close();
    }
    laptop.post_turns(json!(turns));
    assert_eq!(laptop.turn_fields(&["session", "source"]), ["a | api", "b | api"]);
}

#[test]
fn a_late_turn_is_kept_out_by_the_pause_or_the_purge_of_its_time() {
    let (_monitor, laptop) = monitored(Laptop::new());
    laptop.run("pause");
    let during = ago(0);
    laptop.run("resume");
    let kept_out = json!({"stored": 0, "duplicates": 0, "excluded": 1});
    assert_eq!(laptop.post_turns(rename("paused", during)).1, kept_out);

    assert_eq!(laptop.post_turns(rename("ann", ago(7200))).1["stored"], 1);
    laptop.run("purge --session ann --yes");
    assert_eq!(laptop.post_turns(rename("ann", ago(7200))).1, kept_out);
    assert_eq!(laptop.post_turns(json!([rename("bob", ago(7200)), rename("ann", ago(0))])).1["stored"], 2);
}
