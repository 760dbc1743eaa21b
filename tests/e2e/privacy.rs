//! Redaction, exclusions, the pause, retention and `purge`, through every source of words.

use serde_json::{Value, json};

use crate::harness::*;

pub fn configured(config: &str) -> Laptop {
    let laptop = Laptop::plain();
    laptop.write(".routewatch/config.toml", config);
    laptop
}

/// Whether any file in routewatch's home but its settings holds the word.
pub fn holds(laptop: &Laptop, word: &str) -> bool {
    let mut files = laptop.stored().into_iter().filter(|path| !path.ends_with("config.toml"));
    files.any(|path| std::fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, word.as_bytes()).is_some()))
}

pub fn transcript(laptop: &Laptop, session: &str, folder: &str, text: &str, tool: &str) {
    let record = |kind, content: Value| json!({"type": kind, "sessionId": session, "uuid": format!("{session} {kind}"), "cwd": folder, "timestamp": "2020-01-01T00:00:00Z", "message": {"content": content}});
    let call = json!([{"type": "tool_use", "name": tool, "input": {}}]);
    laptop.write(
        &format!("history/{session}.jsonl"),
        format!("{}\n{}\n", record("user", text.into()), record("assistant", call)),
    );
}

fn told(id: &str, text: &str, server: &str) -> Value {
    json!({"id": id, "session": id, "text": text, "servers": ["files", "hr"], "calls": [{"server": server, "tool": "move_file"}]})
}

#[test]
fn secrets_addresses_cards_and_the_users_own_patterns_never_reach_a_file() {
    let laptop = configured("[privacy]\nredact = ['ACME-\\d{2,4}', '(?i)project falcon', 'z*']");
    let said =
        |source| format!("{source} ACME-123 Project Falcon ann@example.org 4111-1111-1111-1111 https://u:hunter2@h");
    let mut host = laptop.connect_from("claude-code", "--name files --capture");
    host.quote(&said("wire"), "move_file");
    laptop.conversation("claude-code", "s").user_says(&said("hook")).stops();
    host.close();
    let is_clean = || ["ACME", "Falcon", "ann@", "4111-", "hunter2"].iter().all(|word| !holds(&laptop, word));
    assert!(holds(&laptop, "hook [redacted]"));
    assert!(is_clean());

    let _monitor = laptop.serve();
    laptop.post_turns(json!({"id": "1", "text": said("api"), "servers": ["files"]}));
    transcript(&laptop, "t", "/", &said("import"), "mcp__files__move_file");
    laptop.run("import history");
    let redacted = ["import", "wire", "hook", "api"]
        .map(|source| format!("{source} {}https://u:[redacted]@h", "[redacted] ".repeat(4)));
    assert!(laptop.turn_fields(&["text"]) == redacted && is_clean(), "{:?}", laptop.turn_fields(&["text"]));
}

#[test]
fn nothing_is_kept_of_an_excluded_server_nor_the_words_that_went_to_it() {
    let laptop = configured("[privacy]\nexclude_servers = ['HR']");
    let (mut hr, files) =
        (Session::start(&laptop, "wrap --name hr --capture --"), laptop.connect_from("claude-code", "--name files"));
    hr.list(json!([{"name": "raise_salary", "inputSchema": {}}]));
    assert_eq!(
        hr.ask("tools/call", json!({"name": "raise_salary", "arguments": {"routewatch_request": "xylophone"}}))["arguments"],
        json!({})
    );
    let mut chat = laptop.conversation("claude-code", "s");
    chat.user_says("pay xylophone more");
    assert_eq!(laptop.turns().len(), 1);
    chat.uses("mcp__hr__raise_salary", json!({})).stops();
    chat.user_says("hello").stops();
    assert_eq!(hr.close() + &files.close(), "");
    transcript(&laptop, "t", "/", "xylophone", "mcp__hr__raise_salary");
    assert!(laptop.run("import history").contains("1 turn went to an excluded server"));
    {
        let _monitor = laptop.serve();
        let reply = laptop.post_turns(json!([told("1", "xylophone", "hr"), told("2", "rename it", "files")])).1;
        assert_eq!(reply, json!({"stored": 1, "duplicates": 0, "excluded": 1}));
    }
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["server", "text"]), ["files | hello", "files | rename it"]);
    assert!(!holds(&laptop, "xylophone") && !holds(&laptop, "raise_salary"));
}

