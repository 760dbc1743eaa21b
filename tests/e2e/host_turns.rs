//! What a turn had and did that its hooks alone do not show.

use serde_json::{Value, json};
use sqlx::ConnectOptions;

use crate::harness::*;

const RENAME: &str = "rename notes.txt to todo.txt";

fn story(laptop: &Laptop, session: Session, fields: &[&str]) -> Vec<String> {
    session.close();
    laptop.run("serve --once");
    laptop.turn_fields(fields)
}

#[test]
fn a_codex_turn_that_used_only_a_hosted_tool_went_elsewhere() {
    let laptop = Laptop::new();
    let session = laptop.connect_from("codex", "--name files");
    let (mut chat, mut rollout) = (laptop.conversation("codex", "a"), String::new());
    for kind in ["web_search_call", "message", "tool_search_call", "image_generation_call"] {
        chat.user_says(kind);
        let long = json!({"type": "message", "text": "web_search_call ".repeat(20_000)});
        for (line, payload) in [
            ("event_msg", json!({"type": "task_started"})),
            ("response_item", json!({"type": kind})),
            ("response_item", long),
        ] {
            let now = humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string();
            rollout += &format!("{}\n", json!({"timestamp": now, "type": line, "payload": payload}));
        }
        laptop.write("rollout.jsonl", &rollout);
        chat.send("Stop", json!({"transcript_path": laptop.path("rollout.jsonl")}));
    }
    // In a form that shows no starts of turns, no call is taken for this turn's, however long the rollout is.
    chat.user_says("another form");
    laptop.write("rollout.jsonl", " ".repeat(64 << 20) + &rollout.replace("task_started", "begun"));
    chat.send("Stop", json!({"transcript_path": laptop.path("rollout.jsonl")}));
    assert_eq!(story(&laptop, session, &["route"]), ["elsewhere", "none", "none", "elsewhere", "none"]);
}

#[test]
fn a_call_after_another_hook_has_made_the_host_go_on_is_the_turns() {
    for (host, stop, repeated) in [("vscode", "Stop", Value::Null), ("gemini", "AfterAgent", json!(RENAME))] {
        let laptop = Laptop::new();
        let mut session = laptop.connect_from(host, "--name files");
        let mut chat = laptop.conversation(host, "a");
        chat.user_says(RENAME).stops();
        if host == "gemini" {
            chat.user_says("You have not done it yet.");
        }
        chat.uses("mcp_files_move_file", json!({}));
        session.call("move_file");
        chat.send(stop, json!({"stop_hook_active": true, "prompt": repeated}));
        let turns = story(&laptop, session, &["source", "text", "calls", "verdict"]);
        assert_eq!(turns, [format!("hook | {RENAME} | [move_file] | agree")], "{host}");
    }
}

/// Writes the database in which an editor's profile keeps the state of its windows.
fn remember(laptop: &Laptop, profile: &str, key: &str, value: &Value) {
    let file = format!("{profile}/globalStorage/state.vscdb");
    laptop.write(&file, "");
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut db = sqlx::sqlite::SqliteConnectOptions::new().filename(laptop.path(&file)).connect().await.unwrap();
        sqlx::query("CREATE TABLE ItemTable (key TEXT UNIQUE, value BLOB)").execute(&mut db).await.unwrap();
        let insert = sqlx::query("INSERT INTO ItemTable VALUES ($1, $2)").bind(key).bind(value.to_string());
        insert.execute(&mut db).await.unwrap();
    });
}

#[test]
fn a_tool_that_is_switched_off_in_an_editors_window_is_not_missed() {
    let cursor = |tool: &str| ("cursor", "Cursor", "storage.applicationUser", json!({"mcpDisabledTools": [tool]}));
    let vscode = |server: &str, tool: &str| {
        let state = json!({"toolSetEntries": [[format!("mcp.config.usrlocal.{server}"), false]], "toolEntries": [[tool, false]]});
        ("vscode", "Code", "chat/selectedTools", state)
    };
    for ((host, folder, key, state), is_missed) in [
        (cursor("user-files|move_file"), false),
        (cursor("project-0-another-files|move_file"), true),
        (vscode("files", "mcp_files_move_file"), false),
        (vscode("files", "mcp_secure_filesy_move_file"), false),
        (vscode("other", "mcp_other_move_file"), true),
    ] {
        let laptop = Laptop::plain();
        let applications = match std::env::consts::OS {
            "macos" => "Library/Application Support",
            "windows" => "AppData/Roaming",
            _ => ".config",
        };
        let user = format!("{applications}/{folder}/User");
        remember(&laptop, &user, key, &state);
        let session = laptop.connect_from(host, "--name files");
        let chat = laptop.conversation(host, "a");
        let transcript = laptop.path(&format!("{user}/workspaceStorage/1/transcripts/a.jsonl"));
        chat.send("UserPromptSubmit", json!({"prompt": RENAME, "transcript_path": transcript})).stops();
        assert_eq!(story(&laptop, session, &["shadow_pick"]) == ["move_file"], is_missed, "{state}");
    }
}

