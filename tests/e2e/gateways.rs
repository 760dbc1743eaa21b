//! Servers that list none or only some of their tools while they start.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::http::*;
use crate::harness::*;

/// In the place of a number of tools, this stands for an error.
const REFUSES: usize = usize::MAX;

fn first_tools(count: usize) -> Value {
    files_tools().as_array().unwrap()[..count].into()
}

/// A remote server that lists each number of tools for a time, counted from its first list, and then the last for good.
fn gateway(says_it_changes: bool, stages: &'static [(usize, u64)]) -> String {
    let (upstream, mut began) = (Upstream::start(), None);
    let url = upstream.url();
    std::thread::spawn(move || {
        for (asked, mut wire) in upstream.requests() {
            let message: Value = serde_json::from_slice(&asked.body).unwrap_or_default();
            let answer = match message["method"].as_str() {
                Some("initialize") => json!({
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {"listChanged": says_it_changes}},
                    "serverInfo": {"name": "gateway", "version": "1"},
                }),
                Some("tools/list") => {
                    let age = began.get_or_insert_with(Instant::now).elapsed();
                    let stage = stages.iter().find(|(_, until)| age < Duration::from_millis(*until));
                    let count = stage.or(stages.last()).unwrap().0;
                    if count == REFUSES {
                        let error = json!({"code": -32603, "message": "Server is still starting"});
                        wire.reply("", &json!({"jsonrpc": "2.0", "id": message["id"], "error": error}));
                        continue;
                    }
                    json!({"tools": first_tools(count)})
                }
                _ => {
                    wire.send(if message.is_null() { "HTTP/1.1 405 No" } else { "HTTP/1.1 202 Accepted" }, "");
                    continue;
                }
            };
            wire.reply("", &result(message["id"].clone(), answer));
        }
    });
    url
}

#[test]
fn a_listing_waits_for_the_tools_that_come_late() {
    let starts: [(bool, &[(usize, u64)]); 5] = [
        (true, &[(REFUSES, 1000), (4, 0)]),
        (true, &[(0, 1000), (4, 0)]),
        (false, &[(0, 1000), (4, 0)]),
        (true, &[(1, 1000), (4, 0)]),
        (true, &[(0, 400), (1, 1500), (3, 3000), (4, 0)]),
    ];
    std::thread::scope(|scope| {
        for (says_it_changes, stages) in starts {
            scope.spawn(move || {
                let shown = Laptop::new().run(&format!("catalog files --url {}", gateway(says_it_changes, stages)));
                assert!(shown.starts_with("Stored 4 tools"), "{stages:?}: {shown}");
            });
        }
    });
}

#[test]
fn a_server_with_no_tools_is_told_so() {
    let told = Laptop::new().fail(&format!("catalog files --url {}", gateway(false, &[(0, 0)])), 2);
    assert!(told.contains("it lists none"), "{told}");
}

fn start(laptop: &Laptop, sizes: &[usize]) -> Session {
    let mut session = Session::start(laptop, "wrap --name files --");
    session.ask("initialize", json!({"clientInfo": {"name": "claude-code"}}));
    for &size in sizes {
        session.list(first_tools(size));
    }
    session
}

/// The catalogue's version, its size, and the number of changes in the report.
fn standing(laptop: &Laptop) -> Value {
    let version = laptop.scrape_once().sum("catalog_version", "server=files").unwrap() as u64;
    let report = laptop.report();
    json!([version, report["servers"][0]["tools"], report["changes"].as_array().unwrap().len()])
}

#[test]
fn the_first_lists_of_a_start_are_no_change() {
    let laptop = Laptop::new();
    for sizes in [&[0, 1, 4][..], &[2, 3, 4], &[0, 4], &[4], &[1, 4]] {
        let mut session = start(&laptop, sizes);
        session.tell(json!({"text": "move it"}), "move_file");
        session.close();
        assert_eq!(standing(&laptop), json!([1, 4, 0]), "{sizes:?}");
    }

    // A host may leave, or make a call, before the rest has come.
    start(&laptop, &[2]).close();
    let mut session = start(&laptop, &[1]);
    session.tell(json!({"text": "move it"}), "move_file").list(files_tools());
    session.close();
    assert_eq!(standing(&laptop), json!([1, 4, 0]));
}

#[test]
fn a_part_is_no_change_while_the_rest_is_awaited() {
    let laptop = Laptop::new();
    laptop.write("tools.json", files_tools().to_string());
    laptop.run("catalog files --file tools.json");
    let mut session = start(&laptop, &[2]);
    wait_until("the connection", || laptop.scrape_once().sum("connected_servers", "server=files") == Some(1.0));
    assert_eq!(standing(&laptop), json!([1, 4, 0]));
    session.list(files_tools());
    session.close();
    assert_eq!(standing(&laptop), json!([1, 4, 0]));
}

#[test]
fn a_tool_that_is_really_removed_or_added_is_a_change() {
    let laptop = Laptop::new();
    start(&laptop, &[3]).close();
    assert_eq!(standing(&laptop)[0], 1);
    start(&laptop, &[2]).close();
    assert_eq!((&standing(&laptop)[0], &standing(&laptop)[1]), (&json!(2), &json!(2)));
    start(&laptop, &[2, 4]).close();
    assert_eq!((&standing(&laptop)[0], &standing(&laptop)[1]), (&json!(3), &json!(4)));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_turn_does_not_miss_a_tool_that_was_listed_after_it() {
    // The last host has made a call by then, so its list has changed in earnest.
    for (first, has_called) in [(0, false), (1, false), (1, true)] {
        let laptop = Laptop::new().with_router();
        let (mut session, mut chat) = (start(&laptop, &[first]), laptop.conversation("claude-code", "chat"));
        wait_until("the connection", || laptop.scrape_once().sum("connected_servers", "server=files") == Some(1.0));
        if has_called {
            session.call("move_file");
        }
        chat.user_says("too early, this needs files.search_files").stops();
        std::thread::sleep(Duration::from_millis(100));
        session.list(files_tools());
        chat.user_says("now this needs files.search_files").stops();
        session.close();
        laptop.run("serve --once");
        let mut missed = laptop.turn_fields(&["verdict", "text"]);
        missed.retain(|turn| turn.starts_with("missed"));
        assert_eq!(missed, ["missed | now this needs files.search_files"], "{first} {has_called}");
    }
}
