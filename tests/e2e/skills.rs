//! Skills, as the tools of the server `skills`.

use serde_json::{Value, json};

use crate::harness::*;
#[cfg(target_os = "linux")]
use crate::real_hosts::run_apart;

const FIELDS: [&str; 4] = ["server", "text", "calls", "verdict"];
const LISTED: &str =
    "- pdf: Fill in forms.\n- kit:notes: Write notes.\n- kit:init: Start.\n- init: Initialize a new CLAUDE.md file";

/// A conversation in Claude Code, told both by its hooks and by its transcript.
struct Chat<'a> {
    laptop: &'a Laptop,
    hooks: Conversation<'a>,
    id: &'a str,
    records: Vec<String>,
    turns: usize,
}

impl<'a> Chat<'a> {
    fn new(laptop: &'a Laptop, id: &'a str) -> Self {
        Self { laptop, hooks: laptop.conversation("claude-code", id), id, records: Vec::new(), turns: 0 }
    }

    fn write(&mut self, mut record: Value) -> &mut Self {
        let after = std::time::Duration::from_millis(self.records.len() as u64);
        record["timestamp"] = humantime::format_rfc3339_millis(std::time::SystemTime::now() + after).to_string().into();
        record["uuid"] = format!("{} {}", self.id, self.records.len()).into();
        record["sessionId"] = self.id.into();
        self.records.push(format!("{record}\n"));
        self.laptop.write(&format!(".claude/projects/p/{}.jsonl", self.id), self.records.concat());
        self
    }

    fn lists(&mut self, content: &str, is_initial: bool) -> &mut Self {
        let listing = json!({"type": "skill_listing", "content": content, "isInitial": is_initial});
        self.write(json!({"type": "attachment", "attachment": listing}))
    }

    /// A call is a skill's name, or an MCP tool's.
    fn turn(&mut self, prompt: &str, calls: &[&str]) -> &mut Self {
        let path = self.laptop.path(&format!(".claude/projects/p/{}.jsonl", self.id));
        let command = prompt.starts_with('/').then(|| format!("<command-name>{prompt}</command-name>"));
        self.turns += 1;
        self.hooks.user_says(prompt);
        let (id, content) = (format!("{}-{}", self.id, self.turns), command.as_deref().unwrap_or(prompt));
        self.write(json!({"type": "user", "promptId": id, "message": {"content": content}}));
        for call in calls {
            let name = if call.starts_with("mcp__") { call } else { "Skill" };
            let input = json!({"skill": call, "args": "tangerine"});
            self.hooks.send("PostToolUse", json!({"tool_name": name, "tool_input": input, "transcript_path": path}));
            let block = json!({"type": "tool_use", "name": name, "input": input});
            self.write(json!({"type": "assistant", "message": {"content": [block]}}));
        }
        self.write(json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}}));
        self.hooks.send("Stop", json!({"transcript_path": path, "last_assistant_message": "Done."}));
        self
    }
}

fn stores(laptop: &Laptop, word: &str) -> bool {
    laptop.stored().iter().any(|file| std::fs::read(file).is_ok_and(|bytes| text(&bytes).contains(word)))
}

