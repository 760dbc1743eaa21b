//! What the report says to fix, and what it says has changed.

use serde_json::{Value, json};

use crate::harness::router::turn;
use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;

const MISSING: [&str; 4] =
    ["encrypt the {} with a password", "please encrypt my {}", "encrypt {} for Sam", "can you encrypt the old {}"];

/// Each as its kind and its first tool.
fn ranked(report: &Value) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.map(|finding| format!("{} {}", finding["kind"], finding["tools"][0]).replace('"', "")).collect()
}

fn shadows() -> [Laptop; 2] {
    [Laptop::new(), Laptop::new().with_encoder()]
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_planted_grabber_leads_the_findings() {
    for (_monitor, laptop) in shadows().map(monitored) {
        let report = Traffic::seeded(1).ordinary(200, 30, Some("search_files")).send(&laptop);
        assert_eq!(ranked(&report), ["grabs search_files"]);
        assert_eq!(report["findings"][0]["descriptions"]["read_file"], "Read the contents of a text file.");
    }
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn clean_traffic_has_no_finding_and_too_little_says_so() {
    for (seed, (_monitor, laptop)) in (1..).zip(shadows().map(monitored)) {
        let mut traffic = Traffic::seeded(seed);
        assert_eq!(traffic.ordinary(10, 0, None).send(&laptop)["findings"], json!([]));
        assert!(laptop.run("report").contains("Too little data to rank anything"));
    }
    for (seed, (_monitor, laptop)) in (1..).zip(shadows().map(monitored)) {
        let mut traffic = Traffic::seeded(seed);
        traffic.ordinary(300, 2, None).repeat(100, &["write a poem on my {}", "is {} a noun"], &[&[]]);
        assert_eq!(traffic.send(&laptop)["findings"], json!([]));
        assert!(laptop.run("report").contains("Nothing stands out from chance in "));
        let is_embedded = laptop.report()["servers"][0]["series"][0]["shadow"] == "embedded";
        assert_eq!(
            ["A language model reads", "false alarms"].map(|words| laptop.run("report").contains(words)),
            [true, !is_embedded]
        );
    }
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_local_shadow_takes_no_paraphrase_for_a_missing_feature() {
    for (_monitor, laptop) in shadows().map(monitored) {
        let report =
            Traffic::seeded(7).ordinary(60, 0, None).repeat(24, &MISSING, &[&["list_directory"]]).send(&laptop);
        assert!(ranked(&report).is_empty() && report["servers"][0]["series"][0]["rates"]["disagreement"]["count"] == 0);
    }
}

#[test]
fn missed_turns_are_found_though_few_of_them_are_sampled() {
    let (_monitor, laptop) = monitored(Laptop::new().with("ROUTEWATCH_SHADOW_SILENT_SAMPLE_RATE", "0.05"));
    let mut traffic = Traffic::seeded(11);
    traffic.repeat(300, &["rename the {}"], &[&["move_file"]]).repeat(200, &["rename the {}"], &[&[]]);
    assert_eq!(ranked(&traffic.send(&laptop))[0], "missed move_file");
}

#[test]
fn a_needed_first_step_is_set_apart() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut traffic = Traffic::seeded(8);
    traffic.repeat(15, &["rename the {}"], &[&["search_files", "move_file"]]);
    let report = traffic.repeat(15, &["read the text of {}"], &[&["search_files", "read_file"]]).send(&laptop);
    assert_eq!((ranked(&report), &report["set_apart"][0]["kind"]), (Vec::new(), &json!("first_step")));
}

#[test]
fn a_renamed_tool_retires_its_findings_and_is_not_yet_missed() {
    let (_monitor, laptop) = monitored(Laptop::new());
    assert_eq!(
        ranked(&Traffic::seeded(9).ordinary(150, 50, Some("search_files")).send(&laptop)),
        ["grabs search_files"]
    );
    let (mut session, mut tools) = (Session::start(&laptop, "wrap --name files --"), files_tools());
    tools[3]["name"] = "find_files".into();
    session.list(tools);
    session.close();
    assert_eq!(laptop.report()["findings"], json!([]));
}

#[test]
fn a_label_takes_the_shadows_place_in_the_findings() {
    let (_monitor, laptop) = monitored(Laptop::new());
    assert_eq!(
        ranked(&Traffic::seeded(10).repeat(20, &["rename the {}"], &[&["read_file"]]).send(&laptop)),
        ["confused read_file"]
    );
    for (tool, other) in [("search_files", "search_files"), ("read_file", "move_file")] {
        for turn in 1..=20 {
            let label = json!({"turn": turn, "server": "files", "tool": tool}).to_string();
            laptop.request("POST", "/v1/labels").header("content-type", "application/json").body(label).send().unwrap();
        }
        let finding = laptop.report()["findings"][0].take();
        assert_eq!(json!([finding["tools"], finding["right_tool"]]), json!([["read_file", other], tool]));
    }
}

#[test]
fn pairs_silence_and_rivals_are_told_apart() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut traffic = Traffic::seeded(2);
    traffic.ordinary(60, 0, None).repeat(14, &["rename the {}"], &[&["read_file"]]);
    traffic.repeat(12, &["list entries in folder {}"], &[&[]]).repeat(10, &["search glob pattern {}"], &[&["!grep"]]);
    assert_eq!(
        ranked(&traffic.send(&laptop)),
        ["confused read_file", "missed list_directory", "bypassed search_files"]
    );
}

#[test]
fn without_any_verdict_a_tool_that_fails_first_and_an_unused_one_are_found_and_a_step_is_not() {
    let (_monitor, laptop) = monitored(Laptop::new().with("ROUTEWATCH_SHADOW_SAMPLE_RATE", "0"));
    let mut traffic = Traffic::seeded(3);
    traffic.repeat(15, &["tidy away my {}"], &[&["read_file", "move_file"]]);
    traffic.turns.iter_mut().for_each(|turn| turn["calls"][0]["outcome"] = "error".into());
    traffic.repeat(40, &["shift the {} file"], &[&["list_directory", "move_file"]]);
    assert_eq!(ranked(&traffic.send(&laptop)), ["abandoned read_file", "never_chosen search_files"]);
}

#[test]
fn failing_calls_and_cut_descriptions_are_named() {
    let laptop = Laptop::new();
    let mut session = Session::start(&laptop, "wrap --name files --capture --");
    session.ask("initialize", json!({"clientInfo": {"name": "claude-code"}}));
    session.answer(json!({}));
    let mut tools = files_tools();
    tools[2]["description"] = "List the entries in a folder. ".repeat(140).into();
    session.list(tools);
    for number in 0..12 {
        session.tell(
            json!({"id": number, "session": number.to_string(), "text": format!("rename draft {number}")}),
            "read_file",
        );
        session.ask(
            "tools/call",
            json!({"name": "list_directory", "arguments": {"routewatch_request": format!("list folder {number}")}}),
        );
        session.answer(json!({"isError": number < 5}));
    }
    session.close();
    laptop.run("serve --once");
    let report = laptop.report();
    assert_eq!(ranked(&report), ["confused read_file", "cut list_directory", "failing list_directory"]);
    assert_eq!(report["findings"][2]["title"], "5 of 12 calls to list_directory fail");
    assert!(report["findings"][2]["phrasings"][0].as_str().unwrap().starts_with("list folder"));
}

#[test]
fn a_rewording_is_shown_beside_the_rates_and_retires_its_finding() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let reword = |description: &str| {
        let (mut session, mut tools) = (Session::start(&laptop, "wrap --name files --"), files_tools());
        tools[3]["description"] = description.into();
        session.list(tools);
        session.close();
    };
    let mut traffic = Traffic::seeded(4);
    assert_eq!(ranked(&traffic.ordinary(100, 50, Some("search_files")).send(&laptop))[0], "grabs search_files");
    reword("Search for files by a glob pattern, and *nothing* <else>.");
    assert!(laptop.run("report --all").contains("has had no turn since"));
    let report = traffic.ordinary(100, 0, None).send(&laptop);
    assert_eq!(
        (ranked(&report), &report["changes"][0]["conclusion"]),
        (Vec::new(), &json!("After the change, disagreement is lower."))
    );
    let markdown = laptop.run("report --all --format markdown");
    assert!(markdown.contains(r"glob <del>pattern.</del> <ins>pattern, and \*nothing\* \<else\>.</ins>"), "{markdown}");

    reword("Search for files by a glob pattern, only.");
    assert_eq!(traffic.ordinary(100, 0, None).send(&laptop)["changes"][0]["conclusion"], "No clear change.");
}

