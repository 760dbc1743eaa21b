//! Catalogues that change, that only seem to, and that share a name.

use serde_json::{Value, json};

use crate::harness::router::turn;
use crate::harness::traffic::monitored;
use crate::harness::*;

/// Starts the server `files` under a host, and has it list some tools.
fn start(laptop: &Laptop, host: &str, instructions: &str, tools: Value) -> Session {
    let mut session = Session::start(laptop, "wrap --name files --");
    session.ask("initialize", json!({"clientInfo": {"name": host}}));
    session.answer(json!({"instructions": instructions}));
    session.list(tools);
    session
}

/// Has the host call `read_file` where the router wants `move_file`, in a conversation for each number.
fn misroute(mut session: Session, numbers: std::ops::Range<u32>) {
    for number in numbers {
        let text = format!("job {number} needs files.move_file");
        session.tell(json!({"id": number, "session": number.to_string(), "text": text}), "read_file");
    }
    session.close();
}

/// The findings' turns, the outdated turns, and the number of changes.
fn outcome(laptop: &Laptop) -> Value {
    laptop.run("serve --once");
    let report = laptop.report();
    let turns: Value = report["findings"].as_array().unwrap().iter().map(|finding| finding["turns"].clone()).collect();
    json!([turns, report["servers"][0]["outdated_turns"], report["changes"].as_array().unwrap().len()])
}

fn version(laptop: &Laptop) -> Option<f64> {
    laptop.scrape_once().sum("catalog_version", "server=files")
}

fn described(description: &str) -> Value {
    let mut tools = files_tools();
    let read_file = tools.as_array_mut().unwrap().iter_mut().find(|tool| tool["name"] == "read_file");
    read_file.unwrap()["description"] = description.into();
    tools
}

