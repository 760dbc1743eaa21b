//! `wrap --url`, with the test as both the host and the remote server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{ChildStdout, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::http::*;
use crate::harness::*;

struct Host {
    process: Running,
    output: BufReader<ChildStdout>,
}

impl Host {
    fn start(laptop: &Laptop, upstream: &Upstream, flags: &str) -> Self {
        Self::reach(laptop, &upstream.url(), flags)
    }

    fn reach(laptop: &Laptop, url: &str, flags: &str) -> Self {
        let mut command = laptop.command(&format!("wrap --name files --url {url} {flags}"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), process: Running(child) }
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    fn read(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    fn connect(&mut self, upstream: &Upstream, session: &str) {
        self.send(&request(0, "initialize"));
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        welcome(upstream, session);
        assert_eq!(self.read()["id"], 0);
    }

    fn close(mut self) -> String {
        drop(self.process.0.stdin.take());
        assert!(self.process.exit().success());
        self.line()
    }
}

fn welcome(upstream: &Upstream, session: &str) {
    let (hello, mut server) = upstream.next();
    assert_eq!((&hello.json()["method"], hello.header("mcp-session-id")), (&"initialize".into(), ""));
    let reply = result(hello.json()["id"].take(), json!({"protocolVersion": "2025-06-18"}));
    server.reply(&format!("mcp-session-id: {session}"), &reply);
    let (ready, mut server) = upstream.next();
    assert_eq!(["mcp-session-id", "mcp-protocol-version"].map(|name| ready.header(name)), [session, "2025-06-18"]);
    server.send("HTTP/1.1 202 Accepted", "");
}

/// The next request, once the stream that the bridge opens unasked has been refused.
fn after_listening(upstream: &Upstream) -> (Message, Wire) {
    let (mut listen, mut other) = (upstream.next(), upstream.next());
    if other.0.line.starts_with("GET") {
        std::mem::swap(&mut listen, &mut other);
    }
    listen.1.send("HTTP/1.1 405 No", "");
    other
}

#[test]
fn messages_pass_as_written_with_the_users_headers_and_the_session_is_ended() {
    let (laptop, upstream) = (Laptop::new().with("KEY", "hush-key"), Upstream::start());
    let mut host =
        Host::start(&laptop, &upstream, "--capture --header 'Authorization: Bearer ${KEY}' --header-env X-Key=KEY");
    host.connect(&upstream, "s");
    host.send(&call("a", "move_file", "move it"));
    let (got, mut server) = after_listening(&upstream);
    assert_eq!(
        (got.json(), got.header("authorization"), got.header("x-key")),
        (call("a", "move_file", ""), "Bearer hush-key", "hush-key")
    );
    let reply = "{\"jsonrpc\":\"2.0\",\r\n \"id\":\"a\",\"result\":{\"new\":123456789012345678901234567890}}\n";
    server.send("HTTP/1.1 200 OK\ncontent-type: application/json", reply);
    assert_eq!(host.line(), reply.replace("\r\n", ""));

    assert_eq!(host.close(), "");
    let (goodbye, _) = upstream.next();
    assert_eq!((goodbye.line.as_str(), goodbye.header("mcp-session-id")), ("DELETE /mcp HTTP/1.1", "s"));
    assert_eq!(laptop.turn_fields(&["host", "text", "calls"]), ["claude-code | move it | [move_file]"]);
    assert!(laptop.stored().iter().all(|file| !text(&std::fs::read(file).unwrap_or_default()).contains("hush")));
}

#[test]
fn an_expired_session_is_renewed_once_and_a_dropped_call_is_never_sent_again() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    host.connect(&upstream, "old");
    host.send(&call(1, "move_file", ""));
    after_listening(&upstream).1.send("HTTP/1.1 404 Not Found", "");
    welcome(&upstream, "new");
    let (again, mut server) = after_listening(&upstream);
    assert_eq!((again.json(), again.header("mcp-session-id")), (call(1, "move_file", ""), "new"));
    server.reply("", &result(1, json!({})));
    assert_eq!(host.read(), result(1, json!({})));

    let drops: [fn(&mut Wire); 3] =
        [Wire::hang_up, |wire| wire.start_stream("").hang_up(), |wire| _ = wire.start_stream("").chunk("")];
    for (id, drop_call) in (2..).zip(drops) {
        host.send(&call(id, "move_file", ""));
        drop_call(&mut upstream.next().1);
        let reply = host.read();
        assert!(
            reply["id"] == id && reply["error"].to_string().contains("was not sent again") && !upstream.has_request(),
            "{reply}"
        );
    }

    host.send(&call(5, "move_file", ""));
    upstream.next().1.send("HTTP/1.1 404 Not Found", "");
    welcome(&upstream, "newer");
    after_listening(&upstream).1.send("HTTP/1.1 404 Not Found", "");
    assert!(host.read()["error"].is_object() && !upstream.has_request());
    assert_eq!(host.close(), "");
    assert_eq!(outcomes(&laptop), "ok=1 rpc_error=4");
}

#[test]
fn a_broken_stream_with_event_ids_is_resumed() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    host.connect(&upstream, "s");
    host.send(&call(1, "move_file", ""));
    after_listening(&upstream).1.start_stream("").chunk("retry: 1\nid: e1\ndata:\n\nid: e2\ndata: {").hang_up();
    let (got, mut server) = upstream.next();
    assert_eq!((got.line.as_str(), got.header("last-event-id")), ("GET /mcp HTTP/1.1", "e1"));
    server.start_stream("").event(&result(1, json!({})));
    assert_eq!(host.read(), result(1, json!({})));
}

