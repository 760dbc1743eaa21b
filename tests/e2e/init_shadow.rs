//! How `init` and `doctor` offer a language model.

use serde_json::{Value, json};

use crate::harness::provider::{KEY, Provider};
use crate::harness::*;
use crate::providers::converse;

const CONFIG: &str = ".routewatch/config.toml";

/// Its shadow is named in the file, where `init` can change it.
fn laptop() -> Laptop {
    let laptop = Laptop::plain().with("ROUTEWATCH_SHADOW_MODEL", "").with("HF_HUB_OFFLINE", "1");
    laptop.write(CONFIG, "[shadow]\nmodel = 'lexical'\n");
    laptop
}

/// With programs of these names that pass for hosts. Only `claude` answers, and always in words.
pub fn with_logins(laptop: Laptop, programs: &[&str]) -> Laptop {
    let script = r#"#!/bin/sh
[ "$1" = --version ] && echo 9.0.0 && exit
echo '{"subtype": "init", "tools": ["mcp__s__get_time"]}'
echo '{"type": "assistant", "message": {"content": [{"type": "text", "text": "No."}]}}'
echo '{"type": "result", "is_error": false, "stop_reason": "end_turn"}'
"#;
    for program in programs {
        laptop.write(&format!("bin/{program}"), script);
        succeed(laptop.program("chmod").args(["+x", &format!("bin/{program}")]), b"");
    }
    let path = format!("{}:/usr/bin:/bin", laptop.path("bin").display());
    laptop.with("PATH", &path).with("COPILOT_GITHUB_TOKEN", "hush")
}

/// The dialogue is a list of a part of each question, with its answer.
pub fn in_terminal(laptop: &Laptop, command: &str, dialogue: Value) -> String {
    let mut python = laptop.program("python3");
    python.arg(project_file("tests/hosts/in_terminal.py")).args([&dialogue.to_string(), ROUTEWATCH, command]);
    succeed(&mut python, b"")
}

