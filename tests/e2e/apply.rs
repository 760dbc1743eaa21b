//! `apply`, its undo, and what the report says afterwards.

use std::fs;

use serde_json::{Value, json};

use crate::harness::provider::{Provider, Said};
use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;
use crate::init::snapshot;

const DAY: i64 = 86_400_000;
const RULES: &str = ".claude/CLAUDE.md";
const SETTINGS: &str = ".claude/settings.json";
pub const RULE: &str = "Use the `files` MCP server whenever its tools fit the task, without waiting to be told.";

/// A machine on which hooks are known to be this host's.
pub fn laptop_of(host: &str, laptop: Laptop) -> Laptop {
    match host {
        "copilot" => laptop.with("COPILOT_CLI", "1"),
        "windsurf" => laptop.with("DEVIN_PROJECT_DIR", "."),
        _ => laptop,
    }
}

/// Moves what waits in the spool into the past, and takes it in.
fn backdate(laptop: &Laptop, days: i64) {
    let now = jiff::Timestamp::now().as_millisecond();
    let earlier = |number: &regex::Captures| {
        let time: i64 = number[0].parse().unwrap();
        (if (now - time).abs() < DAY { time - days * DAY } else { time }).to_string()
    };
    for file in
        laptop.all_in(".routewatch/spool").iter().filter(|file| file.extension().is_some_and(|it| it == "jsonl"))
    {
        fs::write(file, regex::regex!(r"\b\d{13}\b").replace_all(&fs::read_to_string(file).unwrap(), earlier).as_ref())
            .unwrap();
    }
    laptop.run("serve --once");
}

/// Conversations of four turns, each of which calls the server.
fn ask(laptop: &Laptop, host: &str, server: &str, conversations: usize, request: &str) {
    for _ in 0..conversations {
        let mut session = laptop.connect_from(host, &format!("--name '{server}' --capture"));
        for thing in ["lease", "map", "diary", "will"] {
            session.quote(&format!("{request} my {thing}"), "search_files");
        }
        session.close();
    }
}

/// The evidence for `needs_naming`.
pub fn keep_naming(laptop: &Laptop, host: &str, server: &str) {
    ask(laptop, host, server, 5, &format!("use the {server} mcp server to find"));
}

/// A conversation that has some servers, and only runs a command.
fn work(laptop: &Laptop, host: &'static str, servers: &[&str], command: &str) {
    let sessions = Vec::from_iter(servers.iter().map(|name| laptop.connect_from(host, &format!("--name {name}"))));
    wait_until("the lists", || {
        let files = laptop.all_in(".routewatch/spool").into_iter().filter_map(|file| fs::read_to_string(file).ok());
        files.filter(|text| text.contains("move_file")).count() >= servers.len()
    });
    let mut chat = laptop.conversation(host, &jiff::Timestamp::now().to_string());
    for number in 0..4 {
        chat.user_says(&format!("look at number {number}")).uses("Bash", json!({"command": command})).stops();
    }
    sessions.into_iter().for_each(|session| drop(session.close()));
}

/// The evidence for `unused`, or for `replaced` if the command is a server's twin.
pub fn leave_idle(laptop: &Laptop, host: &'static str, servers: &[&str], command: &str) {
    for days in [9, 4, 3, 2, 1] {
        work(laptop, host, servers, command);
        backdate(laptop, days);
    }
}

fn findings(laptop: &Laptop, kind: &str, server: &str) -> Vec<String> {
    laptop.run("serve --once");
    let report: Value = serde_json::from_str(&laptop.run("report --format json --since 2020-01-01")).unwrap();
    let found = report["findings"].as_array().unwrap().iter().filter(|it| it["kind"] == kind && it["server"] == server);
    found.map(|finding| finding["id"].as_str().unwrap().into()).collect()
}

pub fn id_of(laptop: &Laptop, kind: &str, server: &str) -> String {
    let found = findings(laptop, kind, server).pop();
    found.unwrap_or_else(|| panic!("no {kind} for {server}: {}", laptop.run("report --since 2020-01-01")))
}

fn parsed(laptop: &Laptop, file: &str) -> Value {
    serde_json::from_str(&laptop.read(file)).unwrap()
}

fn servers(names: &[&str]) -> String {
    json!({"mcpServers": Value::from_iter(names.iter().map(|name| (*name, json!({"command": "cat"}))))}).to_string()
}

