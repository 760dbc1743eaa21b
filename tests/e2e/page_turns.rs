//! The list of turns and its review: on the monitor's page and in the file, in Chromium, and in the terminal.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::findings::judged;
use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;
use crate::harvest::field;
use crate::page::{address, saved, sound, visit};
use crate::review::review;

/// What the narrowest phone shows at each `look` among the steps, and at the end.
fn looks(laptop: &Laptop, url: &str, steps: &[&str]) -> Vec<Value> {
    let seen = visit(laptop, &format!("{url}#turns"), &[&["width=320"], steps, &["look"]].concat());
    sound(&seen);
    seen["looks"].as_array().unwrap().clone()
}

fn live(laptop: &Laptop, steps: &[&str]) -> Vec<Value> {
    looks(laptop, &address(laptop), steps)
}

fn in_the_file(laptop: &Laptop, steps: &[&str]) -> Vec<Value> {
    looks(laptop, &saved(laptop, ""), steps)
}

fn said(look: &Value) -> Vec<&str> {
    look["said"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}

fn shows(look: &Value, part: &str) -> bool {
    look["text"].as_str().unwrap().contains(part)
}

fn review_with(laptop: &Laptop, flags: &str, keys: &str) -> String {
    succeed(&mut laptop.command(&format!("review {flags}")), keys.as_bytes())
}

fn list(laptop: &Laptop, server: &str, tools: Value) {
    let mut session = Session::start(laptop, &format!("wrap --name {server} --"));
    session.list(tools);
    session.close();
}

/// One finding, of twelve like phrasings and then two others.
fn disputed() -> (Running, Laptop) {
    let (monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(9);
    for number in 0..12 {
        traffic.say(&format!("rename draft{number}.txt"), &["read_file"]);
    }
    traffic.say("rename the okapi", &["read_file"]).say("rename the zebra", &["read_file"]);
    traffic.ordinary(20, 0, None).send(&laptop);
    (monitor, laptop)
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn next_neither_skips_nor_repeats_a_turn_whatever_was_just_labelled() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(1);
    for first in 'a'..='l' {
        for second in 'a'..='j' {
            traffic.say(&format!("rename the z{first}o{second}u"), &["read_file"]);
        }
    }
    traffic.send(&laptop);
    let each_once = |steps: &[&str], count: usize| {
        let pages = live(&laptop, steps);
        let all: Vec<&str> = pages.iter().flat_map(said).collect();
        assert_eq!((all.len(), BTreeSet::from_iter(&all).len()), (count, count), "{steps:?}");
    };
    // A label that sides with the host takes its turn out of the finding.
    each_once(&["link=Open its 120 turns", "keys=hhhh", "look", "link=Next", "look", "link=Next"], 120);
    let many = format!("keys={}", "s".repeat(45));
    each_once(&["show=review", "keys=s s", "look", "link=Next", &many, "look", "link=Next"], 117);
    review(&laptop, "  sssss");
    each_once(&["show=labelled", "press=shadow: move_file", "look", "link=Next"], 55);
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_miss_of_which_the_shadow_was_unsure_can_be_labelled() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(2);
    traffic.say("that file is in my way", &[]).say("my folder is a mess", &["!Bash"]);
    traffic.say("list the entries in the attic folder", &["list_directory"]).send(&laptop);
    let unsure = ["my folder is a mess", "that file is in my way"];
    assert_eq!(said(&in_the_file(&laptop, &["show=unsure"])[0]), unsure);
    let seen = live(&laptop, &["show=unsure", "other=search_files", "reload"]).remove(0);
    assert_eq!((said(&seen), &seen["pressed"]), (unsure.into(), &json!(["search_files"])));

    let shown = review_with(&laptop, "--unsure --server files", "tmove_file\n");
    assert!(shown.contains("Turn 1 of 1: unsure") && shown.contains("Labelled 1 turn: move_file"), "{shown}");
    let harvest = laptop.run("harvest --output -");
    assert!(unsure.iter().all(|text| harvest.contains(text)), "{harvest}");
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn browsing_the_other_tools_by_keyboard_changes_no_label_until_enter() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    Traffic::seeded(3).say("rename the okapi", &["read_file"]).send(&laptop);
    let mut steps = vec!["keys=js"];
    for browsing in [
        &["keys=jt", "key=ArrowDown", "key=ArrowDown", "key=Tab"][..],
        &["keys=jt", "key=End", "key=Escape"],
        &["keys=jt", "keys=s", "key=Shift+Tab"],
        &["keys=jt", "key=Space", "key=ArrowDown", "key=Escape"],
        &["tools", "key=ArrowDown", "key=Escape"],
    ] {
        steps.extend([&["reload"], browsing, &["look", "reload", "look"]].concat());
    }
    let pressed = |steps: &[&str]| Vec::from_iter(live(&laptop, steps).iter().map(|look| look["pressed"].clone()));
    assert_eq!(pressed(&steps), vec![json!(["shadow: move_file"]); 11]);
    let closed = ["keys=jt", "keys=se", "key=Enter", "reload", "look"];
    let open = ["keys=jt", "key=Space", "key=ArrowUp", "key=Enter", "reload"];
    assert_eq!(pressed(&[closed, open].concat()), [json!(["search_files"]), json!(["list_directory"])]);
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn labelled_turns_are_listed_as_they_were_labelled_and_a_group_is_taken_back_as_one() {
    let (_monitor, laptop) = disputed();
    review(&laptop, " sh");
    assert_eq!(said(&in_the_file(&laptop, &["show=labelled"])[0]).len(), 13);
    let seen = live(&laptop, &["show=labelled", "look", "press=host: read_file", "keys=jn", "look", "keys=uu"]);
    assert!(said(&seen[0]).len() == 2 && shows(&seen[0], "and 11 like it"), "{}", seen[0]);
    assert_eq!(field(&json!(seen), "count"), ["13 labels", "12 labels", "13 labels"]);
    assert_eq!(seen[2]["pressed"], json!(["host: read_file", "shadow: move_file"]));

    let shown = review_with(&laptop, "--labelled", "ru r");
    assert!(shown.contains("Your label:       read_file") && shown.contains("the label of 12 turns."), "{shown}");
    review(&laptop, " s");
    let seen = live(&laptop, &["show=labelled", "look", "press=shadow: move_file", "look", "reload"]);
    assert_eq!(field(&json!(seen), "count"), ["13 labels", "1 label", "1 label"]);
    assert_eq!(said(&seen[2]), ["rename the okapi"]);
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn the_terminals_keys_work_and_the_counts_follow_without_a_reload() {
    let (_monitor, laptop) = disputed();
    let steps = ["link=Review them", "look", "keys=s", "look", "keys= N", "look", "keys=hs", "look", "keys=uu"];
    let seen = live(&laptop, &steps);
    assert_eq!(field(&json!(seen), "count"), [3, 2, 1, 1, 3].map(|count| format!("{count} to review")));
    assert!(shows(&seen[1], "12 confirmed") && !shows(&seen[4], "12 confirmed"), "{}", seen[1]);
    // The keys that come after the last turn change nothing.
    assert_eq!(seen[3]["pressed"], json!(["shadow: move_file", "none"]));
    assert!(shows(&seen[3], "That was the last") && seen[4]["pressed"] == json!([]), "{}", seen[3]);

    let seen = visit(&laptop, &address(&laptop), &["keys=dd", "look", "keys=u", "look", "search=shush", "keys=q"]);
    assert!(
        shows(&seen["looks"][0], "1 dismissed finding") && !shows(&seen["looks"][1], "dismissed finding"),
        "{seen}"
    );
    assert_eq!(laptop.report()["servers"][0]["reviewed_disputes"], 0);
    live(&laptop, &["press=Dismiss", "unfold", "keys=bb"]);
    assert_eq!(laptop.report()["dismissed"], json!([]));
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_dismissed_list_of_tools_stays_dismissed_as_it_shrinks_and_returns_for_a_reworded_one() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(4);
    let kinds = |report: Value| ["findings", "dismissed"].map(|list| field(&report[list], "kind").join(" "));
    let (open, dismissed) = (["never_chosen", ""], ["", "never_chosen"]);
    assert_eq!(kinds(traffic.repeat(60, &["read the contents of {}.txt"], &[&["read_file"]]).send(&laptop)), open);
    live(&laptop, &["press=Dismiss"]);
    assert_eq!(kinds(traffic.say("rename it", &["move_file"]).send(&laptop)), dismissed);
    assert!(shows(&live(&laptop, &[])[0], "1 dismissed finding"));

    review_with(&laptop, "--dismissed", "b");
    assert_eq!(kinds(laptop.report()), open);
    review(&laptop, "d");
    assert_eq!(kinds(traffic.say("search for x files", &["search_files"]).send(&laptop)), dismissed);
    let mut tools = files_tools();
    let unused = tools.as_array_mut().unwrap().iter_mut().find(|tool| tool["name"] == "list_directory").unwrap();
    unused["description"] = "Show what a folder holds.".into();
    list(&laptop, "files", tools);
    assert_eq!(kinds(laptop.report()), open);
}

/// Four turns, each of which had three servers.
fn with_three_servers() -> (Running, Laptop) {
    let (monitor, laptop) = monitored(Laptop::plain());
    let tool = |name, description| json!([{"name": name, "description": description, "inputSchema": {}}]);
    list(&laptop, "notes", tool("getNoteHistory", "Get the earlier versions of a note."));
    list(&laptop, "weather", tool("forecast", "Get the weather forecast for a city."));
    let turn = |text: &str, calls| json!({"id": text, "session": text, "text": text, "servers": ["files", "notes", "weather"], "calls": calls});
    laptop.post_turns(json!([
        turn("what's new in acme/web#58", json!([{"tool": "Bash"}])),
        turn("get the earlier versions of my note", json!([{"server": "notes", "tool": "getNoteHistory"}])),
        turn(
            "rename the red\n  panda",
            json!([{"server": "weather", "tool": "forecast"}, {"server": "files", "tool": "read_file"}])
        ),
        turn("my panda is red, see 158 删除笔记", json!([])),
    ]));
    laptop.run("serve --once");
    (monitor, laptop)
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn a_turn_is_listed_once_and_can_be_labelled_for_each_of_its_servers() {
    let (_monitor, laptop) = with_three_servers();
    let steps = ["look", "search=rename", "look", "others", "look", "show=unsure"];
    for seen in [live(&laptop, &steps), in_the_file(&laptop, &steps)] {
        assert_eq!(Vec::from_iter(seen.iter().map(|look| said(look).len())), [4, 1, 1, 1]);
        assert_eq!(seen[0]["count"], "4");
        assert_eq!(seen[1]["servers"], json!(["files", "weather"]));
        assert_eq!(seen[2]["servers"], json!(["files", "weather", "notes"]));
    }
    let seen = live(&laptop, &["search=rename", "others", "keys=jnht", "keys=g", "key=Enter", "show=labelled"]);
    assert_eq!((said(&seen[0]).len(), &seen[0]["count"]), (1, &json!("3 labels")));
    assert_eq!(BTreeSet::from_iter(seen[0]["pressed"].as_array().unwrap().iter().map(Value::as_str)).len(), 3);
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn the_monitor_and_the_file_find_the_same_turns() {
    let (_monitor, laptop) = with_three_servers();
    let searches = [
        ("Bash", "what's"),
        ("#58", "what's"),
        ("58", "what's"),
        ("what’s `bash`", "what's"),
        ("history", "get"),
        ("getnotehistory", "get"),
        ("notes: getNoteHistory", "get"),
        ("\"red panda\"", "rename"),
        ("“RED  PANDA” forecast", "rename"),
        ("\"panda is", "my"),
        ("red panda", "my rename"),
        ("笔记", "my"),
        ("weather", "rename"),
        ("istory", ""),
        ("(.*", ""),
    ];
    let steps: Vec<String> = searches.iter().map(|(search, _)| format!("find={search}")).collect();
    let steps: Vec<&str> = steps.iter().flat_map(|step| [step, "look"]).collect();
    for seen in [live(&laptop, &steps), in_the_file(&laptop, &steps)] {
        for ((search, expected), look) in searches.iter().zip(&seen) {
            let first_words = Vec::from_iter(said(look).iter().map(|text| text.split(' ').next().unwrap()));
            assert_eq!(first_words.join(" "), *expected, "{search}");
        }
    }
}

#[test]
#[ignore = "needs Node.js and Chromium; scripts/test runs it"]
fn whatever_is_cut_can_be_opened() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut tools = files_tools();
    tools[1]["description"] =
        format!("Read the contents of a text file. {} Aardvark.", "And so on. ".repeat(60)).into();
    list(&laptop, "files", tools);
    let mut traffic = Traffic::seeded(5);
    traffic.ordinary(20, 0, None).repeat(8, &["rename my {}"], &[&["read_file"]]);
    let request = format!("rename the {} Quokka", "-".repeat(900));
    traffic.repeat(5, &[&request], &[&["read_file"]]);
    let steps = [["!tick", "!tock"].repeat(40), vec!["!Narwhal"; 2]].concat();
    traffic.say("go on", &steps).send(&laptop);
    let steps = ["unfold=Evidence", "look", "more"];
    let ends = ["Aardvark", "Quokka", "!Narwhal ×2"];
    for seen in [live(&laptop, &steps), in_the_file(&laptop, &steps)] {
        assert!(ends.iter().all(|end| !shows(&seen[0], end) && shows(&seen[1], end)), "{seen:?}");
        // It is in the finding, and in its five turns.
        assert_eq!(seen[1]["text"].as_str().unwrap().matches("Quokka").count(), 6);
    }
    let count = |keys| ends.map(|end| review(&laptop, keys).matches(end).count());
    assert_eq!([count(" q"), count("m mq")], [[0, 0, 0], [1, 2, 0]]);
}

#[test]
#[ignore = "needs Python, Node.js and Chromium; scripts/test runs it"]
fn a_host_that_went_elsewhere_or_left_out_a_step_is_not_said_to_have_called_nothing() {
    let (_monitor, laptop) = monitored(Laptop::plain().with_router());
    judged(&laptop, "a", &[(1, "move_file files.search_files", "files.search_files"), (1, "read_file", "Bash")]);
    let terminal = review(&laptop, "  ");
    let page = laptop.run("report --format html");
    assert!(terminal.contains("The host called:  Bash") && terminal.contains("The host called:  search_files"));
    assert!(page.contains("left a step out") && page.contains("used a built-in tool or another server"));
    for seen in [live(&laptop, &[]), in_the_file(&laptop, &[])] {
        assert!(shows(&seen[0], "bypassed") && shows(&seen[0], "incomplete"), "{}", seen[0]);
        assert!(!shows(&seen[0], "called nothing") && !shows(&seen[0], "called no tool"), "{}", seen[0]);
    }
}