/// Claude Code's history of one turn in each of some conversations, an hour apart and long ago. Its server is listed.
fn write_history(laptop: &Laptop, turns: usize) {
    converse(laptop, &[]);
    laptop.write(".claude.json", "{}");
    for turn in 0..turns {
        let at = format!("2025-02-{:02}T{:02}:00:00Z", 1 + turn / 24, turn % 24);
        let call = json!({"type": "tool_use", "name": "mcp__files__9x", "input": {}});
        let records = [("user", json!(format!("turn {turn} is numbered"))), ("assistant", json!([call]))].map(|(kind, content)| {
            json!({"type": kind, "sessionId": at, "uuid": format!("{kind}{turn}"), "timestamp": at, "message": {"content": content}})
        });
        laptop.write(&format!(".claude/projects/p/{turn}.jsonl"), format!("{}\n{}\n", records[0], records[1]));
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs the encoder's model, Python and namespaces; scripts/test runs it"]
fn the_recommended_answers_end_in_a_report_that_claude_codes_own_model_has_judged() {
    let laptop = Laptop::plain().with_encoder();
    laptop.write("tools.json", json!({"tools": files_tools()}).to_string());
    // The encoder is downloaded while there is a network.
    laptop.run("catalog spare --file tools.json");
    laptop.run("route hello");
    std::fs::remove_dir_all(laptop.path(".routewatch")).unwrap();

    let shown = crate::real_hosts::run_apart(&laptop, "first_run.py", &[ROUTEWATCH]);
    let (dialogue, report) = shown.split_once("Sending 3 turns to claude-code:haiku").expect(&shown);
    assert!(dialogue.contains("Recommended. By your history, a day of "), "{shown}");
    assert!(report.contains("disagreement") && report.contains("0% of 1"), "{shown}");
    assert_eq!(
        laptop.turn_fields(&["host", "shadow", "verdict"])[..3],
        ["agree", "agree_none", "agree_none"].map(|verdict| format!("claude-code | claude-code:haiku | {verdict}"))
    );
    assert!(laptop.read(CONFIG).contains(r#"hosts = ["claude-code"]"#));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn only_a_persons_enter_is_consent_and_other_hosts_take_a_yes() {
    let laptop = with_logins(laptop(), &["claude"]);
    laptop.write(".claude.json", "{}");
    laptop.write(".cursor/mcp.json", "{}");
    let before = laptop.read(CONFIG);
    for answers in ["y\n\n\n\n", "y\ny\n", ""] {
        assert!(succeed(&mut laptop.command("init"), answers.as_bytes()).contains("Recommended. A typical day"));
    }
    for answer in ["n", "\u{4}"] {
        in_terminal(&laptop, "doctor", json!([["[Y/n]", "7"], ["[Y/n]", answer]]));
    }
    assert_eq!(laptop.read(CONFIG), before);

    in_terminal(&laptop, "doctor", json!([["Use claude-code:haiku?", ""], ["turns of Cursor, of the API", ""]]));
    assert_eq!(
        laptop.read(CONFIG),
        "[shadow]\nmodel = [\"claude-code:haiku\", \"lexical\"]\nhosts = [\"claude-code\"]\n"
    );
    laptop.write(CONFIG, &before);
    in_terminal(&laptop, "init", json!([["Use claude-code:haiku?", "1"], ["turns of Cursor", "y"]]));
    assert_eq!(laptop.read(CONFIG), "[shadow]\nmodel = \"claude-code:haiku\"\n");
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn copilot_cli_is_offered_for_its_own_turns_and_not_for_vs_codes() {
    let laptop = with_logins(laptop(), &["copilot"]);
    laptop.write(".copilot/mcp-config.json", "{}");
    laptop.write(".vscode/extensions/extensions.json", "[]");
    let shown = in_terminal(&laptop, "doctor", json!([["[Y/n]", ""], ["the turns of VS Code", ""]]));
    assert!(shown.contains("It gets the turns of Copilot CLI, and"), "{shown}");
}

#[test]
fn a_named_model_takes_the_latest_turns_of_a_long_history_and_leaves_the_rest_to_replay() {
    let (provider, laptop) = (Provider::start(), laptop());
    write_history(&laptop, 260);
    let mut init = laptop.command("init --yes --import --shadow claude-sonnet-5");
    let shown = succeed(init.env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &provider.url), b"");
    assert!(shown.contains("Sending 200 turns to claude-sonnet-5: about 8 requests"), "{shown}");
    assert!(shown.contains("0% of 200") && shown.contains("has not read 60 older turns"), "{shown}");
    assert_eq!(provider.take_requests().len(), 1 + 8);
    laptop.run("serve --once");
    assert!(provider.take_requests().is_empty());

    let replay = shown.lines().find_map(|line| line.strip_prefix("  routewatch replay")).unwrap();
    assert!(laptop.run(&format!("replay {replay}")).contains("Replayed 60 turns"));

    // A model that is asked about one turn at a time starts on fewer.
    let shown = succeed(laptop.command("init --shadow ollama:qwen3:8b").env("OLLAMA_HOST", &provider.url), b"");
    assert!(shown.contains("Sending 15 turns to ollama:qwen3:8b"), "{shown}");
}

#[test]
fn a_named_model_is_saved_only_if_it_works_and_the_report_comes_if_it_fails_later() {
    let provider = Provider::start();
    let laptop = provider.serve(laptop()).with("OLLAMA_HOST", "none://");
    write_history(&laptop, 3);
    let (before, refusal) = (laptop.read(CONFIG), json!({"error": {"type": "authentication_error"}}));
    assert!(laptop.run("init --shadow claude-haiku-4-5 --dry-run").contains("would be tried out"));
    assert!(provider.take_requests().is_empty());
    provider.will_reply(401, refusal.clone());
    assert!(laptop.fail("init --yes --shadow claude-haiku-4-5", 1).contains("401"));
    assert_eq!((laptop.read(CONFIG), laptop.read(".claude/settings.json")), (before, String::new()));

    laptop.run("init --yes");
    provider.will_reply(200, json!({"content": [{"type": "text", "text": "Noon."}], "stop_reason": "end_turn"}));
    provider.will_reply(401, refusal);
    let shown = laptop.run("init --import --shadow claude-haiku-4-5 --host claude-code");
    assert!(shown.contains("Nothing to change") && shown.contains("for the turns of Claude Code; lexical"), "{shown}");
    assert!(shown.contains("A shadow is paused") && shown.contains("401") && shown.contains("3 turns"), "{shown}");
}

#[test]
fn an_earlier_import_of_another_host_is_still_judged_by_the_local_shadow() {
    let provider = Provider::start();
    let laptop = provider.serve(laptop());
    write_history(&laptop, 2);
    laptop.run("import");
    laptop.run("init --yes --shadow claude-haiku-4-5 --host cursor");
    assert_eq!(laptop.turn_fields(&["shadow"]), ["lexical"; 2]);
    assert_eq!(provider.take_requests().len(), 1, "only the trial is sent");
}

#[test]
fn a_router_keeps_its_arguments_beside_a_named_model_though_no_host_is_found() {
    let provider = Provider::start();
    let laptop = provider.serve(laptop());
    laptop.write(CONFIG, "[shadow]\nmodel = \"command:router 'a, b'\"\n");
    laptop.run("init --shadow ollama:qwen3:8b");
    assert!(laptop.read(CONFIG).contains(r#"["ollama:qwen3:8b", "command:router 'a, b'"]"#));
}

#[test]
fn doctor_names_a_host_in_the_limit_that_no_turn_has() {
    let laptop = laptop();
    laptop.connect_from("my-agent", "").close();
    laptop.write(CONFIG, "[shadow]\nmodel = 'lexical'\nhosts = ['Codex', 'my-agent', 'claude', 'devin']\n");
    let (shown, _) = laptop.exit_with("doctor", 1);
    assert_eq!(shown.matches("which no turn has").count(), 2, "{shown}");
    assert!(shown.contains("names claude,") && shown.contains("the label windsurf"), "{shown}");
}

#[test]
fn init_offers_the_models_that_the_user_has_and_only_a_number_is_consent() {
    let provider = Provider::start();
    let laptop = Laptop::new()
        .with("ROUTEWATCH_SHADOW_MODEL", "")
        .with("PATH", "/usr/bin:/bin")
        .with("OLLAMA_HOST", &provider.url);
    let config = "# mine\r\n[shadow]\r\nmodel = 'lexical'\r\n";
    laptop.write(".routewatch/config.toml", config);
    let init = |flags: &str, answers: &[u8]| {
        provider.will_reply(200, json!({"models": [{"name": "nomic-embed-text"}, {"name": "qwen3:8b"}]}));
        laptop.write(".cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "cat"}}}"#);
        succeed(
            laptop
                .command(&format!("init {flags}"))
                .env("ANTHROPIC_API_KEY", KEY)
                .env("ANTHROPIC_BASE_URL", &provider.url),
            answers,
        )
    };
    let shown = init("--yes", b"1\n");
    assert!(
        shown.contains("1. ollama:qwen3:8b: to Ollama at")
            && shown.contains("at most 300 requests")
            && !shown.contains(KEY),
        "{shown}"
    );
    init("", b"y\ny\n");
    assert_eq!(laptop.read(".routewatch/config.toml"), config);

    let number = shown.lines().find(|line| line.contains("claude-haiku-4-5")).unwrap().trim()[..1].to_owned();
    let retired = Provider::start();
    retired.will_reply(404, json!({"error": {"type": "not_found_error"}}));
    let mut command = laptop.command("init");
    command.env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &retired.url).env("OLLAMA_HOST", "none://");
    assert!(succeed(&mut command, b"1\n").contains("does not work, so the shadow stays as it is"));
    assert_eq!(laptop.read(".routewatch/config.toml"), config);
    init("", format!("y\n{number}\n").as_bytes());
    assert!(laptop.read(".routewatch/config.toml").starts_with("# mine\r\n"));
    converse(&laptop, &[("plain", "a_b")]);
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["shadow", "verdict"]), ["claude-haiku-4-5 | agree"]);
}