/// Checks what the hooks have recorded, and then what an import makes of the same conversations.
fn by_hooks_and_by_import(laptop: &Laptop, check: impl Fn()) {
    laptop.run("serve --once");
    check();
    std::fs::remove_dir_all(laptop.path(".routewatch")).unwrap();
    laptop.run("import");
    laptop.run("serve --once");
    check();
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn in_claude_code_a_called_a_missed_and_a_typed_skill_get_their_verdicts() {
    let laptop = Laptop::plain();
    laptop.write(".routewatch/config.toml", "[monitor]\nautostart = false\n");
    let prompts = [
        "fill in the PDF form",
        "write the release notes",
        "/translation into German",
        "translate the manual into French",
        "fill in a PDF form",
    ];
    run_apart(&laptop, "with_skills.py", &[&["claude-code", ROUTEWATCH], &prompts[..]].concat());
    assert!(!stores(&laptop, "tangerine"));
    by_hooks_and_by_import(&laptop, || {
        assert_eq!(
            laptop.turn_fields(&FIELDS),
            [
                "skills | fill in the PDF form | [pdf-forms] | agree",
                "skills | write the release notes | [] | missed",
                "skills | translate the manual into French | [] | agree_none",
                "skills | fill in a PDF form | [] | agree_none",
            ]
        );
        assert_eq!(laptop.report()["servers"][0]["tools"], 3, "a skill of Claude Code's own is not known as such");
    });
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Python and namespaces; scripts/test runs it"]
fn gemini_clis_hooks_give_verdicts_and_its_transcripts_only_calls() {
    let laptop = Laptop::plain();
    laptop.write(".routewatch/config.toml", "[monitor]\nautostart = false\n");
    run_apart(&laptop, "with_skills.py", &["gemini", ROUTEWATCH, "fill in the PDF form", "write the release notes"]);
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&FIELDS),
        ["skills | fill in the PDF form | [pdf-forms] | agree", "skills | write the release notes | [] | missed"]
    );
    std::fs::remove_dir_all(laptop.path(".routewatch")).unwrap();
    laptop.run("import");
    assert_eq!(laptop.turn_fields(&["server", "calls", "skipped"]), ["skills | [pdf-forms] | unlisted"]);
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_conversation_keeps_its_listed_and_loaded_skills_however_long_it_grows() {
    let laptop = Laptop::plain().with_router();
    let mut chat = Chat::new(&laptop, "long");
    let padding = json!({"type": "progress", "data": "x".repeat(1 << 21)});
    chat.lists(LISTED, true).turn("one needs skills.kit:notes", &["notes", "kumquat"]);
    chat.write(padding.clone()).lists("- deploy: Ship it.\n- to staging first\n- draw", false);
    chat.turn("/draw", &[]).write(padding);
    for prompt in ["needs skills.kit:notes", "needs skills.draw", "needs skills.deploy", "then /pdf needs skills.pdf"] {
        chat.turn(prompt, &[]);
    }
    by_hooks_and_by_import(&laptop, || {
        assert_eq!(
            laptop.turn_fields(&["calls", "verdict", "skipped"]),
            [
                "[kit:notes] | agree | null",
                "[] | agree_none | null",
                "[] | agree_none | null",
                "[] | missed | null",
                "[] | null | typed"
            ]
        );
        let question = laptop.questions().into_iter().rfind(|one| one["text"] == "needs skills.deploy").unwrap();
        let tools = question["servers"][0]["tools"].as_array().unwrap();
        assert_eq!(
            Value::from_iter(tools.iter().map(|tool| tool["name"].clone())),
            json!(["deploy", "draw", "pdf", "kit:notes", "kit:init"])
        );
        assert_eq!(tools[0]["description"], "Ship it.\n- to staging first");
    });
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_skill_competes_with_an_mcp_server_of_the_same_name() {
    let laptop = Laptop::plain().with_router();
    let _server = laptop.connect_from("claude-code", "--name skills");
    Chat::new(&laptop, "both").lists(LISTED, true).turn("needs skills.pdf", &["mcp__skills__move_file"]);
    by_hooks_and_by_import(&laptop, || {
        assert_eq!(laptop.turn_fields(&["server", "calls"]), ["skills | []", "skills+mcp | [move_file]"]);
        assert_eq!(laptop.turn_fields(&["verdict"])[0], "bypassed");
    });
}

#[test]
fn an_import_adds_the_unwrapped_servers_to_turns_that_hooks_measured_for_skills() {
    let laptop = Laptop::new();
    Chat::new(&laptop, "bare").lists(LISTED, true).turn("fill in forms", &["pdf", "mcp__mail__send"]);
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["server", "calls"]), ["skills | [pdf]"]);
    for _ in 0..2 {
        laptop.run("import");
        assert_eq!(laptop.turn_fields(&["server", "calls"]), ["mail | [send]", "skills | [pdf]"]);
    }
}

