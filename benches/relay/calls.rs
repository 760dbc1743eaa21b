//! The messages that both benchmarks send, their answers, and the timing of calls.

use std::time::Instant;
use std::{env, io};

pub const HELLO: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"wirebench","version":"1"}}}"#;
pub const READY: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
pub const LIST: &str = r#"{"jsonrpc":"2.0","id":2,"method":"tools/list","params":{}}"#;
const WELCOME: &str =
    r#"{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"wirebench","version":"1"}}"#;
const TOOLS: &str = r#"{"tools":[{"name":"fill","description":"Return a text of the given size.","inputSchema":{"type":"object","properties":{"size":{"type":"integer"}}}}]}"#;

/// The scalar after `"key":`. Enough for the messages that this benchmark sends.
fn field<'a>(message: &'a str, key: &str) -> Option<&'a str> {
    let rest = message.split_once(&format!("\"{key}\":"))?.1;
    rest.split([',', '}']).next().map(str::trim)
}

pub fn answer(request: &str) -> Option<String> {
    let id = field(request, "id")?;
    let outcome = match field(request, "method")?.trim_matches('"') {
        "initialize" => format!("\"result\":{WELCOME}"),
        "tools/list" => format!("\"result\":{TOOLS}"),
        "ping" => "\"result\":{}".into(),
        "tools/call" => {
            let text = "x".repeat(field(request, "size")?.parse().ok()?);
            format!(r#""result":{{"content":[{{"type":"text","text":"{text}"}}]}}"#)
        }
        _ => r#""error":{"code":-32601,"message":"Method not found"}"#.into(),
    };
    Some(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},{outcome}}}\n"))
}

pub fn call(id: usize, size: usize, quotes: bool) -> String {
    let quote = if quotes {
        format!(r#","routewatch_request":"fill in the text for item {id}, please""#)
    } else {
        String::new()
    };
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"fill","arguments":{{"size":{size}{quote}}}}}}}"#
    )
}

/// The microseconds of each of `calls` round trips, after a warm-up.
pub fn time_calls(calls: usize, size: usize, mut ask: impl FnMut(&str) -> io::Result<usize>) -> io::Result<Vec<f64>> {
    let warm_up = calls / 10;
    let mut micros = Vec::new();
    let quotes = env::var_os("WIREBENCH_QUOTE").is_some();
    for id in 3..3 + warm_up + calls {
        let call = call(id, size, quotes);
        let start = Instant::now();
        let received = ask(&call)?;
        micros.push(start.elapsed().as_secs_f64() * 1e6);
        assert!(received > size, "a reply of {received} bytes cannot hold {size}");
    }
    Ok(micros.split_off(warm_up))
}

/// The JSON members for the median and the tail of some times.
pub fn summary(mut micros: Vec<f64>) -> String {
    micros.sort_by(f64::total_cmp);
    format!("\"p50_us\":{:.1},\"p99_us\":{:.1}", micros[micros.len() / 2], micros[micros.len() * 99 / 100])
}
