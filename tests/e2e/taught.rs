//! Where `embedded` is taught with examples, and where it must not be. All of these run the real encoder.

use serde_json::{Value, json};

use crate::harness::router::turn;
use crate::harness::traffic::monitored;
use crate::harness::*;
use crate::review::review;

/// By the descriptions alone, the encoder is unsure of both. Only a label can settle the second.
const TERSE: &str = "slurp setup.cfg";
const SLANG: &str = "yoink the zebra dossier";

fn examples() -> Value {
    let lists = [
        (
            "move_file",
            "mv a.txt b.txt; put notes.md in archive; rename draft.doc to final.doc; mv logs old; shift x.png into img; \
          change the name of todo.txt; relocate the report to docs; stick app.js under src; call plan.md roadmap.md",
        ),
        (
            "read_file",
            "slurp config.ini; slurp main.c; show me notes.md; what's in todo.txt; print README; open app.log; \
          dump the contents of a.txt; slurp package.json; let me see run.sh",
        ),
        (
            "list_directory",
            "ls src; ls docs; what's in the build folder; show the folder tmp; dir of home; ls -la; \
          which entries does lib have; contents of the tests directory; ls the root",
        ),
        (
            "search_files",
            "find all pngs; find all jpgs; where is setup.py; any *.log around; locate the invoice; glob *.ts; find every markdown file; \
          hunt for backups; look for files named test; where did my resume go",
        ),
    ];
    lists.iter().map(|(tool, list)| (tool.to_string(), json!(list.split("; ").collect::<Vec<_>>()))).collect()
}

fn with_files() -> Laptop {
    let laptop = Laptop::new().with_encoder();
    laptop.write("tools.json", files_tools().to_string());
    laptop.write("plain.json", examples().to_string());
    laptop
}

fn post(laptop: &Laptop, turns: Value) {
    assert_eq!(laptop.post_turns(turns).0, 200);
}

