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
fn vs_code_keeps_its_turns_and_its_exclusions_where_the_hook_file_names_copilot() {
    let laptop = Laptop::new();
    laptop.write(".routewatch/config.toml", format!("[privacy]\nexclude_folders = [{}]", json!(laptop.path("secret"))));
    for (folder, words) in [("open", "rename it"), ("secret", "rename the secret")] {
        let mut session = laptop.connect_from("vscode", "--name files --capture");
        let chat = laptop.conversation("vscode", folder);
        let cwd = laptop.path(folder);
        chat.send_through("copilot", "UserPromptSubmit", json!({"prompt": words, "cwd": cwd}));
        session.quote(words, "move_file");
        session.close();
        let call = json!({"tool_name": "mcp_files_move_file", "tool_input": {"routewatch_request": words}, "cwd": cwd});
        chat.send_through("copilot", "PostToolUse", call);
        chat.send_through("copilot", "Stop", json!({"cwd": cwd}));
    }
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["host", "text"]), ["vscode | rename it", "vscode | null"]);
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

#[test]
#[cfg(unix)]
fn either_host_repoints_and_undoes_a_projects_file_from_any_folder() {
    let config = json!({"mcpServers": {"files": {"command": "cat"}}}).to_string();
    for (first, second) in [("vscode", "copilot"), ("copilot", "vscode")] {
        let laptop = Laptop::plain();
        laptop.write("project/.mcp.json", &config);
        let line = format!("init --yes --project --host {first}");
        succeed(laptop.command(&line).current_dir(laptop.path("project")), b"");

        let moved = laptop.path("routewatch");
        std::os::unix::fs::symlink(ROUTEWATCH, &moved).unwrap();
        succeed(laptop.program(&moved).args(["init", "--yes", "--host", second]), b"");
        assert!(laptop.read("project/.mcp.json").contains(moved.to_str().unwrap()));

        assert!(laptop.run("init --undo --yes --host cursor").contains("Nothing to undo"));
        laptop.run(&format!("init --undo --yes --host {second}"));
        assert_eq!(laptop.read("project/.mcp.json"), config);
    }
}

#[test]
#[cfg(unix)]
fn doctor_names_a_shared_files_problem_once_and_none_for_a_server_that_copilot_has_started() {
    let laptop = Laptop::plain();
    laptop.write(".vscode/extensions/extensions.json", "[]");
    let config = json!({"mcpServers": {"files": {"command": "scripted-server"}}});
    laptop.write(".copilot/mcp-config.json", config.to_string());
    laptop.run("init --yes");
    assert!(laptop.exit_with("doctor", 1).0.contains("`scripted-server` is not found on the bare PATH"));
    let laptop = laptop.with("COPILOT_CLI", "1");
    turn(&laptop, "copilot", "files-move_file", json!({}));
    laptop.run("serve --once");
    assert!(laptop.run("doctor").contains("No problems."));

    laptop.write(".mcp.json", json!({"mcpServers": {"notes": {"command": "nowhere-at-all"}}}).to_string());
    laptop.run("init --yes --project");
    laptop.write(".copilot/mcp-config.json", config.to_string());
    laptop.write(HOOKS, "{");
    let (shown, _) = laptop.exit_with("doctor", 1);
    for part in ["`nowhere-at-all` is not found", "no longer wrapped", "cannot be read", "3 problems."] {
        assert_eq!(shown.matches(part).count(), 1, "{part}: {shown}");
    }
}

#[test]
fn a_cut_name_and_a_flattened_schema_count_copilots_turns_and_many_tools_do_not() {
    let laptop = Laptop::new();
    let name = format!("move_{}", "file".repeat(16));
    let schema = json!({"type": "object", "anyOf": [{"required": ["from"]}]});
    let mut tools = vec![json!({"name": name, "description": "Move or rename a file.", "inputSchema": schema})];
    tools.extend((0..128).map(|number| json!({"name": format!("t{number}"), "inputSchema": {"type": "object"}})));
    let mut session = laptop.connect_from("copilot", "--name files");
    session.list(tools.into());
    for number in 0..20 {
        session.tell(json!({"id": number, "session": number.to_string(), "text": "move or rename a file"}), &name);
    }
    session.close();
    laptop.run("serve --once");
    let report = laptop.report();
    let turns = |title: &str| {
        let mut findings = report["findings"].as_array().unwrap().iter();
        findings.find(|finding| finding["title"].as_str().unwrap().contains(title)).unwrap()["turns"].clone()
    };
    assert_eq!(["refuse the name", "drop the schema"].map(turns), [20, 20], "{report}");
    assert!(!report.to_string().contains("takes 128 tools"), "that limit is another host's: {report}");
}
