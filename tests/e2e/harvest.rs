//! Harvesting into files that people edit.

use serde_json::{Value, json};

use crate::harness::provider::{Provider, Said};
use crate::harness::traffic::monitored;
use crate::harness::*;

/// The file as the `yaml` package reads it, after a check of every rule of the format.
pub fn loaded(laptop: &Laptop, file: &str) -> Value {
    serde_json::from_str(&succeed(laptop.program("node").arg(node_file("load-intents.js")).arg(file), b"")).unwrap()
}

pub fn field(entries: &Value, key: &str) -> Vec<String> {
    entries.as_array().unwrap().iter().map(|entry| entry[key].as_str().unwrap_or("-").to_owned()).collect()
}

fn converse(laptop: &Laptop, turns: &[(&str, &str)]) {
    let mut session = laptop.connect("--capture");
    for (request, tool) in turns {
        session.quote(request, tool);
    }
    session.close();
    laptop.run("serve --once");
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_local_shadows_dispute_is_passed_over_once_a_better_judge_has_decided() {
    let laptop = Laptop::new();
    converse(&laptop, &[("search for files by a glob pattern, which needs files.read_file", "read_file")]);
    assert_eq!(laptop.turn_fields(&["verdict"]), ["disagree"]);
    assert!(!laptop.run("harvest -o -").contains("expect: read_file"));
    let router = format!("command:python3 '{}' questions", project_file("tests/python/router.py").display());
    succeed(laptop.command("replay --model").arg(router), b"");
    assert!(laptop.run("harvest -o -").contains("expect: read_file"));
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_second_harvest_only_adds_and_keeps_edits_deletions_and_comments() {
    let laptop = Laptop::new();
    converse(
        &laptop,
        &[("rename it", "move_file"), ("list the folder", "list_directory"), ("search by glob", "read_file")],
    );
    assert_eq!(laptop.run("harvest"), "files.intents.yaml: added 2 intents and 1 to review.\n");
    #[cfg(unix)]
    assert_eq!(mode(&laptop.path("files.intents.yaml")), 0o600);

    let first = laptop.read("files.intents.yaml");
    let deleted = first.find("  - id").unwrap()..first.match_indices("  - id").nth(1).unwrap().0;
    let edited = format!("\u{feff}# mine\nmode: host\n{}", first.replace(&first[deleted], "  # gone\n"))
        .replace("\"list the folder\"", "show the folder # reworded")
        .replace('\n', "\r\n");
    laptop.write("files.intents.yaml", &edited);
    assert_eq!(laptop.run("harvest"), "files.intents.yaml: added 0 intents and 0 to review; 3 harvested before.\n");
    assert_eq!(laptop.read("files.intents.yaml"), edited);

    converse(&laptop, &[("Rename  it!", "move_file"), ("read the contents", "read_file"), ("tidy up", "move_file")]);
    laptop.run("harvest");
    let second = laptop.read("files.intents.yaml");
    let mut lines = second.split_inclusive('\n');
    assert!(edited.split_inclusive('\n').all(|old| lines.any(|line| line == old)), "{second}");
    assert_eq!(second.matches('\n').count(), second.matches("\r\n").count());
    let suite = loaded(&laptop, "files.intents.yaml");
    assert_eq!(field(&suite["intents"], "query"), ["show the folder", "read the contents"]);
    assert_eq!(field(&suite["unreviewed"], "query"), ["search by glob", "tidy up"]);
    assert_eq!(
        [field(&suite["unreviewed"], "shadow"), field(&suite["unreviewed"], "expect")],
        [["search_files", "-"], ["-", "-"]]
    );
}

#[test]
fn a_harvest_right_after_a_request_waits_for_its_verdict() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let mut session = laptop.connect("--capture");
    session.quote("rename it", "move_file");
    wait_until("the turn", || !laptop.turns().is_empty());
    assert_eq!(laptop.run("harvest"), "files.intents.yaml: added 1 intent and 0 to review.\n");
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn any_words_stay_those_words_in_yaml_and_json() {
    let laptop = Laptop::new();
    let texts = [
        "no",
        "1e3",
        "- a: b # c",
        "one\ntwo\r\n\tthree",
        "\"'\\ !!x &a *a",
        "a\u{85}\u{2028}\x7f\x1b\u{feff}b",
        "ファイル 😀",
        "---",
    ];
    let mut session = laptop.connect("--capture");
    for text in texts {
        session.quote(text, "read_file");
    }
    session.close();
    assert!(laptop.run("harvest -o waiting.yaml").contains("8 of those had not been replayed yet"));
    for file in ["out.yaml", "out.json"] {
        laptop.run(&format!("harvest --trust-host --output {file}"));
        let intents = loaded(&laptop, file)["intents"].take();
        assert_eq!(field(&intents, "query"), texts);
        assert!(field(&intents, "note").iter().all(|note| note.contains("no shadow confirmed")));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_its_line_and_left_alone() {
    let laptop = Laptop::new();
    converse(&laptop, &[("rename it", "move_file")]);
    let broken = "intents:\n  - query: a\n   expect: b\n";
    laptop.write("mine.yaml", broken);
    let error = laptop.fail("harvest -o mine.yaml", 2);
    assert!(error.contains("mine.yaml") && error.contains("line 3"), "{error}");
    assert_eq!(laptop.read("mine.yaml"), broken);
}

#[test]
fn each_server_has_a_file_of_its_own() {
    let laptop = Laptop::new();
    assert!(text(&feed(&mut laptop.command("harvest"), b"").stderr).contains("nothing was written"));
    let _monitor = laptop.serve();
    laptop.post_turns(json!({"id": "1", "text": "hello", "servers": ["files", "../web"]}));
    assert!(laptop.fail("harvest -o one.yaml", 2).contains("choose with --server from ../web, files"));
    let written = laptop.run("harvest");
    assert!(!laptop.path("files.intents.yaml").exists(), "the turn concerns neither server");
    assert!(written.starts_with("___web-") && written.contains("\nfiles.intents.yaml: added"), "{written}");
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_follow_up_and_a_look_up_are_kept_from_routeproof_and_tested_in_their_context() {
    let model = Provider::scripted(|asked| {
        let (tool, follows_up) = match asked.text.lines().last().unwrap() {
            "show me the attic" => ("list_directory", false),
            "yes, that one" if asked.text.contains("show me the attic") => ("read_file", true),
            "rename the oldest" if !asked.wants_needs => ("search_files", false),
            last if last.contains("You have called search_files") || last.starts_with("rename") => ("move_file", false),
            _ => return Said::Text("Which one?".into()),
        };
        match asked.wants_needs {
            true => Said::Text(json!({"needs": [{"tools": [tool]}], "follows_up": follows_up}).to_string()),
            false => Said::call(tool),
        }
    });
    let laptop = model.serve(Laptop::new().with("ROUTEWATCH_SHADOW_MODEL", "claude-haiku-4-5"));
    let (_monitor, laptop) = monitored(laptop.with("ROUTEWATCH_SHADOW_SAMPLE_RATE", "1"));
    let turn = |session: &str, text: &str, tools: &[&str]| {
        let calls: Value = tools.iter().map(|tool| json!({"server": "files", "tool": tool})).collect();
        json!({"id": text, "session": session, "text": text, "servers": ["files"], "calls": calls})
    };
    laptop.post_turns(json!([
        turn("a", "show me the attic", &["list_directory"]),
        turn("a", "yes, that one", &["read_file"]),
        turn("b", "rename the oldest", &["search_files", "move_file"]),
        turn("c", "Subject: my invoice\nrename it as above", &["move_file"]),
    ]));
    laptop.run("serve --once");
    assert!(laptop.run("harvest").contains("added 3 intents and 0 to review.\nLeft out: 1 request with a pasted"));
    let file = loaded(&laptop, "files.intents.yaml");
    assert_eq!(
        [field(&file["intents"], "query"), field(&file["in_context"], "expect")],
        [vec!["show me the attic"], vec!["move_file", "read_file"]]
    );
    assert_eq!(file["in_context"][1]["history"], json!([{"user": "show me the attic", "calls": ["list_directory"]}]));

    let test = "eval files.intents.yaml --name files";
    assert_eq!(laptop.json(test, 0)["score"], json!({"passed": 3, "total": 3}));
    laptop.write(
        "files.intents.yaml",
        laptop.read("files.intents.yaml").replace("history:", "x:").replace("after:", "y:"),
    );
    assert_eq!(laptop.json(test, 1)["score"], json!({"passed": 1, "total": 3}));
}