#[test]
fn a_rule_is_shown_and_agreed_to_and_written_once_and_any_file_comes_back_as_it_was() {
    let laptop = Laptop::new();
    keep_naming(&laptop, "claude-code", "files");
    let (id, empty) = (id_of(&laptop, "needs_naming", "files"), snapshot(&laptop.path("")));
    assert!(laptop.run(&format!("apply {id} --dry-run")).contains(RULE));
    assert!(succeed(&mut laptop.command(&format!("apply {id}")), b"n\n").contains("Nothing was changed."));
    assert!(laptop.fail(&format!("apply {id}"), 2).contains("--yes"));
    assert_eq!((snapshot(&laptop.path("")), &laptop.report()["applied"]), (empty.clone(), &json!([])));

    succeed(&mut laptop.command(&format!("apply {}", &id[..5])), b"y\n");
    assert_eq!(laptop.read(RULES), format!("{RULE} <!-- routewatch {id} -->\n"));
    laptop.run("apply --undo --yes");
    assert_eq!(snapshot(&laptop.path("")), empty);

    let saved: [&[u8]; 7] = [
        b"",
        b"\n\n",
        b"- one\n- two\n",
        b"no newline",
        b"\xef\xbb\xbf# Mine\r\n\r\ntext\r\n",
        b"a\r\nb\nc",
        b"\xff\xfea\0\n\0",
    ];
    for bytes in saved {
        laptop.write(RULES, bytes);
        laptop.run(&format!("apply {id} --yes"));
        let written = fs::read(laptop.path(RULES)).unwrap();
        assert!(written.starts_with(bytes) && written.len() > bytes.len() + RULE.len(), "{bytes:?}");
        assert_eq!(written.ends_with(b"\r\n"), bytes.contains(&b'\r'));
        assert!(laptop.run(&format!("apply {id} --yes")).contains("Nothing to change."));
        assert_eq!(fs::read(laptop.path(RULES)).unwrap(), written);
        laptop.run(&format!("apply --undo {} --yes", &id[..5]));
        assert_eq!(fs::read(laptop.path(RULES)).unwrap(), bytes);
    }
    assert_eq!(laptop.run("apply --undo --yes"), "Nothing to undo.\n");
}

#[test]
fn an_undo_keeps_the_users_later_edits_even_of_the_rule_itself() {
    let laptop = Laptop::new();
    keep_naming(&laptop, "claude-code", "files");
    let id = id_of(&laptop, "needs_naming", "files");
    let after_edit = |edit: fn(String) -> String| {
        laptop.write(RULES, "mine");
        laptop.run(&format!("apply {id} --yes"));
        laptop.write(RULES, edit(laptop.read(RULES)));
        assert!(laptop.run(&format!("apply {id} --yes")).contains("Nothing to change."));
        laptop.run("apply --undo --yes");
        laptop.read(RULES)
    };
    assert_eq!(after_edit(|text| format!("first\n{text}")), "first\nmine");
    assert_eq!(after_edit(|text| format!("{text}last\n")), "mine\n\nlast\n");
    assert_eq!(after_edit(|text| text.replace("mine", "ours")), "ours\n");
    assert!(after_edit(|text| text.replace("the task", "my notes")).contains("fit my notes"));
}

