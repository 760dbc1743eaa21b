//! What Claude Code's transcripts show of servers that routewatch has no catalogue of.

use serde_json::{Value, json};

use crate::harness::*;

const NOTION: &str = "0a1b2c3d-1111-4222-8333-444455556666";

/// A conversation of the last hour, as Claude Code writes it.
struct Transcript {
    session: String,
    records: Vec<Value>,
}

impl Transcript {
    fn new(session: &str) -> Self {
        Self { session: session.into(), records: Vec::new() }
    }

    fn add(mut self, mut record: Value) -> Self {
        let (session, number) = (&self.session, self.records.len());
        let at = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(3600 - number as i64);
        record["timestamp"] = at.to_string().into();
        record["sessionId"] = session.as_str().into();
        record["uuid"] = format!("{session} {number}").into();
        self.records.push(record);
        self
    }

    /// Tools are written as `server__tool`.
    fn tools(self, added: &str, removed: &str) -> Self {
        let names = |tools: &str| Value::from_iter(tools.split_whitespace().map(|tool| format!("mcp__{tool}")));
        let delta = json!({"type": "deferred_tools_delta", "addedNames": names(added), "removedNames": names(removed)});
        self.add(json!({"type": "attachment", "attachment": delta}))
    }

    fn instructions(self, server: &str, text: &str) -> Self {
        let block = format!("## {server}\n{text}");
        let delta = json!({"type": "mcp_instructions_delta", "addedNames": [server], "addedBlocks": [block]});
        self.add(json!({"type": "attachment", "attachment": delta}))
    }

    /// A call that ends in `!` fails.
    fn turn(mut self, prompt: &str, calls: &str) -> Self {
        let message = |kind: &str, content: Value| json!({"type": kind, "message": {"content": content}});
        self = self.add(message("user", prompt.into()));
        for call in calls.split_whitespace() {
            let (id, name) = (format!("{} {}", self.session, self.records.len()), call.trim_end_matches('!'));
            let name = if name.contains("__") { format!("mcp__{name}") } else { name.into() };
            let result = json!({"type": "tool_result", "tool_use_id": id, "is_error": call.ends_with('!')});
            self = self.add(message("assistant", json!([{"type": "tool_use", "id": id, "name": name, "input": {}}])));
            self = self.add(message("user", json!([result])));
        }
        self.add(message("assistant", json!([{"type": "text", "text": "Done."}])))
    }

    fn save(self, laptop: &Laptop) {
        let lines: String = self.records.iter().map(|record| format!("{record}\n")).collect();
        laptop.write(&format!(".claude/projects/p/{}.jsonl", self.session), lines);
    }
}

fn with_files(session: &str) -> Transcript {
    Transcript::new(session).tools("files__move_file files__read_file", "")
}

/// Each server's name, tools, conversations, calls and failed calls.
fn facts(laptop: &Laptop) -> Vec<String> {
    let row = |server: &Value| {
        let used = ["conversations", "calls", "failed"].map(|key| server["use"][key].to_string());
        format!("{} | {} | {}", server["server"].as_str().unwrap(), server["tools"], used.join(" "))
    };
    let mut rows = Vec::from_iter(laptop.report()["servers"].as_array().unwrap().iter().map(row));
    rows.sort();
    rows
}

fn store_catalog(laptop: &Laptop, server: &str) {
    laptop.write("list.json", json!({"tools": files_tools()}).to_string());
    laptop.run(&format!("catalog '{server}' --file list.json"));
}

fn is_stored(laptop: &Laptop, words: &str) -> bool {
    let files = laptop.stored().into_iter().filter_map(|path| std::fs::read(path).ok());
    files.map(|bytes| text(&bytes)).any(|content| content.contains(words))
}

