//! Each host's format, from a few lines to the turns that they make.

use serde_json::{Value, json};

use super::*;

const AT: &str = "2026-01-01T00:00:00Z";

/// Each turn as "host text: calls", with a `!` after a call that went wrong and a `?` after a reply that asks. Then the count
/// of broken lines.
fn read(text: impl AsRef<[u8]>) -> io::Result<(Vec<String>, usize)> {
    read_at(text, Path::new("session.jsonl"))
}

fn read_at(text: impl AsRef<[u8]>, path: &Path) -> io::Result<(Vec<String>, usize)> {
    let mut turns = Vec::new();
    let mut sink = |host: &Host, turn: WholeTurn| {
        let call = |(_, call): &(Millis, HostCall)| {
            format!("{}/{}{}", call.server.as_deref().unwrap_or_default(), call.name, call.failure.map_or("", |_| "!"))
        };
        let (calls, asks) =
            (turn.calls.iter().map(call).collect::<Vec<_>>().join(" "), turn.reply.is_some_and(|reply| reply.asks));
        turns.push(format!(
            "{} {}: {calls}{}",
            host.id,
            turn.text.as_deref().unwrap_or("-"),
            if asks { "?" } else { "" }
        ));
        Ok(())
    };
    let settings = Settings::default();
    let mut reader = Reader::new(ArgumentKey("k".into()), &settings, &mut sink, ProgressBar::hidden());
    reader.stream(text.as_ref(), path)?;
    let broken = reader.broken;
    Ok((turns, broken))
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn claude_code() -> String {
    let line = |kind: &str, id: &str, content: Value| json!({"type": kind, "sessionId": "s", "uuid": id, "timestamp": AT, "message": {"content": content}});
    lines(&[
        line("user", "1", "rename it".into()),
        line(
            "assistant",
            "2",
            json!([{"type": "tool_use", "id": "a", "name": "ToolSearch"}, {"type": "tool_use", "id": "b", "name": "mcp__files__move"}]),
        ),
        line(
            "user",
            "3",
            json!([{"type": "tool_result", "tool_use_id": "b", "is_error": true, "content": "no such file"}]),
        ),
        line("assistant", "4", json!([{"type": "text", "text": "Which file do you mean?"}])),
        line("user", "5", "<command-name>/clear</command-name>".into()),
    ])
}

#[test]
fn claude_codes_results_and_commands_are_no_words_of_the_users() {
    assert_eq!(read(claude_code()).unwrap().0, ["claude-code rename it: files/mcp__files__move!?", "claude-code -: "]);
}

#[test]
fn a_byte_order_mark_other_line_ends_and_a_broken_line_cost_no_turn() {
    let saved = format!("\u{feff}{}\r\n{{\"type\": \"us", claude_code().replace('\n', "\r\n"));
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [saved.into_bytes(), utf16] {
        assert_eq!(read(bytes).unwrap(), (read(claude_code()).unwrap().0, 1));
    }
}

fn codex_event(second: u8, payload: Value) -> Value {
    json!({"type": "event_msg", "timestamp": format!("2026-01-01T00:00:0{second}Z"), "payload": payload})
}

#[test]
fn codex_names_a_calls_server_apart() {
    let call = json!({"type": "mcp_tool_call_end", "invocation": {"server": "files", "tool": "move"}, "result": {"Err": "user rejected"}});
    let rollout = [codex_event(0, json!({"type": "user_message", "message": "rename it"})), codex_event(1, call)];
    assert_eq!(read(lines(&rollout)).unwrap().0, ["codex rename it: files/move!"]);
}

#[test]
fn geminis_last_version_of_a_message_counts() {
    let call = json!({"id": "a", "name": "mcp_files_move", "displayName": "move (files MCP Server)"});
    let chat = lines(&[
        json!({"sessionId": "s", "projectHash": "p"}),
        json!({"type": "user", "id": "1", "timestamp": AT, "content": "rename it"}),
        json!({"type": "gemini", "id": "2", "timestamp": AT, "content": ""}),
        json!({"type": "gemini", "id": "2", "timestamp": AT, "content": "", "toolCalls": [call]}),
    ]);
    assert_eq!(read(chat).unwrap().0, ["gemini rename it: files/move"]);
}

#[test]
fn an_export_that_was_cut_short_keeps_what_came_before_the_cut() {
    let messages = [json!({"uuid": "1", "sender": "human", "created_at": AT, "text": "rename it"})];
    let cut = format!("[{}, {{\"uuid\": \"t", json!({"uuid": "s", "chat_messages": messages}));
    assert_eq!(read(cut).unwrap(), (vec!["claude-desktop rename it: ".into()], 1));
}

#[test]
fn records_that_claude_code_writes_again_make_no_second_turn() {
    assert_eq!(read(claude_code().repeat(2)).unwrap(), read(claude_code()).unwrap());
}

#[test]
fn a_codex_subagents_call_belongs_to_its_parents_turn_even_on_another_day() {
    let call = |second, tool: &str| {
        codex_event(
            second,
            json!({"type": "mcp_tool_call_end", "call_id": tool, "invocation": {"server": "files", "tool": tool}}),
        )
    };
    let says = |second, text: &str| codex_event(second, json!({"type": "user_message", "message": text}));
    let (folder, source) =
        (tempfile::tempdir().unwrap(), json!({"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}));
    let child = [
        json!({"type": "session_meta", "payload": {"id": "c", "source": source}}),
        call(3, "own"),
        says(3, "task"),
        call(4, "delegated"),
    ];
    std::fs::create_dir_all(folder.path().join("2026/01/02")).unwrap();
    std::fs::write(folder.path().join("2026/01/02/rollout-c.jsonl"), lines(&child)).unwrap();
    let parent = [
        json!({"type": "session_meta", "payload": {"id": "p"}}),
        says(0, "one"),
        call(1, "own"),
        says(2, "two"),
        says(5, "three"),
    ];
    let (turns, _) = read_at(lines(&parent), &folder.path().join("2026/01/01/rollout-p.jsonl")).unwrap();
    assert_eq!(turns, ["codex one: files/own", "codex two: files/delegated", "codex three: "]);
}

/// A chat of Cursor's, as JSON lines or as the older text, with each turn's number of calls.
fn cursor(ending: &str, calls: &[usize]) -> String {
    let message = |role: &str, text: &str| match ending {
        "txt" => format!("{role}:\n{text}\n\n"),
        _ => lines(&[json!({"role": role, "message": {"content": text}})]),
    };
    let block = json!({"type": "tool_use", "name": "CallMcpTool", "input": {"server": "user-a", "toolName": "b"}});
    let call = match ending {
        "txt" => message("assistant", "[Tool call] CallMcpTool\n  server: user-a\n  toolName: b"),
        _ => lines(&[json!({"role": "assistant", "message": {"content": [block]}})]),
    };
    let turn = |(number, count): (usize, &usize)| {
        let prompt = format!("<timestamp>{AT}</timestamp>\n<user_query>\ncafé {number}\n</user_query>");
        [message("user", &prompt), call.repeat(*count), message("assistant", "Done.")].concat()
    };
    calls.iter().enumerate().map(turn).collect()
}

proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_chat_of_cursors_that_is_cut_or_damaged_keeps_its_earlier_turns(
        ending in "txt|jsonl",
        calls in proptest::collection::vec(0..3_usize, 1..4),
        cut: proptest::sample::Index,
        damage in r#"(\nuser:\n|\nA:\n|</?user_query>|</?timestamp>|\[Tool call\] |  a: |[\n{}":é<]){0,12}"#,
    ) {
        let file = tempfile::Builder::new().suffix(&format!(".{ending}")).tempfile().unwrap();
        let turns = |bytes: &[u8]| read_at(bytes, file.path()).unwrap().0;
        let chat = cursor(&ending, &calls).into_bytes();
        let (before, after) = chat.split_at(cut.index(chat.len()));
        let (whole, early) = (turns(&chat), turns(before));
        assert_eq!(Vec::from_iter(whole.iter().map(|turn| turn.matches("a/b").count())), calls);
        if let Some((last, finished)) = early.split_last() {
            assert!(whole.starts_with(finished), "{early:?}");
            assert_eq!(last.split(':').next(), whole[finished.len()].split(':').next());
            let damaged = turns(&[before, damage.as_bytes(), after].concat());
            assert!(damaged.starts_with(finished), "{damaged:?}");
        }
    }
}