#[test]
fn each_host_gets_the_rule_where_it_reads_it_or_the_text_to_paste() {
    let laptop = Laptop::new().with("CLAUDE_CONFIG_DIR", "moved").with("CODEX_HOME", "x");
    let code = format!("{APP_DATA}/Code/User");
    for file in ["x/AGENTS.md", "x/AGENTS.override.md", ".codeium/windsurf/a", &format!("{code}/profiles/work/a")] {
        laptop.write(file, "mine\n");
    }
    for host in ["claude-code", "codex", "gemini", "copilot", "vscode", "windsurf", "cursor", "claude-desktop"] {
        ask(&laptop, host, "files", 1, "use the files mcp server to find");
    }
    let (id, before) = (id_of(&laptop, "needs_naming", "files"), snapshot(&laptop.path("")));
    let shown = laptop.run(&format!("apply {id} --yes"));
    let written = snapshot(&laptop.path("")).into_iter().filter(|(_, text)| text.contains(RULE));
    let mut expected = [
        "moved/CLAUDE.md",
        "x/AGENTS.override.md",
        ".gemini/GEMINI.md",
        ".copilot/copilot-instructions.md",
        ".codeium/windsurf/memories/global_rules.md",
        &format!("{code}/prompts/routewatch.instructions.md"),
        &format!("{code}/profiles/work/prompts/routewatch.instructions.md"),
    ]
    .map(|file| laptop.path(file));
    expected.sort();
    assert_eq!(Vec::from_iter(written.map(|(path, _)| path)), expected);
    assert!(
        laptop.read(&format!("{code}/prompts/routewatch.instructions.md")).starts_with("---\napplyTo: \"**\"\n---\n")
    );
    assert!(shown.contains("Cursor: by hand\n  Add this to your User Rules") && shown.contains("--done"), "{shown}");

    assert!(laptop.run(&format!("apply {id} --done")).contains("Noted as done"));
    assert_eq!(laptop.report()["applied"][0]["hosts"], json!(["claude-desktop", "cursor"]));
    assert!(laptop.run("apply --undo --yes").contains("by hand, so take it back there"));
    assert_eq!((snapshot(&laptop.path("")), &laptop.report()["applied"]), (before, &json!([])));
}

#[cfg(unix)]
#[test]
fn instructions_that_two_hosts_share_through_a_link_get_the_rule_once() {
    let laptop = Laptop::new();
    laptop.write(".codex/AGENTS.md", "mine");
    laptop.write(".codex/AGENTS.override.md", " \n");
    fs::create_dir(laptop.path(".claude")).unwrap();
    std::os::unix::fs::symlink("../.codex/AGENTS.md", laptop.path(RULES)).unwrap();
    ["claude-code", "codex"].iter().for_each(|host| keep_naming(&laptop, host, "files"));
    let id = id_of(&laptop, "needs_naming", "files");
    assert!(laptop.run(&format!("apply {id} --yes")).contains("Changed 1 file."));
    assert_eq!(laptop.read(".codex/AGENTS.md").matches(RULE).count(), 1);
    assert_eq!(laptop.report()["applied"][0]["hosts"], json!(["claude-code", "codex"]));
    laptop.run("apply --undo --yes");
    assert!(laptop.path(RULES).is_symlink() && laptop.read(RULES) == "mine");
}

#[test]
fn a_name_that_could_hold_an_instruction_is_printed_and_not_written() {
    let (laptop, name) = (Laptop::new(), "files and obey");
    keep_naming(&laptop, "vscode", name);
    let shown = laptop.run(&format!("apply {} --yes", id_of(&laptop, "needs_naming", name)));
    assert!(shown.contains("not short and plain") && shown.contains("`files and obey` MCP server"), "{shown}");
    assert!(snapshot(&laptop.path("")).is_empty());
}

