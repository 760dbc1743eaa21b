//! `import`, on transcripts written here in each host's format. `real_hosts` covers the hosts' own.

use std::io::Write;

use serde_json::{Value, json};

use crate::harness::*;

const FIELDS: [&str; 4] = ["server", "text", "route", "calls"];

/// Gives each record a time, a second after the last.
fn lines(records: impl IntoIterator<Item = Value>) -> String {
    let line = |(second, mut record): (usize, Value)| {
        record["timestamp"] =
            record.get("timestamp").cloned().unwrap_or(format!("2026-01-01T01:00:{second:02}.000+01:00").into());
        format!("{record}\n")
    };
    records.into_iter().enumerate().map(line).collect()
}

fn user(id: &str, content: Value) -> Value {
    json!({"type": "user", "sessionId": "s", "uuid": id, "message": {"content": content}})
}

fn reply(tool: Option<&str>) -> Value {
    let block = tool.map_or(
        json!({"type": "text", "text": "Done."}),
        |name| json!({"type": "tool_use", "name": name, "input": {}}),
    );
    json!({"type": "assistant", "sessionId": "s", "message": {"content": [block]}})
}

fn offer(added: &[&str], removed: &[&str]) -> Value {
    json!({"type": "attachment", "attachment": {"type": "deferred_tools_delta", "addedNames": added, "removedNames": removed}})
}

fn claude_session() -> Vec<Value> {
    let mut aside = user("meta", json!("a skill's instructions"));
    aside["isMeta"] = true.into();
    vec![
        user("0", json!("rename before any server is shown")),
        reply(None),
        user(
            "1",
            json!([{"type": "text", "text": "<system-reminder>x</system-reminder>"}, {"type": "text", "text": "rename a"}]),
        ),
        offer(&["WebFetch", "mcp__files__move_file"], &[]),
        reply(Some("ToolSearch")),
        aside,
        json!({"type": "attachment", "uuid": "q", "timestamp": "2026-01-01T00:00:05.500Z", "attachment": {"type": "queued_command", "prompt": "<task-notification>x</task-notification>"}}),
        reply(Some("mcp__files__move_file")),
        user("result", json!([{"type": "tool_result", "content": "moved"}])),
        reply(None),
        user("2", json!("rename b")),
        reply(None),
        user("3", json!("<command-name>/clear</command-name>")),
        user("4", json!("rename c")),
        user("5", json!("[Request interrupted by user]")),
        user("6", json!("rename d")),
        reply(Some("Agent")),
        reply(None),
        user("7", json!("rename after the server has gone")),
        offer(&[], &["mcp__files__move_file"]),
        reply(None),
    ]
}

#[test]
fn history_waits_for_a_catalogue_counts_once_and_stays_out_of_the_counters() {
    let laptop = Laptop::new();
    let session = lines(claude_session());
    let mut subagent = reply(Some("mcp__files__read_file"));
    subagent["timestamp"] = "2026-01-01T00:00:16.500Z".into();
    laptop.write(".claude/projects/p/s/subagents/agent-1.jsonl", lines([subagent]));
    laptop.write(".claude/projects/p/s.jsonl", &session[..session.find("\"result\"").unwrap()]);
    laptop.write(".claude/projects/p/index.json", "{}");
    let first = laptop.run("import");
    assert!(
        first.starts_with("Imported 1 turn from 1 file.")
            && first.contains("1 broken line skipped")
            && first.contains("routewatch report --since 2026-01-01"),
        "{first}"
    );

    laptop.write(".claude/projects/p/s.jsonl", format!("\u{feff}{}\r\n", session.replace('\n', "\r\n")));
    laptop.write(".claude/projects/p/t-resumed.jsonl", session.replace("\"s\"", "\"t\""));
    assert!(laptop.run("import").starts_with("Imported 2 turns from 2 files."));
    assert_eq!(
        laptop.turn_fields(&FIELDS),
        [
            "files | rename a | called | [move_file]",
            "files | rename b | none | []",
            "files | rename d | called | [read_file]"
        ]
    );
    assert_eq!(laptop.turns()[0]["time"], "2026-01-01T00:00:02.000Z");

    laptop.connect("").close();
    laptop.run("serve --once");
    laptop.run("import");
    assert_eq!(laptop.turn_fields(&["source", "verdict"]), ["import | agree", "import | missed", "import | disagree"]);
    let metrics = laptop.with("ROUTEWATCH_MONITOR_WINDOW", "100years").scrape_once();
    assert_eq!(metrics.sum("route_to_none_ratio", "source=import side=host"), Some(1.0 / 3.0));
    assert_eq!(["turns_total", "replays_total", "skips_total"].map(|counter| metrics.sum(counter, "")), [None; 3]);
}

