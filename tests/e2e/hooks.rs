//! `hook`, and the join of its events with the wire.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::harness::*;

fn story(laptop: &Laptop, session: Session) -> Vec<String> {
    session.close();
    laptop.run("serve --once");
    laptop.turn_fields(&["source", "text", "route", "calls"])
}

#[test]
fn a_hook_changes_nothing_whatever_it_is_given() {
    let prompt = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "hi"}).to_string();
    let inputs = [b"".to_vec(), b"\xff\0{".to_vec(), b"[1]".to_vec(), "[".repeat(1 << 20).into(), prompt.into()];
    let replies = [
        ("claude-code", ""),
        ("codex", ""),
        ("vscode", ""),
        ("gemini", "{}\n"),
        ("cursor", "{\"continue\":true}\n"),
        ("", ""),
        ("nonesuch --what", ""),
    ];
    for home in ["", "/dev/null/unwritable"] {
        let laptop = Laptop::new().with("ROUTEWATCH_HOME", home).with("ROUTEWATCH_MONITOR_WINDOW", "nonsense");
        for (input, (host, reply)) in inputs.iter().flat_map(|input| replies.map(|reply| (input, reply))) {
            let output = feed(&mut laptop.command(&format!("hook {host}")), input);
            assert_eq!(
                (output.status.code(), text(&output.stdout).as_str(), output.stderr.len()),
                (Some(0), reply, 0),
                "{host}"
            );
        }
    }
}

#[test]
fn the_payload_names_the_host_that_is_answered() {
    let laptop = Laptop::new();
    let cursor = laptop.conversation("cursor", "c");
    assert_eq!(
        cursor.send_through("claude-code", "beforeSubmitPrompt", json!({"prompt": "hi"})),
        "{\"continue\":true}\n"
    );
    assert_eq!(cursor.send_through("claude-code", "preToolUse", json!({"tool_name": "Shell"})), "{}\n");
    assert_eq!(
        laptop.conversation("claude-code", "c").send_through("gemini", "UserPromptSubmit", json!({"prompt": "hi"})),
        ""
    );
}

#[test]
fn every_host_shows_all_three_routes_and_a_turn_that_never_stopped() {
    for (host, tool, search) in [
        ("claude-code", "mcp__files__move_file", "ToolSearch"),
        ("codex", "mcp__files__move_file", "tool_search"),
        ("gemini", "mcp_files_move_file", "ToolSearch"),
        ("cursor", "MCP:move_file", "GetMcpTools"),
        ("vscode", "mcp_secure-filesy_move_file", "activate_file_tools"),
    ] {
        let laptop = Laptop::new();
        let mut session = laptop.connect_from(host, "--name files");
        let _other_hosts = laptop.connect_from("windsurf", "--name notes");
        let mut chat = laptop.conversation(host, "a");
        chat.user_says("rename a");
        session.call_with(json!({"name": "move_file", "arguments": {"from": "a", "to": "b"}}));
        chat.uses(tool, json!({"to": "b", "from": "a"})).stops();
        chat.user_says("rename b").uses("list_directory", json!({})).stops();
        chat.user_says("rename c");
        chat.user_says("/compact").stops();
        chat.user_says("rename d").uses(search, json!({})).stops();
        session.close();
        laptop.run("serve --once");
        assert_eq!(
            laptop.turn_fields(&["server", "text", "route", "verdict", "skipped"]),
            [
                "files | rename a | called | agree | null",
                "files | rename b | elsewhere | bypassed | null",
                "files | rename c | null | null | interrupted",
                "files | rename d | none | missed | null",
            ],
            "{host}"
        );
        let metrics = laptop.scrape_once();
        assert_eq!(metrics.sum("turns_total", &format!("host={host} source=hook")), metrics.sum("turns_total", ""));
        assert_eq!(
            [metrics.sum("turns_total", "route=none"), metrics.sum("route_to_none_ratio", "side=host")],
            [Some(1.0), Some(1.0 / 3.0)]
        );
    }
}

#[test]
fn two_conversations_with_parallel_calls_and_capture_keep_their_own_words() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("gemini", "--name files --capture");
    let (mut one, mut two) = (laptop.conversation("gemini", "1"), laptop.conversation("gemini", "2"));
    one.user_says("Rename my draft, please");
    two.user_says("read the draft");
    let arguments = |path| json!({"path": path, "routewatch_request": "the draft"});
    for (tool, path) in [("list_directory", "."), ("read_file", "b"), ("move_file", "a")] {
        session.call_with(json!({"name": tool, "arguments": arguments(path)}));
    }
    // Their hooks come late, and in another order.
    laptop.run("serve --once");
    one.uses("mcp_files_move_file", arguments("a"));
    two.uses("mcp_files_read_file", arguments("b")).stops();
    one.uses("mcp_files_list_directory", arguments(".")).stops();
    assert_eq!(
        story(&laptop, session),
        [
            "hook | Rename my draft, please | called | [list_directory,move_file]",
            "hook | read the draft | called | [read_file]"
        ]
    );
}

