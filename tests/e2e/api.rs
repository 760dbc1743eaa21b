//! `POST /v1/turns`, the verdicts that only it can show, and the rates.

use serde_json::{Value, json};

use crate::harness::traffic::monitored;
use crate::harness::*;

fn turn(id: &str, text: &str, calls: &[(&str, &str)]) -> Value {
    let calls: Vec<Value> = calls.iter().map(|(server, tool)| json!({"server": server, "tool": tool})).collect();
    json!({"id": id, "text": text, "session": id, "servers": ["files"], "calls": calls})
}

#[test]
#[ignore = "needs Prometheus and Python; scripts/test runs it"]
fn every_verdict_reaches_the_rates_the_counters_and_the_report() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    let turns = json!([
        turn("agree", "it needs files.move_file", &[("web", "fetch"), ("files", "move_file")]),
        turn("detour", "it needs files.move_file", &[("files", "list_directory"), ("files", "move_file")]),
        turn("disagree", "it needs files.move_file", &[("files", "read_file")]),
        turn("unclaimed", "tidy up", &[("files", "move_file")]),
        turn("missed", "it needs files.move_file", &[]),
        turn("follow_up", "yes, do it", &[("files", "move_file")]),
        turn("bypassed", "it needs files.move_file", &[("shell", "run")]),
        turn("agree_none", "what is the capital of France?", &[]),
        turn("unsure", "unsure", &[("files", "move_file")]),
    ]);
    assert_eq!(laptop.post_turns(&turns), (200, json!({"stored": 9, "duplicates": 0})));
    assert_eq!(laptop.post_turns(&turns), (200, json!({"stored": 0, "duplicates": 9})));
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), laptop.turn_fields(&["id"]));

    let metrics = laptop.metrics();
    metrics.passes_promtool();
    let report = laptop.report();
    let rates = &report["servers"][0]["series"][0]["rates"];
    for (metric, side, rate, ratio) in [
        ("disagreement_ratio", "", "disagreement", 0.25),
        ("detour_ratio", "", "detour", 0.25),
        ("route_to_none_ratio", "side=shadow", "shadow_to_none", 0.25),
        ("route_to_none_ratio", "side=host", "host_to_none", 0.2),
        ("bypass_ratio", "", "bypass", 0.2),
        ("unsure_ratio", "", "unsure", 0.2),
    ] {
        assert_eq!(metrics.sum(metric, &format!("server=files source=api {side}")), Some(ratio), "{metric}");
        assert_eq!(
            (rates[rate]["ratio"].as_f64(), rates[rate]["of"].as_f64()),
            (Some(ratio), Some(1.0 / ratio)),
            "{rate}"
        );
    }
    assert_eq!(metrics.sum("scored_turns", ""), Some(4.0));
    assert_eq!(
        ["called", "elsewhere", "none"].map(|route| metrics.sum("turns_total", &format!("route={route}"))),
        [6.0, 1.0, 2.0].map(Some)
    );
    assert_eq!(metrics.sum("confusions_total", "host_tool=read_file shadow_tool=move_file"), Some(1.0));
}

#[test]
fn a_turn_seen_on_the_wire_too_counts_once_whichever_comes_first() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut session = laptop.connect("--capture");
    laptop.post_turns(turn("early", "list the folder", &[]));
    session.tell(json!({"id": "early", "text": "list the folder"}), "list_directory");
    session.tell(json!({"id": "by-id", "text": "rename it"}), "move_file");
    session.quote("Search by glob.", "search_files").call("read_file").quote("another user's request", "read_file");
    laptop.post_turns(json!([
        turn("by-id", "rename it", &[("files", "move_file")]),
        turn("by-words", "search by glob", &[("files", "search_files")]),
        turn("by-tool", "read the contents", &[("files", "read_file")]),
    ]));
    session.close();
    laptop.run("serve --once");
    let mut turns = laptop.turn_fields(&["source", "text", "calls", "verdict"]);
    turns.sort();
    assert_eq!(
        turns,
        [
            "api | list the folder | [list_directory] | agree",
            "api | read the contents | [read_file] | agree",
            "api | rename it | [move_file] | agree",
            "api | search by glob | [search_files] | agree",
            "argument | another user's request | [read_file] | unsure",
        ]
    );
    assert_eq!(laptop.metrics().sum("turns_total", ""), Some(5.0));
}