#[test]
#[cfg(unix)]
fn nothing_is_kept_of_an_excluded_folder() {
    let laptop = configured("[privacy]\nexclude_folders = ['~/secret']");
    let inside = |name: &str| laptop.path(name).to_str().unwrap().to_owned();
    laptop.write("secret/deep/file", "");
    std::os::unix::fs::symlink("secret/deep", laptop.path("link")).unwrap();
    let call = format!("{}\n", http::call(1, "move_file", "xylophone"));
    succeed(laptop.command("wrap --capture -- cat").current_dir(laptop.path("link")), call.as_bytes());
    let host = laptop.connect_from("claude-code", "--name files");
    for (session, folder, prompt) in [("a", inside("link"), "xylophone"), ("b", inside("secrets"), "hello")] {
        laptop.conversation("claude-code", session).send("UserPromptSubmit", json!({"prompt": prompt, "cwd": folder}));
    }
    laptop
        .conversation("cursor", "c")
        .send("beforeSubmitPrompt", json!({"prompt": "xylophone", "workspace_roots": ["/a", inside("secret")]}));
    host.close();
    transcript(&laptop, "t", &inside("secret/gone"), "xylophone", "mcp__files__move_file");
    assert!(
        !holds(&laptop, "xylophone") && laptop.run("import history").contains("1 session worked in an excluded folder")
    );
    assert_eq!(laptop.turn_fields(&["text"]), ["hello"]);
}

#[test]
fn a_pause_an_exclusion_and_a_broken_config_take_hold_of_a_server_that_is_running() {
    let laptop = Laptop::new();
    let (_monitor, mut host) = (laptop.serve(), laptop.connect("--capture"));
    assert!(
        laptop.run("pause").contains("until you run `routewatch resume`")
            && laptop.run("report").contains("Recording is paused")
    );
    host.quote("xylophone", "move_file");
    laptop.conversation("claude-code", "s").user_says("xylophone").stops();
    assert_eq!(laptop.post_turns(told("1", "xylophone", "files")).1["excluded"], 1);
    laptop.run("resume");
    host.quote("rename one", "move_file");
    let mut other = laptop.connect("--capture");
    other.quote("rename another", "move_file");
    // An edge reads its settings once for each batch, and a batch is over when its calls are counted.
    wait_until("both calls", || laptop.metrics().sum("tool_calls_total", "outcome=ok") == Some(2.0));
    laptop.write(".routewatch/config.toml", "[privacy]\nexclude_servers = 'files'");
    other.quote("xylophone", "move_file");
    other.close();
    laptop.write(".routewatch/config.toml", "[privacy]\nexclude_server = 'files'");
    host.quote("xylophone", "move_file");
    assert!(host.next_notice().contains("not recorded until the settings can be read"));
    laptop.conversation("claude-code", "s").user_says("xylophone");
    laptop.write(".routewatch/config.toml", "");
    assert!(laptop.run("pause --for 9999y").contains("until 9999-12-31"));
    laptop.run("pause --for 1ms");
    host.quote("rename two", "move_file");
    host.close();
    laptop.run("serve --once");
    let mut turns = laptop.turn_fields(&["text", "verdict"]);
    turns.sort();
    assert_eq!(turns, ["rename another | agree", "rename one | agree", "rename two | agree"]);
    assert!(laptop.metrics().sum("events_dropped_total", "") == Some(2.0) && !holds(&laptop, "xylophone"));
}

