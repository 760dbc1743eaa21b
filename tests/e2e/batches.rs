//! Several turns in one request to a language model.

use serde_json::{Value, json};

use crate::harness::provider::{Provider, Said, cases};
use crate::harness::router::{turn, with};
use crate::harness::traffic::monitored;
use crate::harness::*;

const MODEL: &str = "claude-haiku-4-5";

/// Its model needs the tool whose name a message ends with.
fn model() -> Provider {
    Provider::scripted(|asked| match asked.text.rsplit(' ').next().filter(|word| word.contains('_')) {
        Some(tool) => Said::call(tool),
        None => Said::Text(json!({"needs": [], "needs_no_tool": true}).to_string()),
    })
}

fn sound(session: &str, number: usize) -> Value {
    turn(session, &format!("{session} {number} read_file"), "files.read_file")
}

/// A laptop on which `lexical` has judged these turns, and which has the model's address and key.
fn stored(provider: &Provider, turns: Vec<Value>) -> Laptop {
    let (_monitor, laptop) = monitored(provider.serve(Laptop::new()));
    assert_eq!(laptop.post_turns(json!(turns)).0, 200);
    laptop.run("serve --once");
    laptop
}

/// Each request's messages.
fn batches(provider: &Provider) -> Vec<Vec<String>> {
    let messages =
        |request: &Value| cases(request).iter().map(|case| case["message"].as_str().unwrap().to_owned()).collect();
    provider.take_requests().iter().map(messages).collect()
}

