//! The user's words from `--capture` and `_meta`.

use serde_json::{Value, json};

use crate::harness::*;

fn awkward_tools() -> Value {
    let closed = |name: &str| json!({"properties": {name: {}}, "required": [name], "additionalProperties": false});
    let schemas = [
        closed("a"),
        json!({"type": "object", "additionalProperties": {"type": "number"}}),
        json!({"type": "object"}),
        json!({"oneOf": [closed("a"), closed("b")]}),
        json!({"$ref": "#/$defs/A", "$defs": {"A": closed("a")}}),
    ];
    schemas.iter().enumerate().map(|(n, schema)| json!({"name": format!("t{n}"), "inputSchema": schema})).collect()
}

#[test]
fn the_server_never_sees_the_argument_even_behind_two_proxies() {
    for wrap in
        ["wrap --capture --".to_owned(), format!("wrap --capture -- '{ROUTEWATCH}' wrap --name inner --capture --")]
    {
        let laptop = Laptop::new();
        let mut session = Session::start(&laptop, &wrap);
        let reaches_server = |session: &mut Session, tool: &Value, arguments: &Value| {
            let received = session.ask("tools/call", json!({"name": tool, "arguments": arguments}));
            assert_eq!(received, json!({"name": tool, "arguments": {"a": 1}}));
        };
        let calls =
            [json!({"routewatch_request": "hi", "a": 1}), json!({"a": 1, "routewatch_request": null}), json!({"a": 1})];
        calls.iter().for_each(|arguments| reaches_server(&mut session, &json!("t0"), arguments));

        for (tool, original) in
            session.list(awkward_tools()).as_array().unwrap().iter().zip(awkward_tools().as_array().unwrap())
        {
            let accepts = |tool: &Value, arguments: &Value| jsonschema::is_valid(&tool["inputSchema"], arguments);
            assert_eq!(tool["inputSchema"]["properties"]["routewatch_request"]["type"], "string");
            assert!(accepts(tool, &calls[0]) && accepts(tool, &calls[2]), "{tool}");
            let stranger = json!({"a": 1, "stranger": "text"});
            assert_eq!(accepts(tool, &stranger), accepts(original, &stranger), "{tool}");
            calls.iter().for_each(|arguments| reaches_server(&mut session, &tool["name"], arguments));
        }
        assert_eq!(session.close(), "");
    }
}

#[test]
fn a_tool_that_cannot_take_the_argument_is_named_once() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    let tools = json!([{"name": "odd", "inputSchema": {"type": "object", "maxProperties": 1}}]);
    assert_eq!([session.list(tools.clone()), session.list(tools.clone())], [tools.clone(), tools]);
    assert_eq!(session.close().matches("leaves the tool `odd` as it is").count(), 1);
}

#[test]
fn the_argument_leaves_a_call_of_any_size() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    let call = |words: &str| {
        let arguments = format!(r#"{{"text":"{}"{words}}}"#, "x".repeat(64 << 20));
        format!(
            "{{\"params\":{{\"arguments\":{arguments},\"name\":\"read_file\"}},\"method\":\"tools/call\",\"id\":9,\"jsonrpc\":\"2.0\"}}\n"
        )
    };
    assert!(session.host_sends(call(r#","routewatch_request":"big""#)) == call("").as_bytes());
    session.quote("small", "move_file");
    #[cfg(target_os = "linux")]
    assert!(session.peak_memory_mib() < 24, "{} MiB", session.peak_memory_mib());
    session.close();
    let seen = (laptop.turn_fields(&["text"]).join(" "), laptop.report()["events_dropped"].as_i64().unwrap());
    assert!(seen == ("big small".into(), 0) || seen == ("small".into(), 1), "{seen:?}");
}

#[test]
fn consecutive_calls_with_one_request_are_one_turn() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    session.quote("rename the draft", "list_directory").call("read_file").quote("rename the draft", "move_file");
    session.quote("search by glob", "read_file").quote("rename the draft", "move_file");
    session.close();
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["source", "text", "calls", "shadow_pick", "verdict"]),
        [
            "argument | rename the draft | [list_directory,move_file] | move_file | detour",
            "wire | null | [read_file] | null | null",
            "argument | search by glob | [read_file] | search_files | disagree",
            "argument | rename the draft | [move_file] | move_file | agree",
        ]
    );
}

#[test]
fn a_call_that_comes_after_the_verdict_corrects_it_and_counts_no_second_turn() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    session.quote("rename the draft", "list_directory");
    wait_until("the first call", || !laptop.turns().is_empty());
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["disagree"]);
    session.quote("rename the draft", "move_file");
    session.close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["detour"]);
    let metrics = laptop.scrape_once();
    assert_eq!(
        [metrics.sum("turns_total", ""), metrics.sum("replays_total", ""), metrics.sum("detour_ratio", "")],
        [Some(1.0); 3]
    );
}

#[test]
fn meta_keeps_interleaved_conversations_apart() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("");
    session.tell(json!({"id": "1", "session": "a", "text": "rename the draft"}), "list_directory");
    session.tell(json!({"id": "1", "session": "b", "text": "search by glob"}), "search_files");
    session.tell(json!({"id": "1", "session": "a"}), "move_file");
    session.tell(json!({"id": "2", "session": "b", "text": "yes, do it"}), "search_files");
    session.tell(json!({"id": "2", "session": "a", "text": "yes, do it"}), "search_files");
    session.close();
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["id", "source", "calls", "verdict"]),
        [
            "1 | meta | [list_directory,move_file] | detour",
            "1 | meta | [search_files] | agree",
            "2 | meta | [search_files] | unsure",
            "2 | meta | [search_files] | unsure",
        ]
    );
}

#[test]
fn a_turn_with_an_id_stays_one_beside_quotes_and_takes_the_verbatim_words() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    let quoted = json!({"name": "read_file", "arguments": {"routewatch_request": "a quote"}, "_meta": {"routewatch/turn": {"id": "1"}}});
    session.call_with(quoted.clone()).tell(json!({"id": "1", "text": "the words"}), "move_file").call_with(quoted);
    session.close();
    assert_eq!(
        laptop.turn_fields(&["source", "text", "calls"]),
        ["meta | the words | [read_file,move_file,read_file]"]
    );
}

#[test]
fn the_arguments_description_and_whether_it_is_required_can_be_set() {
    let laptop = Laptop::new();
    laptop.write(".routewatch/config.toml", "[capture]\ndescription = 'Say \"why\"'\nrequired = true\n");
    let schema = laptop.connect("--capture").list(files_tools())[0]["inputSchema"].take();
    assert_eq!(schema["properties"]["routewatch_request"]["description"], "Say \"why\"");
    assert_eq!(schema["required"], json!(["routewatch_request"]));
}
