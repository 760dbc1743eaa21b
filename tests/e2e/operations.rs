//! Operations and dispatchers, as each source records them.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::http::*;
use crate::harness::*;

const FIELDS: [&str; 3] = ["calls", "operations", "skipped"];
/// A value of the user's own, which no schema lists.
const PRIVATE: &str = "quokka-marmalade";

fn tracker_tools() -> Value {
    let tool = |name, description, properties| json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}});
    let text = json!({"type": "string"});
    json!([
        tool("ticket_read", "Read a ticket or its comments.", json!({"method": {"enum": ["get", "get_comments"]}})),
        tool("ticket_write", "Open or change a ticket.", json!({"method": {"enum": ["open", "change"]}, "body": text})),
        tool("create_board", "Create a board.", json!({"name": text})),
        tool("shell", "Run a command.", json!({"command": text, "args": {"type": "array"}})),
        tool("mcp-exec", "Execute a tool of this session.", json!({"name": text, "arguments": {"type": "object"}})),
    ])
}

/// Each call with its arguments, and the row of a turn that makes only that call.
fn cases() -> Vec<(&'static str, Value, &'static str)> {
    let (read, long) = (json!({"method": "get_comments"}), PRIVATE.repeat(8000));
    let exec = |name, arguments: Value| json!({"name": name, "arguments": arguments});
    vec![
        ("ticket_read", read.clone(), "[ticket_read] | [get_comments] | null"),
        ("ticket_read", json!({"method": PRIVATE, "name": "get"}), "[ticket_read] | [null] | null"),
        ("ticket_write", json!({"body": long, "method": "open"}), "[ticket_write] | [open] | null"),
        ("create_board", json!({"name": "ticket_read"}), "[create_board] | [null] | null"),
        ("shell", json!({"command": PRIVATE}), "[shell] | [null] | null"),
        ("shell", json!({"command": long}), "[shell] | [null] | null"),
        ("mcp-exec", exec("create_board", json!({"name": PRIVATE})), "[create_board] | [null] | null"),
        ("mcp-exec", exec("ticket_read", read.clone()), "[ticket_read] | [get_comments] | null"),
        ("mcp-exec", exec("ticket_read", read.to_string().into()), "[ticket_read] | [get_comments] | null"),
        (
            "mcp-exec",
            exec("ticket_write", json!({"body": long, "method": "change"})),
            "[ticket_write] | [change] | null",
        ),
        ("mcp-exec", exec(PRIVATE, read), "[mcp-exec] | [null] | dispatched"),
    ]
}

fn params(number: usize, tool: &str, arguments: &Value) -> Value {
    json!({"name": tool, "arguments": arguments, "_meta": {"routewatch/turn": {"text": format!("request {number}")}}})
}

fn store_catalog(laptop: &Laptop) {
    laptop.write("list.json", json!({"tools": tracker_tools()}).to_string());
    laptop.run("catalog tracker --file list.json");
}

fn assert_nothing_private(laptop: &Laptop) {
    for path in laptop.stored().iter().filter(|path| path.is_file()) {
        assert!(!text(&std::fs::read(path).unwrap()).contains(PRIVATE), "{}", path.display());
    }
}

fn assert_cases(laptop: &Laptop) {
    assert_nothing_private(laptop);
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&FIELDS), cases().iter().map(|case| case.2).collect::<Vec<_>>());
    assert_nothing_private(laptop);
}

#[test]
fn wrap_keeps_only_listed_choices_whether_the_catalogue_comes_first_or_later() {
    for is_listed_first in [true, false] {
        let laptop = Laptop::new();
        let mut host = Session::start(&laptop, "wrap --name tracker --");
        if is_listed_first {
            host.list(tracker_tools());
        }
        for (number, (tool, arguments, _)) in cases().iter().enumerate() {
            host.call_with(params(number, tool, arguments));
        }
        host.close();
        if is_listed_first {
            // The calls to ordinary tools leave nothing more than they ever did.
            let spool: String = laptop.stored().iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect();
            assert_eq!(spool.matches("\"chosen\"").count(), cases().len() - 3);
        } else {
            assert_nothing_private(&laptop);
            laptop.run("serve --once");
            store_catalog(&laptop);
        }
        assert_cases(&laptop);
    }
}

#[test]
fn the_proxy_and_the_bridge_keep_them_too() {
    for is_bridged in [false, true] {
        let (laptop, upstream) = (Laptop::new(), Upstream::start());
        let mut exchanges = vec![(request(0, "tools/list"), json!({"tools": tracker_tools()}))];
        for (number, (tool, arguments, _)) in (1..).zip(cases()) {
            let mut call = request(number, "tools/call");
            call["params"] = params(number, tool, &arguments);
            exchanges.push((call, json!({"content": []})));
        }
        if is_bridged {
            use std::io::{BufRead, BufReader, Write};
            let mut command = laptop.command(&format!("wrap --name tracker --url {}", upstream.url()));
            let mut wrap = Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
            let mut replies = BufReader::new(wrap.0.stdout.take().unwrap()).lines();
            for (number, (message, reply)) in exchanges.into_iter().enumerate() {
                writeln!(wrap.0.stdin.as_ref().unwrap(), "{message}").unwrap();
                upstream.next().1.reply("", &result(number, reply));
                replies.next().unwrap().unwrap();
            }
            drop(wrap.0.stdin.take());
            assert!(wrap.exit().success());
        } else {
            let proxy = Proxy::start(&laptop, &upstream.url(), "");
            for (number, (message, reply)) in exchanges.into_iter().enumerate() {
                proxy.ask(&upstream, "mcp-session-id: s", &message, &result(number, reply));
            }
            proxy.stop();
        }
        assert_cases(&laptop);
    }
}