#[test]
fn one_users_turns_share_requests_three_apart_and_the_dry_run_says_what_they_take() {
    let provider = model();
    let turns = (0..90).map(|number| with(sound(["a", "b", "c"][number / 30], number), "user", json!("ann"))).collect();
    let laptop = stored(&provider, turns);
    let mut dry_run = laptop.command(&format!("replay --model {MODEL} --dry-run --json"));
    let estimate: Value = serde_json::from_str(&succeed(dry_run.env_remove("ANTHROPIC_API_KEY"), b"")).unwrap();
    assert!(provider.take_requests().is_empty());

    laptop.run(&format!("replay --model {MODEL}"));
    let requests = provider.ledger.lock().unwrap().requests.clone();
    let bytes = requests.iter().map(|request| request.to_string().len()).sum::<usize>() as f64;
    assert_eq!([&estimate["turns"], &estimate["requests"]], [90, requests.len()]);
    assert!(
        requests.len() <= 6 && (estimate["bytes"].as_f64().unwrap() / bytes - 1.0).abs() < 0.05,
        "{estimate} {bytes}"
    );
    for request in &requests {
        let cases = cases(request);
        let mut shown = cases.iter().flat_map(|case| case["earlier"].as_array().into_iter().flatten());
        assert!(cases.len() <= 25 && shown.all(|earlier| cases.iter().all(|case| case["message"] != earlier["user"])));
    }
    assert_eq!(laptop.run(&format!("turns --json --model {MODEL}")).matches(r#""verdict":"agree""#).count(), 90);
}

#[test]
fn two_peoples_turns_never_share_a_request() {
    let provider = model();
    let mut turns: Vec<Value> = (0..4).flat_map(|number| [sound("a", number), sound("b", number)]).collect();
    turns.extend(["c", "d"].map(|session| with(sound(session, 0), "user", json!("cy"))));
    turns.extend(["e", "f"].map(|name| with(sound(name, 0), "session", Value::Null)));
    let laptop = stored(&provider, turns);
    for (host, said) in [("claude-code", "g read_file"), ("cursor", "h read_file")] {
        let session = laptop.connect_from(host, "--name files");
        laptop.conversation(host, said).user_says(said).stops();
        session.close();
    }
    laptop.run("serve --once");
    laptop.run(&format!("replay --model {MODEL}"));
    let initials = |batch: &Vec<String>| batch.iter().map(|text| &text[..1]).collect::<String>();
    let mut shared: Vec<String> = batches(&provider).iter().map(initials).filter(|batch| batch.len() > 1).collect();
    shared.dedup();
    assert_eq!(shared, ["aa", "bb", "cd", "gh"]);
}

#[test]
fn an_answer_that_is_missing_or_malformed_is_asked_for_again_alone() {
    let provider = model();
    let laptop = stored(&provider, ["a", "b", "c"].map(|name| with(sound(name, 0), "user", json!("ann"))).into());
    let answers =
        json!({"answers": [{"id": 1, "needs": [{"tools": ["files.read_file"]}]}, {"id": 2, "needs": ["made_up"]}]});
    provider.will_reply(
        200,
        json!({"content": [{"type": "text", "text": answers.to_string()}], "stop_reason": "end_turn"}),
    );
    laptop.run(&format!("replay --model {MODEL}"));
    assert_eq!(batches(&provider)[1..], [["b 0 read_file"], ["c 0 read_file"]]);
    assert_eq!(laptop.run(&format!("turns --json --model {MODEL}")).matches(r#""verdict":"agree""#).count(), 3);
}

#[test]
fn a_live_batch_leaves_at_first_when_full_at_harvest_at_serve_once_and_after_its_wait() {
    let provider = model();
    let laptop =
        provider.serve(Laptop::new()).with("ROUTEWATCH_SHADOW_MODEL", MODEL).with("ROUTEWATCH_SHADOW_BATCH", "3");
    let (monitor, laptop) = monitored(laptop);
    let post = |laptop: &Laptop, names: &[&str]| {
        laptop.post_turns(names.iter().map(|name| with(sound(name, 0), "user", json!("ann"))).collect::<Value>());
    };
    let judged =
        |laptop: &Laptop| laptop.turn_fields(&["verdict"]).iter().filter(|verdict| *verdict == "agree").count();
    for (count, name) in (1..).zip(["a", "b", "c"]) {
        post(&laptop, &[name]);
        wait_until("a first turn", || judged(&laptop) == count);
    }
    post(&laptop, &["d"]);
    post(&laptop, &["e", "f", "g"]);
    wait_until("the full batch", || judged(&laptop) == 6);
    assert!(laptop.run("report").contains("wait up to 1h for one to fill"));
    laptop.run("harvest --output -");
    post(&laptop, &["h", "i"]);
    laptop.run("serve --once");
    assert_eq!(batches(&provider).iter().map(Vec::len).collect::<Vec<_>>(), [1, 1, 1, 3, 1, 2]);

    drop(monitor);
    let laptop = laptop.with("ROUTEWATCH_SHADOW_BATCH_WAIT", "2s");
    let _monitor = laptop.serve();
    post(&laptop, &["j"]);
    wait_until("the wait to end", || judged(&laptop) == 10);
}

#[test]
fn a_newly_named_model_starts_on_the_stored_turns_within_its_budget_and_its_rates_stay_true() {
    let provider = model();
    let turns = (0..600).map(|number| {
        let calls = if number >= 450 { "files.move_file" } else { "files.read_file" };
        with(turn(&format!("s{}", number / 3), &format!("{number} read_file"), calls), "user", json!("ann"))
    });
    let laptop = stored(&provider, turns.collect()).with("ROUTEWATCH_SHADOW_MODEL", MODEL);
    let laptop = laptop.with("ROUTEWATCH_SHADOW_DAILY_REQUESTS", "16").with("ROUTEWATCH_SHADOW_SAMPLES", "1");
    laptop.run("serve --once");
    assert!((6..=16).contains(&provider.take_requests().len()));
    let metrics = laptop.scrape_once();
    let rate = metrics.sum("disagreement_ratio", &format!("shadow={MODEL}")).unwrap();
    let whole = metrics.sum("rate_weight", &format!("shadow={MODEL} rate=disagreement term=whole")).unwrap();
    assert!((0.1..0.4).contains(&rate) && (450.0..750.0).contains(&whole), "{rate} {whole}");
    assert_eq!(metrics.sum("replays_total", ""), Some(600.0));
}

#[test]
fn a_model_that_is_limited_to_some_hosts_gets_no_others_words_until_the_limit_goes() {
    let provider = model();
    let laptop = provider.serve(Laptop::new()).with("ROUTEWATCH_SHADOW_MODEL", MODEL);
    for host in ["claude-code", "cursor"] {
        let session = laptop.connect_from(host, "--name files");
        laptop.conversation(host, host).user_says(&format!("words for {host}")).stops();
        session.close();
    }
    laptop.write(".routewatch/config.toml", "[shadow]\nhosts = ['claude-code']");
    laptop.run("serve --once");
    laptop.run("replay");
    assert_eq!(batches(&provider), [["words for claude-code"]]);
    assert_eq!(laptop.turn_fields(&["skipped"]), ["null", "other_host"]);
    laptop.write(".routewatch/config.toml", "");
    laptop.run("serve --once");
    assert_eq!(batches(&provider), [["words for cursor"]]);
}

#[test]
fn misses_are_rated_only_from_when_turns_without_a_call_still_had_their_words() {
    let provider = model();
    let laptop = stored(&provider, vec![sound("a", 0), sound("b", 0), turn("c", "read or search?", "")]);
    let laptop = laptop.with("ROUTEWATCH_STORE_AGREE_NONE_RETENTION", "1ms");
    let monitor = laptop.serve();
    wait_until("the words to go", || laptop.turn_fields(&["text"])[2] == "null");
    drop(monitor);
    let laptop = laptop.with("ROUTEWATCH_SHADOW_MODEL", MODEL).with("ROUTEWATCH_STORE_AGREE_NONE_RETENTION", "1d");
    let _monitor = laptop.serve();
    laptop.post_turns(json!([sound("d", 0), turn("e", "please move_file", "")]));
    laptop.run("serve --once");
    let whole = |rate: &str| laptop.metrics().sum("rate_turns", &format!("shadow={MODEL} rate={rate} term=whole"));
    assert_eq!([whole("disagreement"), whole("host_to_none")], [Some(3.0), Some(2.0)]);
}

#[test]
fn two_users_with_one_sessions_name_do_not_show_in_each_others_questions() {
    let provider = model();
    let turns = [(0, "ann"), (1, "bo")].map(|(number, user)| with(sound("main", number), "user", json!(user)));
    stored(&provider, turns.into()).run(&format!("replay --model {MODEL}"));
    let shown = |request: &Value| ["main 0", "main 1"].map(|words| request.to_string().contains(words));
    assert_eq!(provider.take_requests().iter().map(shown).collect::<Vec<_>>(), [[true, false], [false, true]]);
}

fn of_ann(turns: impl Iterator<Item = (String, &'static str)>) -> Vec<Value> {
    let own = |(number, (text, calls)): (usize, (String, &str))| turn(&format!("s{number}"), &text, calls);
    turns.enumerate().map(|told| with(own(told), "user", json!("ann"))).collect()
}

#[test]
fn a_batch_whose_only_server_has_been_excluded_is_not_sent() {
    let provider = model();
    let laptop = stored(&provider, of_ann((0..3).map(|number| (format!("secret {number}"), ""))));
    laptop.write(".routewatch/config.toml", "[privacy]\nexclude_servers = ['files']");
    laptop.with("ROUTEWATCH_SHADOW_MODEL", MODEL).run("serve --once");
    assert!(provider.take_requests().is_empty());
}

#[test]
fn the_limit_on_tokens_holds_within_a_batch() {
    let provider = model();
    let laptop = stored(&provider, of_ann((0..25).map(|number| (format!("{number} read_file"), "files.read_file"))));
    let usage = json!({"input_tokens": 3000, "output_tokens": 1});
    provider.will_reply(
        200,
        json!({"content": [{"type": "text", "text": "no"}], "stop_reason": "end_turn", "usage": usage}),
    );
    laptop.with("ROUTEWATCH_SHADOW_MODEL", MODEL).with("ROUTEWATCH_SHADOW_DAILY_TOKENS", "2000").run("serve --once");
    assert_eq!(provider.take_requests().len(), 1);
}

#[test]
fn a_replay_that_stops_early_counts_no_turn_twice() {
    let provider = model();
    let turns =
        (0..300).map(|number| with(sound(&format!("s{number}"), 0), "user", json!(format!("u{}", number % 12))));
    let laptop = stored(&provider, turns.collect()).with("ROUTEWATCH_SHADOW_MODEL", MODEL);
    let laptop = laptop.with("ROUTEWATCH_SHADOW_SAMPLE_RATE", "0.2");
    laptop.run("serve --once");
    let whole =
        || laptop.scrape_once().sum("rate_weight", &format!("shadow={MODEL} rate=disagreement term=whole")).unwrap();
    let before = whole();
    let answers: Vec<Value> = (1..=25).map(|id| json!({"id": id, "needs": [{"tools": ["files.read_file"]}]})).collect();
    let text = json!({"answers": answers}).to_string();
    for _ in 0..6 {
        provider.will_reply(200, json!({"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}));
    }
    provider.will_reply(401, json!({"error": {"type": "authentication_error"}}));
    laptop.fail("replay", 1);
    assert!((whole() - before).abs() < 25.0, "{before} {}", whole());
    laptop.run("replay");
    assert!((whole() - 300.0).abs() < 1e-6);
}

#[test]
fn a_sample_goes_on_standing_for_turns_that_have_lost_their_words() {
    let provider = model();
    let told = |number: usize| match number % 4 {
        0 => (format!("{number} read_file"), "files.read_file"),
        1 => (format!("{number} move_file"), ""),
        _ => (format!("hello {number}"), ""),
    };
    let laptop = stored(&provider, of_ann((0..200).map(told))).with("ROUTEWATCH_SHADOW_MODEL", MODEL);
    let laptop = laptop.with("ROUTEWATCH_SHADOW_SILENT_SAMPLE_RATE", "0.3");
    laptop.run("serve --once");
    let laptop = laptop.with("ROUTEWATCH_STORE_AGREE_NONE_RETENTION", "1ms");
    let monitor = laptop.serve();
    wait_until("the words to go", || laptop.turn_fields(&["text"]).contains(&"null".to_owned()));
    drop(monitor);
    let misses = || laptop.scrape_once().sum("route_to_none_ratio", &format!("shadow={MODEL} side=host")).unwrap();
    let before = misses();
    laptop.run("replay");
    assert!(provider.take_requests().len() > 1 && (misses() - before).abs() < 1e-6, "{before} {}", misses());
}

#[test]
fn two_users_turns_with_one_id_are_both_stored() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let turns = ["ann", "bo", "bo"]
        .map(|user| json!({"id": 1, "session": "main", "user": user, "text": "hi", "servers": ["files"]}));
    assert_eq!(laptop.post_turns(json!(turns)).1["stored"], 2);
}

#[test]
fn a_call_is_not_unclaimed_if_the_model_was_not_shown_the_whole_message() {
    let provider = Provider::scripted(|_| Said::Text(json!({"needs": []}).to_string()));
    let log = "the job ran and ended\n".repeat(100);
    let texts = [format!("{log}rename the draft\n{log}"), "tell me a joke".into()];
    let posted = |(id, text): (&str, &String)| with(turn(id, text, "files.move_file"), "id", json!(id));
    let laptop = stored(&provider, ["a", "b"].into_iter().zip(&texts).map(posted).collect());
    let laptop = laptop.with("ROUTEWATCH_SHADOW_MODEL", MODEL);
    laptop.run("replay");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["unsure", "unclaimed"]);
}