#[test]
fn in_the_newer_protocol_a_cancellation_closes_the_stream() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    host.send(&modern(call(1, "move_file", "")));
    let (got, mut server) = upstream.next();
    assert_eq!(["mcp-method", "mcp-name"].map(|name| got.header(name)), ["tools/call", "move_file"]);
    server.start_stream("");
    host.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}));
    assert!(server.is_closed());
    assert_eq!((host.close(), upstream.has_request()), (String::new(), false));
    assert_eq!(outcomes(&laptop), "cancelled=1");
}

#[test]
fn a_call_from_a_cached_list_gets_its_mirrored_headers() {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let mut message = call(1, "test_simple_text", "");
    (message["params"]["arguments"], message["params"]["_meta"]) = (json!({"region": "eu"}), meta);
    let laptop = Laptop::new();
    let shown =
        succeed(&mut laptop.command(&format!("wrap --url {}", fixtures::start())), message.to_string().as_bytes());
    assert_eq!(serde_json::from_str::<Value>(&shown).unwrap()["result"]["content"][0]["text"], r#"{"region":"eu"}"#);
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn a_refusal_names_the_way_that_works_and_no_header_follows_a_redirect() {
    let (laptop, upstream, other) = (Laptop::new(), Upstream::start(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    let refusals = [
        ("401 No\nwww-authenticate: Bearer".to_owned(), format!("routewatch login {}", upstream.url())),
        (format!("307 Moved\nlocation: {}", other.url()), "redirects elsewhere".into()),
        ("200 OK\ncontent-type: text/html".into(), "does not answer as an MCP server".into()),
    ];
    for (head, cure) in refusals {
        host.send(&request("hi", "initialize"));
        upstream.next().1.send(&format!("HTTP/1.1 {head}"), "<html>");
        let reply = host.read();
        assert!(reply["id"] == "hi" && reply["error"].to_string().contains(&cure), "{reply}");
    }
    assert!(!other.has_request());
    assert!(
        laptop.fail(&format!("wrap --url {} --header 'K: ${{UNSET}}'", upstream.url()), 2).contains("UNSET is not set")
    );
}

#[test]
fn a_server_that_stumbles_at_the_start_is_tried_again_and_its_cookie_is_kept() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    host.send(&request(0, "initialize"));
    upstream.next().1.send("HTTP/1.1 503 Busy", "");
    upstream.next().1.reply("set-cookie: replica=2; Path=/", &result(0, json!({"protocolVersion": "2025-06-18"})));
    assert_eq!(host.read()["result"]["protocolVersion"], "2025-06-18");
    host.send(&call(1, "move_file", ""));
    let (sent, mut server) = upstream.next();
    server.send("HTTP/1.1 503 Busy", "");
    assert!(sent.header("cookie") == "replica=2" && host.read()["error"].is_object() && !upstream.has_request());
}

#[test]
fn a_400_about_the_session_renews_it_and_another_400_is_passed_on() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    host.connect(&upstream, "first");
    let refusal =
        |id: Value, message: &str| json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32000, "message": message}});
    host.send(&call(1, "move_file", ""));
    after_listening(&upstream)
        .1
        .send("HTTP/1.1 400 No", refusal(Value::Null, "No valid session ID provided").to_string());
    welcome(&upstream, "second");
    let (again, mut server) = after_listening(&upstream);
    server.reply("", &result(1, json!({})));
    assert_eq!((again.header("mcp-session-id"), host.read()), ("second", result(1, json!({}))));

    host.send(&call(2, "end_session", ""));
    upstream.next().1.send("HTTP/1.1 400 No", refusal(2.into(), "that session is closed").to_string());
    assert!(host.read()["error"]["message"] == "that session is closed" && !upstream.has_request());
}

