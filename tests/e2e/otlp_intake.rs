//! OTLP over HTTP and from the collector's files, and the conventions in which agents describe their work.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::harness::http::{Wire, gzip};
use crate::harness::*;

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";
const MIB: usize = 1 << 20;
/// Real agents' requests, as the collector's file exporter would keep them. Each agent had the same four turns.
const AGENTS: [&str; 7] = [
    "pydantic-on",
    "vercel-on",
    "vercel-legacy",
    "openai-genai-events",
    "openai-inference-on",
    "langgraph-inference-on",
    "langgraph-llmetry-on",
];
const THEIR_CALLS: [&str; 5] = [
    "read missing.txt | read_text_file",
    "read notes.txt and count its words | count_words",
    "read notes.txt and count its words | read_text_file",
    "rename draft.txt to final.txt | move_file",
    "what is the capital of France? | ",
];
/// A system prompt, an argument, two results and a reply of theirs.
const NEVER_KEPT: [&str; 5] = ["Be brief", "hello there", "Successfully moved", "ENOENT", "Two words"];

fn nanoseconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64
}

fn captured(agent: &str) -> Vec<u8> {
    std::fs::read(project_file(&format!("tests/fixtures/otlp/{agent}.zst"))).unwrap()
}

/// An agent's requests, as if it had run in the last hours.
fn requests(agent: &str) -> Vec<(&'static str, Vec<u8>)> {
    const CAPTURED: std::ops::Range<u64> = 1_799_068_000_000_000_000..1_799_078_000_000_000_000;
    let (mut file, now) = (zstd::decode_all(captured(agent).as_slice()).unwrap(), nanoseconds());
    let moved = |time: u64| time - CAPTURED.start + (now - (CAPTURED.end - CAPTURED.start));
    if file.starts_with(b"{") {
        let time = |found: &regex::Captures| moved(found[1].parse().unwrap()).to_string();
        let lines = regex::Regex::new(r"\b(17990\d{14})\b").unwrap().replace_all(&text(&file), time).into_owned();
        return lines.lines().map(|line| (JSON, line.into())).collect();
    }
    for at in 0..file.len() - 8 {
        let time = u64::from_le_bytes(file[at..at + 8].try_into().unwrap());
        if CAPTURED.contains(&time) {
            file[at..at + 8].copy_from_slice(&moved(time).to_le_bytes());
        }
    }
    let (mut rest, mut requests) = (file.as_slice(), Vec::new());
    while let Some(length) = rest.split_off(..4) {
        let length = u32::from_be_bytes(length.try_into().unwrap()) as usize;
        requests.push((PROTOBUF, rest.split_off(..length).unwrap().to_vec()));
    }
    requests
}

/// The status and the body of the answer, which must be in the request's encoding.
fn post(laptop: &Laptop, path: &str, kind: &str, compression: &str, body: impl Into<Vec<u8>>) -> (u16, String) {
    let request = laptop.request("POST", path).header("content-type", kind).header("content-encoding", compression);
    let reply = request.body(body.into()).send().unwrap();
    assert_eq!(reply.headers()["content-type"], if kind == PROTOBUF { PROTOBUF } else { JSON });
    (reply.status().as_u16(), String::from_utf8_lossy(&reply.bytes().unwrap()).into())
}

fn post_json(laptop: &Laptop, body: &Value) -> (u16, String) {
    post(laptop, "/v1/traces", JSON, "identity", body.to_string())
}

fn any_value(value: &Value) -> Value {
    match value {
        Value::Array(items) => json!({"arrayValue": {"values": Vec::from_iter(items.iter().map(any_value))}}),
        Value::Object(_) => json!({"kvlistValue": {"values": pairs(value)}}),
        Value::Number(_) => json!({"intValue": value.to_string()}),
        _ => json!({"stringValue": value}),
    }
}

fn pairs(object: &Value) -> Value {
    object.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": any_value(value)})).collect()
}