#[test]
fn a_denied_call_is_the_hosts_choice_even_under_another_name() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("claude-code", "--name files");
    let mut chat = laptop.conversation("claude-code", "a");
    let asks = |chat: &Conversation, tool: &str, id: &str| {
        chat.send("PreToolUse", json!({"tool_name": tool, "tool_input": {}, "tool_use_id": id})).stops();
    };
    asks(chat.user_says("denied"), "mcp__files__move_file", "1");
    chat.user_says("allowed");
    session
        .call_with(json!({"name": "read_file", "arguments": {"rewritten": 1}, "_meta": {"claudecode/toolUseId": "2"}}));
    asks(&chat, "mcp__my-disk__read_file", "2");
    asks(chat.user_says("denied again"), "mcp__my-disk__move_file", "3");
    asks(chat.user_says("another server's"), "mcp__web__move_file", "4");
    assert_eq!(
        story(&laptop, session),
        [
            "hook | denied | called | [move_file]",
            "hook | allowed | called | [read_file]",
            "hook | denied again | called | [move_file]",
            "hook | another server's | elsewhere | []",
        ]
    );
}

#[test]
fn a_subagents_calls_are_its_turns_and_its_instructions_are_nobodys_words() {
    for (host, own) in [("codex", json!({"agent_id": "x", "turn_id": "sub"})), ("vscode", json!({}))] {
        let laptop = Laptop::new();
        let mut session = laptop.connect_from(host, "--name files");
        let mut chat = laptop.conversation(host, "a");
        let as_subagent = |chat: &Conversation, event, mut fields: serde_json::Value| {
            fields.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
            chat.send(event, fields);
        };
        chat.user_says("tidy up").send("SubagentStart", json!({"agent_id": "x"}));
        as_subagent(&chat, "UserPromptSubmit", json!({"prompt": "You are a helper. Rename it."}));
        if host == "codex" {
            // It works on in the background.
            chat.stops();
            chat.user_says("hello");
        }
        session.call("move_file");
        as_subagent(&chat, "PostToolUse", json!({"tool_name": "mcp__files__move_file"}));
        chat.stops();
        let turns = story(&laptop, session);
        assert_eq!(
            turns,
            ["hook | tidy up | called | [move_file]", "hook | hello | none | []"]
                [..if host == "codex" { 2 } else { 1 }]
        );
    }
}

#[test]
fn a_host_that_runs_two_hook_files_counts_once() {
    for (host, events) in [
        ("cursor", ["beforeSubmitPrompt", "postToolUse", "stop"]),
        ("vscode", ["UserPromptSubmit", "PostToolUse", "Stop"]),
        ("copilot", ["UserPromptSubmit", "PostToolUse", "Stop"]),
    ] {
        let laptop = Laptop::new().with("COPILOT_CLI", if host == "copilot" { "1" } else { "" });
        let mut session = laptop.connect_from(host, "--name files");
        let chat = laptop.conversation(host, "a");
        let twice = |event, fields: serde_json::Value| {
            ["claude-code", host].map(|file| chat.send_through(file, event, fields.clone()))
        };
        twice(events[0], json!({"prompt": "rename it"}));
        session.call_with(json!({"name": "move_file", "arguments": {"a": 1}}));
        if host == "cursor" {
            chat.send(
                "afterMCPExecution",
                json!({"tool_name": "move_file", "tool_input": "{\"a\": 1}", "mcp_server_name": "user-files"}),
            );
            twice(events[1], json!({"tool_name": "MCP:move_file", "tool_input": {"a": 1}, "tool_use_id": "1\n2"}));
        } else {
            let tool = if host == "copilot" { "files-move_file" } else { "mcp_files_move_file" };
            twice(events[1], json!({"tool_name": tool, "tool_input": {"a": 1}}));
        }
        twice(events[2], json!({}));
        assert_eq!(story(&laptop, session), ["hook | rename it | called | [move_file]"], "{host}");
        assert_eq!(laptop.turns()[0]["host"], host);
    }
}

#[test]
fn text_that_the_user_did_not_write_is_no_phrasing() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("claude-code", "--name files --capture");
    let mut chat = laptop.conversation("claude-code", "a");
    chat.send("UserPromptSubmit", json!({"prompt": "rename it", "source": "loop_wakeup"})).stops();
    chat.user_says("<task-notification>rename it</task-notification>").stops();
    chat.user_says("/tidy now");
    session.quote("the command's expansion", "move_file");
    chat.uses("mcp__files__move_file", json!({})).stops();
    assert_eq!(story(&laptop, session), ["hook | null | called | [move_file]"]);
}

