//! Example requests: their file, their place in the store, and who is taught with them.

use serde_json::{Value, json};

use crate::harness::*;

fn issue_tools(closing: &str) -> Value {
    let methods = json!({"type": "object", "properties": {"method": {"enum": ["get", "comments"]}}});
    json!([
        {"name": "read", "description": "Reads an issue.", "inputSchema": methods},
        {"name": "close", "description": closing, "inputSchema": {"type": "object"}},
        {"name": "open", "description": "Opens an issue.", "inputSchema": {"type": "object"}},
    ])
}

fn with_issue_examples(laptop: Laptop) -> Laptop {
    laptop.write("tools.json", issue_tools("Closes an issue.").to_string());
    let examples = json!({
        "read": ["show 12", "Show  12!", " "], "read(comments)": ["who replied on 12"], "close": ["12 is done"],
        "open": [], "zip": ["pack it"], "read(burn)": ["burn it"], "none": ["what is an issue"],
    });
    laptop.write("plain.json", format!("\u{feff}// By hand.\r\n{examples}\r\n"));
    let (said, notes) = laptop.exit_with("catalog issues --file tools.json --examples plain.json", 0);
    assert!(
        said.contains("Stored 4 examples for 2 tools of issues.") && said.contains("none yet for `open`"),
        "{said}"
    );
    assert!(notes.contains("`zip` and `read(burn)`, which the server does not list"), "{notes}");
    assert!(notes.contains("`open`, for which the file has no request"), "{notes}");
    laptop
}

fn saved(laptop: &Laptop) -> Value {
    laptop.run("catalog issues --save-examples saved.json");
    serde_json::from_str(&laptop.read("saved.json")).unwrap()
}

fn examples_are_replaced_by_tool_and_purged(laptop: Laptop) {
    let laptop = with_issue_examples(laptop);
    laptop.write("more.yaml", "close:\n  - wrap up 12\n");
    laptop.run("catalog issues --examples more.yaml");
    let file = saved(&laptop);
    assert_eq!(file["close"]["requests"], json!(["wrap up 12"]));
    assert_eq!(file["read"]["requests"], json!(["show 12"]));
    assert_eq!(file["read"]["operations"], json!({"comments": ["who replied on 12"]}));
    assert_eq!(file["read"]["none"], json!(["what is an issue"]));
    for scope in ["", "--server issues"] {
        laptop.run("catalog issues --examples more.yaml");
        laptop.run(&format!("purge {scope} --yes"));
        let error = laptop.fail("catalog issues --file tools.json --save-examples saved.json", 2);
        assert!(error.contains("no examples to save"), "{error}");
    }
}

#[test]
fn a_file_replaces_the_examples_of_its_own_tools_and_a_purge_takes_them() {
    examples_are_replaced_by_tool_and_purged(Laptop::plain());
}

#[test]
#[cfg(unix)]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn a_teams_store_keeps_examples_too() {
    let database = postgres::Postgres::start();
    examples_are_replaced_by_tool_and_purged(Laptop::plain().with("ROUTEWATCH_STORE_URL", &database.url()));
}

#[test]
fn a_saved_file_loads_elsewhere_but_for_the_tools_that_were_reworded() {
    let (author, user) = (with_issue_examples(Laptop::plain()), Laptop::plain());
    let mut shipped = saved(&author);
    user.write("shipped.json", shipped.to_string());
    user.write("tools.json", issue_tools("Deletes an issue for good.").to_string());
    let (_, notes) = user.exit_with("catalog issues --file tools.json --examples shipped.json", 0);
    assert!(notes.contains("`close`, whose wording has changed"), "{notes}");
    shipped.as_object_mut().unwrap().remove("close");
    assert_eq!(saved(&user), shipped);
}

#[test]
fn a_wrong_file_stores_nothing_and_names_its_fault() {
    let laptop = Laptop::plain();
    laptop.write("tools.json", json!([{"name": "close"}, {"name": "none"}]).to_string());
    for (file, fault) in [
        (json!(["close it"]), r#"it must be like {"tool": ["request", ...]}"#),
        (json!({"close": "close it"}), "`close` must be a list of requests"),
        (json!({"close": [12]}), "it must be a text"),
        (json!({"close": ["x".repeat(1001)]}), "at most 1000 characters"),
        (json!({"close": vec!["x"; 1001]}), "at most 1000 requests"),
        (json!({"issues": {"close": ["close it"]}}), "there is no key `close` here"),
        (json!({"shut": ["close it"]}), "The server lists `close` and `none`"),
        (json!({"none": ["hello"]}), "a tool that is named `none`"),
    ] {
        laptop.write("bad.json", file.to_string());
        let (_, error) = laptop.exit_with("catalog issues --file tools.json --examples bad.json", 2);
        assert!(error.contains(fault), "{error}");
    }
    assert!(laptop.fail("catalog issues --examples bad.json", 2).contains("no server has been recorded"));
    laptop.write("good.json", json!({"none": {"requests": ["do nothing"], "none": ["hello"]}}).to_string());
    assert!(laptop.run("catalog issues --file tools.json --examples good.json").contains("2 examples for 1 tool"));
}
