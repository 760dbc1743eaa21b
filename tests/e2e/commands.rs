//! `demo`, `route`, and what the reading commands say when there is little to read.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn the_demo_finds_the_badly_worded_tool_and_leaves_nothing_behind() {
    let laptop = Laptop::new().with_encoder().with_autostart();
    laptop.write("tmp/kept", "");
    let shown = succeed(laptop.command("demo --html demo.html").env("TMPDIR", laptop.path("tmp")), b"");
    for part in [
        "This traffic is scripted",
        "1. query grabs requests that fit",
        "The host used Write for requests that fit create_note",
        "docs is seldom used in Claude Code unless it is named",
        "The host ran gh",
        "weather was connected in 67 turns, and never called",
        "disagree, corrected",
        "waited",
        "routewatch_bypass_ratio{",
        "routewatch_disagreement_ratio{",
        "expect: set_reminder",
    ] {
        assert!(shown.contains(part), "{part} is not in\n{shown}");
    }
    assert!(!laptop.path(".routewatch").exists() && laptop.read("demo.html").contains("query grabs"));
    assert!(!shown.contains("is a step on the way") && laptop.read("demo.html").contains("is a step on the way"));
    assert_eq!(laptop.path("tmp").read_dir().unwrap().count(), 1);
}

#[test]
fn route_asks_about_a_stored_catalogue() {
    let laptop = Laptop::new();
    assert!(laptop.fail("route hello", 2).contains("no server has been recorded yet"));
    laptop.connect("").close();
    assert_eq!(laptop.run("route 'rename it' --server files"), "move_file\n");
    assert_eq!(laptop.run("route 'read or search?'"), "unsure (nearest: read_file)\n");
    assert!(laptop.fail("route hello --server file", 2).contains("choose from files"));
    assert!(laptop.fail("route hello --model nonesuch", 2).contains("`embedded`"));
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_batch_gets_a_line_for_each_question_from_either_shadow() {
    let laptop = Laptop::new().with_encoder();
    let question = |query: &str, tools: Value| json!({"query": query, "tools": tools});
    let questions = [
        question("search for files matching the glob pattern *.log", files_tools()),
        question("tell me a joke about penguins", files_tools()),
        question("anything", json!([])),
        question(&"ファイルを表示 ".repeat(5000), json!([{"name": "x"}])),
        question("", files_tools()),
    ];
    let input = format!("\u{feff}{}\r\n\r\n", questions.map(|line| line.to_string()).join("\r\n"));
    for model in ["embedded", "lexical"] {
        let output = succeed(&mut laptop.command(&format!("route --batch --model {model}")), input.as_bytes());
        let answers: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(answers[0], json!({"outcome": "tool", "pick": "search_files", "best": "search_files"}), "{model}");
        assert!(answers[1]["outcome"] == "none" && answers[1]["best"].is_string(), "{model}: {output}");
        assert_eq!(answers[2], json!({"outcome": "none", "pick": null, "best": null}));
        assert!(answers.len() == 5 && answers[3..].iter().all(|answer| answer["pick"].is_null()), "{model}: {output}");
    }
    let refused = feed(&mut laptop.command("route --batch --model lexical"), b"\n{\"query\": \"a\"}\n");
    assert!(refused.status.code() == Some(2) && text(&refused.stderr).contains("line 2: each line must be"));
}

#[test]
fn an_empty_report_says_what_is_missing() {
    let laptop = Laptop::new();
    assert!(laptop.run("report").starts_with("Nothing has been recorded"));
    assert_eq!(laptop.run("turns --json"), "");
    let mut session = laptop.connect("");
    session.call("move_file").tell(json!({"text": "rename it"}), "move_file");
    session.close();
    let report = laptop.run("report");
    assert!(
        report.contains("1 turn came without the user's words") && report.contains("No monitor is running"),
        "{report}"
    );
    assert!(!report.contains('%'), "{report}");
}

#[test]
fn rates_cover_the_window_and_counters_all_time() {
    let laptop = Laptop::new().with("ROUTEWATCH_STORE_RETENTION", "forever");
    let old = include_str!("../fixtures/spool.v1.jsonl").replace("17900", "16000");
    laptop.write(".routewatch/spool/1-old-1.v1.jsonl", old);
    laptop.run("serve --once");
    let metrics = laptop.scrape_once();
    assert_eq!([metrics.sum("replays_total", ""), metrics.sum("scored_turns", "")], [Some(1.0), None]);
    assert_eq!(laptop.report()["servers"][0]["turns"], 0);
    assert!(laptop.run("report --all --since 2020-09-13").contains("decided 1 of 1 turn"));
    assert_eq!(laptop.run("turns --json --since 2020-09-14"), "");
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Laptop::new().command("report").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), text(&output.stderr).as_str()), (Some(0), ""));
}
