//! The findings `replaced` and `unused`, and the servers that are neither.

use std::ops::Range;

use serde_json::{Value, json};

use crate::harness::*;

/// Writes a Claude Code conversation of four turns for each of some days of March. `action` is what each turn does:
/// it calls a tool, reads a resource of `@SERVER`, or runs a command.
pub fn converse(laptop: &Laptop, days: impl IntoIterator<Item = u32>, servers: &[&str], action: &str) {
    converse_about(laptop, days, servers, "look at", action);
}

fn converse_about(laptop: &Laptop, days: impl IntoIterator<Item = u32>, servers: &[&str], wish: &str, action: &str) {
    let call = match action.split_once("__") {
        Some(_) => json!({"type": "tool_use", "name": action, "input": {}}),
        None if let Some(server) = action.strip_prefix('@') => {
            json!({"type": "tool_use", "name": "ReadMcpResourceTool", "input": {"server": server, "uri": "x://a"}})
        }
        None => json!({"type": "tool_use", "name": "Bash", "input": {"command": action}}),
    };
    // Every conversation also has a server that shows only by its instructions, and that may have no tools.
    let guide = json!({"type": "mcp_instructions_delta", "addedNames": ["guide"], "addedBlocks": ["Read the pages."]});
    let tools: Vec<String> = servers.iter().map(|server| format!("mcp__{server}__get")).collect();
    for day in days {
        let number = laptop.all_in("past").len();
        let offer = json!({"type": "deferred_tools_delta", "addedNames": tools});
        let attached =
            |attachment| json!({"type": "attachment", "sessionId": number.to_string(), "attachment": attachment});
        let mut lines = format!("{}\n{}\n", attached(&offer), attached(&guide));
        for turn in 0..4 {
            let request = json!(format!("{wish} number {number}{turn}"));
            let done = json!([{"type": "text", "text": "Done."}]);
            for (step, (kind, content)) in
                [("user", request), ("assistant", json!([call])), ("assistant", done)].iter().enumerate()
            {
                let (id, time) = (format!("{number} {turn} {step}"), format!("2026-03-{day:02}T12:0{turn}:0{step}Z"));
                let record = json!({"type": kind, "sessionId": number.to_string(), "uuid": id, "timestamp": time, "message": {"content": content}});
                lines += &format!("{record}\n");
            }
        }
        laptop.write(&format!("past/{number}.jsonl"), lines);
    }
}

fn findings(laptop: &Laptop, flags: &str) -> Vec<Value> {
    laptop.run("import past");
    let report: Value = serde_json::from_str(&laptop.run(&format!("report --format json {flags}"))).unwrap();
    report["findings"].as_array().unwrap().clone()
}

fn kinds(laptop: &Laptop, flags: &str) -> Vec<String> {
    let line = |finding: &Value| format!("{} {}", finding["kind"], finding["server"]).replace('"', "");
    findings(laptop, flags).iter().map(line).collect()
}

const ALL: &str = "--since 2026-01-01";
const TEN_DAYS: Range<u32> = 1..11;

#[test]
fn servers_whose_twins_do_the_work_rank_by_their_turns_and_above_those_never_called() {
    let laptop = Laptop::new();
    let servers = ["archive", "git", "github", "ide", "notes"];
    converse(&laptop, TEN_DAYS, &servers, "gh pr list");
    converse(&laptop, 1..4, &servers, "git status && git diff && git log && git show");
    converse(&laptop, [5], &servers, "mcp__github__get");
    converse(&laptop, [5], &servers, "mcp__notes__get");
    assert_eq!(kinds(&laptop, ALL), ["replaced github", "replaced git", "unused archive"]);

    let found = findings(&laptop, ALL);
    assert_eq!(found[0]["title"], "The host ran gh 40 times, and called github 4 times");
    assert_eq!((&found[0]["twin"], &found[0]["turns"]), (&json!("gh"), &json!(40)));
    assert_eq!(found[2]["title"], "archive was connected in 60 turns, and never called");
    assert!(found.iter().all(|finding| finding["hosts"] == json!(["claude-code"])));

    converse(&laptop, [6, 7], &servers, "mcp__github__get");
    assert_eq!(kinds(&laptop, ALL), ["replaced git", "unused archive"]);
}