/// A trace of an agent's run with these model calls, which have the given attributes.
fn run_of(trace: u8, calls: &[Value]) -> Value {
    let (run, now) = (json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}), nanoseconds());
    let span = |(attributes, number): (&Value, u64)| {
        json!({
            "traceId": format!("{trace:032X}"), "spanId": format!("{number:016x}"), "unknown": [1],
            "parentSpanId": if number == 1 { "" } else { "0000000000000001" }, "attributes": pairs(attributes),
            "startTimeUnixNano": now + number * 1_000_000, "endTimeUnixNano": (now + 9_000_000).to_string(),
        })
    };
    let spans = Vec::from_iter([&run].into_iter().chain(calls).zip(1..).map(span));
    json!({"resourceSpans": [{"resource": null, "scopeSpans": [{"spans": spans}]}]})
}

fn plain_run(trace: u8, words: &str) -> Value {
    let call = json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.tool.definitions": [{"name": "move_file", "description": "Moves a file."}],
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": words}]}],
        "gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "text", "content": "No."}]}],
    });
    run_of(trace, &[call])
}

/// Each call with its turn's words, and each turn without a call.
fn calls(laptop: &Laptop) -> Vec<String> {
    laptop.run("serve --once");
    let mut tools = std::collections::BTreeMap::<String, Vec<String>>::new();
    for turn in laptop.turns() {
        let called = turn["calls"].as_array().unwrap().iter().map(|tool| tool.as_str().unwrap().to_owned());
        tools.entry(turn["text"].as_str().unwrap_or("no words").into()).or_default().extend(called);
    }
    let mut lines = Vec::new();
    for (words, mut called) in tools {
        called.sort();
        called.resize(called.len().max(1), String::new());
        lines.extend(called.iter().map(|tool| format!("{words} | {tool}")));
    }
    lines
}

fn assert_not_stored(laptop: &Laptop, secrets: &[&str]) {
    for file in laptop.stored() {
        let Ok(content) = std::fs::read(&file) else { continue };
        for secret in secrets {
            assert!(memchr::memmem::find(&content, secret.as_bytes()).is_none(), "{secret} in {}", file.display());
        }
    }
}

#[test]
fn real_agents_give_their_words_and_calls_and_nothing_else() {
    for agent in AGENTS {
        let laptop = Laptop::new();
        let _monitor = laptop.serve();
        for (kind, body) in requests(agent) {
            let is_logs = memchr::memmem::find(&body, b"gen_ai.client.inference.operation.details").is_some();
            let answer = post(&laptop, if is_logs { "/v1/logs" } else { "/v1/traces" }, kind, "gzip", gzip(body));
            assert_eq!(answer, (200, if kind == JSON { "{}" } else { "" }.into()), "{agent}");
        }
        assert_not_stored(&laptop, &NEVER_KEPT);
        assert_eq!(calls(&laptop), THEIR_CALLS, "{agent}");
        assert!(laptop.turn_fields(&["shadow_pick"]).contains(&"move_file".into()), "{agent}");
    }
}