#[test]
fn sampling_is_repeatable_and_rates_are_weighted_by_it() {
    let sampled = || {
        let (_monitor, laptop) = monitored(Laptop::new().with("ROUTEWATCH_SHADOW_SILENT_SAMPLE_RATE", "0.25"));
        let calls = |n: usize| if n < 100 { [("files", "move_file")].as_slice() } else { &[] };
        laptop.post_turns(json!((0..200).map(|n| turn(&n.to_string(), "rename it", calls(n))).collect::<Vec<_>>()));
        laptop.run("serve --once");
        (laptop.turn_fields(&["verdict", "skipped"]), laptop.metrics().sum("route_to_none_ratio", "side=host").unwrap())
    };
    let (turns, ratio) = sampled();
    let count = |fields: &str| turns.iter().filter(|turn| *turn == fields).count() as f64;
    let missed = count("missed | null");
    assert!((15.0..=35.0).contains(&missed), "{missed}");
    assert_eq!((count("agree | null"), count("null | not_sampled")), (100.0, 100.0 - missed));
    assert_eq!(ratio, 4.0 * missed / (100.0 + 4.0 * missed));
    assert_eq!(sampled().0, turns);
}

#[test]
fn one_id_in_many_sessions_is_many_turns_each_sampled_by_itself() {
    let (_monitor, laptop) = monitored(Laptop::new().with("ROUTEWATCH_SHADOW_SILENT_SAMPLE_RATE", "0.5"));
    let turns: Value =
        (0..1100).map(|session| json!({"id": "1", "session": session, "text": "hi", "servers": ["files"]})).collect();
    assert_eq!([&turns, &turns].map(|turns| laptop.post_turns(turns).1["stored"].clone()), [1100, 0]);
    laptop.run("serve --once");
    assert!((500.0..600.0).contains(&laptop.metrics().sum("replays_total", "").unwrap()));
}

#[test]
fn turns_wait_for_their_servers_first_catalogue() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    laptop.post_turns(json!([turn("1", "rename it", &[]), turn("2", " ", &[])]));
    assert_eq!(laptop.turn_fields(&["skipped"]), ["no_catalog", "no_text"]);
    assert_eq!(laptop.metrics().sum("route_to_none_ratio", ""), None);
    laptop.connect("").close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["missed", "null"]);
    assert_eq!(laptop.metrics().sum("turns_total", ""), Some(2.0));
}

#[test]
fn a_bad_body_is_refused_whole_with_its_cause() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let good = turn("1", "private words", &[]);
    for (body, cause) in [
        ("private words".to_owned(), "not JSON"),
        (json!([good, {"id": "2", "servers": ["files"]}]).to_string(), "turn 2: `text` must be"),
        (json!({"text": "private words", "servers": ["files"]}).to_string(), "`id` must be"),
        (json!({"id": "1", "text": "", "servers": "files"}).to_string(), "`servers` must be an array"),
        (json!({"id": "1", "text": ""}).to_string(), "`servers` must name"),
        (json!({"id": "1", "text": "", "servers": ["files"], "tool_calls": []}).to_string(), "did you mean `calls`?"),
        (
            json!({"id": "1", "text": "", "servers": ["files"], "calls": [{"server_name": "files", "tool": "a"}]})
                .to_string(),
            "did you mean `server`?",
        ),
    ] {
        let (status, reply) = laptop.post_turns(body);
        let error = reply["error"].as_str().unwrap();
        assert!(status == 400 && error.contains(cause) && !error.contains("private"), "{status} {error}");
    }
    assert_eq!(laptop.post_turns(" ".repeat((8 << 20) + 1)).0, 413);
    assert!(laptop.turns().is_empty());
    assert_eq!(laptop.post_turns(format!("\u{feff}{good:#}\r\n")).0, 200);
}

#[test]
fn a_web_page_cannot_post_or_scrape() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let posted =
        laptop.request("POST", "/v1/turns").header("origin", "https://site.test").body(turn("1", "a", &[]).to_string());
    let scraped = laptop.request("GET", "/metrics").header("host", "site.test");
    for reply in [posted, scraped].map(|request| request.send().unwrap()) {
        assert_eq!(reply.status(), 403);
        assert!(reply.text().unwrap().contains("allowed_hosts"));
    }
    assert!(laptop.turns().is_empty());
}

#[test]
#[ignore = "needs Prometheus; scripts/test runs it"]
fn odd_names_and_words_stay_text_in_labels_and_terminals() {
    let laptop = Laptop::new();
    let odd = "a\"b\\\n\x1b[2J'; --";
    let mut session = Session::start(&laptop, &format!("wrap --capture --name {} --", shlex::try_quote(odd).unwrap()));
    session.list(json!([{"name": odd, "description": odd}, {"name": "move_file", "description": "rename"}]));
    session.quote("rename \x1b[2J", odd);
    session.close();
    laptop.run("serve --once");
    let metrics = laptop.scrape_once();
    metrics.passes_promtool();
    assert!(!metrics.0.contains("rename"));
    assert_eq!(laptop.turns()[0]["server"], odd);
    for command in ["turns", "report", "harvest", "harvest -o -"] {
        assert!(!laptop.run(command).contains('\x1b'), "{command}");
    }
}