#[test]
fn a_call_to_a_hosts_own_skill_counts_and_is_not_judged() {
    let laptop = Laptop::new();
    Chat::new(&laptop, "own").lists(LISTED, true).turn("set it up", &["init", "kumquat"]);
    by_hooks_and_by_import(&laptop, || {
        assert_eq!(laptop.turn_fields(&["server", "calls", "skipped"]), ["skills | [init] | unlisted"]);
        assert_eq!(laptop.report()["servers"][0]["use"]["calls"], 1);
    });
}

#[test]
fn init_widens_its_own_matcher_to_skills() {
    let laptop = Laptop::plain();
    laptop.write(".claude.json", r#"{"mcpServers": {"files": {"command": "cat"}}}"#);
    laptop.run("init --yes");
    let read = || std::fs::read_to_string(laptop.path(".claude/settings.json")).unwrap();
    let whole = read();
    assert!(whole.contains("|^Skill$"));
    laptop.write(".claude/settings.json", whole.replace("|^Skill$", ""));
    laptop.run("init --yes");
    assert_eq!(read(), whole);
}

#[test]
fn excluded_skills_and_a_hosts_own_leave_no_turn() {
    let laptop = Laptop::new().with("ROUTEWATCH_PRIVACY_EXCLUDE_SERVERS", "skills");
    Chat::new(&laptop, "excluded").lists(LISTED, true).turn("fill it in", &["pdf"]).turn("and then", &[]);
    assert!(!stores(&laptop, "Fill in forms") && !stores(&laptop, "pdf"));
    by_hooks_and_by_import(&laptop, || assert!(laptop.turns().is_empty() && !stores(&laptop, "Fill in forms")));

    let laptop = Laptop::new();
    Chat::new(&laptop, "own").lists("- init: Initialize a new CLAUDE.md file", true).turn("set it up", &["init"]);
    by_hooks_and_by_import(&laptop, || assert_eq!(laptop.report()["servers"], json!([])));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn findings_name_the_description_and_projects_lists_are_no_change() {
    let laptop = Laptop::plain().with_router();
    for (number, topic) in ('a'..='x').enumerate() {
        let (id, listing) = (
            topic.to_string(),
            format!("{LISTED}\n- bare\n- long: Does so very very mu…\n- own-{}: Builds.", number / 8),
        );
        Chat::new(&laptop, &id).lists(&listing, true).turn(&format!("form {topic}{topic} needs skills.pdf"), &[]);
    }
    by_hooks_and_by_import(&laptop, || {
        let report = laptop.report();
        let findings = report["findings"].as_array().unwrap();
        let shown = Value::from_iter(findings.iter().map(|finding| json!([finding["kind"], finding["tools"]])));
        assert_eq!(shown, json!([["missed", ["pdf"]], ["cut", ["bare"]], ["cut", ["long"]]]));
        for finding in findings {
            assert!(finding["advice"].as_str().unwrap().contains("SKILL.md"), "{finding}");
            assert!(finding["command"].as_str().unwrap().starts_with("routewatch review"), "{finding}");
        }
        assert_eq!((&report["changes"], &report["tool_lists"]), (&json!([]), &json!([])));
        let refusal = laptop.fail(&format!("apply {} --yes", findings[0]["id"].as_str().unwrap()), 2);
        assert!(refusal.contains("SKILL.md"), "{refusal}");
    });
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_loaded_or_typed_skill_is_no_test_and_an_authors_ellipsis_is_no_cut() {
    let laptop = Laptop::plain().with_router();
    let mut chat = Chat::new(&laptop, "loaded");
    chat.lists(&format!("{LISTED}\n- draw: Maps, …"), true).turn("this form needs skills.pdf", &["pdf"]);
    for prompt in ["this form needs skills.pdf", "the tax return needs skills.pdf", "then /draw needs skills.draw"] {
        chat.turn(prompt, &[]);
    }
    by_hooks_and_by_import(&laptop, || {
        let file = laptop.run("harvest --server skills --output -");
        assert!(file.contains("expect: pdf") && file.matches("query:").count() == 1, "{file}");
        assert_eq!(laptop.report()["findings"], json!([]));
    });
}
