//! Operations in harvests and in offline tests.

use serde_json::{Value, json};

use crate::harness::provider::{Asked, Provider, Said};
use crate::harness::*;
use crate::harvest::field;
use crate::review::review;

const HAIKU: &str = "intents.yaml --model claude-haiku-4-5";

fn tracker_tools(reads: &[&str]) -> Value {
    let tool = |name, description, methods: &[&str]| {
        let method = json!({"type": "string", "description": "What to do.", "enum": methods});
        let schema = json!({"type": "object", "properties": {"method": method}, "required": ["method"]});
        json!({"name": name, "description": description, "inputSchema": schema})
    };
    json!([
        tool("ticket_read", "Read a ticket.", reads),
        tool("ticket_write", "Open or change a ticket.", &["open", "change"]),
        {"name": "whoami", "description": "Name the user.", "inputSchema": {"type": "object"}},
    ])
}

fn all_tools() -> Value {
    tracker_tools(&["get", "get_comments", "get_labels"])
}

/// A request begins with the tool and the method to call, as `tool.method`.
fn as_told(asked: &Asked) -> Said {
    let told = asked.text.split(' ').next().unwrap();
    match told.split_once('.') {
        Some((tool, method)) => Said::Call(tool.into(), json!({"method": method})),
        None => Said::call(told),
    }
}

#[test]
fn the_right_tool_with_another_operation_fails_a_test_and_breaks_a_baseline() {
    let model = Provider::scripted(as_told);
    let laptop = model.serve(Laptop::new());
    let suite = |tools, first: &str| {
        let intents = format!(
            "intents:
            - {{id: a, query: {first}, expect: ticket_read, operation: get_comments}}
            - {{query: ticket_read.get, expect: ticket_read, operation: get_labels}}
            - {{query: ticket_read, expect: ticket_read, operation: get}}
            - {{query: ticket_read.get, expect: ticket_read}}
            - {{query: ticket_read.get, expect: ticket_read, operation: get_comments, also: ticket_read(get)}}"
        );
        laptop.suite(tools, &intents);
    };
    suite(all_tools(), "ticket_read.get_comments");
    let results = laptop.json(&format!("eval {HAIKU} --no-diagnose"), 1)["results"].take();
    let passes: Vec<&Value> = results.as_array().unwrap().iter().map(|result| &result["pass"]).collect();
    assert_eq!(passes, [true, false, false, true, true]);
    let wrong = &results[1];
    assert_eq!(
        [&wrong["pick"], &wrong["operation"], &wrong["samples"][0]["operation"], &wrong["intent"]["operation"]],
        ["ticket_read", "get", "get", "get_labels"]
    );
    assert!(laptop.run(&format!("eval {HAIKU} --save-baseline b.json")).contains("| wrong operation "));

    let against = format!("eval {HAIKU} --baseline b.json");
    suite(all_tools(), "ticket_read.get");
    assert!(laptop.exit_with(&against, 1).0.contains("fail: ticket_read(get), expected ticket_read(get_comments)"));
    suite(tracker_tools(&["get", "get_comments"]), "ticket_read.get_comments");
    assert_eq!(field(&laptop.json(&against, 1)["comparison"]["regressions"], "kind"), ["missing"]);
}

#[test]
fn another_operation_of_the_same_tool_may_be_a_look_up() {
    let model = Provider::scripted(|asked: &Asked| {
        let method = if asked.text.contains("ticket_read(get)") { "get_comments" } else { "get" };
        Said::Call("ticket_read".into(), json!({"method": method}))
    });
    let laptop = model.serve(Laptop::new());
    let intent = "{query: what was said, expect: ticket_read, operation: get_comments, after: [ticket_read(get)]}";
    laptop.suite(all_tools(), &format!("in_context: [{intent}]"));
    assert!(laptop.run(&format!("eval {HAIKU}")).contains("**1 of 1 passed**"));
}

#[test]
fn a_sweep_counts_only_the_expected_operation() {
    let model = Provider::scripted(as_told);
    let laptop = model.serve(Laptop::new());
    let intents = "intents:
        - {query: ticket_read.get, expect: ticket_read, operation: get}
        - {query: ticket_read.get, expect: ticket_read, operation: get_labels}";
    laptop.suite(all_tools(), intents);
    let point = laptop.json(&format!("sweep {HAIKU} --decoys 1 --samples 1"), 0)["points"][0].take();
    assert_eq!(
        json!([point["strict"]["passed"], point["lenient"]["passed"], point["takenBy"]]),
        json!([1, 1, {"ticket_read(get)": 1}])
    );
}