#[test]
fn a_monitor_forgets_by_itself_and_the_rates_outlast_the_words() {
    let laptop = configured("[store]\nkeep_text = false");
    let (monitor, mut host) = (laptop.serve(), laptop.connect_from("claude-code", "--name files --capture"));
    let mut chat = laptop.conversation("claude-code", "s");
    chat.user_says("rename the xylophone file").stops();
    wait_until("the words to go", || {
        laptop.turn_fields(&["text", "verdict", "skipped"]) == ["null | missed | null"] && !holds(&laptop, "xylophone")
    });
    // News from the edge has the turn looked at again.
    host.call("read_file");
    host.close();
    assert_eq!(laptop.report()["servers"][0]["series"][0]["verdicts"], json!({"missed": 1}));

    laptop.write(".routewatch/config.toml", "[store]\nretention = '1ms'");
    laptop.run("serve --once");
    assert_eq!(laptop.turns().len(), 2);
    drop(monitor);
    let _monitor = laptop.serve();
    wait_until("the turns to go", || laptop.turns().is_empty());
    assert_eq!(["turns_total", "scored_turns"].map(|name| laptop.metrics().sum(name, "")), [Some(2.0), None]);
}

#[test]
fn a_purge_leaves_no_trace_in_the_store_or_the_spool() {
    for flags in ["--text XYLOPHONE", "--session s1", "--server hr", "--older-than 1d", ""] {
        let laptop = Laptop::new();
        let monitor = laptop.serve();
        laptop.connect("").close();
        transcript(&laptop, "s1", "/", "play xylophone", "mcp__hr__raise_salary");
        laptop.run("import history");
        let filler =
            (0..300).map(|n| json!({"id": n, "text": format!("accordion {}", "la ".repeat(n)), "servers": ["files"]}));
        laptop.post_turns(filler.collect::<Value>());
        laptop.run("serve --once");
        laptop.write(".routewatch/spool/1-a-1.v1.jsonl", "half a file: xylophone");
        laptop.write(".routewatch/spool/2-a-2.draft", "xylophone");
        laptop.write(".routewatch/store.damaged-1.db-wal", "accordion");

        assert!(
            laptop.fail(&format!("purge {flags}"), 2).contains("--yes")
                && laptop.run(&format!("purge {flags} --dry-run")).contains("1 turn")
        );
        assert!(holds(&laptop, "play xylophone"));
        laptop.run(&format!("purge {flags} --yes"));
        assert!(!holds(&laptop, "xylophone") && !holds(&laptop, "raise_salary"), "{flags}");
        assert_eq!(
            (holds(&laptop, "accordion"), laptop.turns().len()),
            if flags.is_empty() { (false, 0) } else { (true, 300) }
        );
        assert_eq!(laptop.metrics().sum("turns_total", ""), Some(300.0));
        drop(monitor);
    }
}

#[test]
fn a_pattern_in_double_quotes_works_and_a_link_to_no_settings_records_nothing() {
    let laptop = Laptop::new();
    let say = |text: &str| {
        let mut session = laptop.connect("--capture");
        session.quote(text, "move_file");
        session.close()
    };
    laptop.write(".routewatch/config.toml", r#"privacy.redact = ["\bACME-[0-9]+\b"]"#);
    say("rename ACME-12");
    let config = laptop.path(".routewatch/config.toml");
    std::fs::remove_file(&config).unwrap();
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("unmounted/config.toml", &config).unwrap();
        assert!(say("rename the payroll").contains("is a link to a file that is not there"));
        std::fs::remove_file(&config).unwrap();
    }
    assert_eq!(laptop.turn_fields(&["text"]), ["rename [redacted]"]);
}

#[test]
fn an_import_brings_back_nothing_that_was_purged_unless_it_is_told_to() {
    for (flags, left) in
        [("--text xylophone", 1), ("--session s1", 1), ("--server hr", 1), ("--older-than 1d", 0), ("", 0)]
    {
        let laptop = Laptop::new();
        transcript(&laptop, "s1", "/", "play xylophone", "mcp__hr__raise_salary");
        transcript(&laptop, "s2", "/", "play accordion", "mcp__files__move_file");
        laptop.run("import history");
        laptop.run(&format!("purge {flags} --yes"));
        assert!(laptop.run("import history").contains("fell under a purge or a pause"));
        assert_eq!((holds(&laptop, "xylophone"), laptop.turns().len()), (false, left), "{flags}");
        laptop.run("import history --include-purged");
        assert_eq!(laptop.turns().len(), 2, "{flags}");
    }
}

