//! `servers[].use` in the report, from each source.

use serde_json::{Value, json};

use crate::harness::http::{Proxy, Upstream, call, result};
use crate::harness::router::{turn, with};
use crate::harness::traffic::monitored;
use crate::harness::*;

fn usage(laptop: &Laptop, flags: &str) -> Value {
    let report: Value = serde_json::from_str(&laptop.run(&format!("report --format json {flags}"))).unwrap();
    report["servers"][0]["use"].clone()
}

/// The calls, the failed ones, the conversations that had the server, and those that called it.
fn counts(usage: &Value) -> String {
    ["calls", "failed", "conversations", "conversations_used"].map(|key| usage[key].to_string()).join(" ")
}

fn wait_for_counts(laptop: &Laptop, wanted: &str) {
    wait_until(wanted, || counts(&usage(laptop, "")) == wanted);
}

#[test]
fn the_wire_counts_every_call_and_knows_only_the_conversations_that_a_host_names() {
    for (flags, named) in [("", json!(null)), ("--capture", json!(0))] {
        let laptop = Laptop::new();
        let mut session = laptop.connect(flags);
        let mut tools = files_tools();
        tools[3]["_meta"] = json!({"ui": {"visibility": ["app"]}});
        session.list(tools);
        session.quote("rename it", "move_file").quote("rename it", "read_file").call("search_files");
        session.ask("tools/call", json!({"name": "read_file"}));
        session.answer(json!({"isError": true}));
        session.ask("tools/call", json!({"name": "list_directory"}));
        wait_for_counts(&laptop, "5 1 null null");

        let found = usage(&laptop, "");
        let last_used = humantime::parse_rfc3339(found["last_used"].as_str().unwrap()).unwrap();
        assert!(last_used.elapsed().unwrap().as_secs() < 600);
        assert_eq!(found["named"], named);
        assert_eq!(found["searches"], json!({"never_searched": 0, "not_found": 0, "passed_over": 0}));
    }

    let laptop = Laptop::new();
    let mut session = laptop.connect("");
    for (id, name) in [(1, "a"), (2, "a"), (3, "b")] {
        session.tell(json!({"id": id, "session": name, "text": "rename it"}), "move_file");
    }
    session.close();
    assert_eq!(counts(&usage(&laptop, "")), "3 0 null 2");
}

#[test]
fn a_call_that_goes_on_at_another_replica_counts_once_and_as_it_ends() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let replicas = [(); 2].map(|()| Proxy::start(&laptop, &upstream.url(), ""));
    let mut message = call(1, "move_file", "");
    replicas[0].ask(&upstream, "", &message, &result(1, json!({"resultType": "input_required", "requestState": "s"})));
    message["params"]["requestState"] = "s".into();
    replicas[1].ask(&upstream, "", &message, &result(1, json!({"isError": true})));
    replicas.into_iter().for_each(Proxy::stop);
    assert_eq!(counts(&usage(&laptop, "")), "1 1 null null");
}

#[test]
fn a_call_that_hooks_and_the_wire_both_saw_counts_once_at_every_moment() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("claude-code", "--name files");
    let mut chat = laptop.conversation("claude-code", "silent");
    chat.user_says("hello").stops();
    wait_for_counts(&laptop, "0 0 1 0");

    let mut chat = laptop.conversation("claude-code", "busy");
    chat.user_says("rename it").uses("Bash", json!({}));
    session.call("move_file");
    wait_for_counts(&laptop, "1 0 null null");
    chat.uses("mcp__files__move_file", json!({}));
    assert_eq!(counts(&usage(&laptop, "")), "1 0 2 1");

    chat.send("PreToolUse", json!({"tool_name": "mcp__files__list_directory", "tool_use_id": "denied"}));
    session.ask("tools/call", json!({"name": "read_file"}));
    session.answer(json!({"isError": true}));
    chat.send("PostToolUseFailure", json!({"tool_name": "mcp__files__read_file", "tool_input": {}})).stops();
    session.close();
    laptop.run("serve --once");
    assert_eq!(counts(&usage(&laptop, "")), "3 1 2 1");
}

#[test]
fn hooks_show_an_unwrapped_servers_calls_but_not_the_conversations_that_made_none() {
    let laptop = Laptop::new();
    laptop.write("tools.json", files_tools().to_string());
    laptop.run("catalog files --file tools.json");
    let mut chat = laptop.conversation("claude-code", "busy");
    for _ in 0..11 {
        chat.user_says("rename it").uses("mcp__files__move_file", json!({})).stops();
    }
    chat.user_says("read it").send("PostToolUseFailure", json!({"tool_name": "mcp__files__read_file"}));
    laptop.conversation("claude-code", "unseen").user_says("hello").stops();
    assert_eq!(counts(&usage(&laptop, "")), "12 1 null 1");
}

#[test]
fn an_import_counts_a_call_at_its_own_time() {
    let laptop = Laptop::new();
    let offer = json!({"type": "deferred_tools_delta", "addedNames": ["mcp__files__move_file"], "removedNames": []});
    let called = json!({"type": "tool_use", "name": "mcp__files__move_file", "input": {}});
    let done = json!({"type": "text", "text": "Done."});
    for (session, replies) in [("a", vec![&called, &called, &done]), ("b", vec![&done])] {
        let mut records = vec![
            (1, json!({"type": "user", "uuid": session, "message": {"content": "rename it"}})),
            (1, json!({"type": "attachment", "attachment": offer})),
        ];
        let reply = |block| json!({"type": "assistant", "message": {"content": [block]}});
        records.extend((2..).zip(replies.into_iter().map(reply)));
        let line = |(day, record): (usize, Value)| {
            let record = with(record, "timestamp", format!("2026-01-0{day}T00:00:00.000Z").into());
            format!("{}\n", with(record, "sessionId", session.into()))
        };
        laptop.write(&format!(".claude/projects/p/{session}.jsonl"), records.into_iter().map(line).collect::<String>());
    }
    for _ in 0..2 {
        laptop.run("import");
        let found = usage(&laptop, "--since 2025-12-01");
        assert_eq!((counts(&found), &found["last_used"]), ("2 0 2 1".into(), &json!("2026-01-03T00:00:00.000Z")));
    }
    assert_eq!(usage(&laptop, "--since 2026-01-03")["calls"], 1);
}

#[test]
fn a_posted_call_counts_unless_the_wire_saw_it_and_a_turn_without_a_session_is_no_conversation() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut session = laptop.connect("");
    for _ in 0..2 {
        session.tell(json!({"id": "a rename it", "session": "a"}), "move_file");
    }
    session.close();
    laptop.post_turns(json!([
        turn("a", "rename it", "files.move_file"),
        turn("b", "read it", "files.read_file:error files.read_file:denied other.read_file"),
        turn("c", "hello", ""),
    ]));
    assert_eq!(counts(&usage(&laptop, "")), "4 1 3 2");
    assert_eq!(laptop.report()["servers"].as_array().unwrap().len(), 1);

    laptop.post_turns(with(turn("", "thanks", ""), "session", json!(null)));
    assert_eq!(counts(&usage(&laptop, "")), "4 1 null 2");
    let more: Vec<Value> = (0..6).map(|number| turn("c", &format!("hello {number}"), "")).collect();
    laptop.post_turns(json!(more));
    assert_eq!(counts(&usage(&laptop, "")), "4 1 3 2");
}