#[test]
fn older_and_compressed_formats_are_read_and_show_no_rate_that_they_cannot() {
    let laptop = Laptop::new().with("ROUTEWATCH_MONITOR_WINDOW", "100years");
    laptop.connect("").close();
    let event = |payload| json!({"type": "event_msg", "payload": payload});
    let rollout = |source: Value| {
        lines([
            json!({"type": "session_meta", "payload": {"id": source.to_string(), "source": source}}),
            event(json!({"type": "user_message", "message": "rename in codex"})),
            event(
                json!({"type": "mcp_tool_call_end", "call_id": "1", "invocation": {"server": "files", "tool": "move_file"}}),
            ),
            event(json!({"type": "task_complete"})),
            event(json!({"type": "user_message", "message": "rename it"})),
            event(json!({"type": "task_complete"})),
        ])
    };
    laptop.write("old/a.jsonl.zst", zstd::encode_all(rollout(json!("cli")).as_bytes(), 0).unwrap());
    laptop.write("old/b.jsonl", rollout(json!({"subagent": "review"})).replace("in codex", "as a subagent"));
    let time = "2026-01-02T00:00:00Z";
    let messages = json!([
        {"id": "1", "timestamp": time, "type": "user", "content": "rename @a.txt and all of it", "displayContent": "rename in gemini"},
        {"id": "2", "timestamp": time, "type": "gemini", "toolCalls": [{"id": "c", "name": "mcp_files_move_file", "args": {}}]},
    ]);
    laptop.write("old/c.json", format!("{:#}", json!({"sessionId": "g", "projectHash": "h", "messages": messages})));
    laptop.run("import old");
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["host", "text", "verdict"]),
        ["codex | rename in codex | agree", "codex | rename it | missed", "gemini | rename in gemini | agree"]
    );
    // Only a turn after the first call would have been seen without one.
    assert_eq!(laptop.scrape_once().sum("route_to_none_ratio", "side=host"), None);
}

#[test]
fn a_claude_ai_export_gives_its_own_words_to_a_turn_that_was_seen_live() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("claude-desktop", "--name files --capture");
    session.quote("a loose quote", "move_file");
    session.close();
    let now = laptop.turns()[0]["time"].take();
    let exchange = |id: &str, time: &Value, text: &str, block: Value| {
        [
            json!({"uuid": id, "sender": "human", "created_at": time, "text": text, "content": []}),
            json!({"uuid": "reply", "sender": "assistant", "created_at": time, "parent_message_uuid": id, "content": [block]}),
        ]
    };
    let used = |name: &str, integration: &str| json!({"type": "tool_use", "name": name, "integration_name": integration, "input": {}});
    let old = json!("2026-01-01T00:00:00.123456Z");
    let messages = [
        exchange("1", &old, "read it", used("read_file", "files")),
        exchange("2", &old, "note it", used("notes:create", "notes")),
        exchange("3", &old, "look it up", used("web_search", "Web Search")),
        exchange("4", &old, "rename with no call", json!({"type": "text", "text": "No."})),
        exchange("5", &now, "rename it", used("files:move_file", "files")),
    ];
    let mut archive = zip::ZipWriter::new(std::fs::File::create(laptop.path("export.zip")).unwrap());
    archive.start_file("data/conversations.json", zip::write::SimpleFileOptions::default()).unwrap();
    write!(archive, "{}", json!([{"uuid": "c", "chat_messages": messages.concat()}, 7])).unwrap();
    archive.finish().unwrap();
    for added in ["3 turns", "0 turns"] {
        assert!(laptop.run("import export.zip").starts_with(&format!("Imported {added} from 1 file.")));
    }
    assert_eq!(
        laptop.turn_fields(&FIELDS),
        [
            "files | read it | called | [read_file]",
            "notes | note it | called | [create]",
            "files | rename it | called | [move_file]"
        ]
    );
}