#[test]
fn each_providers_shapes_are_read_and_a_result_is_never_taken_for_words() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let schema = json!({"type": "object", "properties": {"to": {"type": "string"}}});
    let anthropic = json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.tool.definitions": json!([{"name": "a", "description": "A.", "input_schema": schema}]).to_string(),
        "gen_ai.input.messages": [{"role": "user", "content": "SECRET"}, {"role": "user", "content": "anthropic"}],
        "gen_ai.output.messages": [{"role": "assistant", "content": [{"type": "tool_use", "name": "a", "input": {"to": "SECRET"}}]}],
    });
    let gemini = json!({
        "gen_ai.operation.name": "generate_content",
        "gen_ai.tool.definitions": [{"functionDeclarations": [{"name": "g", "description": "G.", "parameters": schema}]}],
        "gen_ai.input.messages": [{"role": "user", "parts": [{"text": "gemini"}]}],
        "gen_ai.output.messages": [{"role": "model", "parts": [{"functionCall": {"name": "g", "args": {"to": "SECRET"}}}]}],
    });
    let numbered = json!({
        "llm.request.type": "chat",
        "llm.request.functions.0.name": "n", "llm.request.functions.0.description": "N.",
        "gen_ai.prompt.0.role": "system", "gen_ai.prompt.0.content": "SECRET",
        "gen_ai.prompt.1.role": "user", "gen_ai.prompt.1.content": r#"[{"type": "text", "text": "numbered"}]"#,
        "gen_ai.completion.0.tool_calls.0.name": "n", "gen_ai.completion.0.tool_calls.0.arguments": r#"{"to": "SECRET"}"#,
    });
    let after = |result: &str| {
        json!({
            "llm.request.type": "chat", "gen_ai.prompt.1.role": "user", "gen_ai.prompt.1.content": "numbered",
            "gen_ai.prompt.2.role": "assistant", "gen_ai.prompt.3.role": "user", "gen_ai.prompt.3.content": result,
            "gen_ai.completion.0.content": "Done.",
        })
    };
    let result = r#"[{"type": "tool_result", "content": "SECRET"}]"#;
    let runs = [vec![anthropic], vec![gemini], vec![numbered, after(result), after(&result[..44])]];
    for (trace, calls) in (1..).zip(runs) {
        assert_eq!(post_json(&laptop, &run_of(trace, &calls)), (200, "{}".into()));
    }
    assert_not_stored(&laptop, &["SECRET"]);
    assert_eq!(calls(&laptop), ["anthropic | a", "gemini | g", "numbered | n"]);
}

