//! Language models as shadows, against a strict local stand-in for each provider.

use serde_json::{Value, json};

use crate::harness::provider::{KEY, Provider};
use crate::harness::*;

const MODELS: [&str; 6] =
    ["claude-haiku-4-5", "claude-opus-5-5", "gpt-5.6", "mistral-small", "gemini-3-flash", "ollama:qwen3:8b"];

fn awkward_tools() -> Value {
    let tool = |name: &str, description: &str, schema| json!({"name": name, "description": description, "inputSchema": schema});
    json!([
        tool(
            "a.b",
            "dotted",
            json!({"anyOf": [{"properties": {"an id": {}}}, {"properties": {"x": {}}}], "required": ["an id"]})
        ),
        tool("a_b", "plain", json!({"$schema": "x", "type": "object", "properties": {"list": {"type": "array"}}})),
        tool("9x", "numbered", json!({"type": "object"})),
        tool(
            &"l".repeat(128),
            "long",
            json!({"$ref": "#/$defs/N", "$defs": {"N": {"properties": {"next": {"$ref": "#/$defs/N"}}}}})
        ),
    ])
}

fn laptop_with(model: &str, provider: &Provider, more: &str) -> Laptop {
    let laptop = Laptop::new().with("HF_HUB_OFFLINE", "1").with("ROUTEWATCH_SHADOW_MODEL", "");
    let path = if model.starts_with("gpt") { "/v1" } else { "" };
    let config =
        format!("[shadow]\nmodel = '{model}'\nbase_url = '{}{path}'\nkey_file = '~/key'\n{more}", provider.url);
    laptop.write(".routewatch/config.toml", config);
    laptop.write("key", format!("{KEY}\r\n"));
    laptop
}

/// Each request in a conversation of its own.
pub fn converse(laptop: &Laptop, turns: &[(&str, &str)]) {
    let mut session = Session::start(laptop, "wrap --name files --");
    session.list(awkward_tools());
    let known = laptop.turns().len();
    for (conversation, (text, tool)) in turns.iter().enumerate() {
        session.tell(json!({"id": 1, "session": format!("{conversation} {text} {known}"), "text": text}), tool);
    }
    session.close();
}

#[test]
#[ignore = "needs Prometheus; scripts/test runs it"]
fn every_provider_is_offered_every_tool_and_its_picks_map_back() {
    for (model, question) in MODELS.into_iter().flat_map(|model| [(model, "needs"), (model, "call")]) {
        let provider = Provider::start();
        let laptop = laptop_with(model, &provider, &format!("question = '{question}'\nbatch = 1"));
        let (unlisted, forced) = if question == "call" { ("deferred", 1) } else { ("unclaimed", 0) };
        converse(
            &laptop,
            &[
                ("dotted", "a.b"),
                ("plain", "a.b"),
                ("numbered", "9x"),
                ("long", &"l".repeat(128)),
                ("no id given", "a.b"),
                ("hello", "a_b"),
            ],
        );
        laptop.run("serve --once");
        assert_eq!(
            laptop.turn_fields(&["verdict"]),
            ["agree", "disagree", "agree", "agree", unlisted, "unclaimed"],
            "{model}"
        );
        assert_eq!([&laptop.turns()[1]["shadow"], &laptop.turns()[1]["shadow_pick"]], [model, "a_b"]);

        // One sample settles a sound turn and two a disputed one. The deferred one is also forced. A refusal is met only once.
        let requests = provider.take_requests();
        let refusals = match model {
            "claude-opus-5-5" => forced,
            "gpt-5.6" => 2,
            _ => 0,
        };
        assert_eq!(requests.len(), 9 + forced + refusals, "{model}");
        let metrics = laptop.scrape_once();
        metrics.passes_promtool();
        assert_eq!(
            ["input", "output"].map(|way| metrics.sum("shadow_tokens_total", &format!("direction={way}"))),
            [10, 3].map(|tokens| Some((tokens * (9 + forced)) as f64)),
            "{model}"
        );
        assert!(
            laptop.stored().iter().all(|path| !text(&std::fs::read(path).unwrap_or_default()).contains(KEY))
                && !metrics.0.contains(KEY)
        );
        if (model, question) == (MODELS[0], "call") {
            assert!(laptop.report()["notes"].to_string().contains("real hosts may drop a.b, lll"));
            assert_eq!(
                (&requests[0]["messages"], &requests[0]["system"]),
                (&json!([{"role": "user", "content": "dotted"}]), &Value::Null)
            );
            assert_eq!(requests[0]["tools"][3]["cache_control"], json!({"type": "ephemeral"}));
            assert_eq!(requests[0]["tools"], requests[9]["tools"]);
        }
    }
}

