//! Claude Code, Gemini CLI, Codex and Copilot CLI themselves, after `init`, against a scripted model and with no other network.

use std::path::Path;

use crate::apply;
use crate::harness::*;

const FIELDS: [&str; 6] = ["server", "host", "source", "text", "route", "calls"];

/// Runs a script in `tests/hosts` with no network but its own loopback.
pub fn run_apart(laptop: &Laptop, script: &str, arguments: &[&str]) -> String {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hosts").join(script);
    succeed(
        laptop.program("unshare").args(["--map-root-user", "--net", "python3", "-B"]).arg(script).args(arguments),
        b"",
    )
}

/// `imported` is how many of the three turns the host's transcripts can show.
fn check(host: &str, imported: usize) {
    let laptop = Laptop::plain();
    laptop.write(".routewatch/config.toml", crate::survey::NOTICES_ON);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let due = format!(r#"{{"new": {{"0": "failing"}}, "found_at": {now}}}"#);
    laptop.write(".routewatch/notices.json", &due);
    run_apart(&laptop, "run_host.py", &[host, ROUTEWATCH]);
    assert_eq!(laptop.read(".routewatch/notices.json"), due, "a run without a user has spent a notice");

    let expected = |source| {
        [
            format!("my-files | {host} | {source} | rename draft.txt to final.txt | called | [move_file]"),
            format!("my-files | {host} | {source} | list what is in this folder | elsewhere | []"),
            format!("my-files | {host} | {source} | what is the capital of France? | none | []"),
        ]
    };
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&FIELDS), expected("hook"));
    assert_eq!(laptop.turn_fields(&["verdict"])[0], "agree");
    let checkup = laptop.run("doctor");
    assert!(checkup.contains("3 of 3 turns with text; all rates\n") && checkup.contains("hooks: fire"), "{checkup}");

    assert!(laptop.run("import").starts_with("Imported 0 turns from 3 files."));
    assert_eq!(laptop.turn_fields(&FIELDS), expected("hook"));

    std::fs::remove_dir_all(laptop.path(".routewatch")).unwrap();
    laptop.run("import");
    laptop.run("import");
    assert_eq!(laptop.report()["servers"][0]["names_only"], host == "claude-code");
    assert_eq!(laptop.turn_fields(&FIELDS), expected("import")[..imported]);
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn each_host_still_reaches_a_remote_server_with_its_token_after_init() {
    for host in ["claude-code", "gemini", "codex"] {
        let laptop = Laptop::plain();
        laptop.write(".routewatch/config.toml", "[monitor]\nautostart = false\n");
        run_apart(&laptop, "run_host.py", &[host, ROUTEWATCH, "remote"]);
        laptop.run("serve --once");
        assert_eq!(laptop.turn_fields(&["host", "source", "verdict"])[0], format!("{host} | hook | agree"));
    }
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn claude_code() {
    check("claude-code", 3);
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn claude_code_shows_a_notice_to_its_user_and_not_to_its_model() {
    let laptop = Laptop::plain();
    laptop.write(".routewatch/config.toml", crate::survey::NOTICES_ON);
    crate::survey::fail_often(&laptop, "files");
    run_apart(&laptop, "notice.py", &[ROUTEWATCH]);
}

#[test]
#[ignore = "needs the encoder's model, Python and namespaces; scripts/test runs it"]
fn a_follow_up_a_question_a_bypass_and_a_correction_in_claude_code_get_their_verdicts() {
    let laptop = Laptop::plain().with_encoder();
    laptop.write(".routewatch/config.toml", "[monitor]\nautostart = false\n");
    run_apart(&laptop, "converse.py", &[ROUTEWATCH]);
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["text", "verdict", "corrected_to"]),
        [
            "rename draft.txt to done.txt | unsure | null",
            "same for the other one | unsure | null",
            "move the lease file to a new name | waited | null",
            "contract.txt | unsure | null",
            "create a directory called attic | bypassed | null",
            "get the file info of done.txt | disagree | get_file_info",
            "that's not what I asked for | unsure | null",
        ]
    );
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn gemini() {
    check("gemini", 1);
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn codex() {
    check("codex", 1);
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn codexs_app_has_a_servers_tools_in_conversations_that_never_start_it() {
    let laptop = Laptop::plain();
    laptop.write(".routewatch/config.toml", "[monitor]\nautostart = false\n");
    run_apart(&laptop, "run_host.py", &["codex-app", ROUTEWATCH]);
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["source", "route"]), ["hook | called", "hook | elsewhere", "hook | none"]);
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn copilot_cli() {
    check("copilot", 1);
}

#[test]
#[ignore = "needs Python, Node.js and namespaces; scripts/test runs it"]
fn a_plugins_server_a_shared_one_and_one_behind_a_login_get_verdicts_in_claude_code() {
    let laptop = Laptop::plain();
    laptop.write(".routewatch/config.toml", "[monitor]\nautostart = false\n");
    run_apart(&laptop, "every_server.py", &[ROUTEWATCH]);
    laptop.run("serve --once");
    let mut called = laptop.turn_fields(&["server", "source", "calls", "verdict"]);
    called.retain(|turn| !turn.contains("[]"));
    assert_eq!(
        called,
        [
            "plugin:kit:files | hook | [move_file] | agree",
            "shared | hook | [get_file_info] | agree",
            "locked | hook | [audience] | agree",
            "twin | hook | [create_directory] | unsure",
        ]
    );
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn naming_a_server_in_claude_code_leads_through_apply_to_a_rule_in_the_prompt() {
    let (laptop, mine) = (Laptop::plain(), "\u{feff}# Mine\r\n\r\nAnswer briefly.");
    laptop.write(".routewatch/config.toml", "[monitor]\nautostart = false\n");
    laptop.write(".claude/CLAUDE.md", mine);
    let ask = |prompts: &[&str]| run_apart(&laptop, "ask_host.py", &[&["claude-code"], prompts].concat());
    ask(&[]);
    laptop.run("init --yes");
    let prompts = Vec::from_iter((0..10).map(|number| format!("use the my-files mcp server to check draft {number}")));
    let rule = apply::RULE.replace("files", "my-files");
    assert!(!ask(&Vec::from_iter(prompts.iter().map(String::as_str))).contains(&rule));

    laptop.run(&format!("apply {} --yes", apply::id_of(&laptop, "needs_naming", "my-files")));
    let sent = ask(&["hello"]);
    assert!(sent.contains(&rule) && sent.contains("Answer briefly."));
    laptop.run("apply --undo --yes");
    assert_eq!(std::fs::read(laptop.path(".claude/CLAUDE.md")).unwrap(), mine.as_bytes());
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn after_apply_each_host_sends_the_rule_and_no_longer_offers_the_server() {
    for host in ["claude-code", "codex", "gemini", "copilot"] {
        let laptop = apply::laptop_of(host, Laptop::plain());
        run_apart(&laptop, "ask_host.py", &[host]);
        laptop.write(".codex/AGENTS.override.md", "Answer briefly.\n");
        apply::leave_idle(&laptop, host, &["my-files"], "ls");
        apply::keep_naming(&laptop, host, "files");
        for id in [apply::id_of(&laptop, "unused", "my-files"), apply::id_of(&laptop, "needs_naming", "files")] {
            laptop.run(&format!("apply {id} --yes"));
        }
        let is_sent = || {
            let sent = run_apart(&laptop, "ask_host.py", &[host, "hello"]);
            [apply::RULE, "move_file"].map(|text| sent.contains(text))
        };
        assert_eq!(is_sent(), [true, false], "{host}");
        laptop.run("apply --undo --yes");
        assert_eq!(is_sent(), [false, true], "{host}");
    }
}
