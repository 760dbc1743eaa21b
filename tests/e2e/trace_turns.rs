//! From spans to turns. The captures are what real agents sent, on a scripted model and the real filesystem server.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::harness::traffic::Traffic;
use crate::harness::*;

const FIELDS: [&str; 3] = ["text", "server", "calls"];
const USUAL: [&str; 4] = [
    "rename draft.txt to final.txt | clerk | [move_file]",
    "read notes.txt and count its words | clerk | [read_text_file,count_words]",
    "what is the capital of France? | clerk | []",
    "read missing.txt | clerk | [read_text_file]",
];

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64
}

/// Each span and log record of a capture as a request of its own, as if it had been made a minute ago.
fn capture(name: &str) -> Vec<Value> {
    let packed = std::fs::read(project_file(&format!("tests/fixtures/traces/{name}.jsonl.zst"))).unwrap();
    let (mut requests, mut shift) = (Vec::new(), None);
    for line in text(&zstd::decode_all(&*packed).unwrap()).lines() {
        let whole: Value = serde_json::from_str(line).unwrap();
        for [resources, scopes, items] in
            [["resourceSpans", "scopeSpans", "spans"], ["resourceLogs", "scopeLogs", "logRecords"]]
        {
            for resource in whole[resources].as_array().into_iter().flatten() {
                for scope in resource[scopes].as_array().unwrap() {
                    for mut item in scope[items].as_array().unwrap().clone() {
                        for (_, time) in
                            item.as_object_mut().unwrap().iter_mut().filter(|(key, _)| key.ends_with("UnixNano"))
                        {
                            let old: i64 = time.as_str().unwrap().parse().unwrap();
                            *time =
                                (old + *shift.get_or_insert(now() as i64 - 60_000_000_000 - old)).to_string().into();
                        }
                        let scope = json!({"scope": scope["scope"], items: [item]});
                        requests.push(json!({resources: [{"resource": resource["resource"], scopes: [scope]}]}));
                    }
                }
            }
        }
    }
    requests
}

fn post(laptop: &Laptop, requests: &[Value]) {
    for (path, key) in [("/v1/traces", "resourceSpans"), ("/v1/logs", "resourceLogs")] {
        let all = Vec::from_iter(requests.iter().filter_map(|request| request[key].get(0)));
        if !all.is_empty() {
            let request = laptop.request("POST", path).header("content-type", "application/json");
            assert_eq!(request.body(json!({key: all}).to_string()).send().unwrap().text().unwrap(), "{}");
        }
    }
}

/// Every request once and a third of them twice, in any order.
fn jumbled(mut requests: Vec<Value>, seed: u64) -> Vec<Value> {
    let mut dice = Traffic::seeded(seed);
    for _ in 0..requests.len() / 3 {
        requests.push(requests[dice.draw(requests.len())].clone());
    }
    for place in 1..requests.len() {
        requests.swap(place, dice.draw(place + 1));
    }
    requests
}

