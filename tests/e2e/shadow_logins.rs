//! Hosts' own programs as language models.

use crate::harness::*;
use crate::real_hosts::run_apart;

const LOGINS: [&str; 3] = ["claude-code", "codex", "copilot"];

/// With one turn that waits for a shadow.
fn laptop() -> Laptop {
    let laptop = Laptop::plain().with("ROUTEWATCH_SHADOW_SAMPLES", "1").with("HF_HUB_OFFLINE", "1");
    let mut session = laptop.connect("--capture");
    session.quote("rename draft.txt to final.txt", "move_file");
    session.close();
    laptop
}

/// Runs one of the checks in `login_as_shadow.py` with the real program.
fn check(login: &str, name: &str) -> Laptop {
    let laptop = laptop();
    run_apart(&laptop, "login_as_shadow.py", &[ROUTEWATCH, login, name]);
    laptop
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn a_login_sends_the_question_through_the_users_gateway_and_nothing_else() {
    for login in LOGINS {
        check(login, "isolation");
    }
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn a_login_uses_structured_output_until_it_is_refused_and_counts_its_tokens() {
    for login in LOGINS {
        let metrics = check(login, "judging").scrape_once();
        let tokens = metrics.sum("shadow_tokens_total", "direction=input").unwrap();
        assert!(tokens > 0.0 && tokens % 1234.0 == 0.0, "{login}: {tokens}");
    }
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn a_login_fails_on_one_bad_text_and_is_paused_by_a_fault_that_all_share() {
    for login in LOGINS {
        check(login, "errors");
    }
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn a_stored_login_is_used_and_renewed_or_refused_with_its_cause() {
    for login in ["codex", "copilot"] {
        check(login, "own_login");
    }
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn a_hook_that_an_administrator_forces_never_gets_the_words() {
    for login in ["claude-code", "copilot"] {
        check(login, "forced_hook");
    }
}

#[test]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn a_login_that_is_the_writer_gets_the_tools_and_no_turn() {
    check("claude-code", "writing");
}

/// A `claude` that writes its variables to `seen`, and replies in words with no count of tokens.
fn with_fake_claude(laptop: Laptop) -> Laptop {
    let script = r#"#!/bin/sh
[ "$1" = --version ] && echo 9.0.0 && exit
case "$*" in *--input-format*) exit;; esac
env > "$HOME/seen.new"; mv "$HOME/seen.new" "$HOME/seen"
tools=$(grep -o '"name":"[a-z_]*"' tools.json 2>/dev/null | sed 's/"name":"/"mcp__s__/' | paste -sd,)
echo '{"subtype": "init", "tools": ['$tools']}'
echo '{"type": "assistant", "message": {"content": [{"type": "text", "text": "No."}]}}'
echo '{"type": "result", "is_error": false, "stop_reason": "end_turn"}'
"#;
    laptop.write("bin/claude", script);
    succeed(laptop.program("chmod").args(["+x", "bin/claude"]), b"");
    let path = format!("{}:/usr/bin:/bin", laptop.path("bin").display());
    laptop.with("PATH", &path).with("ROUTEWATCH_SHADOW_MODEL", "")
}

/// A server with this in its environment starts the monitor.
fn start_monitor(laptop: &Laptop, variables: &[(&str, &str)]) {
    let mut wrap = laptop.command("wrap --name other -- cat");
    let ping = b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"a\"}}\n";
    succeed(wrap.env("ROUTEWATCH_MONITOR_AUTOSTART", "true").envs(variables.iter().copied()), ping);
}

#[test]
fn a_gateway_in_the_shell_of_init_is_used_by_a_monitor_that_a_host_starts() {
    let laptop = with_fake_claude(laptop());
    laptop.write(".cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "cat"}}}"#);
    let shell = [("ANTHROPIC_BASE_URL", "https://gateway.test"), ("ANTHROPIC_CUSTOM_HEADERS", "a: 1\nb: 2")];
    let shown = succeed(laptop.command("init").envs(shell), b"y\n1\n");
    assert!(shown.contains("to https://gateway.test through your Claude Code"), "{shown}");
    std::fs::remove_file(laptop.path("seen")).unwrap();

    start_monitor(&laptop, &[("ANTHROPIC_BASE_URL", "https://servers-own.test"), ("ANTHROPIC_API_KEY", "hush")]);
    wait_until("the question", || laptop.path("seen").exists());
    let seen = laptop.read("seen");
    assert!(shell.iter().all(|(name, value)| seen.contains(&format!("{name}={value}\n"))), "{seen}");
    assert!(seen.contains("ROUTEWATCH_UNRECORDED=1") && !seen.contains("hush"), "{seen}");
}

#[test]
fn a_monitor_sends_nothing_past_a_gateway_that_it_was_not_given() {
    let laptop = with_fake_claude(laptop());
    laptop.write(".routewatch/config.toml", "[shadow]\nmodel = 'claude-code:haiku'\nquestion = 'call'\n");
    start_monitor(&laptop, &[]);
    wait_until("the first verdict", || laptop.turn_fields(&["verdict"]).iter().any(|verdict| verdict != "null"));
    std::fs::remove_file(laptop.path("seen")).unwrap();

    // Another host has the gateway, and finds the monitor running.
    start_monitor(&laptop, &[("CLAUDE_CODE_USE_BEDROCK", "1")]);
    let mut session = laptop.connect("--capture");
    session.quote("now move it to the attic", "move_file");
    session.close();
    wait_until("the pause", || laptop.read(".routewatch/monitor.log").contains("CLAUDE_CODE_USE_BEDROCK was set"));
    assert!(!laptop.path("seen").exists());

    laptop.write(".claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#);
    wait_until("the question", || laptop.path("seen").exists());
    assert!(laptop.read("seen").contains("CLAUDE_CODE_USE_BEDROCK=1"));
}

#[test]
fn settings_that_cannot_be_read_may_name_a_gateway_so_nothing_is_sent() {
    let laptop = with_fake_claude(laptop());
    laptop.write(".claude/settings.json", r#"{"env": {"ANTHROPIC_BASE_URL": "#);
    assert!(laptop.fail("route hello --model claude-code:haiku", 1).contains("settings.json cannot be read"));
    assert!(!laptop.path("seen").exists());
}

#[test]
fn tokens_that_a_program_does_not_count_are_estimated() {
    let laptop = with_fake_claude(laptop());
    laptop.write(".routewatch/config.toml", "[shadow]\nmodel = 'claude-code:haiku'\nquestion = 'call'\n");
    laptop.run("serve --once");
    assert!(laptop.scrape_once().sum("shadow_tokens_total", "direction=input") > Some(100.0));
}

#[test]
fn a_purge_deletes_the_folder_of_a_run_that_was_killed_and_not_of_one_that_goes_on() {
    let laptop = with_fake_claude(laptop());
    let (temporary, script) = (laptop.path("tmp"), laptop.read("bin/claude"));
    let waits = "cat > session; touch \"$HOME/asked\"; while kill -0 $PPID; do sleep 0.1; done; exit\nenv >";
    laptop.write("bin/claude", script.replace("env >", waits));
    std::fs::create_dir(&temporary).unwrap();
    let laptop = laptop.with("TMPDIR", temporary.to_str().unwrap());
    let folders_after = |line| {
        laptop.run(line);
        temporary.read_dir().unwrap().count()
    };
    let run = Running(laptop.command("route hello --model claude-code:haiku").spawn().unwrap());
    wait_until("the question", || laptop.path("asked").exists());
    assert_eq!(folders_after("purge --yes --text harp"), 1);
    drop(run);
    assert_eq!([folders_after("purge --dry-run"), folders_after("purge --yes")], [1, 0]);
}
