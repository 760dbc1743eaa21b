//! The private choice: a language model writes examples for `embedded`, and never sees a turn.

use std::sync::mpsc;

use serde_json::{Value, json};

#[cfg(target_os = "linux")]
use crate::faults::sqlite;
use crate::harness::provider::{Asked, KEY, Provider, Said, json_lines};
use crate::harness::*;
#[cfg(unix)]
use crate::init_shadow::{in_terminal, with_logins};
use crate::review::review;

const CONFIG: &str = ".routewatch/config.toml";
const WRITER: &str = "[shadow]\nwriter = 'claude-haiku-4-5'\n";

fn targets_in(text: &str) -> Vec<String> {
    json_lines(text).filter_map(|line| Some(line["target"].as_str()?.to_owned())).collect()
}

/// It writes nothing for a tool named `mute`.
fn write(asked: &Asked) -> Said {
    if targets_in(&asked.text).is_empty() {
        return Said::Text("Noon.".into());
    }
    let entry = |target: &String| {
        let topic = match target.as_str() {
            "move_file" => "stash the report in the attic",
            "read_file" => "what does my diary say",
            "list_directory" => "show what is lying around here",
            _ => "hunt down every spreadsheet",
        };
        let endings = ["", " now", " please", " today", " for me", " again", " quickly", " first", " too", " at once"];
        json!({"target": target, "requests": endings.map(|end| format!("{topic}{end}")), "near_misses": ["what is a disk?"]})
    };
    let entries: Value = targets_in(&asked.text).iter().filter(|target| *target != "mute").map(entry).collect();
    Said::Text(json!({"examples": entries}).to_string())
}

/// With `embedded` as its shadow, which it never has to load.
fn laptop() -> Laptop {
    Laptop::plain().with("ROUTEWATCH_SHADOW_MODEL", "").with("HF_HUB_OFFLINE", "1")
}

fn with_writer(settings: &str) -> (Provider, Laptop) {
    let provider = Provider::scripted(write);
    let laptop = provider.serve(laptop());
    laptop.write(CONFIG, format!("{WRITER}{settings}"));
    (provider, laptop)
}

/// Each tool is a name and a description.
fn list(laptop: &Laptop, server: &str, tools: &[(&str, &str)]) {
    let tools: Value = tools.iter().map(|(name, text)| json!({"name": name, "description": text})).collect();
    laptop.write("tools.json", json!({"tools": tools}).to_string());
    laptop.run(&format!("catalog {server} --file tools.json"));
}

/// The tools that the writer has been asked about since the last look.
fn asked(provider: &Provider) -> Vec<String> {
    let targets = |request: &Value| targets_in(request["messages"][0]["content"].as_str().unwrap_or_default());
    provider.take_requests().iter().flat_map(targets).collect()
}

fn doctor(laptop: &Laptop) -> String {
    text(&feed(&mut laptop.command("doctor"), b"").stdout)
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn the_writer_sees_no_turn_and_a_turn_that_came_before_its_examples_is_judged_by_them() {
    let provider = Provider::scripted(write);
    let laptop = provider.serve(Laptop::plain().with_encoder());
    let mut session = laptop.connect("--capture");
    session.quote("stash the quokka report in the attic", "move_file");
    session.close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["unsure"]);

    laptop.write(CONFIG, WRITER);
    assert!(laptop.run("serve --once").contains("claude-haiku-4-5 wrote examples for 4 tools"));
    let sent = json!(provider.take_requests()).to_string();
    assert!(sent.contains("Move or rename") && !sent.contains("quokka") && !sent.contains("attic"), "{sent}");
    assert_eq!(laptop.turn_fields(&["shadow", "verdict"]), ["embedded | agree"]);

    // The examples that a tool has, a user's among them, are not shown when another is written for.
    let mut session = laptop.connect("--capture");
    session.quote("yoink the quokka dossier", "read_file");
    session.close();
    laptop.run("serve --once");
    assert!(review(&laptop, "h").contains("Labelled 1 turn"));
    assert_eq!(laptop.run("route 'yoink the quokka dossier please'"), "read_file\n");
    let mut session = laptop.connect("--capture");
    let mut tools = files_tools();
    tools[1]["description"] = "Print a file.".into();
    session.list(tools);
    session.quote("read the quokka notes", "move_file").quote("no, use read_file for the quokka", "read_file");
    session.close();
    laptop.run("serve --once");
    let sent = json!(provider.take_requests()).to_string();
    assert!(sent.contains("Print a file") && !sent.contains("quokka") && !sent.contains("attic"), "{sent}");

    laptop.write("tools.json", files_tools().to_string());
    laptop
        .run("check --writer claude-haiku-4-5 --model embedded --file tools.json --out a.yaml --save-examples a.json");
    let sent = json!([provider.take_requests(), laptop.read("a.yaml"), laptop.read("a.json")]).to_string();
    assert!(sent.contains("Move or rename") && !sent.contains("quokka"), "{sent}");
}

