//! What providers refuse or demand, and how requests adapt.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::*;

/// What a provider says of a request: nothing, or a status and a message.
type Rule = fn(&Value) -> Option<(u16, &'static str)>;

/// A provider of every protocol, whose model always writes a call of `move_file`.
struct Strict {
    laptop: Laptop,
    /// Each body, with its request line and headers under `head`.
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Strict {
    fn new(model: &str, rule: Rule) -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<Value>>>::default());
        let laptop = Laptop::new().with("HF_HUB_OFFLINE", "1").with("ROUTEWATCH_SHADOW_MODEL", "");
        let url = listener.local_addr().unwrap();
        let config = format!("[shadow]\nmodel = '{model}'\nbase_url = 'http://{url}'\nkey_file = 'key'\nsamples = 1\n");
        laptop.write(".routewatch/config.toml", config);
        laptop.write(".routewatch/key", "hush");
        let mut session = laptop.connect("--capture");
        session.quote("rename draft.txt to final.txt", "move_file");
        session.close();

        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().map(BufReader::new) {
                let head: Vec<String> =
                    (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
                let mut request: Value = serde_json::from_reader((&mut stream).take(length.parse().unwrap())).unwrap();
                request["head"] = head.join("\n").into();
                let (status, body) = match rule(&request) {
                    Some((status, message)) => (status, json!({"error": {"message": message}})),
                    None => (200, answer(&request)),
                };
                seen.lock().unwrap().push(request);
                write!(stream.get_mut(), "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}").unwrap();
            }
        });
        Self { laptop, requests }
    }

    fn last_request(&self) -> Value {
        self.requests.lock().unwrap().last().unwrap().clone()
    }
}

fn has(request: &Value, text: &str) -> bool {
    request.to_string().contains(text)
}