fn wait_for_verdicts(laptop: &Laptop, verdicts: &[&str]) {
    wait_until(&format!("{verdicts:?}"), || laptop.turn_fields(&["verdict"]) == verdicts);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn route_finds_the_examples_of_inline_tools_and_makes_no_home() {
    let laptop = with_files();
    let line = json!({"query": TERSE, "tools": files_tools()}).to_string();
    let pick =
        || serde_json::from_str::<Value>(&succeed(&mut laptop.command("route --batch"), line.as_bytes())).unwrap();
    assert_eq!(pick()["outcome"], "unsure");
    laptop.suite(files_tools(), &format!("intents: [{{query: {TERSE}, expect: read_file}}]"));
    laptop.exit_with("eval intents.yaml", 1);
    laptop.run("eval intents.yaml --examples plain.json");
    assert!(!laptop.path(".routewatch/store.db").exists());

    laptop.run("catalog files --file tools.json --examples plain.json");
    assert_eq!(pick()["pick"], "read_file");
    assert_eq!(laptop.run(&format!("route '{TERSE}'")), "read_file\n");
    assert!(laptop.run("sweep intents.yaml --decoys 1").contains("examples were not used"));
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_running_monitor_settles_what_it_was_unsure_of_and_counts_it_once() {
    let (_monitor, laptop) = monitored(with_files());
    post(&laptop, json!([turn("a", TERSE, "files.read_file"), turn("b", TERSE, "files.move_file")]));
    wait_for_verdicts(&laptop, &["unsure", "unsure"]);
    laptop.run("catalog files --examples plain.json");
    wait_for_verdicts(&laptop, &["agree", "disagree"]);
    laptop.run("serve --once");
    assert_eq!(laptop.metrics().sum("replays_total", ""), Some(2.0));
    assert_eq!(laptop.metrics().sum("disagreement_ratio", ""), Some(0.5));
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn calls_that_are_settled_late_do_not_hide_the_misses_that_have_lost_their_words() {
    let (_monitor, laptop) = monitored(with_files().with("ROUTEWATCH_STORE_AGREE_NONE_RETENTION", "1s"));
    post(&laptop, json!([turn("a", TERSE, "files.read_file"), turn("b", TERSE, "")]));
    wait_until("the words to go", || laptop.turn_fields(&["text", "verdict"])[1] == "null | unsure");
    laptop.run("catalog files --examples plain.json");
    wait_for_verdicts(&laptop, &["agree", "unsure"]);
    post(&laptop, json!([turn("c", TERSE, "files.read_file"), turn("d", TERSE, "")]));
    laptop.run("serve --once");
    assert_eq!(laptop.metrics().sum("route_to_none_ratio", "side=host"), Some(0.5));
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_label_teaches_other_turns_only_and_goes_with_its_turn() {
    let (monitor, laptop) = monitored(with_files());
    post(&laptop, json!([turn("a", SLANG, "files.read_file")]));
    wait_for_verdicts(&laptop, &["unsure"]);
    assert!(review(&laptop, "h").contains("Labelled 1 turn"));
    post(&laptop, json!([turn("b", SLANG, "files.read_file")]));
    wait_for_verdicts(&laptop, &["unsure", "agree"]);
    drop(monitor);

    // Both ways of judging again meet the labelled turn.
    laptop.run("catalog files --examples plain.json --save-examples saved.json");
    assert!(laptop.run("replay").starts_with("Replayed 1 turn "));
    assert!(laptop.run("replay").starts_with("Replayed 0 turns "));
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["unsure", "agree"]);
    assert!(!laptop.read("saved.json").contains("yoink"));
    laptop.suite(files_tools(), "intents: [{query: yoink the zebra dossier please, expect: read_file}]");
    assert_eq!(laptop.run("route 'yoink the zebra dossier please'"), "read_file\n");
    laptop.exit_with("eval intents.yaml", 1);

    let _monitor = laptop.serve();
    post(&laptop, json!([turn("c", SLANG, "files.read_file")]));
    wait_for_verdicts(&laptop, &["unsure", "agree", "agree"]);
    laptop.run("purge --session a --yes");
    post(&laptop, json!([turn("d", SLANG, "files.read_file")]));
    wait_for_verdicts(&laptop, &["agree", "agree", "unsure"]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_rewording_is_no_gain_for_having_cost_a_tool_its_examples() {
    let (_monitor, laptop) = monitored(with_files());
    laptop.run("catalog files --examples plain.json");
    post(&laptop, json!([turn("a", TERSE, "files.move_file")]));
    laptop.run("serve --once");
    let (mut session, mut tools) = (Session::start(&laptop, "wrap --name files --"), files_tools());
    tools[1]["description"] = json!("Read a text file.");
    session.list(tools);
    session.close();
    post(&laptop, json!([turn("b", TERSE, "files.move_file")]));
    let conclusion = || {
        laptop.run("serve --once");
        laptop.report()["changes"][0]["conclusion"].to_string()
    };
    assert!(conclusion().contains("cannot be compared"), "{}", conclusion());
    laptop.run("catalog files --examples plain.json");
    assert!(conclusion().contains("Too few turns"), "{}", conclusion());
}

fn a_correction_teaches(laptop: Laptop) {
    let (_monitor, laptop) = monitored(laptop);
    post(
        &laptop,
        json!([turn("a", SLANG, "files.move_file"), turn("a", "that's not what I asked for", "files.read_file")]),
    );
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["corrected_to"])[0], "read_file");
    post(&laptop, json!([turn("b", SLANG, "files.move_file")]));
    laptop.run("catalog files --examples plain.json");
    laptop.run("serve --once");
    let turns = laptop.turn_fields(&["verdict", "corrected_to"]);
    assert_eq!([&turns[0], &turns[2]], ["unsure | read_file", "disagree | null"]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_plain_correction_teaches_later_turns() {
    a_correction_teaches(with_files());
}

#[test]
#[cfg(unix)]
#[ignore = "needs the encoder's model and PostgreSQL; scripts/test runs it"]
fn a_teams_monitor_learns_too() {
    let database = postgres::Postgres::start();
    a_correction_teaches(with_files().with("ROUTEWATCH_STORE_URL", &database.url()));
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_trial_is_judged_by_examples_only_once_the_reworded_tool_has_some_too() {
    let laptop = with_files();
    laptop.run("catalog files --file tools.json --examples plain.json");
    laptop.write("o.yaml", "tools:\n  move_file: Relabel, move or rename files.");
    let mut has_overlay = false;
    while !has_overlay {
        let mut session = laptop.connect_from("claude-code", "--name files --overlay o.yaml --trial 99");
        let tools = session.list(files_tools());
        has_overlay = tools.to_string().contains("Relabel");
        if has_overlay {
            let mut chat = laptop.conversation("claude-code", "a");
            chat.user_says(TERSE);
            session.call_with(json!({"name": "read_file", "arguments": {}}));
            chat.uses("mcp__files__read_file", json!({})).stops();
        }
        session.close();
    }
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["unsure"]);
    laptop.run("catalog files --examples plain.json");
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["agree"]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn eval_fails_on_swapped_or_emptied_descriptions_wherever_its_examples_come_from() {
    let intents = format!(
        "intents:\n- {{query: {TERSE}, expect: read_file}}\n- {{query: mv c.txt d.txt, expect: move_file}}\n\
         - {{query: 'Find all  PNGs.', expect: search_files}}"
    );
    let (mut swapped, mut emptied) = (files_tools(), files_tools());
    swapped[0]["description"] = files_tools()[1]["description"].take();
    swapped[1]["description"] = files_tools()[0]["description"].take();
    emptied[1]["description"] = json!("");

    let laptop = with_files();
    laptop.run("catalog files --file tools.json --examples plain.json --save-examples saved.json");
    for flags in ["", "--examples saved.json", "--examples plain.json"] {
        let line = format!("eval intents.yaml {flags}");
        laptop.suite(files_tools(), &intents);
        let passed = laptop.run(&line);
        assert!(
            passed.contains("36 examples for 4 tools") && passed.contains("1 example with the very words"),
            "{passed}"
        );
        for spoilt in [&swapped, &emptied] {
            laptop.suite(spoilt.clone(), &intents);
            let (failed, _) = laptop.exit_with(&line, 1);
            assert!(failed.lines().any(|line| line.contains("examples for") && line.contains("read")), "{failed}");
        }
    }
    laptop.suite(emptied, "intents: [{query: read the file notes.txt, expect: read_file}]");
    assert!(laptop.exit_with("eval intents.yaml", 1).0.contains("A tool without a description cannot pass"));
}