#[test]
fn a_wording_is_written_for_once_and_never_while_paused_or_for_an_excluded_server() {
    let (provider, laptop) = with_writer("");
    list(&laptop, "notes", &[("add", "Add a note."), ("find", "Find a note.")]);
    list(&laptop, "payroll", &[("pay", "Pay a salary.")]);
    laptop.write(CONFIG, format!("{WRITER}[privacy]\nexclude_servers = ['payroll']\n"));
    laptop.run("pause");
    laptop.run("serve --once");
    assert!(provider.take_requests().is_empty());
    assert!(doctor(&laptop).contains("notes: examples for 0 of 2 tools; 2 waiting for the pause to end"));

    laptop.run("resume");
    laptop.run("serve --once");
    laptop.run("serve --once");
    let mut tools = asked(&provider);
    tools.sort();
    assert_eq!(tools, ["add", "find"]);
    list(&laptop, "notes", &[("add", "Add a note."), ("find", "Look a note up by its title.")]);
    laptop.run("serve --once");
    assert_eq!(asked(&provider), ["find"]);
    let shown = doctor(&laptop);
    assert!(shown.contains("notes: examples for 2 of 2 tools\n") && !shown.contains("payroll: ex"), "{shown}");
}

#[test]
fn a_writer_that_is_limited_to_a_host_gets_no_other_hosts_list() {
    let (provider, laptop) = with_writer("hosts = ['claude-code']\n");
    laptop.connect_from("claude-code", "--name files").close();
    for server in ["files", "clients"] {
        let mut session = laptop.connect_from("cursor", &format!("--name {server}"));
        session.list(json!([{"name": "query", "description": "Query the quokka tables."}]));
        session.close();
    }
    laptop.run("serve --once");
    let sent = json!(provider.take_requests()).to_string();
    assert!(sent.contains("Move or rename") && !sent.contains("quokka"), "{sent}");
    let shown = doctor(&laptop);
    assert!(shown.contains("clients: examples for 4 of 5 tools; 1 not sent"), "{shown}");
}

#[test]
fn the_budget_goes_to_the_most_used_server_first() {
    let (provider, laptop) = with_writer("daily_requests = 1\n");
    list(&laptop, "attic", &[("add", "Add a box.")]);
    let mut session = laptop.connect("");
    session.call("move_file");
    session.close();
    laptop.run("serve --once");
    laptop.run("serve --once");
    let tools = asked(&provider);
    assert!(tools.len() == 4 && tools.contains(&"move_file".into()), "{tools:?}");
    assert!(doctor(&laptop).contains("attic: examples for 0 of 1 tool; 1 waiting for tomorrow's budget"));
}

#[test]
fn neither_a_tool_that_gets_nothing_nor_a_server_that_keeps_changing_is_asked_about_at_every_run() {
    let (provider, laptop) = with_writer("");
    list(&laptop, "odd", &[("mute", "Nothing can be said of it.")]);
    laptop.run("serve --once");
    assert!(asked(&provider).contains(&"mute".into()));
    for name in ["ant", "bee", "cat", "dog", "eel"] {
        list(&laptop, "moody", &[("feed", &format!("Feed the {name}."))]);
        laptop.run("serve --once");
    }
    assert_eq!(asked(&provider), ["feed"; 3]);
    let shown = doctor(&laptop);
    assert!(shown.contains("since its tools change often") && shown.contains("gave nothing for some"), "{shown}");
}