#[test]
fn the_same_runs_of_a_twin_replace_one_server_at_most() {
    let laptop = Laptop::new();
    let servers = ["github", "github-home", "github-work"];
    converse(&laptop, TEN_DAYS, &servers, "gh pr list");
    converse(&laptop, [5], &servers, "mcp__github__get");
    assert_eq!(kinds(&laptop, ALL), ["replaced github-home", "unused github-work"]);
    assert!(kinds(&laptop, &format!("{ALL} --server github")).is_empty());

    converse(&laptop, [6, 7], &servers, "mcp__github__get");
    assert_eq!(kinds(&laptop, ALL), ["unused github-home", "unused github-work"]);
}

#[test]
fn servers_of_different_projects_are_each_replaced_by_their_own_runs() {
    let laptop = Laptop::new();
    converse(&laptop, [1, 3, 5, 7], &["github-home"], "gh pr list");
    converse(&laptop, [2, 4, 6, 8], &["github-work"], "gh pr list");
    assert_eq!(kinds(&laptop, ALL), ["replaced github-home", "replaced github-work"]);
}

#[test]
fn a_server_whose_resources_are_read_is_in_use() {
    let laptop = Laptop::new();
    let servers = ["archive", "files", "plugin_kit_wiki"];
    converse(&laptop, TEN_DAYS, &servers, "ls");
    converse(&laptop, [5], &servers, "@plugin:kit:wiki");
    assert_eq!(kinds(&laptop, ALL), ["unused archive", "unused files"]);

    let files = laptop.connect_from("claude-code", "--name files");
    let resource = json!({"server": "files", "uri": "x://a"});
    laptop.conversation("claude-code", "s").user_says("open it").uses("ReadMcpResourceTool", resource).stops();
    files.close();
    laptop.run("serve --once");
    assert_eq!(kinds(&laptop, ALL), ["unused archive"]);
}

#[test]
fn a_short_time_or_few_conversations_show_nothing() {
    for (days, expected) in [
        (vec![1; 10], vec![]),
        (vec![1, 20], vec![]),
        (vec![1, 10, 20], vec!["replaced github"]),
        (vec![1, 2, 3, 4, 5, 6], vec!["replaced github"]),
    ] {
        let laptop = Laptop::new();
        converse(&laptop, days.clone(), &["archive", "github"], "gh pr list");
        assert_eq!(kinds(&laptop, ALL), expected, "{days:?}");
    }
}

#[test]
fn a_server_that_is_gone_is_no_finding_but_one_that_comes_and_goes_with_a_project_is() {
    let laptop = Laptop::new();
    converse(&laptop, [1, 2, 3, 6, 7, 9], &["project"], "ls");
    converse(&laptop, TEN_DAYS, &["archive", "github"], "gh pr list");
    converse(&laptop, [11], &["new"], "gh pr list");
    assert_eq!(kinds(&laptop, ALL), ["unused project"]);
    assert!(kinds(&laptop, &format!("{ALL} --server archive")).is_empty());
}

#[test]
fn a_server_that_was_called_just_before_the_period_is_in_use() {
    let laptop = Laptop::new();
    converse(&laptop, [2], &["archive", "notes"], "mcp__notes__get");
    // So many turns fill a block of the store, which the report's period then leaves out.
    converse(&laptop, [3; 256], &["archive", "notes"], "ls");
    laptop.run("import past");
    converse(&laptop, 20..25, &["archive", "notes"], "ls");
    assert_eq!(kinds(&laptop, "--since 2026-03-20"), ["unused archive"]);
}

#[test]
fn a_server_that_another_host_calls_or_that_has_no_tools_is_not_unused() {
    let laptop = Laptop::new();
    converse(&laptop, TEN_DAYS, &["archive", "files", "handbook", "tracker"], "ls");
    let mut desktop = laptop.connect_from("claude-desktop", "--name files");
    desktop.call("read_file");
    desktop.close();
    let mut handbook = Session::start(&laptop, "wrap --name handbook --");
    handbook.list(json!([]));
    handbook.close();
    let _monitor = laptop.serve();
    laptop.post_turns(json!({"id": "1", "text": "hm", "servers": ["tracker"], "calls": [{"tool": "tracker_get"}]}));
    laptop.run("serve --once");
    assert_eq!(kinds(&laptop, ALL), ["unused archive"]);
}

#[test]
fn a_server_that_is_gone_neither_needs_naming_nor_is_ignored() {
    for (action, kind) in [("mcp__files__get", "needs_naming files"), ("ls", "ignored files")] {
        let laptop = Laptop::new();
        converse_about(&laptop, 1..5, &["files"], "use the files mcp to find", action);
        assert_eq!(kinds(&laptop, ALL), [kind]);
        converse(&laptop, [5], &["new"], "ls");
        assert_eq!(kinds(&laptop, ALL), [""; 0]);
    }
}