#[test]
fn a_turn_goes_on_through_a_notification_and_keeps_a_call_whose_hook_is_late() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("claude-code", "--name files");
    let mut chat = laptop.conversation("claude-code", "a");
    let call = json!({"tool_name": "mcp__files__move_file", "tool_use_id": "1"});
    chat.user_says("rename it")
        .uses("Bash", json!({}))
        .send("UserPromptSubmit", json!({"prompt": "<task-notification>x</task-notification>"}));
    chat.send("PreToolUse", call.clone()).send("UserPromptSubmit", json!({"prompt": "typed meanwhile"}));
    session.call("move_file");
    chat.send("PostToolUse", call).stops();
    assert_eq!(
        story(&laptop, session),
        ["hook | rename it | called | [move_file]", "hook | typed meanwhile | none | []"]
    );
}

#[test]
fn without_turn_ids_the_wire_shows_whose_a_late_hook_is() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("vscode", "--name files");
    let (mut chat, mut other) = (laptop.conversation("vscode", "a"), laptop.conversation("vscode", "b"));
    chat.user_says("rename it");
    other.user_says("hello");
    session.call("move_file");
    other.stops();
    wait_until("the call", || laptop.turn_fields(&["source"]).contains(&"wire".into()));
    chat.user_says("what is 2+2").uses("mcp_files_move_file", json!({})).stops();
    assert_eq!(
        story(&laptop, session),
        ["hook | rename it | called | [move_file]", "hook | hello | none | []", "hook | what is 2+2 | none | []"]
    );
}

#[test]
fn a_failed_join_or_a_missing_hook_counts_no_turn_twice_and_invents_no_miss() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("vscode", "--name files --capture");
    let mut chat = laptop.conversation("vscode", "a");
    chat.user_says("other arguments");
    session.call_with(json!({"name": "move_file", "arguments": {"a": 1}}));
    chat.uses("mcp_files_move_file", json!({"a": 2})).stops();
    chat.user_says("only quoted");
    session.quote("Only quoted.", "read_file");
    chat.stops();
    chat.user_says("a call that failed");
    session.call("search_files");
    chat.stops();
    assert_eq!(
        story(&laptop, session),
        [
            "hook | other arguments | called | [move_file]",
            "hook | only quoted | called | [read_file]",
            "wire | null | called | [search_files]"
        ]
    );
}

#[test]
fn a_silent_turn_counts_once_for_each_server_of_its_own_copy_of_the_host() {
    let laptop = Laptop::new();
    let _twins = [laptop.connect_from("claude-code", "--name a"), laptop.connect_from("claude-code", "--name a")];
    let _second = laptop.connect_from("claude-code", "--name b");
    laptop.connect_from("claude-code", "--name closed").close();
    let mut other_terminal = laptop.program(stand_in::path("scripted-server"));
    other_terminal.arg("wrap=other").stdin(Stdio::piped()).stdout(Stdio::null());
    let mut other_terminal = Running(other_terminal.spawn().unwrap());
    let hello =
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"clientInfo": {"name": "claude-code"}}});
    writeln!(other_terminal.0.stdin.as_mut().unwrap(), "{hello}").unwrap();
    wait_until("all to connect", || laptop.run("doctor").matches("from claude-code").count() == 4);

    laptop.conversation("claude-code", "a").user_says("rename it").stops();
    assert_eq!(laptop.turn_fields(&["server", "route"]), ["a | none", "b | none"]);
}

#[test]
fn a_prompt_is_redacted_before_it_is_written_and_forgotten_if_it_concerned_no_server() {
    let laptop = Laptop::new();
    laptop
        .conversation("cursor", "a")
        .user_says("my plans, password=hush")
        .uses("MCP:read_file", json!({"path": "hush"}))
        .stops();
    let holds =
        |words: &str| laptop.stored().iter().any(|path| text(&std::fs::read(path).unwrap_or_default()).contains(words));
    assert!(holds("my plans") && !holds("hush") && !holds("example.test"));
    let time = regex::Regex::new(r#""at":\d+"#).unwrap();
    let earlier = format!(r#""at":{}"#, std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() - 30 * 3_600_000);
    for file in laptop.stored().iter().filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")) {
        let yesterday = time.replace_all(&text(&std::fs::read(file).unwrap()), &earlier).into_owned();
        std::fs::write(file, yesterday).unwrap();
    }
    laptop.run("serve --once");
    assert!(!holds("my plans"));
}
