//! `catalog`, `init --check` and `init --import`: servers that are listed, with or without being wrapped.

use serde_json::{Value, json};

use crate::harness::*;

fn stub(laptop: &Laptop) -> Value {
    laptop.write("tools.json", files_tools().to_string());
    json!({"command": "scripted-server", "args": ["save=started", "serve-tools"]})
}

fn in_project(laptop: &Laptop, line: &str) -> String {
    text(&feed(laptop.command(line).current_dir(laptop.path("project")), b"").stdout)
}

#[test]
fn a_listed_server_counts_only_once_its_conversation_has_shown_it() {
    let laptop = Laptop::plain();
    laptop.write("list.json", format!("\u{feff}{}\r\n", json!({"id": 1, "result": {"tools": files_tools()}})));
    assert!(laptop.run("catalog files --file list.json").starts_with("Stored 4 tools of files."));
    assert!(laptop.run("catalog files --file list.json").contains("stored before"));
    let mut talk = laptop.conversation("claude-code", "a");
    talk.user_says("rename the first file").stops();
    talk.user_says("rename a.txt to b.txt").uses("mcp__files__move_file", json!({})).stops();
    talk.user_says("rename c.txt to d.txt").stops();
    talk.user_says("zip the folder").uses("mcp__files__zip", json!({})).stops();
    laptop.conversation("claude-code", "b").user_says("rename the last file").stops();
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["text", "route", "verdict", "skipped"]),
        [
            "rename a.txt to b.txt | called | agree | null",
            "rename c.txt to d.txt | none | missed | null",
            "zip the folder | called | null | no_catalog"
        ]
    );
    laptop.write("list.json", "{\"tools\": [\n{\"title\": \"x\"}]}");
    assert!(laptop.fail("catalog files --file list.json", 2).contains("list.json line 2: a tool needs a `name`"));
}

#[test]
fn only_an_entry_that_lists_its_tools_is_wrapped_and_only_with_consent_is_one_started() {
    let laptop = Laptop::plain();
    let broken = json!({"command": "scripted-server", "args": ["complain-of=L"], "env": {"L": "hushhushhush"}});
    let own = json!({"mcpServers": {"files": stub(&laptop), "broken": broken}}).to_string();
    let shared = json!({"mcpServers": {"team": stub(&laptop), "declined": stub(&laptop)}}).to_string();
    laptop.write("project/.claude/settings.local.json", r#"{"disabledMcpjsonServers": ["declined"]}"#);
    laptop.write(".claude.json", &own);
    laptop.write("project/.mcp.json", &shared);
    for line in ["init --check --dry-run", "init --yes", "doctor", "init --undo --yes"] {
        in_project(&laptop, line);
    }
    assert!(!laptop.path("started").exists());

    let shown = in_project(&laptop, "init --yes --check");
    for part in [
        "files lists 4 tools",
        "team lists 4 tools",
        "broken stays as it is",
        "no licence [redacted]",
        "files and team both have",
    ] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    let servers = serde_json::from_str::<Value>(&laptop.read(".claude.json")).unwrap()["mcpServers"].take();
    assert_eq!((&servers["files"]["command"], &servers["broken"]), (&json!(ROUTEWATCH), &broken));
    assert!(
        laptop.read("project/.mcp.json") == shared
            && shown.contains("team: scripted-server save=started serve-tools")
            && !shown.contains("declined lists")
    );

    laptop.write(".copilot/mcp-config.json", "{}");
    assert_eq!(in_project(&laptop, "doctor").matches("team: up to date").count(), 1);
    laptop.write("tools.json", json!([files_tools()[0]]).to_string());
    assert!(in_project(&laptop, "doctor").contains("team: was stale, and has been refreshed"));
    std::fs::remove_file(laptop.path("started")).unwrap();
    laptop.write("project/.mcp.json", shared.replace(r#""serve-tools""#, r#""serve-tools", "exit=0""#));
    assert!(in_project(&laptop, "doctor").contains("team: not wrapped, and not listed as it is now"));
    assert!(!laptop.path("started").exists());
}

#[test]
fn init_alone_leads_from_a_months_history_to_rates() {
    let laptop = Laptop::plain();
    laptop.write(".claude.json", json!({"mcpServers": {"files": stub(&laptop)}}).to_string());
    for day in 1..=28 {
        let at = format!("2026-02-{day:02}T10:00:00Z");
        let call = json!({"type": "tool_use", "name": "mcp__files__move_file", "input": {}});
        let records = [("user", json!(format!("rename draft{day}.txt"))), ("assistant", json!([call]))].map(|(kind, content)| {
            json!({"type": kind, "sessionId": at, "uuid": format!("{kind}{day}"), "timestamp": at, "message": {"content": content}})
        });
        laptop.write(&format!(".claude/projects/p/{day}.jsonl"), format!("{}\n{}\n", records[0], records[1]));
    }
    laptop.run("init --yes");
    assert!(laptop.run("report").contains("Your hosts are set up") && laptop.turns().is_empty());
    let shown = laptop.run("init --yes --check --import");
    assert!(shown.contains("Imported 28 turns") && shown.contains("0% of 28"), "{shown}");
}

#[test]
fn extensions_and_connectors_are_named_as_unwatched() {
    let laptop = Laptop::new();
    let folder = format!("{APP_DATA}/Claude");
    for name in ["notes", "dormant"] {
        laptop.write(&format!("{folder}/Claude Extensions/{name}/manifest.json"), json!({"name": name}).to_string());
    }
    laptop.write(&format!("{folder}/Claude Extensions Settings/dormant.json"), r#"{"isEnabled": false}"#);
    laptop.write(".claude.json", r#"{"claudeAiMcpEverConnected": ["claude.ai Slack"]}"#);
    let shown = laptop.run("init --dry-run");
    assert!(shown.contains("leave notes: it is an extension") && !shown.contains("dormant"), "{shown}");
    assert!(shown.contains("leave claude.ai Slack: it is a connector"));
}

#[test]
#[cfg(unix)]
fn a_projects_file_follows_a_program_that_has_moved_wherever_init_is_run() {
    let laptop = Laptop::new();
    laptop.write(".claude.json", "{}");
    laptop.write("project/.mcp.json", r#"{"mcpServers": {"team": {"command": "cat"}}}"#);
    in_project(&laptop, "init --yes --project");
    let moved = laptop.path("routewatch");
    std::os::unix::fs::symlink(ROUTEWATCH, &moved).unwrap();
    succeed(laptop.program(&moved).args(["init", "--yes"]), b"");
    assert!(laptop.read("project/.mcp.json").contains(moved.to_str().unwrap()));
}