#[test]
fn a_repair_that_sends_every_request_to_one_operation_is_dropped() {
    let mut proposals = ["Always get comments.", "Read a ticket. Remarks are comments."].into_iter();
    let model = Provider::scripted(move |asked: &Asked| {
        let written = |value: Value| Said::Text(value.to_string());
        let described = asked.tools.iter().find(|(name, _)| name == "ticket_read").map(|(_, text)| text.as_str());
        match described {
            None if asked.text.contains("\"editable\"") => {
                assert!(asked.text.contains(r#""should_reach": "ticket_read(get_comments)""#));
                written(json!({"ticket_read": proposals.next()}))
            }
            None if asked.text.contains(r#""target":"ticket_read(get)""#) => {
                written(json!({"target": "ticket_read(get)", "requests": ["show number five"]}))
            }
            None => written(json!([])),
            Some(_) if asked.text.starts_with("whoami") => Said::call("whoami"),
            Some(text) => {
                let wants_comments =
                    text.contains("Always") || (text.contains("Remarks") && asked.text.contains("remarks"));
                Said::Call("ticket_read".into(), json!({"method": if wants_comments { "get_comments" } else { "get" }}))
            }
        }
    });
    let laptop = model.serve(Laptop::new());
    let mut intents = String::from("intents:");
    for thing in ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"] {
        intents += &format!("\n- {{query: remarks on {thing}, expect: ticket_read, operation: get_comments}}");
        intents += &format!("\n- {{query: whoami {thing}, expect: whoami}}");
    }
    laptop.suite(all_tools(), &intents);
    let fixed = laptop.json(&format!("fix {HAIKU} --samples 1 -o o.yaml"), 0);
    assert_eq!(
        fixed["repairs"][0]["attempts"][0]["rejected"],
        "it broke a control: a request for ticket_read(get) then got ticket_read(get_comments)"
    );
    assert!(laptop.read("o.yaml").contains("Remarks are comments."));
}

/// It needs the tool and the operation that a request ends in.
const ROUTER: &str = "import json, sys
for line in sys.stdin:
    tool, _, operation = json.loads(line)['text'].split()[-1].partition('.')
    need = {'server': 'tracker', 'tool': tool} | ({'operation': operation} if operation else {})
    print(json.dumps({'needs': [{'tools': [need]}]}), flush=True)";

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn an_operation_goes_from_a_turn_through_a_label_and_a_harvest_into_a_test() {
    let laptop = Laptop::new().with("ROUTEWATCH_SHADOW_MODEL", "command:python3 router.py");
    laptop.write("router.py", ROUTER);
    let mut session = Session::start(&laptop, "wrap --name tracker --");
    session.list(all_tools());
    for (text, method) in [
        ("alpha ticket_read.get_comments", "get_comments"),
        ("bravo ticket_read", "get"),
        ("charlie ticket_read.get_comments", "get"),
    ] {
        let turn = json!({"routewatch/turn": {"text": text, "session": text}});
        session.call_with(json!({"name": "ticket_read", "arguments": {"method": method}, "_meta": turn}));
    }
    session.close();
    laptop.run("serve --once");

    for (keys, label) in [
        ("h", "ticket_read(get)"),
        ("s", "ticket_read(get_comments)"),
        ("t\n2\n", "ticket_write"),
        ("t\nticket_write(change)\n", "ticket_write(change)"),
    ] {
        let shown = review(&laptop, &format!("{keys}u"));
        assert!(
            shown.contains("needs: ticket_read(get_comments)") && shown.contains(&format!("turn: {label}.")),
            "{shown}"
        );
    }
    review(&laptop, "t\n1.3\n");
    laptop.run("harvest -o out.json");
    let file: Value = serde_json::from_str(&laptop.read("out.json")).unwrap();
    let intents = file["intents"].as_array().unwrap().iter();
    assert_eq!(
        intents.map(|intent| json!([intent["expect"], intent["operation"]])).collect::<Value>(),
        json!([["ticket_read", "get_labels"], ["ticket_read", "get_comments"], ["ticket_read", null]])
    );
    assert!(laptop.run("harvest -o out.json").ends_with("added 0 intents and 0 to review; 3 harvested before.\n"));
    laptop.write("router.py", ROUTER.replace("'tracker'", "json.loads(line)['servers'][0]['name']"));
    let report = laptop.json("eval out.json --name tracker", 1);
    assert!(report["score"]["passed"] == 2 && report["results"][0]["operation"] == "get_comments", "{report}");

    let _monitor = laptop.serve();
    let page = laptop.request("GET", "/").send().unwrap().text().unwrap();
    assert!(page.contains(r#"<option value="ticket_write(change)">"#));
    let status = |tool: &str| {
        let body = json!({"turn": 1, "server": "tracker", "tool": tool}).to_string();
        laptop
            .request("POST", "/v1/labels")
            .header("content-type", "application/json")
            .body(body)
            .send()
            .unwrap()
            .status()
    };
    assert!(status("ticket_write(change)").is_success() && status("ticket_write(nonesuch)") == 404);
}