fn answer(request: &Value) -> Value {
    let text = r#"{"name": "move_file", "arguments": {}}"#;
    if has(request, "POST /responses") {
        return json!({"status": "completed", "output": [{"type": "message", "content": [{"text": text}]}]});
    }
    let cap = request["max_tokens"].as_u64().or(request["options"]["num_predict"].as_u64()).unwrap_or(u64::MAX);
    let cut_off = match request["model"].as_str() {
        Some("thinker") if cap < 2000 => Some(String::new()),
        Some("rambler") => Some(format!(r#"{{"answers": [{}"#, "[1], ".repeat(cap as usize))),
        _ => None,
    };
    if let Some(text) = cut_off {
        return json!({
            "choices": [{"message": {"content": text}, "finish_reason": "length"}], "usage": {"completion_tokens": cap},
            "message": {"content": text}, "done_reason": "length", "eval_count": cap,
        });
    }
    json!({
        "content": [{"type": "text", "text": text}], "stop_reason": "end_turn",
        "choices": [{"message": {"content": text}, "finish_reason": "stop"}],
        "candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}],
        "message": {"content": text}, "done_reason": "stop",
    })
}

#[test]
fn a_provider_that_refuses_or_demands_something_is_asked_as_it_wants() {
    let cases: [(&str, Rule); 10] = [
        ("gpt-6", |request| match (has(request, "POST /responses"), has(request, "reasoning_effort")) {
            (true, _) => None,
            (_, true) => Some((400, "Unsupported value: 'reasoning_effort' does not support 'none' with this model.")),
            _ => Some((400, "To use function tools, use /v1/responses or set reasoning_effort to 'none'.")),
        }),
        ("gpt-6-pro", |request| {
            let message = "This model is only supported in v1/responses and not in v1/chat/completions.";
            (!has(request, "POST /responses")).then_some((404, message))
        }),
        ("openai:a", |request| {
            has(request, "\"store\"").then_some((400, "Unknown name \"store\": Cannot find field."))
        }),
        ("openai:b", |request| {
            has(request, "tool_choice")
                .then_some((404, "No endpoints found that support the provided 'tool_choice' value."))
        }),
        ("openai:c", |request| {
            let message = "parameter.enable_thinking must be set to false for non-streaming calls";
            (request["enable_thinking"] != false).then_some((400, message))
        }),
        ("openai:d", |request| {
            let message = "This model's maximum context length is 4096 tokens. However, you requested 4400 tokens (304 in the messages, 4096 in the completion).";
            has(request, "max_").then_some((400, message))
        }),
        ("mistral-small", |request| has(request, "\"store\"").then_some((422, "Extra inputs are not permitted"))),
        ("claude-a", |request| {
            has(request, "cache_control").then_some((400, "tools.3.cache_control: Extra inputs are not permitted"))
        }),
        ("ollama:qwen3", |request| (request["think"] != false).then_some((400, "It would think for minutes."))),
        ("ollama:gpt-oss:20b", |request| (request["think"] != "low").then_some((400, "It would think for minutes."))),
    ];
    for (model, rule) in cases {
        assert_eq!(Strict::new(model, rule).laptop.run("route rename"), "move_file\n", "{model}");
    }
}

#[test]
fn openai_is_told_not_to_store_the_words() {
    let provider = Strict::new("gpt-5.4-mini", |_| None);
    provider.laptop.run("route rename");
    assert_eq!(provider.last_request()["store"], false);
}

#[test]
fn a_missing_header_pauses_the_shadow_and_can_come_from_a_variable_or_the_key_file() {
    let provider = Strict::new("claude-haiku-4-5", |request| {
        let message = "anthropic-workspace-id is required when authenticating with an identity-linked API key";
        (!has(request, "anthropic-workspace-id: w1")).then_some((400, message))
    });
    let laptop = &provider.laptop;
    assert!(laptop.fail("serve --once", 1).contains("ANTHROPIC_CUSTOM_HEADERS"));
    assert_eq!(laptop.turn_fields(&["verdict", "skipped"]), ["null | null"]);

    let headers = "X-Team: a\nAnthropic-Workspace-Id: w1";
    assert_eq!(succeed(laptop.command("route rename").env("ANTHROPIC_CUSTOM_HEADERS", headers), b""), "move_file\n");
    laptop.write(".routewatch/key", "hush\nANTHROPIC_CUSTOM_HEADERS=anthropic-workspace-id: w1\n");
    assert_eq!(laptop.run("route rename"), "move_file\n");
    assert!(has(&provider.last_request(), "x-api-key: hush"));
    laptop.write(".routewatch/key", "hush\nANTHROPIC_CUSTOM_HEADERS=a b: c\n");
    assert!(laptop.fail("route rename", 1).contains("holds no valid header"));
}

#[test]
fn a_request_that_is_too_long_fails_alone_whatever_its_status() {
    let rules: [Rule; 4] = [
        |_| Some((400, "prompt is too long: 210000 tokens > 200000 maximum")),
        |_| Some((429, "Request too large for gpt-5.4 on tokens per min (TPM): Limit 30000, Requested 41000.")),
        |_| Some((500, "the request exceeds the available context size, try increasing it")),
        |_| Some((413, "")),
    ];
    for rule in rules {
        let provider = Strict::new("gpt-5.4", rule);
        provider.laptop.run("serve --once");
        assert_eq!(provider.laptop.turn_fields(&["skipped"]), ["error"]);
    }
}

#[test]
fn a_monitor_sends_nothing_to_the_provider_past_a_gateway_that_it_was_not_given() {
    let Strict { laptop, .. } = Strict::new("gpt-5.4", |_| None);
    laptop.write(".routewatch/config.toml", "[shadow]\nmodel = 'gpt-5.4'\n");
    let laptop = laptop.with("OPENAI_BASE_URL", "https://gateway.test").with_autostart();
    laptop.connect("").close();
    wait_until("the pause", || laptop.read(".routewatch/monitor.log").contains("OPENAI_BASE_URL was set"));
}

#[test]
fn a_turn_is_asked_about_with_each_providers_structured_output() {
    for (model, schema) in [
        ("claude-haiku-4-5", "/output_config/format/schema"),
        ("gpt-5.4", "/response_format/json_schema/schema"),
        ("gpt-6-pro", "/text/format/schema"),
        ("mistral-small", "/response_format/json_schema/schema"),
        ("gemini-3-flash", "/generationConfig/responseJsonSchema"),
        ("ollama:qwen3", "/format"),
    ] {
        let provider = Strict::new(model, |request| {
            (request["model"] == "gpt-6-pro" && has(request, "POST /chat")).then_some((404, "Use v1/responses."))
        });
        provider.laptop.run("serve --once");
        let request = provider.last_request();
        assert!(request.pointer(schema).is_some_and(|schema| schema["type"] == "object"), "{request}");
        assert!(request["tools"].is_null(), "{request}");
    }
}

#[test]
fn a_refused_schema_cap_or_system_prompt_is_done_without() {
    let cases: [(&str, &str, Rule); 7] = [
        ("openai:thinker", "16384", |request| {
            let message = "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 17084, please reduce your message size";
            (request["max_tokens"] == 16384).then_some((413, message))
        }),
        ("claude-a", "output_config", |request| {
            has(request, "output_config").then_some((400, "The compiled grammar is too large."))
        }),
        ("claude-b", "16384", |request| {
            let message = "max_tokens: 16384 > 8192, which is the maximum allowed number of output tokens";
            (request["max_tokens"] == 16384).then_some((400, message))
        }),
        ("openai:a", "response_format", |request| {
            has(request, "response_format").then_some((400, "This response_format type is unavailable now"))
        }),
        ("openai:b", "\"system\"", |request| has(request, "\"system\"").then_some((400, "System role not supported"))),
        ("gemini-a", "responseJsonSchema", |request| {
            has(request, "responseMimeType").then_some((400, "JSON mode is not enabled for this model"))
        }),
        ("ollama:a", "\"format\"", |request| {
            has(request, "\"format\"").then_some((500, "invalid JSON schema in format"))
        }),
    ];
    for (model, refused, rule) in cases {
        let provider = Strict::new(model, rule);
        provider.laptop.run("serve --once");
        let requests = provider.requests.lock().unwrap();
        let is_sent: Vec<bool> = requests.iter().map(|request| has(request, refused)).collect();
        let times = is_sent.iter().filter(|is_sent| **is_sent).count();
        assert!(times == 1 && is_sent.last() == Some(&false), "{model}: {is_sent:?}");
    }
}

#[test]
fn a_local_model_that_runs_on_is_soon_stopped_and_one_that_thinks_is_given_room() {
    for (model, caps, outcome) in [
        ("openai:rambler", &[1024][..], "null | error"),
        ("ollama:rambler", &[1024], "null | error"),
        ("openai:thinker", &[1024, 16384], "agree | null"),
        ("ollama:thinker", &[1024, 8192], "agree | null"),
    ] {
        let provider = Strict::new(model, |_| None);
        provider.laptop.run("serve --once");
        let cap = |request: &Value| request["max_tokens"].as_u64().or(request["options"]["num_predict"].as_u64());
        assert_eq!(Vec::from_iter(provider.requests.lock().unwrap().iter().filter_map(cap)), caps, "{model}");
        assert_eq!(provider.laptop.turn_fields(&["verdict", "skipped"]), [outcome], "{model}");
    }
}

#[test]
fn a_refusal_of_every_request_gets_the_advice_that_fits_it() {
    let cases: [(&str, Rule); 3] = [
        ("only in a stream", |_| {
            Some((400, "This model only support stream mode, please enable the stream parameter to access the model."))
        }),
        ("OPENAI_CUSTOM_HEADERS", |_| Some((400, "The x-team header is required."))),
        ("Check `model`", |_| Some((400, "No."))),
    ];
    for (advice, rule) in cases {
        let error = Strict::new("openai:a", rule).laptop.fail("serve --once", 1);
        assert!(error.contains(advice) && error.contains("HEADERS") == advice.contains("HEADERS"), "{error}");
    }
}