#[test]
fn a_cut_off_refused_or_empty_reply_is_an_error_and_never_none() {
    let chat = |message: Value, reason: &str| json!({"choices": [{"message": message, "finish_reason": reason}]});
    let cases = [
        (
            "claude-haiku-4-5",
            200,
            json!({"content": [{"type": "text", "text": "Let me"}], "stop_reason": "max_tokens"}),
        ),
        ("claude-haiku-4-5", 200, json!({"content": [], "stop_reason": "end_turn"})),
        ("claude-haiku-4-5", 400, json!({"error": {"type": "invalid_request_error", "message": "private words"}})),
        ("mistral-small", 200, chat(json!({"content": "No.", "refusal": "I will not."}), "stop")),
        ("mistral-small", 200, chat(json!({"tool_calls": [{"function": {"name": "made_up"}}]}), "tool_calls")),
        ("mistral-small", 200, json!({"error": {"code": 403, "metadata": {"flagged_input": "private words"}}})),
        ("gemini-3-flash", 200, json!({"promptFeedback": {"blockReason": "SAFETY"}})),
        ("ollama:m", 200, json!({"message": {"content": "Let me"}, "done_reason": "length"})),
    ];
    for (model, status, body) in cases {
        let provider = Provider::start();
        let laptop = laptop_with(model, &provider, "batch = 1");
        provider.will_reply(status, body.clone());
        converse(&laptop, &[("private words", "a_b"), ("plain", "a_b")]);
        assert!(!laptop.fail("serve --once", 0).contains("private"));
        assert_eq!(laptop.turn_fields(&["verdict", "skipped"]), ["null | error", "agree | null"], "{body}");
    }
}

