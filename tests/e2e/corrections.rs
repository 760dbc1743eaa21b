//! Users who correct the host, through the API, hooks and imports, and verdicts that wait for the next turns.

use serde_json::{Value, json};

use crate::harness::router::{turn, with};
use crate::harness::traffic::monitored;
use crate::harness::*;

const FIELDS: [&str; 3] = ["verdict", "corrected", "corrected_to"];

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn corrections_find_a_fault_that_misled_the_shadow_too() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    let conversation = |thing: &str| {
        [
            turn(thing, &format!("my {thing} needs files.read_file"), "files.read_file"),
            turn(thing, "wrong, it needs files.search_files", "files.search_files"),
            turn(thing, "thanks", ""),
        ]
    };
    laptop.post_turns(json!(["lease", "thesis", "diary"].map(conversation).concat()));
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&FIELDS)[..2], ["agree | true | search_files", "agree | false | null"]);
    let (metrics, finding) = (laptop.metrics(), laptop.report()["findings"][0].take());
    assert_eq!(["disagreement_ratio", "correction_ratio"].map(|name| metrics.sum(name, "")), [Some(0.0), Some(0.5)]);
    assert_eq!(
        json!([finding["kind"], finding["tools"], finding["right_tool"], finding["confirmed"]]),
        json!(["confused", ["read_file", "search_files"], "search_files", 3])
    );
    assert!(laptop.run("harvest --output -").contains("expect: search_files\n    note: \"the user corrected the host"));
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn the_encoder_tells_a_correction_from_a_change_of_mind() {
    let (_monitor, laptop) = monitored(Laptop::new().with_encoder());
    laptop.post_turns(json!([
        turn("a", "rename the lease to contract.txt", "files.read_file"),
        turn("a", "that's not what I asked for", "files.move_file"),
        turn("b", "read the contents of the lease", "files.read_file"),
        turn("b", "no, on second thoughts rename it", "files.move_file"),
        turn("c", "list the drafts folder", "Bash"),
        turn("c", "use the files server", "files.list_directory"),
    ]));
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["corrected_to"]), ["move_file", "null", "null", "null", "list_directory", "null"]);
}

#[test]
fn a_call_that_the_user_stopped_is_corrected_by_the_next_tool_from_any_source() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let record = |kind: &str, second: usize, content: Value| {
        let time = format!("2026-01-01T00:00:0{second}Z");
        format!(
            "{}\n",
            json!({"type": kind, "sessionId": "i", "uuid": time, "timestamp": time, "message": {"content": content}})
        )
    };
    let calls =
        |tool: &str| json!([{"type": "tool_use", "id": tool, "name": format!("mcp__files__{tool}"), "input": {}}]);
    let denial = "The user doesn't want to proceed with this tool use.";
    let transcript = [
        record("user", 0, json!("open the lease")),
        record("assistant", 1, calls("move_file")),
        record(
            "user",
            2,
            json!([{"type": "tool_result", "tool_use_id": "move_file", "is_error": true, "content": denial}]),
        ),
        record("assistant", 3, calls("read_file")),
        record("assistant", 4, json!([{"type": "text", "text": "Here it is."}])),
    ];
    laptop.write("history/i.jsonl", transcript.concat());
    laptop.run("import history");
    laptop.post_turns(turn("a", "open the lease", "files.move_file:denied files.read_file"));
    let session = laptop.connect_from("claude-code", "--name files");
    let mut chat = laptop.conversation("claude-code", "h");
    chat.user_says("open the lease");
    chat.send("PostToolUseFailure", json!({"tool_name": "mcp__files__move_file", "is_interrupt": true}));
    chat.user_says("only look at it").uses("mcp__files__read_file", json!({})).stops();
    session.close();
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["source", "corrected_to"]),
        ["import | read_file", "api | read_file", "hook | read_file", "hook | null"]
    );
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_disputed_turn_reaches_the_counters_once_and_only_when_it_has_settled() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    let counted = || {
        ["missed", "waited"]
            .map(|verdict| laptop.metrics().sum("replays_total", &format!("verdict={verdict}")).unwrap_or(0.0))
    };
    let judged = |verdicts: &[&str]| wait_until("the verdicts", || laptop.turn_fields(&["verdict"]) == verdicts);
    laptop.post_turns(turn("s", "it needs files.move_file", ""));
    judged(&["missed"]);
    assert_eq!(counted(), [0.0, 0.0]);
    laptop.post_turns(turn("s", "the old one needs files.move_file", "files.move_file"));
    judged(&["waited", "agree"]);
    laptop.post_turns(json!([turn("s", "thanks", ""), turn("s", "bye", "")]));
    wait_until("it to settle", || counted() == [0.0, 1.0]);

    laptop.post_turns(with(turn("t", "it needs files.move_file", ""), "reply", json!("Done. Anything else?")));
    laptop.run("serve --once");
    laptop.run("serve --once");
    assert_eq!((counted(), laptop.metrics().sum("replays_total", "")), ([1.0, 1.0], Some(5.0)));
}