#[test]
fn a_user_is_told_only_of_the_hosts_in_use() {
    let (laptop, mut tools) = (Laptop::new(), files_tools());
    tools[0]["inputSchema"]["description"] = "long ".repeat(1100).into();
    let report_after = |host: &str, turns: usize| {
        let mut session = Session::start(&laptop, "wrap --name files --");
        session.ask("initialize", json!({"clientInfo": {"name": host}}));
        session.answer(json!({}));
        session.list(tools.clone());
        for id in 0..turns {
            session
                .tell(json!({"id": id, "session": format!("{host} {turns} {id}"), "text": "rename it"}), "move_file");
        }
        session.close();
        laptop.run("serve --once");
        laptop.run("report --all")
    };
    let early = report_after("cursor", 2);
    assert!(early.contains("Cursor may load tools on demand") && !early.contains("Codex"), "{early}");
    assert!(!report_after("cursor", 25).contains("Codex"));
    let both = report_after("codex-mcp-client", 12);
    assert!(
        both.contains("Codex drops the parameters") && both.contains("No clear difference between the hosts."),
        "{both}"
    );
}

#[test]
fn two_hosts_are_compared() {
    let laptop = Laptop::new();
    for (host, tool) in [("claude-ai", "move_file"), ("cursor", "read_file")] {
        let mut session = Session::start(&laptop, "wrap --name files --");
        session.ask("initialize", json!({"clientInfo": {"name": host}}));
        session.answer(json!({}));
        session.list(files_tools());
        (0..15).for_each(|id| {
            _ = session.tell(json!({"id": id, "session": format!("{host} {id}"), "text": "rename it"}), tool)
        });
        session.close();
    }
    laptop.run("serve --once");
    assert_eq!(laptop.report()["changes"][0]["conclusion"], "In Cursor, disagreement is higher.");
}

