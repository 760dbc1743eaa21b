//! The text report: what it shows first, what it leaves out, and the commands that it gives.

use serde_json::{Value, json};

use crate::harness::http::{Proxy, Upstream, listing, request};
use crate::harness::traffic::{Traffic, monitored};
use crate::harness::*;
use crate::idle::converse;

const ODD_NAMES: [&str; 6] = [
    "claude.ai Files (2)",
    "plugin:a:b+c",
    "my \"files\" $HOME `id` %PATH% it's",
    "--all",
    "ファイルの倉庫",
    "7;&|<>^!@#(x)",
];

/// The report, which must fit the screen.
fn brief(laptop: &Laptop, flags: &str) -> String {
    let report = laptop.run(&format!("report {flags}"));
    let columns = |line: &str| line.chars().map(|sign| if sign >= '\u{3000}' { 2 } else { 1 }).sum::<usize>();
    assert!(report.lines().count() <= 80 && report.lines().all(|line| columns(line) <= 110), "{report}");
    report
}

fn store_catalog(laptop: &Laptop, name: &str, tools: Value) {
    laptop.write("tools.json", tools.to_string());
    let command = &mut laptop.command("catalog --file tools.json");
    // A name that looks like a flag can only come from a host.
    if name.starts_with('-') {
        let mut session = Session::start(laptop, &format!("wrap --name={name} --"));
        session.list(tools);
        session.close();
    } else {
        succeed(command.arg(name), b"");
    }
}

/// Posts requests to rename, each in a conversation of its own, for which the host called `tool`.
fn renames(laptop: &Laptop, server: &str, tool: &str, requests: impl Iterator<Item = String>) {
    let turn = |(number, text)| {
        let (id, calls) = (format!("{server} {tool} {number}"), json!([{"server": server, "tool": tool}]));
        json!({"id": id, "session": id, "text": text, "servers": [server], "calls": calls})
    };
    assert_eq!(laptop.post_turns(requests.enumerate().map(turn).collect::<Value>()).0, 200);
}

fn varied(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("rename draft {number}"))
}

/// The same through `wrap`, as somebody who only uses the server would have them.
fn as_user(tools: Value, called: &str) -> Laptop {
    let laptop = Laptop::new();
    let mut session = Session::start(&laptop, "wrap --name files --");
    session.ask("initialize", json!({"clientInfo": {"name": "claude-code"}}));
    session.answer(json!({}));
    session.list(tools);
    varied(25).for_each(|text| _ = session.tell(json!({"id": text, "session": text, "text": text}), called));
    session.close();
    laptop.run("serve --once");
    laptop
}

fn top_finding(laptop: &Laptop, key: &str) -> String {
    laptop.report()["findings"][0][key].as_str().unwrap().into()
}

fn with_description(place: usize, description: &str) -> Value {
    let mut tools = files_tools();
    tools[place]["description"] = description.into();
    tools
}

#[test]
fn among_41_servers_the_one_at_odds_comes_first_even_without_a_finding() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    for number in 1..=41 {
        let name = format!("server-{number:02}");
        store_catalog(&laptop, &name, files_tools());
        renames(&laptop, &name, "move_file", varied(if number == 38 { 18 } else { 20 }));
    }
    // One phrasing is no pattern, however often it comes.
    renames(&laptop, "server-38", "read_file", std::iter::repeat_n("rename it".into(), 12));
    laptop.run("serve --once");

    let (report, shown) = (laptop.report(), brief(&laptop, ""));
    assert_eq!(json!([report["findings"], report["servers"][0]["server"]]), json!([[], "server-38"]));
    let rows =
        Vec::from_iter(shown.lines().skip(2).take(3).map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert!(rows[0].starts_with("server used in calls") && !rows[0].contains("twin") && !rows[0].contains("failed"));
    assert!(
        rows[1].starts_with("server-38 30 of 30 30 ") && rows[1].ends_with("40% of 30 high disagreement"),
        "{shown}"
    );
    assert!(rows[2].starts_with("server-01") && rows[2].ends_with("0% of 20"), "{shown}");
    assert!(
        shown.contains("26 more servers") && shown.contains("\n     routewatch review --server server-38\n"),
        "{shown}"
    );
    assert!(!shown.contains("Nothing stands out") && !shown.contains("server-41"), "{shown}");

    let (all, one) = (laptop.run("report --all"), laptop.run("report --server server-41"));
    assert_eq!([&all, &one].map(|report| report.matches("\nserver-").count()), [41, 1]);
    assert!(one.contains("decided 20 of 20 turns") && !one.contains("server-38"), "{one}");
    let markdown = laptop.run("report --format markdown");
    assert!(markdown.lines().nth(4).unwrap().starts_with("| server-38 ") && markdown.contains("26 more servers"));
    assert!(markdown.contains("```sh\nroutewatch review --server server-38\n```"), "{markdown}");
}