fn turns(laptop: &Laptop, fields: &[&str]) -> Vec<String> {
    laptop.run("serve --once");
    laptop.turn_fields(fields)
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

fn is_stored(laptop: &Laptop, words: &str) -> bool {
    let files = laptop.stored().into_iter().filter_map(|file| std::fs::read(file).ok());
    files.into_iter().any(|bytes| memchr::memmem::find(&bytes, words.as_bytes()).is_some())
}

/// A turn of the agent `clerk` that has just ended: its first model call, its second if it picks a tool, and its run.
fn run(trace: u64, words: &str, tools: &Value, pick: Option<&str>) -> Vec<Value> {
    let start = now() - 1_000_000_000;
    let span = |id: u64, attributes: Value| {
        let attribute = |(key, value): (&String, &Value)| json!({"key": key, "value": {"stringValue": value.as_str().map_or_else(|| value.to_string(), Into::into)}});
        let times =
            if id == 1 { [0, 9] } else { [2 * id, 2 * id + 1] }.map(|step| (start + step * 10_000_000).to_string());
        let span = json!({
            "traceId": format!("{trace:032x}"), "spanId": format!("{trace:08x}{id:08x}"), "name": "span",
            "parentSpanId": if id == 1 { String::new() } else { format!("{trace:08x}{:08x}", 1) },
            "startTimeUnixNano": times[0], "endTimeUnixNano": times[1],
            "attributes": Vec::from_iter(attributes.as_object().unwrap().iter().map(attribute)),
        });
        json!({"resourceSpans": [{"scopeSpans": [{"scope": {"name": "pydantic-ai"}, "spans": [span]}]}]})
    };
    let define = |tool: &Value| json!({"type": "function", "name": tool["name"], "description": tool["description"]});
    let chat = |id, input: Value, output: &Value| {
        span(
            id,
            json!({
                "gen_ai.operation.name": "chat", "gen_ai.agent.name": "clerk", "gen_ai.request.model": "small",
                "gen_ai.tool.definitions": Vec::from_iter(tools.as_array().unwrap().iter().map(define)),
                "gen_ai.input.messages": input, "gen_ai.output.messages": [output],
            }),
        )
    };
    let message = |role, part| json!({"role": role, "parts": [part]});
    let asked = message("user", json!({"type": "text", "content": words}));
    let answer = message("assistant", json!({"type": "text", "content": "Done."}));
    let mut spans = match pick {
        None => vec![chat(2, json!([asked]), &answer)],
        Some(tool) => {
            let picked = message("assistant", json!({"type": "tool_call", "id": "a", "name": tool, "arguments": {}}));
            let result = message("tool", json!({"type": "tool_call_response", "id": "a", "response": "ok"}));
            vec![chat(2, json!([asked]), &picked), chat(3, json!([asked, picked, result]), &answer)]
        }
    };
    spans.push(span(1, json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"})));
    spans
}

#[test]
fn spans_in_any_order_and_any_number_of_times_make_the_same_turns() {
    let names = [
        "pydantic-sub",
        "pydantic-outer",
        "pydantic-http-gzip",
        "vercel-sub",
        "openai-genai-sub",
        "openai-inference-sub",
        "langgraph-inference-sub",
        "langgraph-llmetry-sub",
        "client-v2-logs-latest",
    ];
    for (seed, name) in (1..).zip(names) {
        let (orderly, disorderly, spans) = (Laptop::new(), Laptop::new(), capture(name));
        let _monitors = [orderly.serve(), disorderly.serve()];
        post(&orderly, &spans);
        jumbled(spans.clone(), seed).chunks(7).for_each(|some| post(&disorderly, some));
        let expected = sorted(turns(&orderly, &FIELDS));
        assert!(expected.len() > 1 && !expected.concat().contains("for me"), "{name}: {expected:?}");
        assert_eq!(sorted(turns(&disorderly, &FIELDS)), expected, "{name}");
        post(&disorderly, &jumbled(spans, seed + 1)[..9]);
        assert_eq!(sorted(turns(&disorderly, &FIELDS)), expected, "{name}");
    }
}

#[test]
fn an_agent_gets_verdicts_with_no_wrap_once_its_traces_are_quiet() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    post(&laptop, &capture("langgraph-llmetry-sub"));
    post(&laptop, &run(1, "rename my files", &files_tools(), None));
    wait_until("a miss", || {
        laptop.turn_fields(&["source", "server", "verdict"]).contains(&"trace | clerk | missed".into())
    });
    assert_eq!(
        laptop.turn_fields(&FIELDS)[..3],
        [
            "ask the librarian about my notes | clerk | [librarian]",
            "ask the librarian about my notes | librarian | [read_text_file]",
            "do two things at once | clerk | [read_text_file,count_words]"
        ]
    );
}

#[test]
fn model_calls_that_are_traces_of_their_own_make_one_turn_for_each_message() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    post(&laptop, &capture("client-v2-logs-latest"));
    let expected = [USUAL[0], USUAL[1], USUAL[3]].map(|line| line.replace("clerk", "agent"));
    assert_eq!(turns(&laptop, &FIELDS), expected);
}

#[test]
fn a_turn_that_may_lack_calls_has_no_miss_until_a_late_span_completes_it() {
    let (laptop, words) = (Laptop::new(), "rename my files");
    let _monitor = laptop.serve();
    laptop.connect("").close();
    let tools = json!([files_tools()[0], {"name": "count_words", "description": "Count a text's words."}]);
    let spans = run(1, words, &tools, Some("count_words"));
    post(&laptop, &spans[..1]);
    assert!(turns(&laptop, &FIELDS).is_empty());
    post(&laptop, &spans[2..]);
    assert_eq!(turns(&laptop, &["server", "skipped"]), ["clerk | null", "files | interrupted"]);
    post(&laptop, &spans[1..2]);
    assert_eq!(turns(&laptop, &["server", "text", "verdict"])[1..], [format!("files | {words} | bypassed")]);
}

fn replaced(request: &Value, old: &str, new: &str) -> Value {
    assert!(request.to_string().contains(old), "{old}");
    serde_json::from_str(&request.to_string().replace(old, new)).unwrap()
}

#[test]
fn a_late_span_that_names_the_agent_or_the_session_doubles_nothing() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let unnamed = |span: &Value| replaced(span, "gen_ai.agent.name", "other");
    let answered = run(1, "rename my files", &files_tools(), Some("move_file"));
    post(&laptop, &[unnamed(&answered[0]), unnamed(&answered[1])]);
    assert_eq!(turns(&laptop, &FIELDS), ["rename my files | agent | [move_file]"]);
    post(&laptop, &answered[2..]);
    assert_eq!(turns(&laptop, &FIELDS), ["rename my files | agent | [move_file]"]);

    // This turn's late span tells of another call too, so the turn moves to the agent's name.
    let grown = run(2, "read my files", &files_tools(), Some("read_file"));
    post(&laptop, &[unnamed(&grown[0]), unnamed(&grown[1])]);
    assert_eq!(turns(&laptop, &FIELDS)[1..], ["read my files | agent | [read_file]"]);
    let mut root = grown[2].clone();
    let attribute = |key, value| json!({"key": key, "value": {"stringValue": value}});
    let spans = root["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array_mut().unwrap();
    let mut tool = grown[1]["resourceSpans"][0]["scopeSpans"][0]["spans"][0].clone();
    (tool["spanId"], tool["attributes"]) = ("f".repeat(16).into(), json!([attribute("gen_ai.tool.name", "move_file")]));
    spans[0]["attributes"].as_array_mut().unwrap().push(attribute("session.id", "main"));
    spans.push(tool);
    post(&laptop, &[root]);
    assert_eq!(turns(&laptop, &["agent", "server", "calls"])[1..], ["clerk | clerk | [read_file,move_file]"]);
}

#[test]
fn a_turn_whose_session_came_late_is_purged_with_that_session() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let mut spans = run(1, "rename my files", &files_tools(), Some("move_file"));
    post(&laptop, &spans[..2]);
    assert_eq!(turns(&laptop, &["calls"]), ["[move_file]"]);
    let attributes = spans[2]["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"].as_array_mut().unwrap();
    attributes.push(json!({"key": "session.id", "value": {"stringValue": "main"}}));
    post(&laptop, &spans[2..]);
    assert_eq!(turns(&laptop, &["session", "calls"]), ["main | [move_file]"]);
    laptop.run("purge --session main --yes");
    assert!(laptop.turns().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Python; scripts/test runs it"]
fn a_trace_that_came_live_is_not_imported_again() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let spans = [(1, "rename live"), (2, "rename filed")]
        .map(|(trace, words)| run(trace, words, &files_tools(), Some("move_file")));
    post(&laptop, &spans[0]);
    laptop.run("serve --once");
    laptop.write("traces.json", Vec::from_iter(spans.concat().iter().map(Value::to_string)).join("\n"));
    for _ in 0..2 {
        laptop.run("import traces.json");
        assert_eq!(turns(&laptop, &["source", "calls"]), ["trace | [move_file]", "trace_file | [move_file]"]);
        // The second import comes when the spans are no longer held, as after an hour.
        assert!(crate::faults::sqlite(&laptop, "db.execute('DELETE FROM spans')").status().unwrap().success());
    }
}

#[test]
fn a_turn_from_a_clock_that_is_far_ahead_gets_the_time_when_it_came() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let mut spans = run(1, "rename early", &files_tools(), Some("move_file"));
    for span in &mut spans {
        for key in ["startTimeUnixNano", "endTimeUnixNano"] {
            let time = &mut span["resourceSpans"][0]["scopeSpans"][0]["spans"][0][key];
            *time = (2 * time.as_str().unwrap().parse::<u64>().unwrap()).to_string().into();
        }
    }
    post(&laptop, &spans);
    assert_eq!(turns(&laptop, &FIELDS), ["rename early | clerk | [move_file]"]);
    let year = |turn: &Value| turn["time"].as_str().unwrap()[..4].parse::<u64>().unwrap();
    assert!(year(&laptop.turns()[0]) <= 1970 + now() / 1_000_000_000 / (365 * 86_400));
}

