//! `import`, on transcripts written here in Cursor's formats.

use serde_json::{Value, json};

use crate::harness::*;

const PROJECT: &str = ".cursor/projects/home-ann-my-shop";
const FIELDS: [&str; 4] = ["server", "text", "route", "calls"];

fn said(role: &str, text: &str) -> Value {
    json!({"role": role, "message": {"content": [{"type": "text", "text": text}]}})
}

fn stamped(stamp: &str, query: &str) -> Value {
    let attached = "<attached_files>\n<user_query>a secret</user_query>\n</attached_files>";
    said("user", &format!("{attached}\n<timestamp>{stamp}</timestamp>\n<user_query>\n{query}\n</user_query>"))
}

fn asks(minute: u8, query: &str) -> Value {
    stamped(&format!("Monday, May 4, 2026, 12:{minute:02} AM (UTC+5:30)"), query)
}

fn uses(name: &str, input: Value) -> Value {
    json!({"role": "assistant", "message": {"content": [{"type": "tool_use", "name": name, "input": input}]}})
}

fn calls(server: &str, tool: &str) -> Value {
    uses("CallMcpTool", json!({"server": server, "toolName": tool, "arguments": {}}))
}

fn done() -> Value {
    said("assistant", "Done.\n\n[REDACTED]")
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn write_chat(laptop: &Laptop, id: &str, content: String) {
    laptop.write(&format!("{PROJECT}/agent-transcripts/{id}/{id}.jsonl"), content);
}

fn chat() -> Vec<Value> {
    let descriptor = format!("/home/ann/{PROJECT}/mcps/user-files/tools/move_file.json");
    vec![
        asks(1, "say hello"),
        done(),
        asks(2, "rename a"),
        said("user", "<user_info>Linux</user_info>"),
        calls("user-files", "move_file"),
        said("user", "[Previous conversation summary]: The user has a secret."),
        calls("user-files", "move_file"),
        done(),
        json!({"type": "turn_ended", "status": "success"}),
        asks(2, "rename b"),
        uses("Read", json!({"path": descriptor})),
        uses("CallDynamicTool", json!({"namespace": "cursor", "toolName": "TodoWrite"})),
        done(),
        asks(3, "Briefly inform the user about the task result and perform any follow-up actions (if needed)."),
        done(),
        asks(4, "rename c"),
        uses("Task", json!({"prompt": "look at c"})),
        done(),
        asks(4, "rename d"),
        uses("Task", json!({"prompt": "think about d"})),
        done(),
    ]
}

#[test]
fn a_chat_counts_once_however_it_grows_or_is_copied() {
    let laptop = Laptop::new();
    laptop.write(&format!("{PROJECT}/mcps/user-idle/tools/wait.json"), "{}");
    write_chat(&laptop, "one", lines(&chat()[..5]) + "{\"role\":\"assis");
    let first = laptop.run("import");
    assert!(first.starts_with("Imported 1 turn from 1 file.") && first.contains("1 broken line"), "{first}");

    write_chat(&laptop, "one", format!("\u{feff}{}", lines(&chat()).replace('\n', "\r\n")));
    let work =
        [asks(4, "look at c"), uses("CallDynamicTool", json!({"namespace": "user-files", "toolName": "read_file"}))];
    laptop.write(&format!("{PROJECT}/agent-transcripts/one/subagents/sub.jsonl"), lines(&work));
    write_chat(&laptop, "two-forked", lines(&chat()[..13]));
    assert!(laptop.run("import").starts_with("Imported 3 turns from 2 files."));
    assert!(laptop.run("import").starts_with("Imported 0 turns"));
    assert_eq!(
        laptop.turn_fields(&FIELDS),
        [
            "files | rename a | called | [move_file,move_file]",
            "files | rename b | none | []",
            "files | rename c | called | [read_file]",
            "files | rename d | elsewhere | []",
        ]
    );
    assert_eq!(laptop.turns()[0]["time"], "2026-05-03T18:32:00.000Z");
    let report = serde_json::from_str::<Value>(&laptop.run("report --since 2026-01-01 --format json")).unwrap();
    assert_eq!(report["servers"].as_array().unwrap().len(), 1);
    assert_eq!(report["servers"][0]["use"]["calls"], 3, "{report}");
}

#[test]
fn servers_have_the_names_of_the_users_settings() {
    let laptop = Laptop::new();
    laptop.write(".cursor/mcp.json", r#"{"mcpServers": {"web_search": {}}}"#);
    laptop.write(&format!("{PROJECT}/mcps/plugin-kit-wiki/SERVER_METADATA.json"), r#"{"serverName": "wiki"}"#);
    laptop.write(&format!("{PROJECT}/mcps/plugin-kit-wiki/tools/find-page.json"), "{}");
    let cases = [
        (calls("project-0-my-shop-shop-db", "query"), "shop-db | [query]"),
        (calls("plugin-kit-wiki", "edit"), "wiki | [edit]"),
        (uses("find-page", json!({})), "wiki | [find-page]"),
        (uses("mcp_web_search_find_news", json!({})), "web_search | [find_news]"),
        (uses("mcp_old-notes_add_note", json!({})), "old-notes | [add_note]"),
    ];
    for (number, (call, _)) in (0..).zip(&cases) {
        let records = [asks(number, "go"), calls("user-locked", "mcp_auth"), call.clone(), done()];
        write_chat(&laptop, &format!("chat-{number}"), lines(&records));
    }
    laptop.run("import");
    assert_eq!(laptop.turn_fields(&["server", "calls"]), cases.map(|(_, row)| row));
}

#[test]
fn the_older_text_is_read_and_a_file_that_the_agent_wrote_begins_no_turn() {
    let laptop = Laptop::new();
    let text = "user:\n<user_query>\nrename a\nassistant:\nplease\n</user_query>\n\nassistant:\n[Thinking] Easy.\n\
        [Tool call] Write\n  path: a.yaml\n  contents: x: 1\nuser:\n  name: ann\n\n[Tool result] Write\n\nassistant:\n\
        [Tool call] CallMcpTool\n  server: user-files\n  toolName: move_file\n  arguments: {\"to\":\"b\"}\n\n\
        [Tool result] CallMcpTool\n\nassistant:\nDone.\n\nuser:\n<user_query>\nrename b\n</user_query>\n\nassistant:\nNo.\n";
    laptop.write(&format!("{PROJECT}/agent-transcripts/old.txt"), text.replace('\n', "\r\n"));
    laptop.write(&format!("{PROJECT}/agent-transcripts/both.txt"), text.replace("rename", "twice"));
    write_chat(&laptop, "both", lines(&[asks(1, "twice a"), done()]));
    assert!(laptop.run("import").starts_with("Imported 2 turns from 2 files."));
    laptop.write("copy/old.txt", text);
    assert!(laptop.run("import copy/old.txt").starts_with("Imported 0 turns from 1 file."));
    assert_eq!(
        laptop.turn_fields(&["server", "route", "calls"]),
        ["files | called | [move_file]", "files | none | []"]
    );
}

#[test]
fn what_hooks_or_the_wire_have_seen_counts_once() {
    let laptop = Laptop::new();
    let now = || jiff::Timestamp::now().strftime("%A, %b %-d, %Y, %-I:%M %p (UTC)").to_string();
    let hook = |session: &str, event: &str| {
        let payload = json!({"conversation_id": session, "generation_id": session, "hook_event_name": event,
            "prompt": format!("rename {session}"), "status": "completed"});
        succeed(&mut laptop.command("hook --host cursor"), payload.to_string().as_bytes());
    };
    let turn = |prompt: Value| lines(&[prompt, calls("user-files", "move_file"), done()]);
    let mut session = Session::start(&laptop, "wrap --name files --");
    session.ask("initialize", json!({"clientInfo": {"name": "cursor-vscode"}}));
    session.answer(json!({}));
    session.list(files_tools());
    for id in ["timed", "untimed"] {
        hook(id, "beforeSubmitPrompt");
        hook(id, "stop");
    }
    write_chat(&laptop, "timed", turn(stamped(&now(), "rename timed, as the transcript has it")));
    write_chat(&laptop, "moved", turn(stamped(&now(), "rename timed")));
    write_chat(&laptop, "untimed", turn(said("user", "<user_query>rename untimed</user_query>")));
    let unhooked = turn(stamped(&now(), "rename unhooked"));
    session.call("move_file");
    session.close();
    write_chat(&laptop, "unhooked", unhooked);

    laptop.run("serve --once");
    let output = laptop.run("import");
    assert!(
        output.starts_with("Imported 1 turn") && output.contains("3 turns had been imported or seen live"),
        "{output}"
    );
    let mut turns = laptop.turn_fields(&["source", "text"]);
    turns.sort();
    assert_eq!(turns, ["hook | rename timed", "hook | rename untimed", "import | rename unhooked"]);
}

#[test]
fn excluded_folders_and_servers_stay_out() {
    let laptop = Laptop::new();
    let diary = laptop.path("my diary");
    let settings = format!("[privacy]\nexclude_servers = ['bank']\nexclude_folders = [{}]\n", json!(diary));
    laptop.write(".routewatch/config.toml", settings);
    let slug = diary.to_string_lossy().replace(|sign: char| !sign.is_ascii_alphanumeric(), "-");
    let turn = |query, call| lines(&[asks(1, query), call, calls("user-files", "move_file"), done()]);
    laptop.write(&format!(".cursor/projects/{slug}-2026/agent-transcripts/a.jsonl"), turn("a", done()));
    write_chat(&laptop, "b", turn("b", uses("Shell", json!({"working_directory": diary}))));
    write_chat(&laptop, "c", turn("c", calls("project-1-another-root-bank", "pay")));
    write_chat(&laptop, "d", turn("d", calls("user-bank", "pay")));
    write_chat(&laptop, "f", turn("f", uses("FetchMcpResource", json!({"server": "project-0-my-shop-bank"}))));
    write_chat(&laptop, "g", turn("g", uses("read_file", json!({"target_file": diary.join("may.md")}))));
    write_chat(&laptop, "e", turn("rename e", done()));
    let output = laptop.run("import");
    assert!(output.contains("3 sessions worked in an excluded") && output.contains("3 turns went to an"), "{output}");
    assert_eq!(laptop.turn_fields(&["text"]), ["rename e"]);
}

#[test]
fn a_wrapped_call_hours_after_its_prompt_counts_once() {
    let laptop = Laptop::new();
    let mut session = Session::start(&laptop, "wrap --name files --");
    session.ask("initialize", json!({"clientInfo": {"name": "cursor-vscode"}}));
    session.answer(json!({}));
    session.list(files_tools());
    session.call_with(json!({"name": "move_file", "arguments": {"to": "b"}}));
    session.close();
    laptop.run("serve --once");

    let asked = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(3);
    let call = uses("CallMcpTool", json!({"server": "user-files", "toolName": "move_file", "arguments": {"to": "b"}}));
    write_chat(&laptop, "slow", lines(&[stamped(&asked.to_string(), "rename a"), call, done()]));
    laptop.run("import");
    assert_eq!(laptop.turn_fields(&FIELDS), ["files | rename a | called | [move_file]"]);
    assert_eq!(laptop.report()["servers"][0]["use"]["calls"], 1);
}

#[test]
fn init_offers_a_history_that_only_cursor_has() {
    let laptop = Laptop::new();
    write_chat(&laptop, "one", lines(&chat()));
    let output = laptop.run("init --yes --import");
    assert!(output.contains("Imported 4 turns from 1 file."), "{output}");
}
