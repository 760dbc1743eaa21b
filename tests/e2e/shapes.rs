//! Whatever a message's shape, recording it takes a small multiple of its size, and the calls after it are recorded.

use serde_json::json;

use crate::harness::*;

const SIZE: usize = 4 << 20;

/// Items apart by commas, up to the size.
fn many(item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..SIZE / (item(99_999).len() + 1)).map(item)).join(",")
}

fn nested(open: &str, close: &str, size: usize) -> String {
    let depth = size / (open.len() + close.len());
    format!("{}0{}", open.repeat(depth), close.repeat(depth))
}

fn list(tools: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":"list","result":{{"tools":[{tools}]}}}}"#)
}

fn tool(schema: &str) -> String {
    list(&format!(r#"{{"name":"a","inputSchema":{{{schema}}}}}"#))
}

fn call(params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":"call","method":"tools/call","params":{{"name":"a",{params}}}}}"#)
}

/// Returns how many calls count under the tool's own name, which they do only if a catalogue has it.
fn stays_small(name: &str, is_from_host: bool, line: String) -> Option<f64> {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    session.host_sends(json!({"jsonrpc": "2.0", "id": "list", "method": "tools/list"}).to_string() + "\n");
    let before = session.peak_memory_mib();
    let relayed = if is_from_host { session.host_sends(line + "\n") } else { session.server_sends(line + "\n") };
    assert!(relayed.len() > SIZE / 2, "{name}");
    session.quote("the last call", "a");
    wait_until(name, || laptop.turn_fields(&["text"]).contains(&"the last call".into()));
    let grown = session.peak_memory_mib() - before;
    assert!(grown <= 12 * (SIZE as u64 >> 20), "{name}: {grown} MiB");
    session.close();
    laptop.scrape_once().sum("tool_calls_total", "tool=a outcome=ok")
}

#[test]
fn a_tool_list_of_any_shape_is_recorded_in_little_memory() {
    let deep_tool = |number| {
        format!(r#"{{"name":"{}","inputSchema":{}}}"#, "a".repeat(1 + number % 2), nested(r#"{"":"#, "}", 1000))
    };
    let schemas = [
        ("a long enum", format!(r#""properties":{{"a":{{"enum":[{}]}}}}"#, many(|_| "0".into()))),
        ("many properties", format!(r#""properties":{{{}}}"#, many(|number| format!(r#""{number}":{{}}"#)))),
        ("one key many times", many(|_| r#""":0"#.into())),
        ("deep arrays", format!(r#""a":{}"#, nested("[", "]", SIZE))),
        ("deep branches", format!(r#""not":{}"#, nested(r#"{"not":"#, "}", SIZE))),
        ("many branches", format!(r#""anyOf":[{}]"#, many(|_| "{}".into()))),
        ("many references", format!(r#""a":[{}]"#, many(|number| format!(r##"{{"$ref":"#/a/{number}"}}"##)))),
        ("many patterns", format!(r#""patternProperties":{{{}}}"#, many(|number| format!(r#""^{number}":{{}}"#)))),
    ];
    let lists = schemas.map(|(name, schema)| (name, tool(&schema)));
    for (name, line) in lists.into_iter().chain([("many deep tools", list(&many(deep_tool)))]) {
        assert_eq!(stays_small(name, false, line), Some(1.0), "{name}");
    }
}

#[test]
fn other_messages_of_any_shape_take_little_memory() {
    let lines = [
        ("no tools", false, list(&many(|_| "0".into()))),
        ("too many tools", false, list(&many(|_| r#"{"name":"","inputSchema":{}}"#.into()))),
        ("a long batch", false, format!("[{}]", many(|_| r#"{"jsonrpc":1}"#.into()))),
        ("a wide _meta", true, call(&format!(r#""_meta":{{{}}}"#, many(|_| r#""":0"#.into())))),
        ("deep arguments", true, call(&format!(r#""arguments":{}"#, nested(r#"{"a":"#, "}", SIZE)))),
        ("deep params", true, call(&format!(r#""params":{}"#, nested(r#"{"params":"#, "}", SIZE)))),
        ("a long key", true, call(&format!(r#""{}":0"#, "x".repeat(SIZE)))),
    ];
    for (name, is_from_host, line) in lines {
        stays_small(name, is_from_host, line);
    }
}