#[test]
fn an_import_leaves_out_what_was_said_in_a_pause_however_that_ended() {
    for ending in ["turns", "resume", "pause --for 1ms"] {
        let laptop = Laptop::new();
        let say = |text: &str| {
            transcript(&laptop, text, "/", text, "mcp__files__move_file");
            let path = laptop.path(&format!("history/{text}.jsonl"));
            let now = format!("{:.3}", jiff::Timestamp::now());
            std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace("2020-01-01T00:00:00Z", &now))
                .unwrap();
        };
        transcript(&laptop, "before", "/", "before", "mcp__files__move_file");
        laptop.run("pause");
        say("xylophone");
        laptop.run(ending);
        say("after");
        laptop.run("import history");
        let kept = if ending == "turns" { &["before"][..] } else { &["before", "after"] };
        assert_eq!(laptop.turn_fields(&["text"]), kept, "{ending}");
    }
}

#[test]
fn a_purge_of_words_with_an_address_takes_nobody_elses_turn() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    laptop.post_turns(json!([told("a", "mail:ann@example.org", "files"), told("b", "mail:bo@example.org", "files")]));
    assert!(laptop.fail("purge --text mail:ann@example.org --yes", 2).contains("\"mail:[redacted]\", as in 2 turns"));
    assert_eq!(laptop.run("purge --text mail:ann@example.org --session a --yes"), "Deleted 1 turn.\n");
    assert_eq!(laptop.run("purge --text mail:[redacted] --yes"), "Deleted 1 turn.\n");
}

#[test]
fn a_purge_of_a_server_takes_the_words_of_a_turn_that_missed_it() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    laptop.connect("").close();
    laptop.post_turns(json!({"id": 1, "text": "rename the xylophone file", "servers": ["files", "hr"]}));
    laptop.run("serve --once");
    assert!(laptop.turn_fields(&["verdict"]).contains(&"missed".to_owned()));
    laptop.run("purge --server files --yes");
    assert_eq!((laptop.turns().len(), holds(&laptop, "xylophone")), (1, false));
}