#[test]
fn an_old_server_that_answers_a_post_with_its_endpoint_is_reached() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    host.send(&request(0, "initialize"));
    let streams = ["POST", "GET"].map(|method| {
        let (asked, mut stream) = upstream.next();
        assert!(asked.line.starts_with(method));
        stream.start_stream("").chunk(format!("event: endpoint\ndata: /messages?by={method}\n\n"));
        stream
    });
    let ((hello, mut server), [_, mut stream]) = (upstream.next(), streams);
    server.send("HTTP/1.1 202 Accepted", "");
    stream.event(&result(0, json!({})));
    assert!(hello.line.starts_with("POST /messages?by=GET") && host.read() == result(0, json!({})));
}

#[test]
fn an_answer_on_the_servers_own_stream_and_a_new_session_id_are_followed() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    host.connect(&upstream, "first");
    let (_, mut stream) = upstream.next();
    stream.start_stream("");
    host.send(&call(1, "move_file", ""));
    upstream.next().1.send("HTTP/1.1 202 Accepted", "");
    host.send(&request(2, "ping"));
    upstream.next().1.reply("", &result(2, json!({})));
    assert_eq!(host.read()["id"], 2);
    stream.event(&result(1, json!({})));
    assert_eq!(host.read(), result(1, json!({})));

    host.send(&request(3, "ping"));
    upstream.next().1.reply("mcp-session-id: second", &result(3, json!({})));
    assert_eq!(host.read()["id"], 3);
    host.send(&request(4, "ping"));
    assert_eq!(after_listening(&upstream).0.header("mcp-session-id"), "second");
}

fn modern(mut message: Value) -> Value {
    message["params"]["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    message
}

/// The two parts as one compressed stream, which is flushed between them.
fn packed(coding: &str, parts: [&[u8]; 2]) -> [Vec<u8>; 2] {
    use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
    macro_rules! pack {
        ($packer:expr) => {{
            let mut packer = $packer;
            packer.write_all(parts[0]).and_then(|()| packer.flush()).unwrap();
            let first = std::mem::take(packer.get_mut());
            packer.write_all(parts[1]).unwrap();
            [first, packer.finish().unwrap()]
        }};
    }
    // Brotli's blocks may be stored as they are, behind their length.
    let stored = |part: &[u8], shift: usize| {
        let head = ((part.len() as u32 - 1) << 3 | 1 << 19) << shift;
        [&head.to_le_bytes()[..3], part].concat()
    };
    match coding {
        "gzip" | "X-GZIP" => pack!(GzEncoder::new(Vec::new(), Default::default())),
        "deflate" => pack!(ZlibEncoder::new(Vec::new(), Default::default())),
        "Deflate" => pack!(DeflateEncoder::new(Vec::new(), Default::default())),
        "zstd" => pack!(zstd::Encoder::new(Vec::new(), 3).unwrap()),
        "br" => [stored(parts[0], 1), [stored(parts[1], 0), vec![3]].concat()],
        "br, gzip" => packed("br", parts).map(gzip),
        _ => parts.map(Vec::from),
    }
}

#[test]
fn a_compressed_reply_is_unpacked_and_each_event_passes_as_it_comes() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress"});
    let reply = result(1, json!({"content": (0..5000).map(|number| number.to_string()).collect::<String>()}));
    let refusal = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "no such tool"}});
    // `Deflate` stands for the form without zlib's header.
    for coding in ["gzip", "X-GZIP", "deflate", "Deflate", "br", "zstd", "br, gzip", "identity", "utf-8"] {
        let label = format!("content-encoding: {coding}");
        for (status, message) in [("200 OK", &reply), ("400 No", &refusal)] {
            host.send(&modern(call(1, "move_file", "")));
            let body = packed(coding, ["\u{feff}".as_bytes(), message.to_string().as_bytes()]).concat();
            upstream.next().1.send(&format!("HTTP/1.1 {status}\ncontent-type: application/json\n{label}"), body);
            assert_eq!(host.read(), *message, "{coding}");
        }
        host.send(&modern(call(1, "move_file", "")));
        let events = [&progress, &reply].map(|message| format!("data: {message}\n\n"));
        let (mut server, [first, second]) =
            (upstream.next().1, packed(coding, events.each_ref().map(String::as_bytes)));
        server.start_stream(&label).chunk(first);
        assert_eq!(host.read(), progress, "{coding}");
        server.chunk(second);
        assert_eq!(host.read(), reply, "{coding}");
    }

    host.send(&modern(call(1, "move_file", "")));
    upstream.next().1.reply("content-encoding: gzip", &reply);
    assert!(host.line().contains("no answer that can be unpacked as gzip"));
}