#[test]
fn hooks_alone_show_them_whether_the_catalogue_comes_first_or_later() {
    for is_listed_first in [true, false] {
        let laptop = Laptop::new();
        if is_listed_first {
            store_catalog(&laptop);
        }
        let mut talk = laptop.conversation("claude-code", "a");
        for (number, (tool, arguments, _)) in cases().into_iter().enumerate() {
            talk.user_says(&format!("request {number}")).uses(&format!("mcp__tracker__{tool}"), arguments).stops();
        }
        assert_nothing_private(&laptop);
        laptop.run("serve --once");
        store_catalog(&laptop);
        assert_cases(&laptop);
    }
}

#[test]
fn a_hooks_call_is_still_joined_with_the_wires() {
    let laptop = Laptop::new();
    let mut host = laptop.connect_from("gemini", "--name tracker");
    host.list(tracker_tools());
    let mut talk = laptop.conversation("gemini", "a");
    for (number, (tool, arguments, _)) in cases().into_iter().enumerate() {
        talk.user_says(&format!("request {number}")).uses(&format!("mcp_tracker_{tool}"), arguments.clone());
        host.call_with(json!({"name": tool, "arguments": arguments}));
        talk.stops();
    }
    host.close();
    assert_cases(&laptop);
}

#[test]
fn an_import_shows_them_once_the_catalogue_is_there() {
    let laptop = Laptop::new();
    let mut transcript = String::new();
    for (number, (tool, arguments, _)) in cases().into_iter().enumerate() {
        let call = json!([{"type": "tool_use", "name": format!("mcp__tracker__{tool}"), "input": arguments}]);
        for (kind, content) in [("user", json!(format!("request {number}"))), ("assistant", call)] {
            let record = json!({
                "type": kind, "sessionId": "s", "uuid": format!("{kind}{number}"), "message": {"content": content},
                "timestamp": format!("2026-01-01T01:{number:02}:00Z"),
            });
            transcript += &format!("{record}\n");
        }
    }
    laptop.write("s.jsonl", transcript);
    laptop.run("import s.jsonl");
    store_catalog(&laptop);
    assert_cases(&laptop);
    laptop.run("import s.jsonl");
    assert_cases(&laptop);
}

fn posted(id: usize, calls: &[(&str, Option<&str>)]) -> Value {
    let call = |(tool, operation): &(_, _)| json!({"server": "tracker", "tool": tool, "operation": operation});
    let calls: Vec<Value> = calls.iter().map(call).collect();
    json!({"id": id, "text": "create a board", "servers": ["tracker"], "calls": calls, "user": PRIVATE})
}

#[test]
fn the_api_keeps_only_listed_operations_and_a_dispatched_tool_is_judged_as_itself() {
    for is_listed_first in [true, false] {
        let laptop = Laptop::new();
        if is_listed_first {
            store_catalog(&laptop);
        }
        let monitor = laptop.serve();
        let turns = [
            posted(1, &[("mcp-exec", Some("create_board"))]),
            posted(2, &[("ticket_read", Some("get")), ("ticket_read", Some(PRIVATE)), ("shell", Some(PRIVATE))]),
            posted(3, &[("mcp-exec", Some("ticket_write(open)"))]),
            posted(4, &[("create_board", None), ("mcp-exec", Some(PRIVATE))]),
            posted(5, &[("mcp-exec", None)]),
        ];
        assert_eq!(laptop.post_turns(json!(turns)).0, 200);
        let mut wrong = posted(6, &[("ticket_read", None)]);
        wrong["calls"][0]["operation"] = json!(["get"]);
        assert_eq!(laptop.post_turns(wrong), (400, json!({"error": "a call's `operation` must be a string"})));
        drop(monitor);
        store_catalog(&laptop);
        laptop.run("serve --once");
        assert_eq!(
            laptop.turn_fields(&FIELDS),
            [
                "[create_board] | [null] | null",
                "[ticket_read,ticket_read,shell] | [get,null,null] | null",
                "[ticket_write] | [open] | null",
                "[create_board,mcp-exec] | [null,null] | dispatched",
                "[mcp-exec] | [null] | dispatched",
            ]
        );
        assert_eq!(laptop.turns()[0]["verdict"], "agree");
        assert_nothing_private(&laptop);
    }
}

#[test]
fn the_wire_gives_a_posted_turn_the_operations_that_it_leaves_out() {
    let laptop = Laptop::new();
    let mut host = Session::start(&laptop, "wrap --name tracker --");
    host.list(tracker_tools());
    for method in ["get_comments", "get"] {
        host.call_with(json!({"name": "ticket_read", "arguments": {"method": method}}));
    }
    host.call_with(json!({"name": "mcp-exec", "arguments": {"name": "create_board"}}));
    host.close();
    let _monitor = laptop.serve();
    laptop.post_turns(posted(1, &[("ticket_read", None), ("ticket_read", None), ("mcp-exec", None)]));
    assert_eq!(
        laptop.turn_fields(&["source", "calls", "operations"]),
        ["api | [ticket_read,ticket_read,create_board] | [get_comments,get,null]"]
    );
}
