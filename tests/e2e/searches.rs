//! What came of a host's search for tools in a turn that did not call the server.

use serde_json::{Value, json};

use crate::harness::*;
use crate::twins::{assert_keeps_none, lines};

const QUERY: &str = "walrus-ledger of narwhal";
const SECRETS: [&str; 4] = ["walrus", "narwhal", "payroll", "unwrapped"];

/// The `search` of each turn of a server.
fn searches(laptop: &Laptop, server: &str) -> Vec<String> {
    let rows = laptop.turn_fields(&["server", "search"]);
    rows.iter().filter_map(|row| row.strip_prefix(&format!("{server} | "))).map(Into::into).collect()
}

fn deferral(tools: &[&str]) -> Value {
    json!({"type": "attachment", "sessionId": "s", "attachment": {"type": "deferred_tools_delta", "addedNames": tools}})
}

/// A laptop that excludes `payroll`, on which a host has the servers `files` and `files-old`.
fn connected(host: &str) -> (Laptop, [Session; 2]) {
    let laptop = crate::privacy::configured("[privacy]\nexclude_servers = ['payroll']");
    let laptop = laptop.with("COPILOT_CLI", if host == "copilot" { "1" } else { "" });
    let servers = ["files", "files-old"].map(|name| laptop.connect_from(host, &format!("--name {name}")));
    (laptop, servers)
}

fn finish(laptop: &Laptop, servers: [Session; 2]) {
    servers.into_iter().for_each(|server| drop(server.close()));
    assert_keeps_none(laptop, &SECRETS[..3]);
    laptop.run("serve --once");
    assert_keeps_none(laptop, &SECRETS);
}

#[test]
fn claude_codes_hooks_show_it_for_the_servers_that_its_transcript_defers() {
    let (laptop, servers) = connected("claude-code");
    laptop.write("s.jsonl", lines(&[deferral(&["mcp__files__move_file", "mcp__payroll__pay", "mcp__unwrapped__get"])]));
    let mut chat = laptop.conversation("claude-code", "s");
    let search =
        |query, result| json!({"tool_name": "ToolSearch", "tool_input": {"query": query}, "tool_response": result});
    let matches = |names: &[&str]| json!({"matches": names, "query": QUERY});
    for step in [
        json!({"tool_name": "Read"}),
        search("select:WebFetch", matches(&["WebFetch"])),
        search(QUERY, matches(&["mcp__payroll__pay", "mcp__unwrapped__get"])),
        search(QUERY, json!("a result in another form")),
        search(QUERY, matches(&["mcp__files__move_file"])),
        json!({"tool_name": "Read"}),
    ] {
        chat.user_says("rename it").send("PostToolUse", step);
        chat.send("Stop", json!({"transcript_path": laptop.path("s.jsonl")}));
    }
    laptop.conversation("claude-code", "all at once").user_says("rename it").stops();
    finish(&laptop, servers);

    let expected = ["never_searched", "never_searched", "not_found", "null", "passed_over", "null", "null"];
    assert_eq!(searches(&laptop, "files"), expected);
    assert_eq!(searches(&laptop, "files-old"), ["null"; 7]);
    assert_eq!(laptop.report()["servers"][0]["routes"], json!({"elsewhere": 2, "none": 5}));
}

#[test]
fn copilots_hooks_show_it_from_a_conversations_first_search_on() {
    let (laptop, servers) = connected("copilot");
    let mut chat = laptop.conversation("copilot", "s");
    chat.user_says("rename a").stops();
    let none = format!("No tools found matching pattern '{QUERY}'.");
    for text in [&none, "Found 3 matching tool(s): files-old-move_file, payroll-pay, unwrapped-get"] {
        let result = json!({"text_result_for_llm": text});
        let search = json!({"tool_name": "tool_search_tool", "tool_input": {"pattern": QUERY}, "tool_result": result});
        chat.user_says(&text[..5]).send("PostToolUse", search).stops();
    }
    chat.user_says("rename b").stops();
    finish(&laptop, servers);
    assert_eq!(searches(&laptop, "files"), ["null", "not_found", "not_found", "never_searched"]);
    assert_eq!(searches(&laptop, "files-old"), ["null", "not_found", "passed_over", "null"]);
}

#[test]
fn codexs_search_fires_no_hook_and_is_read_from_its_rollout() {
    let (laptop, servers) = connected("codex");
    let item = |payload| json!({"type": "response_item", "payload": payload});
    let tools = json!([{"type": "namespace", "name": "mcp__files_old"}, {"type": "namespace", "name": "mcp__payroll"}]);
    let rollout = [
        json!({"type": "event_msg", "payload": {"type": "task_started"}}),
        item(json!({"type": "tool_search_call", "arguments": {"query": QUERY}})),
        item(json!({"type": "tool_search_output", "tools": tools})),
    ];
    laptop.write("rollout.jsonl", lines(&rollout));
    let stop = json!({"transcript_path": laptop.path("rollout.jsonl")});
    laptop.conversation("codex", "s").user_says("rename it").send("Stop", stop);
    finish(&laptop, servers);
    assert_eq!(laptop.turn_fields(&["server", "search"]), ["files | not_found", "files-old | passed_over"]);
}

#[test]
fn a_transcript_shows_it_too() {
    let laptop = Laptop::new();
    let mut records = vec![deferral(&["mcp__files__move", "mcp__notes__add"])];
    let mut add = |kind: &str, content: Value| {
        let id = records.len().to_string();
        records.push(json!({"type": kind, "sessionId": "s", "uuid": id, "message": {"content": content}}));
    };
    for found in [None, Some("WebFetch"), Some("mcp__files__move"), None] {
        add("user", json!("rename it"));
        if let Some(name) = found {
            add("assistant", json!([{"type": "tool_use", "name": "ToolSearch", "input": {"query": QUERY}}]));
            add("user", json!([{"type": "tool_result", "content": [{"type": "tool_reference", "tool_name": name}]}]));
        }
        add("assistant", json!([{"type": "text", "text": "Done."}]));
    }
    add("user", json!("note it"));
    add("assistant", json!([{"type": "tool_use", "name": "mcp__notes__add"}]));
    add("assistant", json!([{"type": "text", "text": "Done."}]));
    laptop.write("s.jsonl", lines(&records));
    laptop.run("import s.jsonl");
    assert_eq!(searches(&laptop, "files"), ["never_searched", "not_found", "passed_over", "null", "null"]);
    assert_eq!(searches(&laptop, "notes"), ["never_searched", "not_found", "not_found", "never_searched", "null"]);
    assert_keeps_none(&laptop, &SECRETS);
}