/// A server that drops a request on a connection that has been idle for too long, as if its closing had crossed the
/// request. Each reply has the number of its connection.
fn closing_server(keep_alive: &'static str, longest_idle: Duration) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().flatten().enumerate() {
            std::thread::spawn(move || {
                let (mut wire, mut answered_at) = (Wire::new(stream.try_clone().unwrap()), None::<Instant>);
                while stream.peek(&mut [0]).is_ok_and(|length| length > 0)
                    && answered_at.is_none_or(|at| at.elapsed() < longest_idle)
                {
                    let id = wire.read().json()["id"].take();
                    wire.reply(keep_alive, &result(id, json!({"connection": number})));
                    answered_at = Some(Instant::now());
                }
            });
        }
    });
    url
}

#[test]
fn no_call_crosses_the_closing_of_an_idle_connection() {
    let connections = |keep_alive, longest_idle, pauses: &[u64]| {
        let (laptop, mut numbers) = (Laptop::new(), std::collections::BTreeSet::new());
        let mut host = Host::reach(&laptop, &closing_server(keep_alive, Duration::from_millis(longest_idle)), "");
        for (id, &pause) in pauses.iter().enumerate() {
            std::thread::sleep(Duration::from_millis(pause));
            host.send(&modern(call(id, "move_file", "")));
            let reply = host.read();
            numbers.insert(reply["result"]["connection"].as_u64().unwrap_or_else(|| panic!("{keep_alive}: {reply}")));
        }
        numbers.len()
    };
    assert_eq!(connections("", 0, &[0, 0, 0, 50]), 4);
    assert_eq!(connections("keep-alive: timeout=1", 0, &[0, 0, 0, 50]), 4);
    assert_eq!(connections("keep-alive: timeout=5, max=0", 0, &[0, 0, 0, 50]), 4);
    assert!(connections("keep-alive: max=9, timeout=3", 3000, &[0, 20, 20, 20, 20, 20, 3100]) < 7);
    assert_eq!(connections("keep-alive: timeout=600", 600_000, &[0, 0, 1200]), 2);
}

#[test]
fn a_call_that_lacks_a_mirrored_header_gets_it_from_any_page() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    let mut message = modern(call(1, "query", ""));
    message["params"]["arguments"] = json!({"region": "eu"});
    let refuse = |status: &str, code: i32| {
        let refusal = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "error -32020"}});
        upstream.next().1.send(&format!("HTTP/1.1 {status}"), refusal.to_string());
    };
    host.send(&message);
    refuse("400 No", -32020);
    let query = json!([{"name": "query", "inputSchema": {"properties": {"region": {"x-mcp-header": "Region"}}}}]);
    for (cursor, tools, next) in [(None, files_tools(), "b"), (Some("b"), json!([]), "c"), (Some("c"), query, "b")] {
        let (asked, mut server) = upstream.next();
        assert_eq!((asked.header("mcp-method"), asked.json()["params"]["cursor"].as_str()), ("tools/list", cursor));
        server.reply("", &result(asked.json()["id"].take(), json!({"tools": tools, "nextCursor": next})));
    }
    let (again, mut server) = upstream.next();
    server.reply("", &result(1, json!({})));
    assert_eq!((again.header("mcp-param-region"), host.read()), ("eu", result(1, json!({}))));

    // A call that merely tells of such an error has run.
    host.send(&message);
    refuse("500 Failed", -32603);
    assert!(host.read()["error"]["code"] == -32603 && !upstream.has_request());
}

#[test]
fn a_renewed_session_gets_the_old_ones_subscriptions_and_log_level() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let mut host = Host::start(&laptop, &upstream, "");
    host.connect(&upstream, "old");
    let answer = || {
        loop {
            let (asked, mut server) = upstream.next();
            if asked.line.starts_with("POST") {
                server.reply("", &result(asked.json()["id"].take(), json!({})));
                return json!([asked.header("mcp-session-id"), asked.json()["method"], asked.json()["params"]]);
            }
            server.send("HTTP/1.1 405 No", "");
        }
    };
    upstream.next().1.send("HTTP/1.1 405 No", "");
    let (kept, left, level) = (json!({"uri": "a://kept"}), json!({"uri": "a://left"}), json!({"level": "debug"}));
    for (method, params) in [
        ("resources/subscribe", &kept),
        ("resources/subscribe", &left),
        ("resources/unsubscribe", &left),
        ("logging/setLevel", &level),
    ] {
        host.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        answer();
        host.read();
    }
    host.send(&call(2, "move_file", ""));
    upstream.next().1.send("HTTP/1.1 404 Not Found", "");
    welcome(&upstream, "new");
    assert_eq!(answer(), json!(["new", "logging/setLevel", level]));
    assert_eq!(answer(), json!(["new", "resources/subscribe", kept]));
    assert_eq!((&answer()[1], host.read()), (&json!("tools/call"), result(2, json!({}))));
}