#[test]
fn a_tool_is_known_under_each_prefix_that_agents_give_it_even_before_its_catalogue() {
    let own = ["files_read_file", "mcp__files__read_file", "Files.readFile", "read_file_files", "mcp_files-read_file"];
    let short = [
        "fs_read_file",
        "disk/read_file",
        "read-file",
        "mcp__files__read_file_a1b2c3d4e5f6",
        "mcp_secure-filesy_read_file",
    ];
    let mut calls: Vec<Value> = own.iter().map(|tool| json!({"tool": tool})).collect();
    calls.extend(own.iter().chain(&short).map(|tool| json!({"server": "files", "tool": tool})));
    calls.push(json!({"server": "Files-MCP", "tool": "read_file"}));
    calls.extend([json!({"tool": "fs_read_file"}), json!({"server": "fs", "tool": "read_file"})]);
    calls.push(json!({"tool": "mcp__claude_ai_Files__read_file"}));
    let known = calls.len();
    calls.extend([json!({"tool": "read_file"}), json!({"tool": "web_read_file"})]);
    calls.push(json!({"server": "files", "tool": "batch_read_file"}));
    let mut expected = vec!["called | [read_file] | null"; known];
    expected.extend([
        "elsewhere | [] | no_catalog",
        "elsewhere | [] | no_catalog",
        "called | [batch_read_file] | no_catalog",
    ]);
    for is_listed_first in [true, false] {
        let laptop = Laptop::new();
        if is_listed_first {
            laptop.connect("").close();
        }
        let _monitor = laptop.serve();
        for (id, call) in calls.iter().enumerate() {
            laptop.post_turns(json!({"id": id, "text": "read a.txt", "servers": ["files"], "calls": [call]}));
        }
        laptop.connect("").close();
        assert_eq!(laptop.turn_fields(&["route", "calls", "skipped"]), expected);
        laptop.run("doctor");
    }
}

#[test]
fn a_listed_name_bypasses_its_server_only_where_it_is_known_to_be_another_tool() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut backup = Session::start(&laptop, "wrap --name backup --");
    backup.list(files_tools());
    backup.close();
    laptop.run("serve --once");
    let bare = json!([{"tool": "read_file"}]);
    for (id, mut turn) in [
        json!({"calls": bare, "builtin": ["read_file"]}),
        json!({"calls": [{"server": "backup", "tool": "read_file"}]}),
        json!({"calls": [{"server": "disk", "tool": "read_file"}]}),
    ]
    .into_iter()
    .enumerate()
    {
        (turn["id"], turn["text"], turn["servers"]) = (json!(id), json!("read a.txt"), json!(["files"]));
        laptop.post_turns(turn);
    }
    assert_eq!(laptop.turn_fields(&["skipped"]), ["null", "null", "no_catalog"]);
}

#[test]
fn misses_do_not_count_while_calls_do_not_and_doctor_says_why() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let post = |round: &str, tool: &str| {
        for number in 0..4 {
            laptop.post_turns(turn(&format!("{round} miss {number}"), "rename notes.txt to todo.txt", &[]));
            laptop.post_turns(turn(&format!("{round} {number}"), "rename notes.txt to todo.txt", &[("files", tool)]));
        }
        laptop.run("serve --once");
        laptop.metrics().sum("route_to_none_ratio", "side=host")
    };
    laptop.post_turns(json!(["a", "b", "c"].map(|id| turn(id, "rename notes.txt to todo.txt", &[]))));
    assert_eq!(post("first", "storage_move_file"), None);
    let (checkup, _) = laptop.exit_with("doctor", 1);
    assert!(checkup.contains("files: 4 turns called a tool that its catalogue lacks, such as `storage_move_file`"));
    assert_eq!(post("mended", "move_file"), Some(3.0 / 7.0));
    laptop.run("doctor");
}

#[test]
fn a_recorded_servers_name_is_no_short_form_of_anothers() {
    let laptop = Laptop::new();
    laptop.connect("").close();
    laptop.connect_from("test", "--name fs").close();
    let _monitor = laptop.serve();
    for (id, call) in [json!({"server": "fs", "tool": "read_file"}), json!({"tool": "fs_read_file"})].iter().enumerate()
    {
        laptop.post_turns(json!({"id": id, "text": "read a.txt", "servers": ["files"], "calls": [call]}));
    }
    assert_eq!(laptop.turn_fields(&["route"]), ["elsewhere"; 2]);
}