#[test]
fn like_findings_do_not_crowd_out_the_others_and_the_rest_is_counted() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    for number in 1..=12 {
        let name = format!("{number} {}", "とても長い名前 ".repeat(12));
        store_catalog(&laptop, name.trim(), with_description(1, &format!("Read a text file. {}", "読む".repeat(90))));
        renames(&laptop, name.trim(), "read_file", varied(20));
    }
    store_catalog(&laptop, "files", files_tools());
    Traffic::seeded(1).repeat(9, &["rename the {}"], &[&[]]).send(&laptop);
    laptop.run("pause");

    let (count, shown) = (laptop.report()["findings"].as_array().unwrap().len(), brief(&laptop, ""));
    assert!(count == 13 && shown.starts_with("Warning: Recording is paused"), "{count}: {shown}");
    assert!(shown.contains("The host did not call move_file"), "{shown}");
    let left_out = 12 - shown.matches("is confused with").count();
    assert!(
        left_out >= 9 && shown.contains(&format!("Left out: {left_out} findings ({left_out} tools confused)")),
        "{shown}"
    );
    assert_eq!(laptop.run("report --all").matches("is confused with").count(), 12);
}

/// Gives each odd name a finding, and runs its command as printed.
fn run_commands_in(shell: &[&str], script: &str) -> (Running, Laptop) {
    let laptop = Laptop::plain();
    let monitor = laptop.serve();
    for name in ODD_NAMES {
        store_catalog(&laptop, name, files_tools());
        renames(&laptop, name, "read_file", varied(10));
    }
    laptop.run("serve --once");
    let findings = laptop.report()["findings"].take();
    assert_eq!(findings.as_array().unwrap().len(), ODD_NAMES.len());
    let mut path = vec![std::path::Path::new(ROUTEWATCH).parent().unwrap().to_owned()];
    path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    for finding in findings.as_array().unwrap() {
        laptop.write(script, finding["command"].as_str().unwrap());
        let mut command = laptop.program(shell[0]);
        command.args(&shell[1..]).arg(script).env("PATH", std::env::join_paths(&path).unwrap());
        let shown = succeed(command.env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"), b"");
        assert!(shown.contains(&format!("({}, 10 turns)", finding["server"].as_str().unwrap())), "{shown}");
    }
    (monitor, laptop)
}

#[test]
#[ignore = "needs PowerShell; scripts/test runs it"]
#[cfg(unix)]
fn a_command_works_in_powershell_whatever_the_name() {
    run_commands_in(&["pwsh", "-NoProfile", "-File"], "next.ps1");
}

#[test]
fn a_command_works_as_printed_whatever_the_name_and_keeps_the_period() {
    let (_monitor, laptop) = run_commands_in(if cfg!(windows) { &["cmd", "/c"] } else { &["sh"] }, "next.cmd");
    assert!(laptop.run("report --all").contains("\n     routewatch review --server \"claude.ai Files (2)\"\n"));
    for period in ["2020-01-31", "30d", "36h", "2020-01-31T08:30:00Z"] {
        let shown = brief(&laptop, &format!("--since {period}"));
        let commands = Vec::from_iter(regex::regex!("routewatch (review|report)[^`\n]*").find_iter(&shown));
        let keeps = |command: &regex::Match| command.as_str().ends_with(&format!(" --since {period}"));
        assert!(commands.len() >= 5 && commands.iter().all(keeps), "{shown}");
    }
}

#[test]
fn twelve_unused_servers_leave_room_for_the_others_in_the_table_and_among_the_findings() {
    let laptop = Laptop::new();
    let names = Vec::from_iter((1..=12).flat_map(|number| [format!("idle{number}"), format!("used{number}")]));
    let mut servers = Vec::from_iter(names.iter().map(String::as_str));
    servers.push("github");
    converse(&laptop, 1..11, &servers, "gh pr list");
    (1..=12).for_each(|number| converse(&laptop, [5], &servers, &format!("mcp__used{number}__get")));
    laptop.run("import past");

    let shown = brief(&laptop, "--since 2026-01-01");
    let rows = |name: &str| shown.lines().filter(|line| line.starts_with(&format!("  {name}"))).count();
    assert_eq!([rows("github"), rows("idle"), rows("used")], [1, 3, 11], "{shown}");
    assert!(shown.contains(" more servers: 9 unused, 1 with no known problem"), "{shown}");
    assert!(shown.contains("  1. The host ran gh") && shown.contains("Left out: 9 findings (9 unused)"), "{shown}");
    assert_eq!(regex::regex!(r"\n     routewatch apply \w{12} --since 2026-01-01\n").find_iter(&shown).count(), 4);
    assert_eq!(shown.matches("Switch it off").count(), 1);
    assert!(!shown.contains("Warning") && !shown.contains("monitor"), "a history needs no monitor: {shown}");
    let lately = brief(&laptop, "");
    assert!(lately.contains("no turns in this period") && !lately.contains("idle2"), "{lately}");
}

#[test]
fn many_changes_and_trials_get_a_line_each_while_there_is_room() {
    let laptop = Laptop::new();
    laptop.write("o.yaml", "tools: {list_directory: Show a folder.}");
    for number in 1..=14 {
        for (host, tool) in [("claude-ai", "move_file"), ("cursor", "read_file")] {
            let mut session = Session::start(&laptop, &format!("wrap --name files{number} --"));
            session.ask("initialize", json!({"clientInfo": {"name": host}}));
            session.answer(json!({}));
            session.list(files_tools());
            for text in varied(12) {
                session.tell(json!({"id": text, "session": format!("{number} {host} {text}"), "text": text}), tool);
            }
            session.close();
        }
        let mut session = Session::start(&laptop, &format!("wrap --name files{number} --overlay o.yaml --trial 50 --"));
        session.list(files_tools());
        session.tell(json!({"text": "rename it"}), "move_file");
        session.close();
    }
    laptop.run("serve --once");
    let (report, shown) = (laptop.report(), brief(&laptop, ""));
    let count = |key: &str| report[key].as_array().unwrap().len();
    assert_eq!([count("trials"), count("findings")], [14, 14]);
    let left_out = 28 - shown.matches(", in a trial of").count() - shown.matches("Cursor beside").count();
    assert!(shown.contains("  3. read_file is confused") && shown.contains(&format!(" {left_out} changes")), "{shown}");
}

/// Whoever runs a proxy for `files` is taken for its author.
pub fn become_author(user: &Laptop) {
    let upstream = Upstream::start();
    let proxy = Proxy::start(user, &upstream.url(), "");
    proxy.ask(&upstream, "authorization: Bearer one", &request(1, "tools/list"), &listing(1));
    wait_until("the proxy's caller", || user.report()["servers"][0]["is_own"] == true);
}

#[test]
fn a_user_gets_the_command_and_an_author_the_text_to_change() {
    let user = as_user(files_tools(), "read_file");
    assert_eq!(top_finding(&user, "command"), format!("routewatch apply {}", top_finding(&user, "id")));
    let shown = user.run("report --all");
    assert!(["Say in", "name before", "Give "].iter().all(|advice| !shown.contains(advice)), "{shown}");

    become_author(&user);
    assert!(top_finding(&user, "advice").contains("Say in each description what sets it apart. In Claude Code"));
    assert_eq!(top_finding(&user, "command"), "routewatch review --server files");
    crate::review::review(&user, " sss");
    assert_eq!(top_finding(&user, "command"), "routewatch fix --name files");
}

#[test]
fn an_author_is_not_told_to_say_what_the_description_says() {
    let advice = |tools: Value, request: &str, called: &[&str]| {
        let laptop = Laptop::new();
        let _monitor = laptop.serve();
        store_catalog(&laptop, "files", tools);
        Traffic::seeded(1).repeat(20, &[request], &[called]).send(&laptop);
        top_finding(&laptop, "advice")
    };
    let pointer = with_description(1, "Read the contents of a text file. It is not move_file.");
    assert!(
        advice(pointer, "rename {}", &["read_file"]).starts_with("read_file's description already points to move_file")
    );
    assert!(advice(files_tools(), "rename {}", &[]).starts_with("move_file's description already says when to use it"));
    assert!(
        advice(files_tools(), "rename or relabel {}", &[]).starts_with("Say in move_file's description when to use it")
    );
    let preferred = with_description(0, "Move or rename files. Prefer it to the shell.");
    assert!(advice(preferred, "rename {}", &["!mv"]).contains("already says"));
    assert!(advice(files_tools(), "rename {}", &["!mv"]).contains("when to prefer it"));
}

#[test]
fn a_deprecated_tool_is_to_be_hidden() {
    for (description, is_deprecated) in [
        ("Read a text file. DEPRECATED: Use read_text instead.", true),
        ("[Deprecated] Read a text file.", true),
        ("Read a text file. This tool is deprecated.", true),
        ("Read a text file. Deprecated encodings fail, and `head` is deprecated.", false),
    ] {
        let advice = top_finding(&as_user(with_description(1, description), "read_file"), "advice");
        assert_eq!(
            advice.starts_with("read_file is deprecated") && advice.contains("Hide it"),
            is_deprecated,
            "{advice}"
        );
    }
}

#[test]
fn the_full_report_says_things_in_words_and_explains_its_own() {
    let (_monitor, laptop) = monitored(Laptop::new());
    let mut session = laptop.connect("--capture");
    session.call("move_file").quote("rename it", "move_file");
    session.ask("tools/call", json!({"name": "read_file"}));
    session.answer(json!({"isError": true}));
    session.close();
    let mut traffic = Traffic::seeded(2);
    traffic.say("rename my {}", &["move_file"]).say("hm", &["move_file"]).say("hm", &[]).send(&laptop);
    for format in ["text", "markdown"] {
        let shown = laptop.run(&format!("report --all --format {format}"));
        let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
        for said in [
            "3 calls relayed, 1 failed in the tool",
            "1 skipped (no words from the user)",
            "turns posted to the monitor",
            "whose words the model quoted in a call",
            "A rate is not visible if",
            "route to none (host): The request needed a tool",
        ] {
            assert!(shown.contains(said), "{said}: {shown}");
        }
        for jargon in
            ["no_text", "tool_error", "Words from", "through the proxy", "loors", "called nothing here", "Codex"]
        {
            assert!(!shown.contains(jargon), "{jargon}: {shown}");
        }
    }
}
