//! `review` in a terminal and from a pipe, and what labels and dismissals then do.

use serde_json::{Value, json};

use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;
use crate::harvest::field;

pub fn review(laptop: &Laptop, keys: &str) -> String {
    succeed(&mut laptop.command("review"), keys.as_bytes())
}

/// One finding, of six like phrasings and three others.
fn disputed() -> (Running, Laptop, Traffic) {
    let (monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(3);
    (0..6).for_each(|number| _ = traffic.say(&format!("rename draft{number}.txt"), &["read_file"]));
    ["okapi", "zebra", "\x1b[2Jlemur"]
        .iter()
        .for_each(|name| _ = traffic.say(&format!("rename the {name}"), &["read_file"]));
    traffic.ordinary(20, 0, None).send(&laptop);
    (monitor, laptop, traffic)
}

fn harvested(laptop: &Laptop, query: &str) -> Value {
    let _ = std::fs::remove_file(laptop.path("out.json"));
    laptop.run("harvest -o out.json");
    let file: Value = serde_json::from_str(&laptop.read("out.json")).unwrap();
    let intent = file["intents"].as_array().unwrap().iter().find(|intent| intent["query"] == query);
    intent.map_or(Value::Null, |intent| intent["expect"].clone())
}

#[test]
fn one_key_settles_like_phrasings_and_each_answer_can_be_undone() {
    let (_monitor, laptop, _) = disputed();
    let shown = review(&laptop, " hus?t\n3\n nu");
    assert!(shown.contains("Turn 1 of 4: disagree (files, ") && shown.contains("and 5 like it"), "{shown}");
    assert!(!shown.contains('\x1b'));
    assert!(
        shown.ends_with("Labelled 7 turns and dismissed 0 findings. `harvest` and `fix` go by your labels.\n"),
        "{shown}"
    );
    let expected = ["rename draft0.txt", "rename the okapi", "rename the zebra"].map(|query| harvested(&laptop, query));
    assert_eq!(expected, [json!("move_file"), files_tools()[2]["name"].clone(), Value::Null]);
    assert!(review(&laptop, " ").contains("Turn 1 of 2"));
}

#[test]
fn labels_that_side_with_the_host_show_that_the_description_misleads() {
    let (_monitor, laptop, _) = disputed();
    review(&laptop, " hhhs");
    let report = laptop.report();
    let (finding, server) = (&report["findings"][0], &report["servers"][0]);
    assert_eq!(finding["title"], "The description of move_file claims requests that belong to read_file");
    assert_eq!(json!([finding["right_tool"], finding["turns"], finding["confirmed"]]), json!(["read_file", 8, 0]));
    assert_eq!(json!([server["reviewed_disputes"], server["real_disputes"]]), json!([9, 1]));
    assert!(laptop.run("report --all").contains("9 disputes reviewed: the host was wrong in 1 (11%)"));
}

#[test]
fn a_dismissal_holds_until_the_evidence_has_doubled_or_the_tool_changes() {
    let (_monitor, laptop, mut traffic) = disputed();
    let counts = |report: Value| ["findings", "dismissed"].map(|list| field(&report[list], "kind").len());
    assert!(review(&laptop, "du ").contains("Turn 1 of 4") && counts(laptop.report()) == [1, 0]);
    assert!(!review(&laptop, "d").contains("Turn 1"));
    assert_eq!(counts(traffic.repeat(8, &["rename my {}"], &[&["read_file"]]).send(&laptop)), [0, 1]);
    assert_eq!(counts(traffic.say("rename my {}", &["read_file"]).send(&laptop)), [1, 0]);

    review(&laptop, "d");
    assert!(succeed(&mut laptop.command("review --dismissed"), b"b").contains("Brought 1 finding back"));
    assert_eq!(counts(laptop.report()), [1, 0]);
    review(&laptop, "d");
    let (mut session, mut tools) = (Session::start(&laptop, "wrap --name files --"), files_tools());
    tools[1]["inputSchema"]["properties"] = json!({"path": {"description": "Where it is."}});
    session.list(tools);
    session.close();
    assert_eq!(counts(laptop.report()), [1, 0]);
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn in_a_terminal_a_key_needs_no_enter() {
    let (_monitor, laptop, _) = disputed();
    let script = "import os, pty, sys, termios, time
pid, tty = pty.fork()
if not pid: os.execv(sys.argv[1], [sys.argv[1], 'review'])
seen = b''
for count, key in enumerate([b' ', b's', b'\\x03'], 1):
    while seen.count(b'[q] quit') < count: seen += os.read(tty, 4096)
    while termios.tcgetattr(tty)[3] & termios.ICANON: time.sleep(0.01)
    os.write(tty, key)
while b'go by your labels' not in seen: seen += os.read(tty, 4096)
print(seen.decode(), os.waitpid(pid, 0)[1])";
    let shown = succeed(laptop.program("python3").args(["-c", script, ROUTEWATCH]), b"");
    assert!(shown.contains("Labelled 6 turns: move_file.") && shown.ends_with(" 0\n"), "{shown}");
}

#[test]
fn where_the_host_called_several_tools_its_key_names_the_one_that_it_stands_for() {
    let (_monitor, laptop) = monitored(Laptop::new());
    Traffic::seeded(1).say("rename draft.txt", &["search_files", "read_file"]).send(&laptop);
    let shown = review(&laptop, "q");
    assert!(shown.contains("[h] the host's read_file was right"), "{shown}");
}