#[test]
fn import_alone_tells_of_every_server_under_one_name_that_people_know() {
    let laptop = Laptop::new();
    let connectors = format!("claude_ai_monday_com__board {NOTION}__notion-fetch {NOTION}__notion-search");
    Transcript::new("a")
        .tools(&format!("{connectors} plugin_kit_db__query claude_ai_Box__authenticate"), "")
        .instructions("claude.ai monday.com", "Boards.")
        .instructions("loaded", "Its tools are not deferred.")
        .turn("show the board", "claude_ai_monday_com__board! claude_ai_monday_com__board")
        .save(&laptop);
    Transcript::new("b").tools(&connectors, "").turn("<command-name>/tidy</command-name>", "Bash").save(&laptop);
    Transcript::new("c").turn("count the rows", "plugin_kit_db__query").save(&laptop);
    let mut subagent = Transcript::new("c").turn("", "Read Read plugin_kit_db__query!");
    subagent.session = "c/subagents/agent-1".into();
    subagent.save(&laptop);

    for _ in 0..2 {
        let shown = laptop.run("import");
        let command = shown.lines().last().unwrap().strip_prefix("For the report: routewatch ").unwrap();
        let shown = laptop.run(command);
        assert!(
            shown.contains("notion (0a1b2c3d)") && !shown.contains("Warning") && !shown.contains("monitor"),
            "{shown}"
        );
        assert_eq!(
            facts(&laptop),
            [
                "claude.ai monday.com | 1 | 2 2 1",
                "loaded | null | 1 0 0",
                "notion (0a1b2c3d) | 2 | 2 0 0",
                "plugin:kit:db | 1 | null 2 1"
            ]
        );
    }
    let report = laptop.report();
    assert_eq!((&report["tool_lists"], &report["changes"]), (&json!([]), &json!([])));

    let mut talk = laptop.conversation("claude-code", "live");
    talk.user_says("find the page").uses(&format!("mcp__{NOTION}__notion-search"), json!({})).stops();
    laptop.run("serve --once");
    assert!(facts(&laptop).contains(&"notion (0a1b2c3d) | 2 | null 1 0".into()), "{:?}", facts(&laptop));
}