#[test]
fn a_wrapped_servers_tools_are_its_own_and_its_calls_count_once() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let mut tools = files_tools();
    for tool in tools.as_array_mut().unwrap() {
        tool["name"] = format!("disk_{}", tool["name"].as_str().unwrap()).into();
    }
    let mut host = laptop.connect("");
    let parent = |trace: u64| json!({"traceparent": format!("00-{trace:032x}-00f067aa0ba902b7-01")});
    host.ask("tools/call", json!({"name": "move_file", "_meta": parent(1)}));
    host.answer(json!({"content": [], "isError": true}));
    host.call_with(json!({"name": "move_file", "_meta": parent(9)})).call("read_file");
    host.close();
    post(&laptop, &run(1, "rename my files", &tools, Some("disk_move_file")));
    post(&laptop, &run(2, "read the text file", &tools, Some("disk_read_file")));
    assert_eq!(
        sorted(turns(&laptop, &["source", "server", "calls", "verdict"])),
        [
            "trace | files | [move_file] | agree",
            "trace | files | [read_file] | agree",
            "wire | files | [move_file] | null"
        ]
    );
    let metrics = laptop.metrics();
    assert_eq!(["tool_calls_total", "catalog_version"].map(|name| metrics.sum(name, "")), [Some(3.0), Some(1.0)]);
    assert_eq!(laptop.report()["servers"][0]["use"]["calls"], 3);
}

