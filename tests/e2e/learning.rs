//! What `embedded` makes of examples.

use std::fs;

use serde_json::{Value, json};

use crate::harness::router::turn;
use crate::harness::traffic::monitored;
use crate::harness::*;
use crate::screen::answers;

fn read(name: &str) -> Value {
    serde_json::from_slice(&fs::read(project_file(&format!("tools/conversations/{name}.json"))).unwrap()).unwrap()
}

fn calendar() -> (Value, Value) {
    (read("sloppy.catalogs")["daybook"].take(), read("examples/daybook"))
}

fn taught(tools: &Value, examples: &Value) -> Laptop {
    let laptop = Laptop::new().with_encoder();
    laptop.write("tools.json", tools.to_string());
    laptop.write("examples.json", examples.to_string());
    laptop.run("catalog daybook --file tools.json --examples examples.json");
    laptop
}

const TERSE: &str = "bump the prep to 11";

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn examples_settle_terse_requests_and_leave_talk_alone() {
    let (tools, examples) = calendar();
    let queries = [TERSE, "why do meetings always overrun", "don't bump the prep to 11"];
    assert!(answers(&Laptop::new().with_encoder(), "embedded", &tools, &queries)[0].starts_with("unsure"));
    let laptop = taught(&tools, &examples);
    let cold = answers(&laptop, "embedded", &tools, &queries);
    assert!(
        cold[0] == "tool update_event" && !cold[1].starts_with("tool") && cold[2].starts_with("unsure"),
        "{cold:?}"
    );
    assert_eq!(answers(&laptop, "embedded", &tools, &queries), cold);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_tool_without_examples_keeps_its_requests_from_a_taught_twin() {
    let (mut tools, examples) = calendar();
    let laptop = taught(&tools, &examples);
    let queries = ["which conference rooms fit 10 people", "get the stock price of Acme"];
    assert_eq!(answers(&laptop, "embedded", &tools, &queries)[0], "tool list_rooms");
    tools.as_array_mut().unwrap().extend([
        json!({"name": "conference_rooms", "description": "List the conference rooms, and how many people fit in each."}),
        json!({"name": "get_stock_price", "description": "Get the latest stock price of a company."}),
    ]);
    let mixed = answers(&laptop, "embedded", &tools, &queries);
    assert!(mixed[0] != "tool list_rooms" && mixed[1] == "tool get_stock_price", "{mixed:?}");
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn eval_fails_on_a_swap_of_near_twins_and_on_one_that_their_names_would_hide() {
    let tool = |name: &str, description: &str| json!({"name": name, "description": description, "inputSchema": {"type": "object"}});
    let tools = json!([
        tool("git_commit", "Records changes to the repository"),
        tool("git_diff_staged", "Shows changes that are staged for commit"),
        tool("git_log", "Shows the commit logs"),
    ]);
    let list = |texts: &str| json!(texts.split("; ").collect::<Vec<_>>());
    let examples = json!({
        "git_commit": list("commit this as fix typo; commit with message wip; save my work as a commit; record these changes; \
            check it in as cleanup; make a commit called bump deps; commit what is staged; git commit -m tidy"),
        "git_diff_staged": list("what is staged; diff of the index; show the staged changes; git diff --cached; \
            what am I about to commit; review what I added; staged diff please; what is in the staging area"),
        "git_log": list("last five commits; show the history; git log; who committed lately; recent commits; \
            what happened this week; list the commits; history of this repo"),
    });
    let mut swapped = tools.clone();
    swapped[0]["description"] = tools[1]["description"].clone();
    swapped[1]["description"] = tools[0]["description"].clone();
    let intents = "intents: [{query: git commit with the message done, expect: git_commit}]";
    let laptop = taught(&tools, &examples);
    for line in ["eval intents.yaml", "eval intents.yaml --examples examples.json"] {
        laptop.suite(tools.clone(), intents);
        laptop.run(line);
        laptop.suite(swapped.clone(), intents);
        let (failed, _) = laptop.exit_with(line, 1);
        assert!(failed.contains("look swapped"), "{failed}");
    }
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_deprecated_twin_without_examples_takes_no_requests() {
    let (mut tools, examples) = calendar();
    let laptop = taught(&tools, &examples);
    let description = "List the conference rooms, and how many people fit in each. DEPRECATED: Use list_rooms instead.";
    tools.as_array_mut().unwrap().push(json!({"name": "conference_rooms", "description": description}));
    assert_eq!(answers(&laptop, "embedded", &tools, &["which conference rooms fit 10 people"]), ["tool list_rooms"]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_request_does_not_go_to_a_tool_for_naming_the_same_file_as_its_example() {
    let (tools, mut examples) = (read("sloppy.catalogs")["filedock"].take(), read("examples/filedock"));
    let file = "~/projects/atlas/quarterly-forecast-northwind.xlsx";
    examples["move_file"].as_array_mut().unwrap().push(json!(format!("archive {file}")));
    let answers = answers(&taught(&tools, &examples), "embedded", &tools, &[&format!("make a copy of {file}")]);
    assert_eq!(answers, ["tool copy_file"]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn route_and_eval_keep_vectors_in_a_home_that_exists() {
    let (tools, examples) = calendar();
    for line in [&format!("route '{TERSE}'"), "eval intents.yaml"] {
        let laptop = taught(&tools, &examples);
        laptop.suite(tools.clone(), &format!("intents: [{{query: {TERSE}, expect: update_event}}]"));
        let cold = laptop.run(line);
        assert!(laptop.all_in(".routewatch/vectors").len() > 2 * tools.as_array().unwrap().len());
        assert_eq!(laptop.run(line), cold);
    }
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn examples_teach_operations() {
    let (_, examples) = calendar();
    let schema = json!({"type": "object", "properties": {"action": {"enum": ["amend", "drop"]}}});
    let tools = json!([
        {"name": "event", "description": "Change or cancel a calendar event.", "inputSchema": schema},
        {"name": "rooms", "description": "List the meeting rooms."},
    ]);
    let examples = json!({
        "event(amend)": examples["update_event"], "event(drop)": examples["delete_event"], "rooms": examples["list_rooms"],
    });
    let (_monitor, laptop) = monitored(taught(&tools, &examples));
    let turn = |id: &str, text: &str| {
        let call = json!({"server": "daybook", "tool": "event", "operation": "drop"});
        json!({"id": id, "text": text, "servers": ["daybook"], "calls": [call]})
    };
    assert_eq!(laptop.post_turns(json!([turn("a", "push my 2pm back an hour"), turn("b", "scrap my 2pm")])).0, 200);
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict", "shadow_operation"]), ["disagree | amend", "agree | drop"]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_likeness_to_examples_is_not_held_against_a_host_with_tools_of_its_own() {
    let (tools, examples) = calendar();
    let (_monitor, laptop) = monitored(taught(&tools, &examples));
    let turn = |id: &str, text: &str, builtin: &[&str]| json!({"id": id, "text": text, "servers": ["daybook"], "calls": [], "builtin": builtin});
    let turns = [turn("a", TERSE, &[]), turn("b", TERSE, &["Edit"]), turn("c", "move my 3pm to 4:30", &["Edit"])];
    assert_eq!(laptop.post_turns(json!(turns)).0, 200);
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["missed", "unsure", "missed"]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_users_example_leaves_no_vector_on_disk() {
    let (_monitor, laptop) = monitored(Laptop::new().with_encoder());
    let correct = |session: &str, text: &str| {
        let correction = turn(session, "that's not what I asked for", "files.read_file");
        assert_eq!(laptop.post_turns(json!([turn(session, text, "files.move_file"), correction])).0, 200);
        laptop.run("serve --once");
        assert_eq!(laptop.post_turns(turn(&format!("after {session}"), text, "files.read_file")).0, 200);
        laptop.run("serve --once");
        assert_eq!(laptop.turn_fields(&["verdict"]).last().unwrap(), "agree");
        laptop.all_in(".routewatch/vectors").len()
    };
    let files = correct("a", "yoink the zebra dossier");
    assert!(files > 1);
    assert_eq!(correct("b", "gimme the walrus memo"), files);
}