#[test]
fn a_tool_that_only_some_plans_have_is_not_taken_for_removed() {
    let laptop = Laptop::new();
    for round in 0..12 {
        let mut large = laptop.connect("--capture");
        large.quote(&format!("search by glob for part {round}"), "read_file").quote("rename it", "move_file");
        large.close();
        let mut small = Session::start(&laptop, "wrap --name files --capture --");
        small.list(json!([files_tools()[0]]));
        small.quote("rename it", "move_file");
        small.close();
    }
    laptop.run("serve --once");
    let (report, shown) = (laptop.report(), laptop.run("report --all"));
    assert_eq!(json!([report["findings"][0]["turns"], report["servers"][0]["tools"]]), json!([12, 4]));
    assert!(shown.contains("search_files (only in the first)") && !shown.contains("removed"), "{shown}");
    crate::review::review(&laptop, " s");
    assert!(laptop.run("harvest -o -").contains("expect: search_files"));
}

/// Posts a turn for each need, with the calls beside it, each in a conversation of its own. Returns the report.
pub fn judged(laptop: &Laptop, batch: &str, turns: &[(usize, &str, &str)]) -> Value {
    let turns = turns.iter().flat_map(|&(count, needs, calls)| std::iter::repeat_n((needs, calls), count));
    let told = |(number, (needs, calls))| {
        let session = format!("{batch} {number}");
        turn(&session, &format!("job {session} needs files.{needs}"), calls)
    };
    assert_eq!(laptop.post_turns(turns.enumerate().map(told).collect::<Value>()).0, 200);
    laptop.run("serve --once");
    laptop.report()
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_server_that_is_bypassed_for_many_tools_has_one_finding_whose_id_lasts() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    let served = (10, "search_files", "files.search_files");
    let turns = [(2, "move_file", "Bash"), (2, "read_file", "Bash"), (2, "list_directory", "Bash"), served];
    let report = judged(&laptop, "first", &turns);
    let finding = &report["findings"][0];
    assert_eq!(ranked(&report), ["bypassed list_directory"]);
    assert_eq!(
        json!([finding["title"], finding["turns"], finding["tools"], finding["right_tool"], finding["whole_server"]]),
        json!([
            "The host used Bash for requests that fit files",
            6,
            ["list_directory", "move_file", "read_file"],
            null,
            true
        ])
    );
    let later = judged(&laptop, "second", &[(1, "search_files", "Grep")])["findings"][0].take();
    assert_eq!(json!([later["id"], later["turns"], later["tools"][3]]), json!([finding["id"], 7, "search_files"]));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn labels_that_side_with_the_host_weaken_a_finding_and_then_blame_the_description() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    let report = judged(&laptop, "a", &[(9, "move_file", ""), (7, "read_file", "Bash")]);
    assert_eq!(ranked(&report), ["missed move_file", "bypassed read_file"]);
    let label_none = |turns: std::ops::RangeInclusive<u32>| {
        for turn in turns {
            let label = json!({"turn": turn, "server": "files", "tool": null}).to_string();
            laptop.request("POST", "/v1/labels").header("content-type", "application/json").body(label).send().unwrap();
        }
        laptop.report()
    };
    let report = label_none(1..=4);
    let missed = &report["findings"][1];
    assert_eq!(ranked(&report), ["bypassed read_file", "missed move_file"]);
    assert_eq!(json!([missed["turns"], missed["confirmed"]]), json!([5, 0]));
    assert!((0..4).all(|number| !missed["phrasings"].to_string().contains(&format!("job a {number} "))), "{missed}");

    let report = label_none(5..=9);
    let misled = &report["findings"][1];
    assert_eq!(ranked(&report), ["bypassed read_file", "grabs move_file"]);
    assert_eq!(json!([misled["turns"], misled["confirmed"], misled["host_was_right"]]), json!([9, 0, true]));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn findings_name_operations_and_follow_the_description_of_their_argument() {
    let laptop = Laptop::new().with_router();
    let list = |about_method: &str| {
        let method = json!({"enum": ["get", "get_comments", "get_labels"], "description": about_method});
        let schema = json!({"type": "object", "properties": {"method": method}});
        let mut session = Session::start(&laptop, "wrap --name files --");
        session.list(json!([{"name": "issue_read", "description": "Read an issue.", "inputSchema": schema}]));
        session.close();
    };
    list("What to read.");
    let _monitor = laptop.serve();
    let turns = [
        (6, "issue_read(get_comments)", "files.issue_read(get)"),
        (3, "issue_read(get_labels)", "Bash"),
        (2, "issue_read(get)", "Bash"),
        (50, "issue_read(get)", "files.issue_read(get)"),
    ];
    let parts = |finding: &Value| {
        ["kind", "tools", "operations", "right_tool", "right_operation", "turns"].map(|key| finding[key].clone())
    };
    let report = judged(&laptop, "a", &[turns[0], turns[1], turns[2]]);
    let (confused, bypassed) = (&report["findings"][0], &report["findings"][1]);
    assert_eq!(confused["title"], "issue_read(get) is confused with issue_read(get_comments)");
    assert!(confused["advice"].to_string().contains("the description of issue_read's `method` argument"));
    assert_eq!(confused["descriptions"], json!({"issue_read": "Read an issue."}));
    assert_eq!(
        json!([parts(confused), parts(bypassed)]),
        json!([
            ["confused", ["issue_read", "issue_read"], ["get", "get_comments"], "issue_read", "get_comments", 6],
            ["bypassed", ["issue_read"], [null], "issue_read", null, 5]
        ])
    );
    assert_eq!(ranked(&judged(&laptop, "b", &turns[3..])), ["confused issue_read"]);
    list("get reads the body, and get_comments the discussion.");
    laptop.run("serve --once");
    let report = laptop.report();
    assert_eq!(json!([report["findings"], report["servers"][0]["outdated_turns"]]), json!([[], 61]));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_correction_that_a_model_only_inferred_names_the_right_tool_and_confirms_nothing() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    let conversation = |number: u32| {
        let session = number.to_string();
        [
            turn(&session, &format!("job {number} needs files.read_file"), "files.read_file"),
            turn(&session, "hm, it looks wrong and needs files.move_file", "files.move_file"),
        ]
    };
    laptop.post_turns((0..4).flat_map(conversation).collect::<Value>());
    laptop.run("serve --once");
    let finding = laptop.report()["findings"][0].take();
    assert_eq!(json!([finding["right_tool"], finding["turns"], finding["confirmed"]]), json!(["move_file", 4, 0]));
}

/// Labels the turns in order, and gives each finding's title, its turns, and whether the host was right.
fn after_labels(laptop: &Laptop, tools: &[Option<&str>]) -> Value {
    for (turn, tool) in (1..).zip(tools) {
        let label = json!({"turn": turn, "server": "files", "tool": tool}).to_string();
        laptop.request("POST", "/v1/labels").header("content-type", "application/json").body(label).send().unwrap();
    }
    let brief = |finding: &Value| json!([finding["title"], finding["turns"], finding["host_was_right"]]);
    laptop.report()["findings"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn confirmed_misses_stay_a_finding_among_more_labels_that_side_with_the_host() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    judged(&laptop, "a", &[(9, "move_file", "")]);
    let labels = [&[Some("move_file"); 3][..], &[None; 6]].concat();
    let title = "The host did not call move_file for requests that need it";
    assert_eq!(after_labels(&laptop, &labels), json!([[title, 3, false]]));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_whole_servers_finding_blames_the_descriptions_once_labels_side_with_the_host() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    judged(&laptop, "a", &["move_file", "read_file", "list_directory"].map(|tool| (2, tool, "")));
    let title = "The descriptions of files claim requests that do not belong to their tools";
    assert_eq!(after_labels(&laptop, &[None; 6]), json!([[title, 6, true]]));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_whole_servers_title_says_what_the_host_did() {
    let left_out = [
        (2, "move_file files.search_files", "files.search_files"),
        (2, "read_file files.search_files", "files.search_files"),
        (2, "list_directory files.search_files", "files.search_files"),
    ];
    let mixed = [(2, "move_file", "Bash"), (2, "read_file", "Bash"), (2, "list_directory", "")];
    for (turns, title) in [
        (left_out, "The host called files, but left out a step"),
        (mixed, "The host used Bash, or called nothing, for requests that fit files"),
        ([mixed[0], mixed[1], left_out[2]], "The host used Bash, or left the call out, for requests that fit files"),
    ] {
        let (_monitor, laptop) = monitored(Laptop::new().with_router());
        assert_eq!(judged(&laptop, "a", &turns)["findings"][0]["title"], title);
    }
}