#[test]
fn a_tool_that_a_turn_was_not_offered_is_no_miss_and_no_change() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let all = files_tools();
    for trace in 0..12 {
        post(&laptop, &run(trace as u64 + 1, "rename my files", &json!([all[trace % 4], all[(trace + 1) % 4]]), None));
    }
    let missed = Vec::from_iter(turns(&laptop, &["verdict"]).iter().map(|verdict| verdict == "missed"));
    assert_eq!(missed, [true, false, false, true].repeat(3));
    assert_eq!(laptop.metrics().sum("catalog_version", ""), Some(1.0));

    for trace in 100..160 {
        let tools = json!([{"name": "greet", "description": format!("Greet {}.", "Bob ".repeat(trace as usize))}]);
        post(&laptop, &run(trace, "hello", &tools, None));
    }
    laptop.run("serve --once");
    assert!((2.0..=41.0).contains(&laptop.metrics().sum("catalog_version", "").unwrap()));
}

#[test]
fn doctor_names_the_switch_that_a_library_needs() {
    for (name, cure) in [
        ("openai-genai-off", "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        ("openai-inference-chat", "Responses API"),
        ("openai-inference-long", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
    ] {
        let laptop = Laptop::new();
        let _monitor = laptop.serve();
        post(&laptop, &capture(name));
        let ends = turns(&laptop, &["verdict", "skipped"]).concat();
        assert!(!ends.contains("missed") && ends.contains("cut_list") == name.ends_with("long"), "{name}: {ends}");
        assert!(laptop.exit_with("doctor", 1).0.contains(cure), "{name}");
        assert!(laptop.report().to_string().contains(cure), "{name}");
    }
}

#[test]
fn waiting_spans_are_redacted_purged_paused_and_excluded_as_turns_are() {
    let laptop = Laptop::new();
    laptop.write(".routewatch/config.toml", "[privacy]\nredact = ['ACME-\\d+']\nexclude_servers = ['payroll']\n");
    let mut monitor = laptop.serve();
    let tools = json!([files_tools()[0], {"name": "payroll_pay", "description": "Pay a salary."}]);
    let [purged, kept, paused] = [(1, "rename falcon"), (2, "rename ACME-12"), (3, "rename heron")]
        .map(|(trace, words)| run(trace, words, &tools, Some("move_file")));
    post(&laptop, &[purged[0].clone(), kept[0].clone()]);
    assert!(is_stored(&laptop, "falcon") && !is_stored(&laptop, "ACME-12"));
    laptop.run("purge --text falcon --yes");
    assert!(!is_stored(&laptop, "falcon"));
    post(&laptop, &[purged, kept].concat());
    post(&laptop, &run(4, "pay the ibis", &tools, Some("payroll_pay")));
    assert!(!is_stored(&laptop, "falcon") && !is_stored(&laptop, "ibis"));
    assert_eq!(turns(&laptop, &["text"]), ["rename [redacted]"]);
    laptop.run("pause");
    post(&laptop, &paused[..1]);
    laptop.run("resume");
    post(&laptop, &paused[1..]);
    assert!(!is_stored(&laptop, "heron"));
    assert_eq!(turns(&laptop, &["text"]), ["rename [redacted]"]);
    laptop.run("stop");
    monitor.exit();
    assert!(["falcon", "heron", "ibis", "salary"].iter().all(|word| !is_stored(&laptop, word)));
}

#[test]
fn acknowledged_spans_survive_a_kill() {
    let (laptop, spans) = (Laptop::new(), capture("pydantic-on"));
    for half in spans.chunks(spans.len().div_ceil(2)) {
        let mut monitor = laptop.serve();
        post(&laptop, half);
        monitor.0.kill().unwrap();
        monitor.exit();
    }
    let texts = USUAL.map(|line| line.split(" | ").next().unwrap());
    let mut found = turns(&laptop, &["text"]);
    found.dedup();
    assert_eq!(found, texts);
}

#[test]
#[cfg(unix)]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn spans_that_come_to_several_monitors_make_each_turn_once() {
    let database = postgres::Postgres::start();
    let homes = [crate::team::member(&database), crate::team::member(&database)];
    let _monitors = homes.each_ref().map(Laptop::serve);
    for (number, some) in jumbled(capture("langgraph-llmetry-sub"), 7).chunks(5).enumerate() {
        post(&homes[number % 2], some);
    }
    std::thread::scope(|scope| homes.iter().for_each(|home| _ = scope.spawn(|| home.run("serve --once"))));
    assert_eq!(homes[0].turn_fields(&["server"]), ["clerk", "librarian", "clerk", "clerk", "clerk"]);
    assert_eq!(database.sql("SELECT COUNT(*) FROM spans WHERE body LIKE '%two things%'").trim(), "0");
    homes[1].run("purge --yes");
    assert_eq!(database.sql("SELECT COUNT(*) FROM spans WHERE body LIKE '%clerk%'").trim(), "0");
}