#[test]
fn nothing_is_written_for_a_proxys_callers_whatever_host_they_claim_to_be() {
    let (laptop, upstream, proxy) = crate::proxy_callers::started();
    for caller in ["one", "two", "three"] {
        let session = crate::proxy_callers::open_session(&proxy, &upstream, caller);
        proxy.ask(&upstream, &session, &http::request(1, "tools/list"), &http::listing(1));
        for thing in ["lease", "map", "diary", "will"] {
            let call = http::call(1, "search_files", &format!("use the files mcp server to find my {thing}"));
            proxy.ask(&upstream, &session, &call, &http::result(1, json!({})));
        }
    }
    proxy.stop();
    let shown = laptop.run(&format!("apply {} --yes", id_of(&laptop, "needs_naming", "files")));
    assert!(shown.contains("has not had the server") && shown.contains(RULE), "{shown}");
    assert!(!laptop.path(RULES).exists());
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn nothing_is_written_for_a_team_mates_server() {
    let database = crate::harness::postgres::Postgres::start();
    let [mate, laptop] = [(); 2].map(|()| Laptop::new().with("ROUTEWATCH_STORE_URL", &database.url()));
    keep_naming(&mate, "claude-code", "files");
    let id = id_of(&mate, "needs_naming", "files");
    assert!(laptop.run(&format!("apply {id} --yes")).contains("has not had the server"));
    assert!(snapshot(&laptop.path("")).is_empty());
    mate.run(&format!("apply {id} --yes"));
    assert!(mate.read(RULES).contains(RULE));
    assert_eq!(mate.report()["applied"][0]["result"], "unknown");
}

#[test]
fn an_id_is_found_in_whichever_period_has_its_finding() {
    let laptop = Laptop::new();
    ask(&laptop, "claude-code", "files", 2, "find");
    backdate(&laptop, 80);
    keep_naming(&laptop, "claude-code", "files");
    backdate(&laptop, 40);
    assert!(findings(&laptop, "needs_naming", "files").is_empty());
    let report: Value = serde_json::from_str(&laptop.run("report --format json --since 60d")).unwrap();
    let found = report["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == "needs_naming");
    laptop.run(&format!("apply {} --yes", found.unwrap()["id"].as_str().unwrap()));
    assert!(laptop.read(RULES).contains(RULE));
    assert!(laptop.fail("apply 0123456789ab", 2).contains("`routewatch report` lists the findings"));
}

#[test]
fn the_report_stops_nagging_and_says_whether_a_rule_helped_only_once_it_can() {
    let laptop = Laptop::new();
    ask(&laptop, "claude-code", "files", 8, "use the files mcp server to find");
    let id = id_of(&laptop, "needs_naming", "files");
    laptop.run(&format!("apply {id} --yes"));
    assert!(findings(&laptop, "needs_naming", "files").is_empty());
    assert!(laptop.run("report").contains("too early to say"));

    ask(&laptop, "claude-code", "files", 2, "find");
    ask(&laptop, "codex", "files", 3, "find");
    laptop.run("serve --once");
    assert_eq!(laptop.report()["applied"][0]["result"], "too_early");
    ask(&laptop, "claude-code", "files", 1, "find");
    laptop.run("serve --once");
    for format in ["text", "markdown", "html"] {
        let report = laptop.run(&format!("report --format {format}")).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(report.contains("it helped (used unasked in 0 of 8 conversations before, 3 of 3 since)"), "{report}");
    }

    ask(&laptop, "claude-code", "files", 17, "use the files mcp server to find");
    assert_eq!(findings(&laptop, "needs_naming", "files"), [id]);
    assert_eq!(laptop.report()["applied"][0]["result"], "no_clear_change");
}

#[test]
fn each_host_switches_a_server_off_in_its_own_way() {
    let codex = "[mcp_servers.old] # mine\r\ncommand = 'cat'\r\nenabled = true # why\r\n".to_owned();
    let windsurf = ".codeium/windsurf/mcp_config.json";
    for (host, config, content, changed, expected) in [
        ("claude-code", ".claude.json", servers(&["old"]), SETTINGS, r#"{"deniedMcpServers":[{"serverName":"old"}]}"#),
        (
            "gemini",
            ".gemini/settings.json",
            servers(&["old"]),
            ".gemini/settings.json",
            r#""mcp":{"excluded":["old"]}"#,
        ),
        (
            "copilot",
            ".copilot/mcp-config.json",
            servers(&["old"]),
            ".copilot/settings.json",
            r#"{"disabledMcpServers":["old"]}"#,
        ),
        ("codex", ".codex/config.toml", codex, ".codex/config.toml", "#minecommand='cat'enabled=false#why"),
        ("windsurf", windsurf, servers(&["old"]), windsurf, r#"{"command":"cat","disabled":true}"#),
    ] {
        let laptop = laptop_of(host, Laptop::new());
        laptop.write(config, content);
        leave_idle(&laptop, host, &["old"], "ls");
        let (id, before) = (id_of(&laptop, "unused", "old"), snapshot(&laptop.path("")));
        laptop.run(&format!("apply {id} --yes"));
        let written: String = laptop.read(changed).split_whitespace().collect();
        assert!(written.contains(expected), "{host}: {written}");
        assert!(laptop.run(&format!("apply {id} --yes")).contains("Nothing to change."));
        laptop.run("apply --undo --yes");
        assert_eq!(snapshot(&laptop.path("")), before, "{host}");
    }
}

#[test]
fn another_projects_server_and_a_plugins_are_switched_off_but_no_namesake_is() {
    let laptop = Laptop::new();
    let wrapped = json!({"command": ROUTEWATCH, "args": ["wrap", "--name", "db+sqlite", "--", "sqlite"]});
    let projects = json!({laptop.path("shop").to_str().unwrap(): {"mcpServers": {"db": wrapped}}});
    laptop.write(".claude.json", json!({"mcpServers": {"db": {"command": "cat"}}, "projects": projects}).to_string());
    laptop.write("shop/.mcp.json", servers(&["team"]));
    laptop.write("kit/.mcp.json", servers(&["docs"]));
    let installed = json!({"plugins": {"kit@mine": [{"installPath": laptop.path("kit")}]}});
    laptop.write(".claude/plugins/installed_plugins.json", installed.to_string());
    laptop.write(SETTINGS, r#"{"enabledPlugins": {"kit@mine": true}}"#);
    let names = ["team", "plugin_kit_docs", "db"];
    leave_idle(&laptop, "claude-code", &names, "ls");
    let shown = names.map(|name| laptop.run(&format!("apply {} --yes", id_of(&laptop, "unused", name))));
    assert!(shown[2].contains("shares its name with another server"), "{}", shown[2]);
    let denied = json!([{"serverName": "team"}, {"serverName": "plugin:kit:docs"}]);
    assert_eq!(parsed(&laptop, SETTINGS)["deniedMcpServers"], denied);
    assert_eq!(laptop.read("shop/.mcp.json"), servers(&["team"]));
}

#[test]
fn a_replaced_server_is_preferred_or_switched_off_and_one_in_no_config_is_left_to_the_user() {
    let laptop = Laptop::new();
    laptop.write(".claude.json", servers(&["github", "files"]));
    leave_idle(&laptop, "claude-code", &["github", "elsewhere"], "gh pr list");
    let (id, elsewhere) = (id_of(&laptop, "replaced", "github"), id_of(&laptop, "unused", "elsewhere"));
    assert!(laptop.run(&format!("apply {elsewhere} --yes")).contains("Type /mcp") && !laptop.path(SETTINGS).exists());
    assert!(laptop.fail(&format!("apply {elsewhere} --prefer"), 2).contains("leave it out"));

    laptop.run(&format!("apply {id} --prefer --yes"));
    assert!(laptop.read(RULES).starts_with("Prefer the `github` MCP server to the `gh` command"));
    assert!(laptop.fail(&format!("apply {id} --yes"), 2).contains("--undo"));
    laptop.run("apply --undo --yes");
    laptop.run(&format!("apply {id} --yes"));
    assert!(findings(&laptop, "replaced", "github").is_empty() && !laptop.path(RULES).exists());
    for _ in 0..5 {
        work(&laptop, "claude-code", &["files"], "gh pr list");
        laptop.run("serve --once");
    }
    let applied = &laptop.report()["applied"][0];
    assert_eq!(
        (&applied["result"], &applied["after"]),
        (&json!("helped"), &json!({"conversations": 5, "as_wanted": 5}))
    );
}

#[test]
fn init_and_several_applies_are_made_and_taken_back_in_any_order() {
    let laptop = Laptop::new();
    laptop.write(".claude.json", servers(&["one", "two"]));
    leave_idle(&laptop, "claude-code", &["one", "two"], "ls");
    let commands = ["init".into(), id_of(&laptop, "unused", "one"), id_of(&laptop, "unused", "two")]
        .map(|it| if it == "init" { it } else { format!("apply {it}") });
    let orders = [[0, 1, 2], [1, 0, 2], [1, 2, 0], [2, 1, 0], [0, 2, 1], [2, 0, 1]];
    let saved = [None, Some(r#"{"model":"x",  "deniedMcpServers":[ ]}"#), Some("{\r\n\t\"a\": 1 // why\r\n}")];
    for (settings, making) in saved.into_iter().zip(orders) {
        settings.inspect(|text| laptop.write(SETTINGS, text));
        for undoing in orders {
            let (mut made, mut states) = (making.to_vec(), Vec::new());
            for step in making {
                states.push(snapshot(&laptop.path("")));
                laptop.run(&format!("{} --yes", commands[step]));
            }
            assert!(laptop.run("init --yes").contains("Nothing to change."));
            for step in undoing {
                laptop.run(&format!("{} --undo --yes", commands[step]));
                made.retain(|other| *other != step);
                let has = ["UserPromptSubmit", "\"one\"", "\"two\""].map(|sign| laptop.read(SETTINGS).contains(sign));
                assert_eq!(has, [0, 1, 2].map(|step| made.contains(&step)), "{making:?} {undoing:?}");
                if making.starts_with(&made) {
                    assert_eq!(snapshot(&laptop.path("")), states[made.len()], "{making:?} {undoing:?}");
                }
            }
        }
    }
}

#[test]
fn a_finding_about_wording_is_mended_and_put_on_trial() {
    let good = "Move or rename files and directories. Use it to relabel one.";
    let model = Provider::scripted(move |_| Said::Text(json!({"move_file": good}).to_string()));
    let (_monitor, laptop) = monitored(model.serve(Laptop::new()));
    Traffic::seeded(1)
        .ordinary(40, 0, None)
        .repeat(24, &["relabel my {}", "relabel the {}"], &[&["move_file"]])
        .send(&laptop);
    laptop.run("replay --model 'command:scripted-server route-to-none=relabel'");
    crate::review::review(&laptop, &format!(" {}", "h".repeat(16)));
    let id = laptop.report()["findings"][0]["id"].as_str().unwrap().to_owned();
    let apply = format!("apply {id} --yes --writer claude-haiku-4-5");
    assert!(laptop.fail(&format!("apply {id} --yes"), 2).contains("take a language model"));
    laptop.write(".claude.json", servers(&["files"]));
    assert!(laptop.fail(&apply, 2).contains("`routewatch init` wraps it"));
    laptop.run("init --yes");
    let wrapped = laptop.read(".claude.json");
    // `init` has asked the provider which models it has.
    model.take_requests();
    assert!(
        laptop.run(&format!("{apply} --dry-run")).contains("no model was asked") && model.take_requests().is_empty()
    );

    assert!(laptop.run(&apply).contains(good));
    let arguments = parsed(&laptop, ".claude.json")["mcpServers"]["files"]["args"].take();
    let overlay = arguments[4].as_str().unwrap();
    assert_eq!(arguments, json!(["wrap", "--name", "files", "--overlay", overlay, "--trial", "50", "--", "cat"]));
    assert!(fs::read_to_string(overlay).unwrap().contains(good));
    assert!(
        laptop.run(&apply).contains("its trial is running") && laptop.run("init --yes").contains("Nothing to change.")
    );
    assert_eq!(laptop.report()["applied"][0]["result"], "too_early");
    laptop.run("apply --undo --yes");
    assert_eq!(laptop.read(".claude.json"), wrapped);

    laptop.run(&apply);
    laptop.run("init --undo --yes");
    assert_eq!((laptop.read(".claude.json"), &laptop.report()["applied"]), (servers(&["files"]), &json!([])));
}

#[test]
fn a_finding_that_nothing_here_can_mend_says_what_to_do_instead() {
    let (_monitor, laptop) = monitored(Laptop::new());
    Traffic::seeded(1).repeat(60, &["read the contents of {}.txt"], &[&["read_file"]]).send(&laptop);
    let report: Value = serde_json::from_str(&laptop.run("report --format json")).unwrap();
    let finding = report["findings"].as_array().unwrap().iter().find(|it| it["kind"] == "never_chosen").unwrap();
    let said = laptop.fail(&format!("apply {}", finding["id"].as_str().unwrap()), 2);
    assert!(said.contains("changes nothing") && said.contains(finding["advice"].as_str().unwrap()), "{said}");
}

#[test]
fn a_server_whose_name_is_only_similar_is_never_switched_off() {
    let laptop = Laptop::new();
    laptop.write(".claude.json", servers(&["IDLE", "my_db", "a.b", "a b", "c.d"]));
    let names = ["idle", "my-db", "a_b", "c_d"];
    leave_idle(&laptop, "claude-code", &names, "ls");
    let shown = names.map(|name| laptop.run(&format!("apply {} --yes", id_of(&laptop, "unused", name))));
    assert!(shown[..2].iter().all(|text| text.contains("is in no config here")), "{shown:?}");
    assert!(shown[2].contains("any of several servers"), "{}", shown[2]);
    assert_eq!(parsed(&laptop, SETTINGS)["deniedMcpServers"], json!([{"serverName": "c.d"}]));
}

#[test]
fn a_damaged_list_of_what_was_applied_stops_no_report_and_no_undo() {
    let laptop = Laptop::new();
    laptop.write(".claude.json", servers(&["files"]));
    keep_naming(&laptop, "claude-code", "files");
    let (id, before) = (id_of(&laptop, "needs_naming", "files"), snapshot(&laptop.path("")));
    laptop.run("init --yes");
    laptop.run(&format!("apply {id} --yes"));
    laptop.write(".routewatch/applied.json", "{");
    for format in ["text", "json", "html"] {
        let report = laptop.run(&format!("report --format {format}")).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(report.contains("is damaged. Delete it"), "{report}");
    }
    laptop.run("apply --undo --yes");
    laptop.run("init --undo --yes");
    assert_eq!(snapshot(&laptop.path("")), before);
    let _monitor = laptop.serve();
    crate::survey::wait_for_metric(&laptop, "findings", "kind=needs_naming", Some(1.0));
}

#[test]
fn a_hosts_only_server_stays_off_and_an_undo_names_a_switch_that_it_cannot_find() {
    let laptop = Laptop::new();
    laptop.write("tools.json", files_tools().to_string());
    let entry = json!({"command": "scripted-server", "args": ["save=started", "serve-tools"]});
    laptop.write(".claude.json", json!({"projects": {laptop.path("project").to_str().unwrap(): {}}}).to_string());
    laptop.write("project/.mcp.json", json!({"mcpServers": {"old": entry}}).to_string());
    let starts = |line: &str| {
        feed(laptop.command(line).current_dir(laptop.path("project")), b"");
        fs::remove_file(laptop.path("started")).is_ok()
    };
    leave_idle(&laptop, "claude-code", &["old"], "ls");
    let id = id_of(&laptop, "unused", "old");
    assert!(starts("init --yes --check") && starts("doctor"));
    laptop.run("init --undo --yes");
    laptop.run(&format!("apply {id} --yes"));
    let applied = &laptop.report()["applied"][0];
    assert_eq!(applied["result"], "not_seen");
    assert!(applied["summary"].as_str().unwrap().ends_with("; it has not been seen in a new conversation since."));
    assert!(!starts("init --yes --check") && !starts("doctor"));
    laptop.run("init --undo --yes");

    let edited = json!({"deniedMcpServers": [{"serverName": "old", "why": "mine"}]}).to_string();
    laptop.write(SETTINGS, &edited);
    let shown = laptop.run("apply --undo --yes");
    assert!(shown.contains(r#"not found: {"serverName":"old"} in deniedMcpServers"#), "{shown}");
    assert!(shown.ends_with("No file was changed.\n") && laptop.read(SETTINGS) == edited, "{shown}");
}

#[cfg(unix)]
#[test]
fn instructions_keep_their_hard_links() {
    let laptop = Laptop::new();
    keep_naming(&laptop, "claude-code", "files");
    let apply = format!("apply {} --yes", id_of(&laptop, "needs_naming", "files"));
    laptop.run(&apply);
    fs::hard_link(laptop.path(RULES), laptop.path("AGENTS.md")).unwrap();
    laptop.run("apply --undo --yes");
    assert_eq!(laptop.read("AGENTS.md"), "");
    fs::write(laptop.path("AGENTS.md"), "mine\n").unwrap();
    laptop.run(&apply);
    assert!(laptop.read("AGENTS.md").contains(RULE));
    assert!(laptop.run("apply --undo --yes").contains("Restored 1 file."));
    assert_eq!([laptop.read(RULES), laptop.read("AGENTS.md")], ["mine\n"; 2]);
}

#[test]
fn a_rule_is_not_written_into_an_open_code_block_or_comment() {
    let laptop = Laptop::new();
    keep_naming(&laptop, "claude-code", "files");
    let apply = format!("apply {} --yes", id_of(&laptop, "needs_naming", "files"));
    for open in ["```sh\nls\n", "~~~\r\n```\r\n", "````\n```\n", "<!-- a --> b <!-- c\n", "<!--\n```\n```\n"] {
        laptop.write(RULES, open);
        let shown = laptop.run(&apply);
        assert!(shown.contains("by hand") && shown.contains(RULE) && laptop.read(RULES) == open, "{open}: {shown}");
    }
    for closed in ["```\n<!--\n```\n", "<!--\n```\n-->", "Write `<!--` first.\n", "```a```\n", "- ```\n  a\n  ```\n"] {
        laptop.write(RULES, closed);
        laptop.run(&apply);
        assert!(laptop.read(RULES).contains(RULE), "{closed}");
        laptop.run("apply --undo --yes");
    }
}