#[test]
fn a_pick_that_is_printed_as_a_text_is_no_reply_and_no_miss() {
    let laptop = Laptop::new();
    laptop.write(".routewatch/config.toml", "[store]\nkeep_replies = true\n");
    let _monitor = laptop.serve();
    let printed = [
        r#"{'content': None, 'tool_calls': [{'id': 'a', 'function': {'arguments': '{"to": "SECRET"}', 'name': 'move_file'}}]}"#,
        r#"ResponseFunctionToolCall(arguments='{"to": "SECRET"}', call_id='a', name='move_file')"#,
    ];
    for (trace, pick) in (1..).zip(printed) {
        let run = plain_run(trace, "move a file").to_string().replace(r#""No.""#, &json!(pick).to_string());
        assert_eq!(post(&laptop, "/v1/traces", JSON, "", run).0, 200);
    }
    laptop.run("serve --once");
    assert_not_stored(&laptop, &["SECRET"]);
    assert_eq!(laptop.turn_fields(&["skipped"]), ["interrupted"; 2]);
}

#[test]
fn what_cannot_be_taken_is_answered_as_the_protocol_says() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let deep = format!(r#"{{"resourceSpans": {}}}"#, "[".repeat(100_000));
    for (path, kind, compression, body, status, message) in [
        ("/v1/traces", PROTOBUF, "", Vec::new(), 200, ""),
        ("/v1/logs", JSON, "", "\u{feff}{}".into(), 200, "{}"),
        ("/v1/traces", PROTOBUF, "", b"\n\x7fSECRET".into(), 400, "not OTLP in protobuf"),
        ("/v1/traces", JSON, "", r#"{"resourceSpans": "SECRET"}"#.into(), 400, r#"{"message":"the request cannot"#),
        ("/v1/traces", JSON, "", deep.into(), 400, "not OTLP in JSON"),
        ("/v1/traces", JSON, "gzip", "{}".into(), 400, "does not decompress"),
        ("/v1/traces", JSON, "br", "{}".into(), 415, "gzip"),
        ("/v1/traces", "application/grpc", "", Vec::new(), 415, "http/protobuf"),
        ("/v1/traces", PROTOBUF, "", vec![0; 20 * MIB + 1], 413, "at most 20 MiB"),
        ("/v1/traces", PROTOBUF, "gzip", gzip(vec![0; MIB]).repeat(1000), 413, "at most 20 MiB"),
        ("/v1/metrics", PROTOBUF, "", Vec::new(), 404, "OTEL_METRICS_EXPORTER=none"),
    ] {
        let answer = post(&laptop, path, kind, compression, body);
        assert!(
            answer.0 == status && answer.1.contains(message) && !answer.1.contains("SECRET"),
            "{message}: {answer:?}"
        );
    }

    let mut partly = plain_run(1, "kept");
    partly["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array_mut().unwrap().push(json!({"traceId": "AAEC"}));
    let (status, answer) = post_json(&laptop, &partly);
    assert!(status == 200 && answer.starts_with(r#"{"partialSuccess":{"rejectedSpans":"1","#), "{answer}");
    assert_eq!(calls(&laptop), ["kept | "]);
}

#[test]
fn senders_that_hold_too_much_together_are_told_to_try_again() {
    let laptop = Laptop::new();
    let _monitor = laptop.serve();
    let address = wait_for("the address", || Some(laptop.monitor_state()?["address"].as_str()?.to_owned()));
    let head = |length| {
        format!(
            "POST /v1/traces HTTP/1.1\r\nhost: {address}\r\ncontent-type: {JSON}\r\ncontent-length: {length}\r\n\r\n"
        )
    };
    assert_eq!(Wire::connect(&address).write(head(21 * MIB)).head().status(), 413);

    let stall = |_| {
        let mut wire = Wire::connect(&address);
        wire.write(head(20 * MIB)).write(vec![b' '; 19 * MIB]);
        wire
    };
    let send =
        || laptop.request("POST", "/v1/traces").header("content-type", JSON).body(" ".repeat(8 * MIB) + "{}").send();
    // If the request overtakes the last bytes of one that stalls, that one is refused instead.
    let (stalled, refusal) = wait_for("a refusal", || {
        let stalled = [1, 2, 3].map(stall);
        laptop.metrics();
        Some((stalled, send().ok().filter(|reply| reply.status() == 503)?))
    });
    assert_eq!(refusal.headers()["retry-after"], "2");
    drop(stalled);
    wait_until("room", || send().unwrap().status() == 200);
}

#[test]
fn traces_need_the_token_and_heed_a_pause() {
    let laptop = Laptop::new().with("ROUTEWATCH_MONITOR_TOKEN", "sesame-sesame-sesame");
    let _monitor = laptop.serve();
    let (status, answer) = post(&laptop, "/v1/logs", PROTOBUF, "", "");
    assert!(status == 401 && answer.starts_with('\x12') && answer.contains("Bearer"), "{answer}");
    let send = |run: Value| {
        let request = laptop.request("POST", "/v1/traces").bearer_auth("sesame-sesame-sesame");
        request.header("content-type", JSON).body(run.to_string()).send().unwrap().status()
    };
    assert_eq!(send(plain_run(1, "before")), 200);
    assert_eq!(calls(&laptop), ["before | "]);
    laptop.run("pause");
    assert_eq!(send(plain_run(2, "SECRET")), 200);
    assert_not_stored(&laptop, &["SECRET"]);
}

#[test]
fn an_acknowledged_request_survives_a_kill() {
    let laptop = Laptop::new();
    let mut monitor = laptop.serve();
    assert_eq!(post_json(&laptop, &plain_run(1, "rename a.txt")).0, 200);
    monitor.0.kill().unwrap();
    monitor.0.wait().unwrap();
    assert_eq!(calls(&laptop), ["rename a.txt | "]);
}

#[test]
fn the_collectors_files_are_imported_as_history_in_each_of_their_forms() {
    let lines = requests("vercel-on").into_iter().flat_map(|(_, line)| [line, b"\r\n{\"resourceSpans\n".into()]);
    let framed = requests("openai-genai-events").into_iter().flat_map(|(_, message)| {
        let compressed = zstd::encode_all(message.as_slice(), 1).unwrap();
        [(compressed.len() as u32).to_be_bytes().into(), compressed]
    });
    for file in [captured("pydantic-on"), lines.flatten().collect(), framed.flatten().collect()] {
        let laptop = Laptop::new();
        laptop.write("traces/data.json", file);
        for _ in 0..2 {
            assert!(laptop.run("import traces").contains("spans"));
            assert_eq!(calls(&laptop), THEIR_CALLS);
        }
        assert_not_stored(&laptop, &NEVER_KEPT);
        assert_eq!(laptop.scrape_once().sum("turns_total", "").unwrap_or(0.0), 0.0);
    }
}
