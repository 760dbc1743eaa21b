//! What a shadow is shown of a turn, and what it must never be shown.

use serde_json::{Value, json};

use crate::harness::http::{Proxy, Upstream, call, listing, request, result};
use crate::harness::provider::Provider;
use crate::harness::router::{turn, with};
use crate::harness::traffic::monitored;
use crate::harness::*;

fn connect_mail(laptop: &Laptop) {
    let mut session = Session::start(laptop, "wrap --name mail --");
    session.ask("initialize", json!({}));
    session.answer(json!({"instructions": "Use this server for all mail."}));
    session.list(json!([{"name": "send", "description": "Send an email.", "inputSchema": {"type": "object"}}]));
    session.close();
}

fn on_both(turn: Value) -> Value {
    with(turn, "servers", json!(["files", "mail"]))
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn one_question_holds_the_conversation_and_every_server_and_nothing_of_the_turn_itself() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    connect_mail(&laptop);
    let turns = [("first", ""), ("second", "Bash"), ("third", "files.read_file"), ("it needs mail.send", "mail.send")];
    let said = |(text, calls)| with(on_both(turn("s", text, calls)), "reply", json!("Shall I tell the xylophone?"));
    laptop.post_turns(json!(turns.map(said)));
    laptop.run("serve --once");
    let questions = laptop.questions();
    let mut last = questions[3].clone();
    assert_eq!(last["servers"][0]["tools"].take(), files_tools());
    let send = json!({"name": "send", "description": "Send an email.", "inputSchema": {"type": "object"}});
    let expected = json!({
        "text": "it needs mail.send",
        "history": [
            {"text": "second", "calls": [{"server": null, "tool": "Bash"}], "reply": null},
            {"text": "third", "calls": [{"server": "files", "tool": "read_file"}], "reply": null},
        ],
        "servers": [
            {"name": "files", "instructions": null, "tools": null},
            {"name": "mail", "instructions": "Use this server for all mail.", "tools": [send]},
        ],
        "builtin": ["Bash"],
    });
    assert_eq!((questions.len(), last, &questions[1]["builtin"]), (4, expected, &json!([])));
    assert_eq!(laptop.turn_fields(&["server", "verdict"])[6..], ["files | agree_none", "mail | agree"]);
    let stored: String = laptop.stored().iter().map(|path| text(&std::fs::read(path).unwrap_or_default())).collect();
    let all = stored + &laptop.metrics().0 + &laptop.run("report --all") + &laptop.read("serve.log");
    assert!(all.contains("command:python3") && !all.contains("xylophone") && !all.contains("hush"));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_kept_reply_is_short_redacted_and_sent() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router().with("ROUTEWATCH_STORE_KEEP_REPLIES", "true"));
    let reply = format!("{} Shall I write to ann@example.com?", "Long. ".repeat(100));
    laptop.post_turns(json!([with(turn("s", "first", ""), "reply", reply.into()), turn("s", "yes", "")]));
    laptop.run("serve --once");
    let sent = laptop.questions()[1]["history"][0]["reply"].as_str().unwrap().to_owned();
    assert!(sent.chars().count() <= 300 && sent.contains("Shall I write to") && !sent.contains("ann@"), "{sent}");
    let laptop = laptop.with("ROUTEWATCH_STORE_KEEP_REPLIES", "false");
    let script = project_file("tests/python/router.py");
    succeed(laptop.command("replay --model").arg(format!("command:python3 '{}' again", script.display())), b"");
    assert!(laptop.read("again").contains("first") && !laptop.read("again").contains("Shall"));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_pause_or_a_purge_parts_the_turns_around_it() {
    for gap in [["pause", "resume"], ["turns", "purge --text second --yes"]] {
        let laptop = Laptop::new().with_router();
        let (mut session, said) = (laptop.connect(""), |text| json!({"id": text, "session": "s", "text": text}));
        session.tell(said("first"), "read_file");
        wait_until("the first turn", || laptop.turns().len() == 1);
        laptop.run(gap[0]);
        session.tell(said("second"), "read_file").list(json!([files_tools()[0], files_tools()[1]]));
        wait_until("the edge to have seen it", || laptop.report()["servers"][0]["tools"] == 2);
        laptop.run(gap[1]);
        session.tell(said("wrong"), "move_file");
        session.close();
        laptop.run("serve --once");
        assert_eq!(laptop.turn_fields(&["text", "corrected"]), ["first | false", "wrong | false"], "{gap:?}");
    }
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn an_excluded_server_and_its_turns_enter_no_question() {
    let laptop = Laptop::new().with_router();
    connect_mail(&laptop);
    let (_monitor, laptop) = monitored(laptop.with("ROUTEWATCH_PRIVACY_EXCLUDE_SERVERS", "mail"));
    laptop.post_turns(json!(
        [turn("s", "tell the xylophone", "mail.send"), turn("s", "again", "files.read_file")].map(on_both)
    ));
    laptop.run("serve --once");
    let asked = laptop.read("questions");
    assert!(asked.contains("again") && !asked.contains("xylophone") && !asked.contains("mail"), "{asked}");
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn tools_that_the_hosts_model_never_had_are_not_offered_and_an_apps_own_calls_are_no_choice() {
    let laptop = Laptop::new().with_router();
    laptop.write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__files__search_files"]}}"#);
    let (mut session, mut tools) = (laptop.connect_from("claude-code", "--name files"), files_tools());
    tools[2]["_meta"] = json!({"ui": {"visibility": ["app"]}});
    session.list(tools);
    let mut chat = laptop.conversation("claude-code", "s");
    chat.user_says("it needs files.read_file");
    session.call("list_directory").call("read_file");
    chat.uses("mcp__files__read_file", json!({})).stops();
    session.close();
    laptop.run("serve --once");
    assert_eq!(
        crate::harvest::field(&laptop.questions()[0]["servers"][0]["tools"], "name"),
        ["move_file", "read_file"]
    );
    assert_eq!(laptop.turn_fields(&["calls", "verdict"]), ["[read_file] | agree"]);
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn two_callers_who_name_their_sessions_alike_never_share_a_history() {
    let (laptop, upstream) = (Laptop::new().with_router(), Upstream::start());
    let proxy = Proxy::start(&laptop, &upstream.url(), "");
    proxy.ask(&upstream, "", &request(1, "tools/list"), &listing(1));
    for (id, (caller, text)) in [("ann", "hers"), ("bob", "his"), ("ann", "hers again")].into_iter().enumerate() {
        let mut message = call(1, "move_file", "");
        message["params"]["_meta"] = json!({"routewatch/turn": {"id": id, "session": "main", "text": text}});
        proxy.ask(&upstream, &format!("authorization: Bearer {caller}"), &message, &result(1, json!({})));
    }
    proxy.stop();
    laptop.run("serve --once");
    let histories: Vec<_> =
        laptop.questions().iter().map(|asked| crate::harvest::field(&asked["history"], "text")).collect();
    assert_eq!(histories, [vec![], vec![], vec!["hers"]]);
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn a_router_that_dies_costs_one_turn_and_one_that_cannot_start_costs_none() {
    let (_monitor, laptop) = monitored(Laptop::new().with_router());
    laptop.post_turns(json!([
        turn("a", "hello", ""),
        turn("b", "crash", ""),
        turn("b2", "crash", ""),
        turn("c", "needs files.made_up", ""),
        turn("d", "bye", "")
    ]));
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["verdict", "skipped"]),
        ["agree_none | null", "null | error", "null | error", "null | error", "agree_none | null"]
    );
    let problem = laptop.fail("replay --model 'command:no-such-router --key=hush'", 1);
    assert!(problem.contains("cannot ask the router no-such-router") && !problem.contains("hush"), "{problem}");
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn the_example_router_works() {
    let model = format!("command:python3 '{}'", project_file("examples/router.py").display());
    let (_monitor, laptop) = monitored(Laptop::new().with("ROUTEWATCH_SHADOW_MODEL", &model));
    laptop.post_turns(json!([turn("a", "move that file", "files.read_file"), turn("b", "hm", "files.read_file")]));
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["shadow_pick", "verdict"]), ["move_file | disagree", "null | unsure"]);
}

#[test]
#[ignore = "needs the encoder's model; scripts/test runs it"]
fn a_language_model_is_asked_once_about_a_sound_turn_and_only_about_its_servers() {
    let provider = Provider::start();
    let laptop = provider.serve(Laptop::new().with_encoder()).with("ROUTEWATCH_SHADOW_MODEL", "claude-haiku-4-5");
    let (_monitor, laptop) = monitored(laptop.with("ROUTEWATCH_SHADOW_SERVERS", "mail"));
    connect_mail(&laptop);
    let turns = [turn("a", "rename my draft", "files.move_file"), turn("a", "Send an email.", "mail.send")];
    laptop.post_turns(json!(turns.map(on_both)));
    laptop.run("serve --once");
    assert_eq!(
        laptop.turn_fields(&["server", "verdict", "skipped"]),
        ["files | null | unrelated", "mail | null | unrelated", "files | null | unrelated", "mail | agree | null"]
    );
    let requests = provider.take_requests();
    let [system, message] = [&requests[0]["system"], &requests[0]["messages"]].map(Value::to_string);
    assert!(requests.len() == 1 && system.contains("files.move_file") && system.contains("mail.send"), "{system}");
    assert!(
        system.contains("Use this server for all mail.") && message.contains("rename my draft"),
        "{system} {message}"
    );
}

#[test]
fn under_a_tight_budget_the_rate_is_weighted_and_its_interval_holds_the_truth() {
    let provider = Provider::start();
    let laptop = provider.serve(Laptop::new()).with("ROUTEWATCH_SHADOW_MODEL", "claude-haiku-4-5");
    let laptop = laptop.with("ROUTEWATCH_SHADOW_DAILY_REQUESTS", "110").with("ROUTEWATCH_SHADOW_SAMPLES", "1");
    let (_monitor, laptop) = monitored(laptop);
    let told = |number: usize| {
        let tool = if number < 30 { "files.search_files" } else { "files.move_file" };
        turn(&number.to_string(), &format!("Rename draft{number}.txt. Move or rename files and directories."), tool)
    };
    laptop.post_turns((0..300).map(told).collect::<Value>());
    laptop.run("serve --once");
    let report = laptop.report();
    let rate = &report["servers"][0]["series"][0]["rates"]["disagreement"];
    let [ratio, count, of, low, high] = ["ratio", "count", "of", "low", "high"].map(|key| rate[key].as_f64().unwrap());
    assert!(provider.take_requests().len() <= 110 && of > 40.0, "{rate}");
    assert!((0.02..0.2).contains(&ratio) && (low..high).contains(&0.1), "{rate}");
    assert!(laptop.run("report --all").contains(&format!("{count} of {of} sampled")));
}