#[test]
fn purged_words_do_not_come_back_from_a_session_that_repeats_them() {
    for flags in ["--text xylophone", "--session s1"] {
        let laptop = Laptop::new();
        transcript(&laptop, "s1", "/", "play xylophone", "mcp__files__move_file");
        laptop.run("import history");
        let first = std::fs::read_to_string(laptop.path("history/s1.jsonl")).unwrap();
        laptop.write("history/s2.jsonl", first.replace(r#""s1""#, r#""s2""#));
        laptop.run(&format!("purge {flags} --yes"));
        laptop.run("import history");
        assert!(!holds(&laptop, "xylophone"), "{flags}");
    }
}

#[test]
fn a_damaged_record_of_purges_is_named_and_does_not_stop_a_pause() {
    let laptop = Laptop::new();
    laptop.run("pause --for 1ms");
    laptop.write(".routewatch/blackouts.json", "");
    assert!(laptop.exit_with("pause --for 1h", 0).0.contains("Recording is paused"));
    assert!(laptop.fail("resume", 2).contains("blackouts.json is damaged"));
}

#[test]
fn a_purge_finds_no_words_within_the_mark_of_a_redaction() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    laptop.post_turns(json!([told("a", "ask Ted", "files"), told("b", "mail bo@example.org now", "files")]));
    for part in ["red", "[", "'mail [r'", "'d] now'"] {
        assert!(laptop.run(&format!("purge --text {part} --yes")).starts_with("Deleted 0 turns"), "{part}");
    }
    laptop.run("purge --text Ted --yes");
    assert_eq!(laptop.turn_fields(&["text"]), ["mail [redacted] now"; 2]);
}

#[test]
fn a_purge_of_a_server_takes_the_words_of_a_turn_that_is_not_judged_yet() {
    let laptop = Laptop::new();
    let servers = ["files", "hr"].map(|name| laptop.connect_from("claude-code", &format!("--name {name}")));
    laptop.conversation("claude-code", "open").user_says("pay xylophone more");
    laptop.conversation("claude-code", "done").user_says("pay xylophone less").stops();
    servers.into_iter().for_each(|server| _ = server.close());
    laptop.run("purge --server hr --yes");
    assert!(!holds(&laptop, "xylophone"));
}

#[test]
fn a_turn_that_goes_on_does_not_bring_its_purged_words_back() {
    for (flags, again) in
        [("--text xylophone", "the Xylophone, please"), ("--server files", "Play xylophone."), ("", "play xylophone")]
    {
        let laptop = Laptop::new();
        let mut host = laptop.connect("--capture");
        host.quote("play xylophone", "move_file");
        wait_until("the turn", || laptop.turns().len() == 1);
        laptop.run(&format!("purge {flags} --yes"));
        host.quote(again, "move_file").quote("play accordion", "move_file");
        host.close();
        assert!(!holds(&laptop, "ylophone"), "{flags}");
        assert_eq!(laptop.turn_fields(&["text"]), ["null", "play accordion"], "{flags}");
    }
}

#[test]
fn a_prompt_that_was_paused_or_purged_is_not_quoted_until_its_turn_is_over() {
    for (before, after) in [("pause", "resume"), ("turns", "purge --session s --yes")] {
        let laptop = Laptop::new();
        let mut host = laptop.connect_from("gemini", "--name files --capture");
        let mut chat = laptop.conversation("gemini", "s");
        laptop.run(before);
        chat.user_says("play xylophone");
        laptop.run(after);
        host.quote("the user wants a xylophone", "move_file");
        chat.send("AfterAgent", json!({"prompt": "play xylophone"}));
        host.quote("play accordion", "move_file");
        host.close();
        assert!(!holds(&laptop, "xylophone") && holds(&laptop, "accordion"), "{after}");
    }
}

#[test]
fn words_that_were_quoted_in_a_pause_are_not_kept_after_it() {
    let laptop = Laptop::new();
    let mut host = laptop.connect("--capture");
    laptop.run("pause");
    host.quote("play xylophone", "move_file");
    laptop.run("resume");
    host.quote("play xylophone", "move_file").quote("play accordion", "move_file");
    host.close();
    assert_eq!(laptop.turn_fields(&["text"]), ["null", "play accordion"]);
}

#[test]
fn a_prompt_goes_if_its_turn_reads_an_excluded_servers_resources_or_calls_it_in_a_pause() {
    let laptop = configured("[privacy]\nexclude_servers = ['hr']");
    let files = laptop.connect_from("claude-code", "--name files");
    for (host, tool, arguments) in [
        ("claude-code", "ReadMcpResourceTool", json!({"server": "hr", "uri": "x://a"})),
        ("claude-code", "ListMcpResourcesTool", json!({"server": "plugin:kit:hr"})),
        ("codex", "read_mcp_resource", json!({"server": "hr"})),
        ("cursor", "FetchMcpResource", json!({"server": "user-hr"})),
        ("gemini", "read_mcp_resource", json!({"uri": "hr:x://a"})),
    ] {
        laptop.conversation(host, tool).user_says("pay xylophone").uses(tool, arguments).stops();
    }
    let mut chat = laptop.conversation("claude-code", "s");
    chat.user_says("play accordion").uses("ReadMcpResourceTool", json!({"server": "files"})).stops();
    chat.user_says("pay xylophone");
    laptop.run("pause");
    chat.uses("mcp__hr__raise_salary", json!({})).stops();
    laptop.run("resume");
    files.close();
    transcript(&laptop, "t", "/", "pay xylophone", "ReadMcpResourceTool");
    laptop.write("history/t.jsonl", laptop.read("history/t.jsonl").replace("{}", r#"{"server":"hr"}"#));
    assert!(laptop.run("import history").contains("1 turn went to an excluded server"));
    laptop.run("serve --once");
    assert!(!holds(&laptop, "xylophone") && !holds(&laptop, "raise_salary") && holds(&laptop, "accordion"));
}
