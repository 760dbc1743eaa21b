//! The commands that do a server's work, from every source, and all that is not kept of them.

use serde_json::{Value, json};
use sqlx::ConnectOptions;

use crate::harness::*;
use crate::privacy::holds;

/// It runs `gh` twice and `kubectl` once.
const COMMAND: &str =
    "cd walrus && TOKEN=narwhal gh pr view | jq .; kubectl get $(gh api otter); git commit -m 'gh manatee'";
const SECRETS: [&str; 5] = ["walrus", "narwhal", "otter", "manatee", "kubectl"];

/// What the store has of its turns, which is compressed in its file.
pub fn stored_turns(laptop: &Laptop) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let bodies: Vec<Vec<u8>> = runtime.block_on(async {
        let options = sqlx::sqlite::SqliteConnectOptions::new().filename(laptop.path(".routewatch/store.db"));
        let mut db = options.read_only(true).connect().await.unwrap();
        sqlx::query_scalar("SELECT body FROM turns").fetch_all(&mut db).await.unwrap()
    });
    let dictionary = std::fs::read(project_file("src/store/turn.dictionary")).unwrap();
    let mut zstd = zstd::bulk::Decompressor::with_dictionary(&dictionary).unwrap();
    bodies.iter().map(|body| text(&zstd.decompress(body, 1 << 20).unwrap())).collect()
}

pub fn assert_keeps_none(laptop: &Laptop, words: &[&str]) {
    let turns = if laptop.path(".routewatch/store.db").exists() { stored_turns(laptop) } else { String::new() };
    for word in words {
        assert!(!holds(laptop, word) && !turns.contains(word), "{word} is kept: {turns}");
    }
}

pub fn whole_report(laptop: &Laptop) -> Value {
    serde_json::from_str(&laptop.run("report --since 2020-01-01 --format json")).unwrap()
}

fn commands(laptop: &Laptop, server: &str) -> Value {
    let report = whole_report(laptop);
    let found = report["servers"].as_array().unwrap().iter().find(|own| own["server"] == server);
    found.unwrap_or_else(|| panic!("no {server} in {report}"))["use"]["commands"].clone()
}

pub fn lines(records: &[Value]) -> String {
    let line = |(second, record): (usize, &Value)| {
        let mut record = record.clone();
        record["timestamp"] = format!("2026-01-01T00:00:{second:02}Z").into();
        format!("{record}\n")
    };
    records.iter().enumerate().map(line).collect()
}

