//! Copilot CLI and VS Code, which read the same files and are two hosts all the same.

use serde_json::{Value, json};

use crate::harness::*;

const HOOKS: &str = ".copilot/hooks/routewatch.json";

/// One turn that calls `move_file`, told through a hook file that says `hook vscode`.
fn turn(laptop: &Laptop, client: &str, tool: &str, fields: Value) {
    let mut session = laptop.connect_from(client, "--name files");
    let chat = laptop.conversation("vscode", client);
    let send = |event, mut own: Value| {
        own.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        chat.send(event, own);
    };
    send("UserPromptSubmit", json!({"prompt": "rename it"}));
    session.ask("tools/call", json!({"name": "move_file", "arguments": {}}));
    send("PostToolUse", json!({"tool_name": tool, "tool_input": {}}));
    send("Stop", json!({}));
    session.close();
}

fn write_transcript(laptop: &Laptop, session: &str) {
    let call = json!({"toolName": "files-move_file", "mcpServerName": "files", "mcpToolName": "move_file"});
    let records = [
        ("session.start", json!({"sessionId": session})),
        ("user.message", json!({"content": "rename it"})),
        ("tool.execution_start", call),
    ];
    let now = jiff::Timestamp::now().to_string();
    let line = |(kind, data)| format!("{}\n", json!({"type": kind, "id": session, "timestamp": now, "data": data}));
    laptop.write(&format!(".copilot/session-state/{session}/events.jsonl"), records.map(line).concat());
}

#[test]
fn the_hooks_environment_tells_the_two_apart_unless_the_editor_has_only_inherited_it() {
    let laptop = Laptop::new().with("COPILOT_CLI", "1");
    let transcript = laptop.path("Users/User/.copilot/session-state/1/events.jsonl");
    turn(&laptop, "copilot", "files-move_file", json!({"transcript_path": transcript}));
    let transcript = laptop.path("Code/User/workspaceStorage/1/transcripts/1.jsonl");
    turn(&laptop, "vscode", "mcp_files_move_file", json!({"transcript_path": transcript}));
    laptop.run("serve --once");
    let turns = laptop.turn_fields(&["host", "source", "calls"]);
    assert_eq!(turns, ["copilot | hook | [move_file]", "vscode | hook | [move_file]"]);
}

#[test]
fn an_import_passes_over_a_turn_that_is_stored_under_vs_codes_label() {
    let laptop = Laptop::new();
    turn(&laptop, "vscode", "mcp_files_move_file", json!({}));
    laptop.run("serve --once");
    write_transcript(&laptop, "vscode");
    write_transcript(&laptop, "never-heard");
    laptop.run("import");
    assert_eq!(laptop.turn_fields(&["host", "source"]), ["vscode | hook", "copilot | import"]);
}

#[test]
fn either_host_sets_up_and_undoes_the_files_that_both_read() {
    let laptop = Laptop::plain();
    let config = json!({"mcpServers": {"files": {"command": "cat"}}}).to_string();
    laptop.write(".copilot/mcp-config.json", &config);
    let shown = laptop.run("init --dry-run");
    assert!(shown.contains("hook copilot") && !shown.contains("VS Code"), "{shown}");

    laptop.write(".vscode/extensions/extensions.json", "[]");
    let shown = laptop.run("init --yes");
    assert!(shown.contains("Reload VS Code") && shown.contains("Restart Copilot CLI"), "{shown}");
    assert!(laptop.read(HOOKS).contains("hook vscode"));
    assert!(laptop.run("init --yes --host copilot").contains("Nothing to change"));

    laptop.run("init --undo --yes --host copilot");
    assert!(laptop.read(".copilot/mcp-config.json") == config && !laptop.path(HOOKS).exists());
}