fn other_tools() -> Value {
    let tool = |name, description| json!({"name": name, "description": description, "inputSchema": {"type": "object"}});
    json!([tool("upload", "Upload to the bucket."), tool("read_file", "Fetch an object.")])
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn values_that_differ_at_each_start_are_no_change_and_a_limit_is_one() {
    let laptop = Laptop::new().with_router();
    let begin = |day: u32, limit: u32| {
        let tools = described(&format!("Read up to {limit} lines, as of 2027-03-{day:02}, below /tmp/run{day}/files."));
        start(&laptop, "cursor", &format!("There are {} files.", 90 + 7 * day), tools)
    };
    (1..7).for_each(|day| misroute(begin(day, 500), day..day + 1));
    assert_eq!((outcome(&laptop), version(&laptop)), (json!([[6], 0, 0]), Some(1.0)));

    crate::review::review(&laptop, "d");
    begin(8, 500).close();
    assert_eq!(outcome(&laptop), json!([[], 0, 0]));
    assert_eq!(laptop.report()["dismissed"][0]["turns"], 6);

    begin(9, 200).close();
    assert_eq!((outcome(&laptop), version(&laptop)), (json!([[], 6, 1]), Some(2.0)));
    let edits = laptop.report()["changes"][0]["edits"].take();
    assert_eq!(json!([edits[0]["tool"], edits[1]]), json!(["read_file", null]));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn another_list_under_the_same_name_leaves_a_finding_standing() {
    for (host, tools) in [("cursor", other_tools()), ("codex", described("Open a file.")), ("cursor", json!([]))] {
        let laptop = Laptop::new().with_router();
        misroute(start(&laptop, "cursor", "", files_tools()), 0..6);
        start(&laptop, host, "", tools).close();
        assert_eq!(outcome(&laptop), json!([[6], 0, 0]), "{host}");
        let report = laptop.report();
        assert_eq!(report["servers"][0]["tools"], 4);
        assert_eq!(report["findings"][0]["descriptions"]["read_file"], "Read the contents of a text file.");
    }
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn another_projects_wording_is_no_rewording() {
    let laptop = Laptop::new().with_router();
    misroute(start(&laptop, "cursor", "", files_tools()), 0..6);
    let list = json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": described("Read one of the blog's posts.")}});
    laptop.write("blog/list", format!("{list}\n"));
    let mut wrap = laptop.command("wrap --name files --");
    wrap.args(["scripted-server", "read-line", "print-file=list"]).current_dir(laptop.path("blog"));
    succeed(&mut wrap, b"{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"tools/list\"}\n");
    assert_eq!((outcome(&laptop), version(&laptop)), (json!([[6], 0, 0]), Some(2.0)));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_server_that_flips_between_two_lists_keeps_its_finding_and_its_version() {
    let laptop = Laptop::new().with_router();
    for round in 0..3 {
        misroute(start(&laptop, "cursor", "", files_tools()), 2 * round..2 * round + 2);
        let mut session = start(&laptop, "cursor", "", described("Open a file."));
        session.list(json!([]));
        session.close();
    }
    assert_eq!((outcome(&laptop), version(&laptop)), (json!([[6], 0, 0]), Some(2.0)));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_posted_turn_is_judged_against_the_list_that_fits_it() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    start(&laptop, "cursor", "", other_tools()).close();
    laptop.run("serve --once");
    laptop.post_turns(json!([
        turn("a", "one needs files.move_file", "files.move_file"),
        turn("a", "two needs files.search_files", ""),
        turn("b", "three needs files.upload", "files.upload"),
        turn("b", "four needs files.upload", ""),
    ]));
    laptop.run("serve --once");
    let tools = |question: &Value| json!([question["text"], question["servers"][0]["tools"].as_array().unwrap().len()]);
    let mut asked: Vec<String> = laptop.questions().iter().map(|question| tools(question).to_string()).collect();
    asked.sort();
    asked.dedup();
    let wanted = [
        ("four needs files.upload", 2),
        ("one needs files.move_file", 4),
        ("three needs files.upload", 2),
        ("two needs files.search_files", 4),
    ];
    assert_eq!(asked, wanted.map(|question| json!(question).to_string()));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_program_that_replaces_its_list_in_one_connection_has_changed() {
    let laptop = Laptop::new().with_router();
    let mut session = start(&laptop, "cursor", "", files_tools());
    for number in 0..6 {
        let text = format!("job {number} needs files.move_file");
        session.tell(json!({"id": number, "session": number.to_string(), "text": text}), "read_file");
    }
    session.list(described("Open a file."));
    misroute(session, 6..7);
    assert_eq!(outcome(&laptop), json!([[], 6, 1]));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn with_two_projects_open_in_one_host_a_turn_without_a_call_goes_by_its_conversation() {
    let laptop = Laptop::new().with_router();
    let (mut shop, mut blog) =
        (start(&laptop, "cursor", "", files_tools()), start(&laptop, "cursor", "", other_tools()));
    for (session, tool) in [(&mut shop, "move_file"), (&mut blog, "upload")] {
        let mut chat = laptop.conversation("cursor", tool);
        chat.user_says(&format!("this needs files.{tool}"));
        session.call(tool);
        chat.uses(&format!("MCP:{tool}"), json!({})).stops();
        chat.user_says(&format!("another job needs files.{tool}")).stops();
    }
    shop.close();
    blog.close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["shadow_pick"]), ["move_file", "move_file", "upload", "upload"]);
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_sentence_that_differs_at_each_start_is_no_change_and_an_edit_beside_it_is_one() {
    let laptop = Laptop::new().with_router();
    let begin = |purpose: &str, word: &str| {
        let tools = described(&format!("{purpose} Volumes: {word}"));
        start(&laptop, "cursor", &format!("The files of the shop. Last opened: the {word} ledger."), tools)
    };
    for (number, word) in (0..).zip(["ant", "bee", "cat", "dog", "eel", "fox"]) {
        misroute(begin("Read a file.", word), number..number + 1);
    }
    assert_eq!(outcome(&laptop), json!([[6], 0, 0]));

    crate::review::review(&laptop, "d");
    begin("Read a file.", "gnu").close();
    assert_eq!(outcome(&laptop), json!([[], 0, 0]));

    begin("Read a file, and leave it where it is.", "hen").close();
    assert_eq!(outcome(&laptop), json!([[], 6, 1]));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn the_catalog_command_rewords_only_the_list_of_its_own_folder() {
    let laptop = Laptop::new().with_router();
    misroute(start(&laptop, "cursor", "", files_tools()), 0..6);
    laptop.write("blog/tools.json", described("Read one of the blog's posts.").to_string());
    succeed(laptop.command("catalog files --file tools.json").current_dir(laptop.path("blog")), b"");
    assert_eq!(outcome(&laptop), json!([[6], 0, 0]));

    laptop.write("tools.json", described("Open a file.").to_string());
    laptop.run("catalog files --file tools.json");
    assert_eq!(outcome(&laptop), json!([[], 6, 1]));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn an_enum_that_grows_at_each_start_is_no_change_and_is_not_shown_beside_one() {
    let laptop = Laptop::new().with_router();
    let begin = |description: &str, count: usize| {
        let (mut tools, volumes) = (described(description), "ant bee cat dog eel fox gnu hen".split(' ').take(count));
        let schema = json!({"type": "object", "properties": {"volume": {"enum": Vec::from_iter(volumes)}}});
        for tool in tools.as_array_mut().unwrap() {
            tool["inputSchema"] = schema.clone();
        }
        start(&laptop, "cursor", "", tools)
    };
    for number in 1..7 {
        misroute(begin("Read a file.", number as usize), number..number + 1);
    }
    assert_eq!(outcome(&laptop), json!([[6], 0, 0]));

    let settled = version(&laptop);
    crate::review::review(&laptop, "d");
    begin("Read a file.", 7).close();
    assert_eq!((outcome(&laptop), version(&laptop)), (json!([[], 0, 0]), settled));

    begin("Open a file.", 8).close();
    assert_eq!(outcome(&laptop), json!([[], 6, 1]));
    let edits = laptop.report()["changes"][0]["edits"].take();
    assert_eq!(json!([edits[0]["tool"], edits[0]["schema_changed"], edits[1]]), json!(["read_file", false, null]));
}