#[test]
fn each_hosts_hooks_count_the_runs_of_a_connected_servers_twin_and_keep_nothing_else() {
    for (host, tool, input) in [
        ("claude-code", "Bash", json!({"command": COMMAND, "description": "otter"})),
        ("codex", "shell", json!({"command": ["/bin/bash", "-lc", COMMAND]})),
        ("cursor", "Shell", json!(json!({"command": COMMAND}).to_string())),
        ("gemini", "run_shell_command", json!({"command": COMMAND})),
        ("vscode", "run_in_terminal", json!({"command": COMMAND})),
    ] {
        let laptop = Laptop::new();
        let servers = ["github", "files"].map(|name| laptop.connect_from(host, &format!("--name {name}")));
        let mut chat = laptop.conversation(host, "a");
        chat.user_says("what does the review say?").uses(tool, input).uses("Write", json!({"command": "gh pr"}));
        assert_keeps_none(&laptop, &SECRETS);
        laptop.run("serve --once");
        assert_keeps_none(&laptop, &SECRETS);
        chat.stops();
        servers.into_iter().for_each(|server| drop(server.close()));
        laptop.run("serve --once");

        assert_eq!(["github", "files"].map(|name| commands(&laptop, name)), [json!({"gh": 2}), json!({})], "{host}");
        assert_keeps_none(&laptop, &SECRETS);
        assert_eq!(stored_turns(&laptop).matches(r#""commands":{"gh":2}"#).count(), 2, "{host}");
        laptop.run("purge --server github --yes");
        assert!(!stored_turns(&laptop).contains("commands"), "{host}");
    }
}

#[test]
fn each_hosts_transcripts_count_them_once_however_often_they_are_imported() {
    let claude =
        |kind, id, content: Value| json!({"type": kind, "sessionId": "s", "uuid": id, "message": {"content": content}});
    let call = |id, name, command| json!({"type": "tool_use", "id": id, "name": name, "input": {"command": command}});
    let denial =
        json!({"type": "tool_result", "tool_use_id": "b", "is_error": true, "content": "The user doesn't want to"});
    let failure =
        json!({"type": "tool_result", "tool_use_id": "d", "is_error": true, "content": "gh: command not found"});
    let claude_code = vec![
        claude("user", "1", json!("what does the review say?")),
        claude("assistant", "2", json!([call("a", "Bash", COMMAND), call("b", "Bash", "gh repo delete")])),
        claude("user", "3", json!([denial])),
        claude("assistant", "5", json!([call("d", "Bash", "gh pr list")])),
        claude("user", "6", json!([failure])),
        claude("assistant", "4", json!([call("c", "mcp__github__get", "gh")])),
    ];
    let event = |payload| json!({"type": "event_msg", "payload": payload});
    let item = |item| event(json!({"type": "item_completed", "item": item}));
    let arguments = json!({"cmd": COMMAND}).to_string();
    let codex = vec![
        json!({"type": "session_meta", "payload": {"id": "s"}}),
        event(json!({"type": "user_message", "message": "what does the review say?"})),
        json!({"type": "response_item", "payload": {"type": "function_call", "name": "exec_command", "call_id": "a", "arguments": arguments}}),
        item(json!({"type": "CommandExecution", "id": "a", "command": ["/bin/bash", "-lc", COMMAND]})),
        item(json!({"type": "CommandExecution", "id": "b", "command": ["gh", "status"], "source": "user_shell"})),
        json!({"type": "response_item", "payload": {"type": "function_call", "name": "exec_command", "call_id": "d", "arguments": arguments}}),
        item(
            json!({"type": "CommandExecution", "id": "d", "command": ["/bin/bash", "-lc", COMMAND], "status": "failed"}),
        ),
        item(json!({"type": "McpToolCall", "id": "c", "server": "github", "tool": "get"})),
    ];
    let copilot = vec![
        json!({"type": "session.start", "data": {"sessionId": "s"}}),
        json!({"type": "user.message", "id": "1", "data": {"content": "what does the review say?"}}),
        json!({"type": "tool.execution_start", "data": {"toolCallId": "a", "toolName": "bash", "arguments": {"command": COMMAND}}}),
        json!({"type": "tool.execution_start", "data": {"toolName": "github-get", "mcpServerName": "github", "mcpToolName": "get"}}),
    ];
    let calls = json!([
        {"id": "a", "name": "run_shell_command", "args": {"command": COMMAND}},
        {"id": "b", "name": "mcp_github_get", "displayName": "get (github MCP Server)"},
    ]);
    let gemini = vec![
        json!({"sessionId": "s", "projectHash": "0"}),
        json!({"type": "user", "id": "1", "content": "what does the review say?"}),
        json!({"type": "gemini", "id": "2", "toolCalls": calls}),
    ];
    for records in [claude_code, codex, copilot, gemini] {
        let laptop = Laptop::new();
        laptop.write("past.jsonl", lines(&records));
        for _ in 0..2 {
            laptop.run("import past.jsonl");
            assert_eq!(commands(&laptop, "github"), json!({"gh": 2}), "{}", records[0]);
            assert_keeps_none(&laptop, &SECRETS);
            assert_eq!(stored_turns(&laptop).matches("fingerprint\":\"").count(), 1, "only the server's call has one");
        }
    }
}

#[test]
fn a_posted_call_may_give_its_command_as_a_line_or_a_list() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let calls = [json!(COMMAND), json!(["gh", "pr", "list; gh"]), json!({"gh": 1})];
    let calls = calls.map(|command| json!({"tool": "terminal", "command": command}));
    assert_eq!(laptop.post_turns(json!({"id": "1", "text": "hm", "servers": ["GitHub"], "calls": calls})).0, 200);
    assert_eq!(commands(&laptop, "GitHub"), json!({"gh": 3}));
    assert_keeps_none(&laptop, &SECRETS);
}

#[test]
fn a_command_is_read_to_its_end_however_long_it_is() {
    let laptop = Laptop::new();
    let github = laptop.connect_from("claude-code", "--name github");
    let command = format!("cat >notes <<'EOF'\n{}EOF\ngh pr create", "gh isn't run here\n".repeat(60_000));
    laptop.conversation("claude-code", "a").user_says("open it").uses("Bash", json!({"command": command})).stops();
    github.close();
    laptop.run("serve --once");
    assert_eq!(commands(&laptop, "github"), json!({"gh": 1}));
}

#[cfg(unix)]
#[test]
fn a_transcript_that_is_a_pipe_does_not_hold_up_the_hook() {
    for host in ["claude-code", "codex"] {
        let laptop = Laptop::new();
        let (github, pipe) = (laptop.connect_from(host, "--name github"), laptop.path("pipe.jsonl"));
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let mut chat = laptop.conversation(host, "a");
        chat.user_says("open it").uses("Bash", json!({"command": "gh pr create"}));
        chat.send("Stop", json!({"transcript_path": pipe}));
        github.close();
        laptop.run("serve --once");
        assert_eq!(commands(&laptop, "github"), json!({"gh": 1}), "{host}");
    }
}