#[cfg(unix)]
#[test]
fn a_tool_that_a_flag_takes_from_claude_code_is_not_missed() {
    for (flags, is_missed) in [
        ("--disallowedTools Bash mcp__files__move_file -p", false),
        ("--disallowed-tools=Bash,mcp__files__move_file", false),
        ("--disallowedTools Bash --allowedTools mcp__files__move_file", true),
    ] {
        let laptop = Laptop::new();
        let session = laptop.connect_from("claude-code", "--name files");
        let prompt =
            json!({"hook_event_name": "UserPromptSubmit", "session_id": "a", "prompt_id": "a-0", "prompt": RENAME});
        let mut host = laptop.program("sh");
        host.args(["-c", "\"$0\" hook claude-code; true", ROUTEWATCH]).args(flags.split(' '));
        succeed(&mut host, prompt.to_string().as_bytes());
        laptop.conversation("claude-code", "a").stops();
        assert_eq!(story(&laptop, session, &["shadow_pick"]) == ["move_file"], is_missed, "{flags}");
    }
}

#[test]
fn a_server_that_init_has_named_apart_is_still_known_by_its_hosts_name() {
    let laptop = Laptop::new();
    let session = laptop.connect_from("claude-code", "--name db+sqlite");
    let mut chat = laptop.conversation("claude-code", "a");
    chat.user_says(RENAME).uses("mcp__db__move_file", json!({})).stops();
    for excluded in ["db", "db+sqlite"] {
        laptop.write(".routewatch/config.toml", format!("[privacy]\nexclude_servers = ['{excluded}']\n"));
        chat.user_says("a private matter").uses("mcp__db__read_file", json!({})).stops();
    }
    laptop.write(".routewatch/config.toml", "");
    let turns = story(&laptop, session, &["server", "text", "calls"]);
    assert_eq!(turns[0], format!("db+sqlite | {RENAME} | [move_file]"));
    assert!(!turns.concat().contains("private") && !turns.concat().contains("read_file"), "{turns:?}");
}

#[test]
fn doctor_says_why_a_posted_call_with_a_bare_name_got_no_verdict() {
    let laptop = Laptop::new();
    laptop.connect_from("claude-code", "--name files").close();
    laptop.run("serve --once");
    let _monitor = laptop.serve();
    laptop.post_turns(json!({"id": "1", "text": "read a.txt", "servers": ["files"], "calls": [{"tool": "read_file"}]}));
    let checkup = laptop.run("doctor");
    assert!(checkup.contains("files: 1 posted turn got no verdict") && checkup.contains("`builtin`"), "{checkup}");
}

#[test]
fn the_tool_picker_is_that_of_the_workspaces_own_profile() {
    for (workspace, is_missed) in [("project", false), ("another", true)] {
        let laptop = Laptop::plain();
        let address = reqwest::Url::from_file_path(laptop.path(workspace)).unwrap().to_string();
        let storage = json!({"profileAssociations": {"workspaces": {address: "7"}}});
        laptop.write("User/globalStorage/storage.json", storage.to_string());
        let (servers, tools) = (json!([["mcp.config.usrlocal.files", false]]), json!([["mcp_files_move_file", false]]));
        remember(
            &laptop,
            "User/profiles/7",
            "chat/selectedTools",
            &json!({"toolSetEntries": servers, "toolEntries": tools}),
        );
        let session = laptop.connect_from("vscode", "--name files");
        let chat = laptop.conversation("vscode", "a");
        let (transcript, project) = (laptop.path("User/a.jsonl"), laptop.path("project"));
        chat.send("UserPromptSubmit", json!({"prompt": RENAME, "transcript_path": transcript, "cwd": project}));
        chat.stops();
        assert_eq!(story(&laptop, session, &["shadow_pick"]) == ["move_file"], is_missed, "{workspace}");
    }
}