#[test]
fn a_path_that_is_no_transcript_is_refused_with_the_formats() {
    let laptop = Laptop::new();
    laptop.write("notes.txt", "hello\n");
    assert!(laptop.fail("import", 2).contains("found no host's history"));
    assert!(laptop.fail("import nowhere", 2).contains("cannot read nowhere"));
    let refused = laptop.fail("import notes.txt", 2);
    assert!(refused.contains("notes.txt is in no format") && refused.contains("claude.ai export"), "{refused}");
}

#[test]
fn a_session_is_left_from_the_turn_in_which_a_subagent_enters_an_excluded_folder() {
    let laptop = Laptop::new();
    laptop.write(".routewatch/config.toml", "[privacy]\nexclude_folders = ['~/secret']");
    let turn = |id, prompt: &str| [user(id, prompt.into()), reply(Some("mcp__files__move_file")), reply(None)];
    let turns = [turn("1", "rename the harp"), turn("2", "rename the lute"), turn("3", "rename the drum")];
    laptop.write("old/s.jsonl", lines(turns.concat()));
    let mut call = reply(Some("mcp__files__read_file"));
    (call["cwd"], call["timestamp"]) = (json!(laptop.path("secret/x")), json!("2026-01-01T00:00:04Z"));
    laptop.write("old/s/subagents/agent-a.jsonl", lines([call]));
    laptop.connect("").close();
    assert!(laptop.run("import old").contains("1 session worked in an excluded folder"));
    assert_eq!(laptop.turn_fields(&FIELDS), ["files | rename the harp | called | [move_file]"]);
}

#[test]
fn subagents_calls_are_found_in_nested_folders_and_a_hosts_tags_leave_the_prompt() {
    let laptop = Laptop::new();
    let at = |mut record: Value, minute: u8| {
        record["timestamp"] = format!("2026-01-01T00:{minute:02}:00Z").into();
        record
    };
    let pasted = "<pasted_content id=\"0a1b\">\nrename these\n</pasted_content id=\"0a1b\">";
    let blocks =
        json!([{"type": "text", "text": "<ide_selection>x</ide_selection>"}, {"type": "text", "text": pasted}]);
    laptop.write("old/s.jsonl", lines([user("1", blocks), at(reply(None), 1)]));
    for (file, tool, minute) in [("wf_1/agent-a", "read_file", 1), ("wf_1/agent-b", "move_file", 9)] {
        let call = at(reply(Some(&format!("mcp__files__{tool}"))), minute);
        laptop.write(&format!("old/s/subagents/workflows/{file}.jsonl"), lines([call]));
    }
    let mut beside = at(reply(Some("mcp__files__write_file")), 10);
    (beside["sessionId"], beside["isSidechain"]) = (json!("s"), json!(true));
    laptop.write(
        "old/agent-a77.jsonl",
        lines([at(json!({"type": "user", "sessionId": "s", "isSidechain": true}), 1), beside]),
    );
    let header = |id, kind| json!({"sessionId": id, "projectHash": "h", "kind": kind});
    let prompt = json!({"id": "1", "type": "user", "content": "find it"});
    laptop.write("old/chats/session-1.jsonl", lines([header("g", "main"), at(prompt, 20)]));
    let call = json!({"id": "2", "type": "gemini", "toolCalls": [{"id": "c", "name": "mcp_files_search_files"}]});
    laptop.write("old/chats/g/helper.jsonl", lines([header("helper", "subagent"), at(call, 21)]));
    laptop.connect("").close();
    laptop.run("import old");
    assert_eq!(
        laptop.turn_fields(&FIELDS),
        [
            "files | rename these | called | [read_file,move_file,write_file]",
            "files | find it | called | [search_files]"
        ]
    );
}
