//! The web page, in Chromium.

use serde_json::{Value, json};

use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;
use crate::harvest::loaded;

const MARKUP: &str = "<img src=x onerror=alert(1)></q></script><b id=planted>\"'&amp;";

fn visit(laptop: &Laptop, url: &str, steps: &[&str]) -> Value {
    let mut browser = laptop.program("node");
    serde_json::from_str(&succeed(browser.arg(node_file("browser.js")).arg(url).args(steps), b"")).unwrap()
}

fn address(laptop: &Laptop) -> String {
    format!("http://{}/", laptop.monitor_state().unwrap()["address"].as_str().unwrap())
}

/// The page's text, once it is known to be sound in both schemes and at a phone's width.
fn sound(seen: &Value) -> &str {
    assert_eq!(seen["faults"], json!([]));
    assert_ne!(seen["backgrounds"][0], seen["backgrounds"][1]);
    seen["text"].as_str().unwrap()
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn markup_stays_text_and_a_label_given_by_keyboard_reaches_the_harvest() {
    let (_monitor, laptop) = monitored(Laptop::plain());
    let mut traffic = Traffic::seeded(5);
    traffic.ordinary(20, 0, None).send(&laptop);
    let (mut session, mut tools) = (Session::start(&laptop, "wrap --name files --"), files_tools());
    tools[1]["description"] = format!("Read the contents of a text file. {MARKUP}").into();
    tools.as_array_mut().unwrap().push(json!({"name": MARKUP, "inputSchema": {"type": "object"}}));
    session.list(tools);
    session.close();
    let disputed = format!("rename, move and rename {MARKUP}");
    traffic.repeat(8, &["rename my {}"], &[&["read_file"]]).say("move the zebra", &[MARKUP]);
    traffic.say(&disputed, &["list_directory"]).ordinary(110, 0, None).send(&laptop);
    laptop.run("harvest --output early.yaml");

    let seen = visit(&laptop, &address(&laptop), &["search=onerror", "label=search_files"]);
    let text = sound(&seen);
    for part in [
        "read_file is confused with move_file",
        "Host against shadow",
        "What changed",
        &disputed,
        &format!("text file. {MARKUP}"),
    ] {
        assert!(text.to_lowercase().contains(&part.to_lowercase()), "{part} is not in {text}");
    }
    assert_eq!((&seen["turns"], &seen["pressed"]), (&json!(2), &json!(["search_files"])));
    for file in ["early.yaml", "early.yaml", "fresh.yaml"] {
        laptop.run(&format!("harvest --output {file}"));
        let intents = loaded(&laptop, file)["intents"].take();
        let labelled: Vec<&Value> =
            intents.as_array().unwrap().iter().filter(|intent| intent["query"] == disputed).collect();
        assert!(labelled.len() == 1 && labelled[0]["expect"] == "search_files", "{file}: {labelled:?}");
    }

    laptop.write("report.html", laptop.run("report --format html"));
    let seen = visit(&laptop, &format!("file://{}", laptop.path("report.html").display()), &["search=zebra"]);
    assert!(sound(&seen).contains(MARKUP) && seen["turns"] == 1, "{seen}");
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn an_empty_store_shows_what_to_do_next() {
    let laptop = Laptop::plain();
    let _monitor = laptop.serve();
    assert!(sound(&visit(&laptop, &address(&laptop), &[])).contains("Run routewatch init."));
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn the_page_and_the_label_are_guarded() {
    let (_monitor, laptop) = monitored(Laptop::plain().with("ROUTEWATCH_MONITOR_TOKEN", "sesame"));
    let turn = Traffic::seeded(6).say("rename it", &["read_file"]).turns.remove(0);
    laptop.request("POST", "/v1/turns").bearer_auth("sesame").body(turn.to_string()).send().unwrap();
    laptop.run("serve --once");
    let status = |request: reqwest::blocking::RequestBuilder| request.send().unwrap().status().as_u16();
    let label = |tool: &str, kind| {
        let body = json!({"turn": 1, "server": "files", "tool": tool}).to_string();
        laptop.request("POST", "/v1/labels").header("content-type", kind).body(body)
    };
    assert_eq!([laptop.request("GET", "/"), label("move_file", "application/json")].map(status), [401; 2]);
    let attempts = [
        laptop.request("GET", "/").header("host", "other.test"),
        label("move_file", "application/json").header("origin", "http://localhost:1"),
        label("move_file", "text/plain"),
        label("nonesuch", "application/json"),
    ];
    assert_eq!(attempts.map(|request| status(request.bearer_auth("sesame"))), [403, 403, 415, 404]);

    let seen = visit(&laptop, &address(&laptop), &["password=sesame", "label=(none)"]);
    assert!(sound(&seen).contains("rename it") && seen["pressed"] == json!(["(none)"]), "{seen}");
    assert!(laptop.run("harvest --output -").contains("expect: none"));
}
