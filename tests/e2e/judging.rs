//! The rules by which answers become verdicts, and which shadow counts.

use serde_json::{Value, json};

use crate::harness::router::{turn, with};
use crate::harness::traffic::monitored;
use crate::harness::*;

fn kinds(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn findings_go_by_the_best_judge_in_whichever_order_the_shadows_came() {
    for is_local_first in [true, false] {
        let laptop = Laptop::new();
        let router = format!("command:python3 {} {}", project_file("tests/python/router.py").display(), "questions");
        let (first, second) = if is_local_first { ("lexical", router.as_str()) } else { (router.as_str(), "lexical") };
        let (_monitor, laptop) = monitored(laptop.with("ROUTEWATCH_SHADOW_MODEL", first));
        let told =
            |number: usize| turn(&number.to_string(), &format!("no {number} needs files.move_file"), "files.read_file");
        laptop.post_turns((0..24).map(told).collect::<Value>());
        laptop.run("serve --once");
        laptop.run(&format!("replay --model '{second}'"));

        assert_eq!(kinds(&laptop.report()), ["confused"]);
        assert!(!laptop.run("report").contains("A language model reads"));
        let local = laptop.run("report --all --model lexical");
        assert!(local.contains("could read only 0 of 24 turns") && !local.contains("Nothing stands out"), "{local}");
        let brief = laptop.run("report --model lexical");
        assert!(brief.contains("`routewatch report --all --model lexical`"), "{brief}");
        let routed = laptop.run(&format!("report --model '{router}'"));
        let name = &regex::regex!(r"report --all (--model command:python3-\w{4})`").captures(&routed).unwrap()[1];
        assert!(laptop.run(&format!("report {name}")).contains("routewatch review --server files\n"), "{routed}");
        assert!(laptop.fail("report --model gpt-6", 2).contains("has judged no turn"));
    }
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_complaint_about_the_work_is_no_correction_and_naming_a_server_is_one_for_that_server_alone() {
    let (_monitor, laptop) = monitored(Laptop::new().with_encoder());
    let mut docs = Session::start(&laptop, "wrap --name docsearch --");
    docs.list(json!([{"name": "find_docs", "description": "Search libraries' documentation.", "inputSchema": {}}]));
    docs.close();
    let turns = [
        turn("a", "make the parser accept tabs", "Read Edit"),
        turn("a", "no, that's still broken", "docsearch.find_docs Edit"),
        turn("b", "how are routes declared?", ""),
        turn("b", "that's out of date, use docsearch", "docsearch.find_docs"),
    ];
    laptop.post_turns(json!(turns.map(|turn| with(turn, "servers", json!(["files", "docsearch"])))));
    laptop.run("serve --once");
    let mut corrected = laptop.turn_fields(&["corrected", "text", "server", "corrected_to"]);
    corrected.retain(|row| row.starts_with("true"));
    assert_eq!(corrected, ["true | how are routes declared? | docsearch | find_docs"]);
}

/// The week is model-written and model-labelled. In 57 of its 142 turns the host calls a neighbour of the right tool.
#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn the_encoder_passes_no_sloppy_misroute_as_right_and_shows_no_calm() {
    let (_monitor, laptop) = monitored(Laptop::new().with_encoder());
    let read = |name: &str| std::fs::read_to_string(project_file("tools/conversations").join(name)).unwrap();
    let catalogs: Value = serde_json::from_str(&read("sloppy.catalogs.json")).unwrap();
    for (name, tools) in catalogs.as_object().unwrap() {
        let mut session = Session::start(&laptop, &format!("wrap --name {name} --"));
        session.list(tools.clone());
        session.close();
    }
    let mut turns = Vec::new();
    for talk in read("sloppy.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        for said in talk["turns"].as_array().unwrap() {
            let id = format!("{} {}", if said["fault"].is_null() { "sound" } else { "misrouted" }, turns.len());
            let (session, servers) = (&talk["id"], &talk["servers"]);
            turns.push(
                json!({"id": id, "session": session, "servers": servers, "text": said["user"], "calls": said["calls"]}),
            );
        }
    }
    laptop.post_turns(json!(turns));
    laptop.run("serve --once");
    let rows = laptop.turn_fields(&["id", "verdict"]);
    let misrouted = |verdict: &str| {
        rows.iter().filter(|row| row.starts_with("mis") && row.ends_with(&format!("| {verdict}"))).count()
    };
    assert!(misrouted("agree") + misrouted("detour") <= 1 && misrouted("disagree") >= 5, "{rows:?}");
    let metrics = laptop.metrics();
    for server in catalogs.as_object().unwrap().keys() {
        assert_ne!(metrics.sum("disagreement_ratio", &format!("server={server}")), Some(0.0));
    }
    assert!(!laptop.run("report").contains("Nothing stands out"));
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn tools_vectors_are_read_from_disk_and_a_damaged_file_is_made_again() {
    let laptop = Laptop::new().with_encoder();
    let judge = |id: usize| {
        let mut session = laptop.connect("");
        session.tell(
            json!({"id": id, "session": id.to_string(), "text": "list the entries in the drafts folder"}),
            "list_directory",
        );
        session.close();
        laptop.run("serve --once");
        laptop.turn_fields(&["verdict"]).pop().unwrap()
    };
    assert_eq!(judge(0), "agree");
    let files: Vec<_> =
        laptop.path(".routewatch/vectors").read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    let first = std::fs::read(&files[0]).unwrap();
    assert_eq!(files.len(), 4);
    files.iter().for_each(|file| std::fs::write(file, &first).unwrap());
    assert_ne!(judge(1), "agree", "with one vector for all tools, none can be told from another");
    files.iter().for_each(|file| std::fs::write(file, vec![0; first.len()]).unwrap());
    assert_eq!((judge(2).as_str(), std::fs::read(&files[0]).unwrap()), ("agree", first));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_host_that_asks_in_another_language_and_then_meets_the_need_has_waited() {
    let laptop = Laptop::new().with_router();
    let mut session = laptop.connect_from("claude-code", "--name files");
    for (id, reply) in [("a", "Bitte nenne mir den neuen Namen der Datei."), ("b", "I have no way to do that.")] {
        let mut chat = laptop.conversation("claude-code", id);
        chat.user_says("this needs files.move_file").send("Stop", json!({"last_assistant_message": reply}));
        chat.user_says("final.txt needs files.move_file");
        session.call("move_file");
        chat.uses("mcp__files__move_file", json!({})).stops();
    }
    session.close();
    laptop.run("serve --once");
    let mut verdicts = laptop.turn_fields(&["verdict"]);
    verdicts.retain(|verdict| verdict != "agree");
    assert_eq!(verdicts, ["waited", "missed"]);
}