#[test]
fn a_call_that_is_native_or_written_as_text_names_one_need() {
    let native = json!({"tool_calls": [{"function": {"name": "a_b", "arguments": {}}}]});
    let written = json!({"content": r#"{"name": "a_b", "arguments": {}}"#});
    for (question, message) in [("needs", &native), ("needs", &written), ("call", &written)] {
        let provider = Provider::start();
        let laptop = laptop_with("ollama:m", &provider, &format!("question = '{question}'"));
        provider.will_reply(200, json!({"message": message, "done_reason": "stop"}));
        converse(&laptop, &[("hello", "a_b")]);
        laptop.run("serve --once");
        assert_eq!(laptop.turn_fields(&["shadow_pick", "verdict"]), ["a_b | agree"], "{message}");
    }
}

#[test]
fn an_outage_a_bad_key_or_a_spent_quota_pauses_the_shadow_and_loses_no_turn() {
    let provider = Provider::start();
    let laptop = laptop_with("mistral-small", &provider, "");
    converse(&laptop, &[("plain", "a_b")]);
    let refusals = [
        (4, 503, json!({}), "busy or down (503)"),
        (1, 429, json!({"error": {"code": "insufficient_quota"}}), "quota is spent"),
        (1, 404, json!({}), "no such model"),
    ];
    for (times, status, body, cause) in refusals {
        (0..times).for_each(|_| _ = provider.will_reply(status, body.clone()));
        assert!(laptop.fail("serve --once", 1).contains(cause));
        assert_eq!(
            (provider.take_requests().len(), laptop.turn_fields(&["verdict", "skipped"])),
            (times, vec!["null | null".into()])
        );
    }
    laptop.write("key", "wrong");
    let _monitor = laptop.serve();
    wait_until("the monitor to say so", || laptop.read("serve.log").contains("the key was refused"));
    assert_eq!(laptop.metrics().sum("shadow_up", "shadow=mistral-small"), Some(0.0));
    assert!(text(&feed(&mut laptop.command("doctor"), b"").stdout).contains("the key was refused"));
    provider.will_reply(429, json!({})).will_reply(529, json!({}));
    laptop.write("key", KEY);
    wait_until("the verdict", || laptop.turn_fields(&["verdict"]) == ["agree"]);
}

#[test]
fn a_text_that_always_fails_holds_up_no_other_and_a_short_one_hides_no_refusal() {
    let provider = Provider::start();
    let laptop = laptop_with("gpt-5.6", &provider, "");
    converse(&laptop, &[("poison", "a_b"), ("ok", "a_b")]);
    let _monitor = laptop.serve();
    wait_until("the second verdict", || {
        laptop.turn_fields(&["verdict", "skipped"]) == ["null | null", "follow_up | null"]
    });
}

#[test]
fn a_split_is_flaky_and_only_live_replay_saves_requests() {
    let provider = Provider::start();
    let laptop = laptop_with("ollama:m", &provider, "");
    provider.will_reply(200, json!({"message": {"content": r#"{"needs": []}"#}, "done_reason": "stop"}));
    converse(&laptop, &[("plain", "a_b")]);
    laptop.run("serve --once");
    assert_eq!(
        (laptop.turn_fields(&["verdict", "flaky"]), provider.take_requests().len()),
        (vec!["agree | true".into()], 3)
    );
    converse(&laptop, &[("plain", "a_b")]);
    laptop.run("serve --once");
    assert_eq!((laptop.turn_fields(&["verdict"]).len(), provider.take_requests().len()), (2, 0));
    assert_eq!((laptop.run("route plain").as_str(), provider.take_requests().len()), ("a_b\n", 3));
}

#[test]
fn deferred_turns_are_set_apart_from_the_findings() {
    let provider = Provider::start();
    let laptop = laptop_with("mistral-small", &provider, "question = 'call'");
    converse(&laptop, &[("no id given", "a.b"), ("nor here", "a.b"), ("none at all", "a.b")]);
    laptop.run("serve --once");
    let report = laptop.report();
    assert_eq!([&report["set_apart"][0]["kind"], &report["set_apart"][0]["turns"]], [&json!("deferred"), &json!(3)]);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn the_daily_budget_holds_across_restarts() {
    for (limit, most) in [("daily_requests = 4", 4), ("daily_tokens = 20", 2)] {
        let provider = Provider::start();
        let laptop = laptop_with("mistral-small", &provider, &format!("samples = 1\nbatch = 1\n{limit}"));
        for run in 0..3 {
            let texts: Vec<String> = (0..8).map(|turn| format!("{run} {turn} plain")).collect();
            converse(&laptop, &texts.iter().map(|text| (text.as_str(), "a_b")).collect::<Vec<_>>());
            laptop.run("serve --once");
        }
        let (asked, turns) = (provider.take_requests().len(), laptop.turn_fields(&["verdict", "skipped"]));
        assert!((1..=most).contains(&asked), "{limit}: {asked}");
        assert_eq!(turns.iter().filter(|turn| *turn == "null | budget").count(), 24 - asked);

        assert!(laptop.run("replay --model mistral-small").starts_with(&format!("Replayed {} turns", 24 - asked)));
        assert_eq!(laptop.turn_fields(&["verdict"]), ["agree"; 24]);
    }
}

#[test]
fn a_request_that_is_in_flight_when_the_monitor_is_killed_counts_against_the_budget() {
    let (provider, silent) = (Provider::start(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let laptop = laptop_with("mistral-small", &provider, "samples = 3\ndaily_requests = 3");
    converse(&laptop, &[("plain", "a_b")]);
    let mut serve = laptop.command("serve --once");
    serve.env("ROUTEWATCH_SHADOW_BASE_URL", format!("http://{}", silent.local_addr().unwrap()));
    let monitor = Running(serve.spawn().unwrap());
    silent.set_nonblocking(true).unwrap();
    let _request = wait_for("the request", || silent.accept().ok());
    drop(monitor);

    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["skipped"]), ["budget"]);
}

#[test]
fn a_key_in_the_environment_is_no_consent_and_a_missing_one_names_its_cure() {
    let provider = Provider::start();
    let laptop = Laptop::new().with("ANTHROPIC_API_KEY", KEY).with("ANTHROPIC_BASE_URL", &provider.url);
    converse(&laptop, &[("plain", "a_b")]);
    laptop.run("serve --once");
    assert!(provider.take_requests().is_empty());
    assert_eq!(laptop.run("route plain --model claude-haiku-4-5"), "a_b\n");
    assert!(laptop.fail("route plain --model gpt-5.6", 1).contains("OPENAI_API_KEY is not set"));
}

#[test]
fn shadows_side_by_side_have_their_own_series_and_one_that_is_paused_holds_up_no_other() {
    let provider = Provider::start();
    let laptop = laptop_with("lexical, mistral-small", &provider, "");
    converse(&laptop, &[("plain", "a_b"), ("dotted or numbered", "a.b")]);
    provider.will_reply(401, json!({}));
    laptop.fail("serve --once", 1);
    assert_eq!(laptop.turn_fields(&["shadow", "verdict"])[0], "lexical | agree");
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["shadow"]), ["lexical"; 2]);
    assert_eq!(laptop.run("turns --json --model mistral-small").matches("mistral-small").count(), 2);
    let metrics = laptop.scrape_once();
    assert_eq!(
        ["lexical", "mistral-small"].map(|shadow| metrics.sum("replays_total", &format!("shadow={shadow}"))),
        [Some(2.0); 2]
    );
    assert_eq!(
        [
            metrics.sum("turns_total", ""),
            metrics.sum("backlog_turns", ""),
            metrics.sum("disagreement_ratio", "shadow=mistral-small")
        ],
        [2.0, 0.0, 0.5].map(Some)
    );
    assert_eq!(laptop.report()["servers"][0]["turns"], 2);
}

#[test]
fn a_replay_that_gets_no_answer_leaves_the_samples_weights() {
    let provider = Provider::start();
    let laptop = laptop_with("mistral-small", &provider, "sample_rate = 0.5");
    converse(&laptop, &[("plain", "a_b"); 30]);
    laptop.run("serve --once");
    let weight = || laptop.scrape_once().sum("rate_weight", "rate=disagreement term=whole");
    let before = weight();
    provider.will_reply(401, json!({}));
    laptop.fail("replay --model mistral-small", 1);
    assert!(before > Some(0.0) && weight() == before);
    laptop.run("replay --model mistral-small");
    assert_eq!(weight(), Some(30.0));
}

#[test]
fn replay_shows_what_another_model_moves_and_counts_nothing_again() {
    let provider = Provider::start();
    let laptop = laptop_with("lexical", &provider, "");
    converse(&laptop, &[("plain", "a_b"), ("plain, I said", "a_b")]);
    laptop.run("serve --once");
    for turns in ["2 turns", "0 turns"] {
        let shown = laptop.run("replay --model ollama:m --since 1h");
        assert!(
            shown.starts_with(&format!("Replayed {turns} with ollama:m.\n\nAgainst lexical: 1 of 2 turns moved.")),
            "{shown}"
        );
        assert!(shown.contains("agree  unclaimed  plain, I said"), "{shown}");
    }
    assert_eq!(provider.take_requests().len(), 3);
    let metrics = laptop.scrape_once();
    assert_eq!([metrics.sum("replays_total", ""), metrics.sum("scored_turns", "shadow=ollama:m")], [Some(2.0); 2]);
}

#[test]
fn an_old_claude_code_is_refused() {
    let laptop = Laptop::new();
    converse(&laptop, &[]);
    laptop.write_program("claude", r#""print=2.1.99 (Claude Code)""#);
    let path = laptop.path("bin").display().to_string();
    assert!(
        laptop.with("PATH", &path).fail("route plain --model claude-code:haiku", 1).contains("Run `claude update`")
    );
}

#[test]
fn a_model_that_takes_tools_only_through_responses_is_asked_there() {
    let provider = Provider::start();
    let laptop = provider.serve(Laptop::new());
    converse(&laptop, &[]);
    let refusal = json!({"error": {"code": "unsupported_value", "message": "Function tools need /v1/responses."}});
    let call = json!({"type": "function_call", "call_id": "c", "name": "a_b", "arguments": "{}"});
    provider.will_reply(400, refusal);
    (0..5).for_each(|_| {
        _ = provider.will_reply(200, json!({"status": "completed", "output": [{"type": "reasoning"}, call]}))
    });
    let shown = laptop.run("route plain --model gpt-6");
    let asked = provider.take_requests().remove(1);
    assert!(
        shown.contains("a_b") && asked["store"] == false && asked["tools"][0]["name"].is_string(),
        "{shown}{asked}"
    );
}

#[test]
fn a_tool_call_that_ollama_cannot_parse_costs_only_that_turn() {
    let provider = Provider::start();
    let laptop = provider.serve(Laptop::new()).with("ROUTEWATCH_SHADOW_MODEL", "ollama:small");
    converse(&laptop, &[("odd", "a_b"), ("plain", "a_b")]);
    provider.will_reply(500, json!({"error": "error parsing tool call: raw='{'"}));
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["skipped", "verdict"]), ["error | null", "null | agree"]);
}

#[test]
fn claude_code_keeps_the_gateway_that_its_settings_name() {
    let laptop = Laptop::new();
    converse(&laptop, &[]);
    laptop.write(".claude/settings.json", r#"{"env": {"ANTHROPIC_BASE_URL": "https://gateway.test"}}"#);
    laptop.write_program("claude", "print=9.0.0 save=ANTHROPIC_BASE_URL");
    feed(laptop.command("route plain --model claude-code:haiku").env("PATH", laptop.path("bin")), b"");
    assert_eq!(laptop.read("ANTHROPIC_BASE_URL"), "https://gateway.test");
}
