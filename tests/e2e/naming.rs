//! Messages that tell the host to use a server, and the findings that follow from them.

use serde_json::{Value, json};

use crate::harness::router::{turn, with};
use crate::harness::traffic::monitored;
use crate::harness::*;

const SERVERS: [&str; 13] = [
    "chrome-devtools",
    "claude_ai_Linear",
    "context7",
    "gemini-cli",
    "github-mcp-server",
    "memory",
    "notion",
    "playwright",
    "plugin_design_figma",
    "postgres",
    "sequential-thinking",
    "serena",
    "slack",
];

#[test]
fn a_server_is_named_by_a_request_to_use_it_and_by_no_other_mention() {
    let laptop = Laptop::new();
    let mut serena = Session::start(&laptop, "wrap --name serena --");
    serena.list(json!([{"name": "find_referencing_symbols"}, {"name": "read_file"}]));
    serena.close();
    laptop.run("serve --once");
    let _monitor = laptop.serve();
    let lines = include_str!("../fixtures/naming.txt").lines().filter(|line| !line.starts_with('#'));
    let cases: Vec<(&str, &str)> = lines.filter_map(|line| line.split_once(" | ")).collect();
    let post = |(_, text): &(&str, &str)| json!({"id": text, "text": text.replace("\\n", "\n"), "servers": SERVERS});
    assert_eq!(laptop.post_turns(Value::from_iter(cases.iter().map(post))).0, 200);
    laptop.run("serve --once");

    let (rows, mut wrong) = (laptop.turns(), Vec::new());
    assert_eq!(rows.len(), cases.len() * SERVERS.len());
    for (servers, text) in cases {
        let named = rows.iter().filter(|row| row["id"] == text && row["named"] == true);
        let found: Vec<&str> = named.filter_map(|row| row["server"].as_str()).collect();
        if found != Vec::from_iter(SERVERS.into_iter().filter(|name| servers.split(' ').any(|own| own == *name))) {
            wrong.push(format!("{text}: {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_short_form_that_is_another_servers_name_means_that_server() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let says = |text: &str| json!({"id": text, "text": text, "servers": ["github", "github-enterprise"]});
    laptop.post_turns(json!([says("use the github mcp"), says("use the github enterprise mcp")]));
    assert_eq!(laptop.turn_fields(&["named"]), ["true", "false", "false", "true"]);
}

#[test]
fn a_quote_names_a_server_unless_the_model_speaks_for_itself() {
    let laptop = Laptop::new();
    let mut session = laptop.connect_from("claude-desktop", "--name files --capture");
    session.quote("use the files server to find my lease", "search_files");
    session.quote("Using the files server to find the lease", "search_files");
    session.quote("The user wants their lease, so use the files server", "search_files");
    session.close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["named"]), ["true", "false", "false"]);
}

/// Each as its kind, its turns and its hosts.
fn findings(laptop: &Laptop) -> Vec<String> {
    laptop.run("serve --once");
    let report = laptop.report();
    let about_use = |finding: &&Value| ["needs_naming", "ignored", "corrected"].iter().any(|it| finding["kind"] == *it);
    let found = report["findings"].as_array().unwrap().iter().filter(about_use);
    found.map(|it| format!("{} {} {}", it["kind"], it["turns"], it["hosts"]).replace('"', "")).collect()
}

fn ask_for_files(laptop: &Laptop, host: &'static str, chat: &str, prompts: &[&str]) {
    let mut chat = laptop.conversation(host, chat);
    for prompt in prompts {
        chat.user_says(prompt).uses("mcp__files__read_file", json!({})).stops();
    }
}

#[test]
fn a_server_needs_naming_in_the_host_that_seldom_calls_it_unasked_even_once_the_words_are_gone() {
    let laptop = Laptop::new().with("ROUTEWATCH_STORE_KEEP_TEXT", "false");
    let sessions = ["claude-code", "codex"].map(|host| laptop.connect_from(host, "--name files"));
    let named = ["use the files server for my lease", "open the map with the files mcp", "the diary, use files mcp"];
    ask_for_files(&laptop, "codex", "x", &["open the lease", "open the map", "open the diary", named[0]]);
    ask_for_files(&laptop, "claude-code", "a", &[named[0], named[1], named[2], "and the will"]);
    ask_for_files(&laptop, "claude-code", "b", &[named[0], named[1], named[2], "and the deed"]);
    ask_for_files(&laptop, "claude-code", "c", &named[..1]);
    assert_eq!(findings(&laptop), [""; 0]);

    ask_for_files(&laptop, "claude-code", "d", &named[..1]);
    sessions.into_iter().for_each(|session| drop(session.close()));
    assert_eq!(findings(&laptop), ["needs_naming 8 [claude-code]"]);
    assert!(laptop.turns().iter().any(|row| row["text"].is_null() && row["named"] == true));
}

#[test]
fn an_agent_without_a_host_gets_no_finding_that_a_rule_would_cure() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let says =
        |number: usize, calls| turn(&format!("s{number}"), &format!("use the files mcp for page {number}"), calls);
    laptop.post_turns(Value::from_iter((0..24).map(|number| says(number, ["files.read_file", ""][number % 2]))));
    assert_eq!(findings(&laptop), [""; 0]);
    assert_eq!(laptop.report()["servers"][0]["use"]["named"], 24);
}

#[test]
fn a_server_is_ignored_only_where_the_host_was_told_had_it_and_finished_without_it() {
    let laptop = Laptop::new();
    let order = |thing: &str| format!("use the files mcp to find my {thing}");
    let ignores = |chat: &str, prompt: &str| {
        laptop.conversation("claude-code", chat).user_says(prompt).uses("Bash", json!({})).stops();
    };
    ignores("not connected", &order("will"));
    let session = laptop.connect_from("claude-code", "--name files");
    ignores("first", &order("lease"));
    ignores("second", &order("map"));
    ignores("leave", "find my deed. You can use the files mcp if needed");
    let chat = |name| laptop.conversation("claude-code", name);
    chat("asked").user_says(&order("diary")).send("Stop", json!({"last_assistant_message": "Which year?"}));
    chat("delegated").user_says(&order("notes")).uses("Task", json!({})).stops();
    let mut interrupted = chat("interrupted");
    interrupted.user_says(&order("plan")).uses("Bash", json!({}));
    interrupted.user_says("never mind").stops();
    let mut put_off = chat("put off");
    put_off.user_says(&order("bill")).stops();
    put_off.user_says("go on").uses("mcp__files__search_files", json!({})).stops();
    assert_eq!(findings(&laptop), [""; 0]);

    ignores("third", &order("thesis"));
    session.close();
    assert_eq!(findings(&laptop), ["ignored 3 [claude-code]"]);
}

#[test]
fn a_lone_correction_is_listed_until_it_is_part_of_another_finding() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let denies = |thing: &str| turn(thing, &format!("open the {thing}"), "files.move_file:denied files.read_file");
    laptop.post_turns(denies("lease"));
    assert_eq!(findings(&laptop), ["corrected 1 []"]);
    let finding = laptop.report()["findings"][0].take();
    assert!(finding["advice"].as_str().unwrap().starts_with("Read what was asked"), "{finding}");
    assert_eq!(
        json!([finding["tools"], finding["right_tool"], finding["confirmed"], finding["phrasings"]]),
        json!([["read_file", "move_file"], "read_file", 1, ["open the lease"]])
    );

    laptop.post_turns(json!([denies("map"), denies("diary")]));
    assert_eq!(findings(&laptop), [""; 0]);
    assert_eq!(laptop.report()["findings"][0]["kind"], "confused");
}

#[test]
fn a_correction_from_one_server_to_another_is_listed_once() {
    let (_monitor, laptop) = monitored(Laptop::new());
    laptop.connect_from("codex", "--name attic").close();
    laptop.run("serve --once");
    let denies = turn("a", "open the lease", "attic.read_file:denied files.read_file");
    laptop.post_turns(with(denies, "servers", json!(["attic", "files"])));
    assert_eq!(findings(&laptop), ["corrected 1 []"]);
    assert_eq!(laptop.report()["findings"][0]["server"], "files");
}

#[test]
fn a_server_needs_naming_in_a_host_that_only_its_quotes_show() {
    let laptop = Laptop::new();
    for chat in 0..3 {
        let mut session = laptop.connect_from("claude-desktop", "--name files --capture");
        for page in 0..4 {
            session.quote(&format!("use the files server to find page {chat}{page}"), "search_files");
        }
        session.close();
    }
    assert_eq!(findings(&laptop), ["needs_naming 12 [claude-desktop]"]);
}