#[test]
fn a_request_that_takes_the_last_of_the_budget_and_gives_nothing_is_a_try() {
    let (provider, laptop) = with_writer("daily_requests = 1\n");
    list(&laptop, "odd", &[("mute", "Nothing can be said of it.")]);
    laptop.run("serve --once");
    assert_eq!(asked(&provider), ["mute"]);
    laptop.write(CONFIG, WRITER);
    laptop.run("serve --once");
    assert!(asked(&provider).is_empty());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Python; scripts/test runs it"]
fn examples_from_check_wait_a_month_for_their_server() {
    let provider = Provider::scripted(write);
    let laptop = provider.serve(laptop());
    laptop.write("files.json", files_tools().to_string());
    for (days, is_kept) in [(29, true), (31, false)] {
        laptop.run("check --writer claude-haiku-4-5 --model lexical --file files.json --out a.yaml");
        succeed(&mut sqlite(&laptop, &format!("db.execute('UPDATE examples SET at = at - {days} * 86400000')")), b"");
        list(&laptop, "notes", &[("add", "Add a note.")]);
        laptop.run("purge --server notes --yes");
        let saving = feed(&mut laptop.command("catalog files --file files.json --save-examples a.json"), b"");
        assert_eq!(saving.status.success(), is_kept, "{}", text(&saving.stderr));
        laptop.run("purge --server files --yes");
    }
}

#[test]
fn a_file_that_somebody_has_worked_on_is_not_replaced_by_examples() {
    let provider = Provider::scripted(write);
    let laptop = provider.serve(laptop());
    laptop.write("tools.json", files_tools().to_string());
    let check = "check --writer claude-haiku-4-5 --model lexical --file tools.json --out a.yaml --save-examples";
    assert!(laptop.fail(&format!("{check} ./a.yaml"), 2).contains("a file each"));
    laptop.run(&format!("{check} a.json"));
    let saved = laptop.read("a.json");
    provider.take_requests();
    for command in ["catalog files --file tools.json --save-examples", check] {
        for own in ["my notes", r#"{"read_file": ["cat x"]}"#, &saved.replace("diary", "journal")] {
            laptop.write("a.json", own);
            assert!(laptop.fail(&format!("{command} a.json"), 2).contains("not written over"));
            assert!(laptop.read("a.json") == own && provider.take_requests().is_empty());
        }
        laptop.write("a.json", saved.replace('\n', "\r\n"));
        laptop.run(&format!("{command} a.json"));
    }
}

#[test]
fn an_outage_is_named_and_costs_the_tools_no_try() {
    let (provider, laptop) = with_writer("");
    list(&laptop, "notes", &[("add", "Add a note.")]);
    for _ in 0..4 {
        provider.will_reply(401, json!({"error": {"type": "authentication_error"}}));
        assert!(laptop.fail("serve --once", 1).contains("no examples can be written"));
    }
    let shown = doctor(&laptop);
    assert!(shown.contains("the last attempt failed") && shown.contains("401"), "{shown}");
    assert!(laptop.run("serve --once").contains("wrote examples for 1 tool"));
    assert!(!doctor(&laptop).contains("401"));
}

#[test]
fn a_monitor_writes_for_a_new_server_and_a_writer_that_hangs_holds_nothing_up() {
    let ((began, has_begun), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let provider = Provider::scripted(move |asked| {
        if began.send(()).is_ok() && asked.text.contains("slow") {
            let _ = released.recv();
        }
        write(asked)
    });
    let laptop = provider.serve(laptop());
    laptop.write(CONFIG, WRITER);
    let mut monitor = laptop.serve();
    list(&laptop, "notes", &[("add", "Add a note.")]);
    wait_until("the first request", || has_begun.try_recv().is_ok());
    list(&laptop, "snails", &[("slow", "Take long.")]);
    wait_until("the second request", || has_begun.try_recv().is_ok());

    let mut session = laptop.connect("");
    session.call("move_file");
    session.close();
    wait_until("the call", || laptop.metrics().sum("tool_calls_total", "") == Some(1.0));
    laptop.run("stop");
    assert!(monitor.exit().success());
    drop(release);
    assert!(doctor(&laptop).contains("notes: examples for 1 of 1 tool\n"));
}

#[test]
#[cfg(unix)]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn only_one_of_a_teams_monitors_has_a_tool_written_for() {
    let (database, provider) = (postgres::Postgres::start(), Provider::scripted(write));
    let homes = [(); 2].map(|()| provider.serve(laptop()).with("ROUTEWATCH_STORE_URL", &database.url()));
    homes.iter().for_each(|home| home.write(CONFIG, WRITER));
    let _monitors = homes.each_ref().map(Laptop::serve);
    list(&homes[0], "notes", &[("add", "Add a note.")]);
    wait_until("the examples", || doctor(&homes[1]).contains("notes: examples for 1 of 1 tool"));
    assert_eq!(asked(&provider), ["add"]);
}

#[test]
fn a_script_names_a_writer_and_undo_takes_it_back() {
    let (provider, laptop, before) = (Provider::scripted(write), laptop(), "# mine\n[shadow]\nmodel = \"embedded\"\n");
    laptop.write(CONFIG, before);
    laptop.write(".cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "cat"}}}"#);
    list(&laptop, "notes", &[("add", "Add a note.")]);
    let init = |flags: &str| {
        let mut init = laptop.command(&format!("init --yes {flags}"));
        succeed(init.env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &provider.url), b"").replace('\n', " ")
    };
    assert!(init("").contains("The private choice (`routewatch init --writer MODEL`)"));
    assert!(init("--writer claude-haiku-4-5 --dry-run").contains("become the writer"));
    assert!(laptop.fail("init --writer lexical", 2).contains("use a language model"));
    assert_eq!((laptop.read(CONFIG).as_str(), provider.take_requests().len()), (before, 0));

    assert!(init("--writer claude-haiku-4-5").contains("It wrote them for 1 tool"));
    // A monitor has none of the shell's variables.
    list(&laptop, "attic", &[("store", "Store a box.")]);
    laptop.run("serve --once");
    assert_eq!(asked(&provider), ["add", "store"]);
    laptop.run("init --undo --yes");
    assert_eq!(laptop.read(CONFIG), before);

    init("--writer claude-haiku-4-5");
    assert!(init("--shadow claude-haiku-4-5").contains("writes no more examples"));
    assert!(init("--writer claude-haiku-4-5").contains("claude-haiku-4-5 is no longer a shadow"));
    assert!(laptop.read(CONFIG).starts_with(before));
    laptop.write(CONFIG, WRITER);
    assert!(!laptop.run("init --undo --yes").contains("writer") && laptop.read(CONFIG) == WRITER);
}

#[test]
#[cfg(unix)]
#[ignore = "needs Python; scripts/test runs it"]
fn a_person_types_p_and_is_not_asked_for_their_turns_again() {
    let laptop = with_logins(laptop(), &["claude"]);
    laptop.write(".claude.json", "{}");
    laptop.write(".cursor/mcp.json", "{}");
    let dialogue = json!([["[y/N]", "y"], ["[Y/n]", "p"], ["tool lists of Cursor", ""]]);
    let shown = in_terminal(&laptop, "init", dialogue);
    assert!(shown.contains("never sees a turn"), "{shown}");
    assert_eq!(
        laptop.read(CONFIG),
        "[shadow]\nmodel = \"embedded\"\nwriter = \"claude-code:haiku\" # set by routewatch init\nhosts = [\"claude-code\"]\n"
    );
    assert!(in_terminal(&laptop, "init", json!([])).contains("would get your words"));
}