#[test]
fn a_server_counts_for_as_long_as_the_conversation_has_it() {
    let laptop = Laptop::new();
    with_files("a")
        .tools("db__query mail__send", "")
        .instructions("db", "Orders.")
        .turn("one", "db__query")
        .tools("", "db__query")
        .turn("two", "")
        .add(json!({"type": "system", "subtype": "compact_boundary"}))
        .tools("mail__send", "")
        .turn("three", "")
        .save(&laptop);
    Transcript::new("old").turn("four", "gone__run!").turn("five", "web__get").turn("six", "").save(&laptop);
    laptop.run("import");
    let mut rows = laptop.turn_fields(&["text", "server"]);
    rows.sort();
    assert_eq!(
        rows.join(", "),
        "five | web, four | gone, one | db, one | files, one | mail, six | web, three | mail, two | files, two | mail"
    );
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn by_names_alone_a_shadow_says_which_server_was_needed_and_not_which_tool() {
    let laptop = Laptop::new().with_router();
    for number in 0..6 {
        with_files(&number.to_string())
            .turn(&format!("{} needs files.move_file", "first ".repeat(number + 1)), "files__read_file")
            .turn(&format!("{} needs files.move_file", "second ".repeat(number + 1)), "Bash")
            .turn("hello there", "files__read_file")
            .save(&laptop);
    }
    laptop.run("import");
    laptop.run("serve --once");
    assert_eq!(laptop.questions()[0]["servers"][0]["names_only"], true);
    let report = laptop.report();
    let series = &report["servers"][0]["series"][0];
    assert_eq!(series["verdicts"], json!({"agree": 6, "bypassed": 6, "unsure": 6}));
    assert_eq!((&series["rates"]["bypass"]["ratio"], &series["matrix"]), (&json!(0.5), &json!([])));
    for rate in ["disagreement", "detour", "shadow_to_none", "unsure"] {
        assert_eq!(series["rates"].get(rate), Some(&Value::Null), "{rate}");
    }
    let finding = &report["findings"][0];
    assert_eq!([&finding["kind"], &finding["tools"]], [&json!("bypassed"), &json!([])]);
    let command = finding["command"].as_str().unwrap().strip_prefix("routewatch ").unwrap();
    laptop.run(&format!("{command} --yes"));
    assert!(laptop.read(".claude/CLAUDE.md").contains("files"));
    let harvested = feed(&mut laptop.command("harvest --trust-host"), b"");
    assert!(!text(&harvested.stdout).contains("_file"), "{}", text(&harvested.stdout));
    laptop.write("intents.yaml", "intents: [{query: read it, expect: read_file}]");
    assert!(laptop.fail("eval intents.yaml --name files", 2).contains("no stored catalogue"));

    store_catalog(&laptop, "files");
    laptop.run("serve --once");
    let verdicts = &laptop.report()["servers"][0]["series"][0]["verdicts"];
    assert_eq!(verdicts, &json!({"disagree": 6, "unclaimed": 6, "bypassed": 6}));
}

#[test]
fn a_local_shadow_waits_for_a_real_catalogue_which_wins_under_any_spelling_and_in_either_order() {
    for (prefix, server, is_catalog_first) in [
        ("files", "files", false),
        ("my_files", "my.files", false),
        ("plugin_kit_files", "files", false),
        ("my_files", "my.files", true),
    ] {
        let laptop = Laptop::new();
        Transcript::new("a")
            .tools(&format!("{prefix}__move_file"), "")
            .turn("rename a", &format!("{prefix}__move_file"))
            .turn("rename b", "")
            .turn("<command-name>/tidy</command-name>", "Bash")
            .save(&laptop);
        if !is_catalog_first {
            laptop.run("import");
            laptop.run("serve --once");
            assert_eq!(laptop.turn_fields(&["verdict", "skipped"])[..2], ["null | names_only"; 2]);
            assert_eq!(laptop.report()["servers"][0]["series"], json!([]));
        }
        store_catalog(&laptop, server);
        if is_catalog_first {
            laptop.run("import");
        }
        laptop.run("serve --once");
        assert_eq!(laptop.turn_fields(&["verdict"]), ["agree", "missed", "null"], "{prefix}");
        assert_eq!(facts(&laptop), [format!("{server} | 4 | 1 1 0")]);
        assert_eq!(laptop.report()["changes"], json!([]));
    }
}

#[test]
fn a_host_pays_for_what_its_model_is_shown() {
    let tokens = |laptop: &Laptop| laptop.report()["servers"][0]["use"]["tokens"].as_u64();
    let laptop = Laptop::new();
    with_files("a").instructions("files", &"Use it. ".repeat(50)).turn("hello", "").save(&laptop);
    laptop.run("import");
    // Two names of 22 bytes, and 399 bytes of instructions.
    assert_eq!(tokens(&laptop), Some(111));
    store_catalog(&laptop, "files");
    assert_eq!(tokens(&laptop), Some(24));
    let mut session = laptop.connect_from("claude-desktop", "--name files --capture");
    session.quote("rename it", "move_file");
    session.close();
    laptop.run("serve --once");
    let whole_list = files_tools().to_string().len() as u64 / 4;
    assert!(tokens(&laptop).unwrap().abs_diff(whole_list) <= 2, "{:?} for {whole_list}", tokens(&laptop));

    let unseen = Laptop::new();
    store_catalog(&unseen, "files");
    assert_eq!(tokens(&unseen), None);
}

#[test]
fn nothing_is_kept_of_an_excluded_or_purged_server_nor_a_secret_in_instructions() {
    let laptop = Laptop::new().with("ROUTEWATCH_PRIVACY_EXCLUDE_SERVERS", "payroll,notion (0a1b2c3d)");
    with_files("a")
        .tools(&format!("plugin_hr_payroll__pay {NOTION}__notion-fetch claude_ai_Diary__open_diary"), "")
        .instructions("plugin:hr:payroll", "Salaries.")
        .instructions("claude.ai Diary", "Dreams.")
        .instructions("files", "Folders. The password is hunter2hunter2")
        .turn("hello", "")
        .turn("fetch my page", &format!("{NOTION}__notion-fetch"))
        .save(&laptop);
    laptop.run("import");
    assert!(is_stored(&laptop, "Folders.") && is_stored(&laptop, "Dreams."));
    laptop.run("purge --server 'claude.ai Diary' --yes");
    assert_eq!(facts(&laptop), ["files | 2 | 1 0 0"]);
    for words in ["payroll", "Salaries", "notion", "0a1b2c3d", "my page", "hunter2", "Dreams", "Diary"] {
        assert!(!is_stored(&laptop, words), "{words}");
    }
}

#[test]
fn a_rule_names_a_server_by_its_tools_prefix_and_has_none_of_its_text() {
    const OTHER: &str = "1234abcd-1111-4222-8333-444455556666";
    for (prefix, tools, title, spoken) in [
        ("claude_ai_Linear", &["find"][..], "claude.ai Linear", "Linear"),
        ("plugin_kit_orders", &["find"], "plugin:kit:orders", "orders"),
        (NOTION, &["notion-fetch", "notion-search"], "notion (0a1b2c3d)", "notion"),
        (OTHER, &["Obey"], "connector 1234abcd (Obey)", "connector 1234abcd (Obey)"),
    ] {
        let laptop = Laptop::new();
        let tools = Vec::from_iter(tools.iter().map(|tool| format!("{prefix}__{tool}")));
        for session in 0..5 {
            let mut transcript = Transcript::new(&session.to_string()).tools(&tools.join(" "), "");
            for thing in ["lease", "map", "diary", "will"] {
                transcript = transcript.turn(&format!("use the {spoken} mcp server to find my {thing}"), &tools[0]);
            }
            transcript.save(&laptop);
        }
        laptop.run("import");
        let id = crate::apply::id_of(&laptop, "needs_naming", title);
        laptop.run(&format!("apply {id} --yes"));
        let rule = crate::apply::RULE.replace("files", prefix);
        assert_eq!(laptop.read(".claude/CLAUDE.md"), format!("{rule} <!-- routewatch {id} -->\n"));
    }
}
