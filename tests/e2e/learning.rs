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
fn examples_that_the_descriptions_contradict_are_not_believed() {
    let (tools, examples) = calendar();
    let place = |name: &str| tools.as_array().unwrap().iter().position(|tool| tool["name"] == name).unwrap();
    let (update, rooms) = (place("update_event"), place("list_rooms"));
    let (mut swapped, mut emptied) = (tools.clone(), tools.clone());
    swapped[update]["description"] = tools[rooms]["description"].clone();
    swapped[rooms]["description"] = tools[update]["description"].clone();
    emptied[update]["description"] = json!(" ");
    for spoilt in [swapped, emptied] {
        assert_ne!(answers(&taught(&spoilt, &examples), "embedded", &spoilt, &[TERSE]), ["tool update_event"]);
    }
    // A server that describes no tool contradicts nothing.
    let bare: Value = tools.as_array().unwrap().iter().map(|tool| json!({"name": tool["name"]})).collect();
    assert_eq!(answers(&taught(&bare, &examples), "embedded", &bare, &["bump my 1:1 to 4"]), ["tool update_event"]);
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
