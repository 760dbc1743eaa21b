//! `proxy`: what passes, and what it refuses.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::http::*;
use crate::harness::*;

pub fn started(flags: &str) -> (Laptop, Upstream, Proxy) {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let proxy = Proxy::start(&laptop, &upstream.url(), flags);
    (laptop, upstream, proxy)
}

fn captures(listing: &Value) -> bool {
    let tools = listing["result"]["tools"].as_array().unwrap();
    tools.len() == 4 && tools.iter().all(|tool| tool["inputSchema"]["properties"]["routewatch_request"].is_object())
}

#[test]
fn status_headers_and_bytes_pass_and_no_secret_is_stored() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let proxy = Proxy::start(&laptop, &format!("{}?key=hush-query", upstream.url()), "");
    let body = "{ \"jsonrpc\":\"2.0\",\n \"id\":1e0,\"method\":\"tools/call\",\"params\":{\"name\":\"move_file\"}}";
    let head = "POST /mcp\nauthorization: Bearer hush-token\nmcp-session-id: hush-session\nconnection: x-hop\nx-hop: 1";
    let mut caller = proxy.send(head, body);
    let (got, mut server) = upstream.next();
    assert_eq!((got.line.as_str(), text(&got.body)), ("POST /mcp?key=hush-query HTTP/1.1", body.into()));
    assert_eq!(
        ["authorization", "mcp-session-id", "x-hop"].map(|name| got.header(name)),
        ["Bearer hush-token", "hush-session", ""]
    );
    server.send("HTTP/1.1 404 Not Found\nx-mine: 1", "no such session");
    let reply = caller.read();
    assert_eq!((reply.status(), reply.header("x-mine"), text(&reply.body)), (404, "1", "no such session".into()));

    proxy.stop();
    assert_eq!(outcomes(&laptop), "rpc_error=1");
    for file in laptop.stored().into_iter().chain([laptop.path("proxy.log")]) {
        assert!(!text(&std::fs::read(&file).unwrap_or_default()).contains("hush"), "{file:?}");
    }
}

#[test]
fn each_event_leaves_as_it_arrives_and_a_hang_up_reaches_the_upstream() {
    let (laptop, upstream, proxy) = started("--capture");
    for message in [call(1, "move_file", "move it"), request(2, "tools/list")] {
        let mut caller = proxy.post("", &message);
        let (_, mut server) = upstream.next();
        server.start_stream("");
        assert_eq!(caller.head().status(), 200);
        for event in
            [": ping\n\n", "id: 7\r\ndata: {\"jsonrpc\":\"2.0\",\ndata:\"method\":\"notifications/progress\"}\n\n"]
        {
            server.chunk(event);
            assert_eq!(caller.next_event(), event);
        }
        caller.hang_up();
        assert!(server.is_closed());
    }
    let mut caller = proxy.post("", &call(3, "read_file", ""));
    let (_, mut server) = upstream.next();
    caller.hang_up();
    assert!(server.is_closed());
    proxy.stop();
    assert_eq!(outcomes(&laptop), "cancelled=2");
}

#[test]
fn a_rewritten_body_is_whole_as_json_as_events_and_compressed() {
    let (laptop, upstream, proxy) = started("--capture");
    let (plain, event) = (format!("{:#}", listing(1)), format!("id: 1\ndata: {}\n\n", listing(1)));
    for (kind, body) in [("application/json", &plain), ("text/event-stream", &event)] {
        for (coding, body) in [("identity", body.clone().into()), ("gzip", gzip(body))] {
            let mut caller = proxy.post("accept-encoding: gzip", &request(1, "tools/list"));
            upstream.next().1.send(&format!("HTTP/1.1 200 OK\ncontent-type: {kind}\ncontent-encoding: {coding}"), body);
            let reply = caller.read();
            let listing = text(&reply.body).replace("id: 1\ndata: ", "");
            assert!(captures(&serde_json::from_str(&listing).unwrap()) && reply.header("content-encoding").is_empty());
        }
    }
    let mut huge = call(2, "read_file", "read it");
    huge["params"]["arguments"]["bulk"] = "x".repeat(5 << 20).into();
    let small = call(2, "move_file", "move it").to_string();
    let marked = |body: &dyn std::fmt::Display| format!("\u{feff}{body}").into_bytes();
    for (coding, body) in [
        ("identity", small.clone().into()),
        ("gzip", gzip(&small)),
        ("identity", marked(&small)),
        ("identity", huge.to_string().into()),
        ("identity", marked(&huge)),
    ] {
        let mut caller = proxy.send(&format!("POST /mcp\ncontent-encoding: {coding}"), body);
        let (got, mut server) = upstream.next();
        let sent: Value = serde_json::from_str(text(&got.body).trim_start_matches('\u{feff}')).unwrap();
        assert!(sent["params"]["arguments"].get("routewatch_request").is_none());
        assert_eq!(got.header("content-length"), got.body.len().to_string());
        server.reply("", &result(2, json!({})));
        caller.read();
    }
    proxy.stop();
    assert_eq!(
        laptop.turn_fields(&["text", "calls"]),
        ["move it | [move_file,move_file,move_file]", "read it | [read_file,read_file]"]
    );
}

#[test]
fn an_overlay_reaches_every_caller_in_every_framing() {
    let overlay = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&overlay, "tools: {move_file: {hide: true}, read_file: Mine., search_files: {hide: true}}").unwrap();
    let (_laptop, upstream, proxy) = started(&format!("--capture --overlay {}", overlay.path().display()));
    let plain = format!("{:#}", result(1, json!({"tools": files_tools()})));
    let event = format!("data: {}\n\n", plain.replace('\n', "\ndata: "));
    for (kind, body) in [("application/json", &plain), ("text/event-stream", &event)] {
        for (coding, body, switch) in [("identity", body.clone().into(), "off"), ("gzip", gzip(body), "on")] {
            let mut caller = proxy.post(&format!("routewatch-capture: {switch}"), &request(1, "tools/list"));
            upstream.next().1.send(&format!("HTTP/1.1 200 OK\ncontent-type: {kind}\ncontent-encoding: {coding}"), body);
            let listing = text(&caller.read().body).replace("data: ", "");
            let tools = serde_json::from_str::<Value>(&listing).unwrap()["result"]["tools"].take();
            assert_eq!(crate::harvest::field(&tools, "description"), ["Mine.", "List the entries in a folder."]);
            assert_eq!(listing.contains("routewatch_request"), switch == "on");
        }
    }
}

#[test]
#[ignore = "needs Node.js; scripts/test runs it"]
fn compressed_replies_pass_unchanged_and_are_still_observed() {
    let (laptop, upstream, proxy) = started("");
    let failure = result(1, json!({"isError": true})).to_string();
    let brotli = succeed(
        laptop.program("node").args(["-p", "zlib.brotliCompressSync(process.argv[1]).toString('hex')", &failure]),
        b"",
    );
    let codings = [
        ("gzip", gzip(&failure)),
        ("zstd", zstd::encode_all(failure.as_bytes(), 0).unwrap()),
        ("br", hex::decode(brotli.trim()).unwrap()),
        ("secret", b"?".into()),
    ];
    for (coding, body) in codings {
        let mut caller = proxy.post("", &call(1, "move_file", ""));
        upstream
            .next()
            .1
            .send(&format!("HTTP/1.1 200 OK\ncontent-type: application/json\ncontent-encoding: {coding}"), &body);
        let reply = caller.read();
        assert_eq!((reply.header("content-encoding"), &reply.body), (coding, &body));
    }
    proxy.stop();
    assert_eq!(outcomes(&laptop), "tool_error=3 dropped=1");
}

#[test]
fn a_huge_event_passes_and_the_next_call_is_recorded() {
    let (laptop, upstream, proxy) = started("--capture");
    let event =
        format!("data: {{\"jsonrpc\":\"2.0\",\"result\":{{\"content\":\"{}\"}},\"id\":1}}\n\n", "x".repeat(64 << 20));
    let mut caller = proxy.post("", &call(1, "read_file", ""));
    std::thread::scope(|scope| {
        let (_, mut server) = upstream.next();
        let event = &event;
        scope.spawn(move || _ = server.start_stream("").chunk(event).chunk(""));
        assert!(caller.read().body == event.as_bytes());
    });
    proxy.ask(&upstream, "", &call(1, "move_file", ""), &result(1, json!({})));
    proxy.stop();
    let outcomes = outcomes(&laptop);
    assert!(outcomes == "ok=2" || outcomes.starts_with("ok=1 dropped="), "{outcomes}");
}

#[test]
fn a_dead_upstream_is_a_clear_502_and_a_call_is_never_sent_twice() {
    let (laptop, upstream, proxy) = started("");
    proxy.ask(&upstream, "", &request(1, "ping"), &result(1, json!({})));
    let mut caller = proxy.post("", &call(2, "move_file", ""));
    upstream.next().1.hang_up();
    let reply = caller.read();
    assert!(reply.status() == 502 && text(&reply.body).contains("was not sent again") && !upstream.has_request());

    let mut caller = proxy.post("", &call(3, "move_file", ""));
    upstream.next().1.start_stream("").chunk(": ping\n\n").hang_up();
    caller.head();
    assert_eq!((caller.next_event(), caller.next_chunk()), (": ping\n\n".into(), None));
    proxy.stop();
    assert_eq!(outcomes(&laptop), "lost=2");

    let unused = tokio::net::TcpSocket::new_v4().unwrap();
    unused.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let nobody = unused.local_addr().unwrap();
    let proxy = Proxy::start(&laptop, &format!("http://{nobody}/mcp"), "");
    let reply = proxy.post("", &call(1, "move_file", "")).read();
    proxy.stop();
    assert_eq!(outcomes(&laptop), "lost=3");
    let message = reply.json()["error"]["message"].to_string();
    assert_eq!(
        (reply.status(), &*message),
        (502, "\"routewatch: cannot reach the upstream server. The request was not sent.\"")
    );
    let log = laptop.read("proxy.log");
    assert!(
        log.contains(&format!("Z cannot reach the upstream server at http://{nobody}: Connection refused")),
        "{log}"
    );
}

#[test]
fn a_foreign_name_is_refused_until_one_setting_lets_it_in() {
    let foreign = "host: mcp.example.test";
    let (_laptop, upstream, proxy) = started("");
    for headers in [foreign, "origin: https://mcp.example.test"] {
        let reply = proxy.post(headers, &request(1, "ping")).read();
        assert!(reply.status() == 403 && text(&reply.body).contains("--allow-host") && !upstream.has_request());
    }
    for (flag, is_passed) in [("--allow-host", false), ("--pass-host", true)] {
        let (_laptop, upstream, proxy) = started(&format!("{flag} mcp.example.test"));
        let (got, reply) = proxy.ask(&upstream, foreign, &request(1, "ping"), &result(1, json!({})));
        assert_eq!(
            (got.header("host"), reply.status()),
            (if is_passed { "mcp.example.test" } else { &upstream.address }, 200)
        );
    }
}

#[test]
fn it_reaches_no_server_but_its_upstream() {
    let ((_laptop, upstream, proxy), other) = (started(""), Upstream::start());
    assert_eq!(proxy.send(&format!("CONNECT {}", other.address), "").read().status(), 405);
    for (target, path) in [
        (other.url(), "/mcp".into()),
        (format!("//{}/x", other.address), format!("//{}/x", other.address)),
        ("/".into(), "/mcp".into()),
    ] {
        let mut caller = proxy.send(&format!("GET {target}"), "");
        let (got, mut server) = upstream.next();
        assert_eq!(got.line, format!("GET {path} HTTP/1.1"));
        server.send(&format!("HTTP/1.1 307 Moved\nlocation: {}/", upstream.url()), "");
        assert_eq!(caller.read().header("location"), "/mcp/");
    }
    assert!(!other.has_request());
}

#[test]
fn a_redirected_call_is_one_call_and_shows_the_caller_no_key() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let proxy = Proxy::start(&laptop, &format!("{}?key=hush", upstream.url()), "");
    let mut caller = proxy.post("", &call(1, "move_file", ""));
    upstream.next().1.send(&format!("HTTP/1.1 307 Moved\nlocation: {}/?key=hush", upstream.url()), "");
    assert_eq!(caller.read().header("location"), "/mcp/");
    let mut caller = proxy.send("POST /mcp/", call(1, "move_file", "").to_string());
    let (got, mut server) = upstream.next();
    assert_eq!(got.line, "POST /mcp/?key=hush HTTP/1.1");
    server.reply("", &result(1, json!({})));
    caller.read();
    proxy.stop();
    assert_eq!(outcomes(&laptop), "ok=1");
}

#[test]
fn a_fixed_resource_is_not_forged_and_the_user_is_told_why_login_will_fail() {
    for is_fixed in [false, true] {
        let (laptop, upstream, proxy) = started("--pass-host mcp.example.test");
        let path = "/.well-known/oauth-protected-resource/mcp";
        let mut caller = proxy.send(&format!("GET {path}\nhost: mcp.example.test\nx-forwarded-proto: https"), "");
        let (got, mut server) = upstream.next();
        assert!(got.line.contains(path));
        let built = format!("{}://{}/mcp", got.header("x-forwarded-proto"), got.header("host"));
        let metadata = json!({"resource": if is_fixed { "http://mcp.example.test/mcp" } else { &built }});
        server.reply("", &metadata);
        assert_eq!(caller.read().json(), metadata);
        proxy.stop();
        assert_eq!(laptop.read("proxy.log").contains("an OAuth login through the proxy will fail"), is_fixed);
    }
}

#[test]
fn sigterm_lets_calls_finish_and_then_ends_idle_streams_cleanly() {
    let (laptop, upstream, mut proxy) = started("");
    let mut listener = proxy.send("GET /mcp\nmcp-session-id: s", "");
    let (_, mut stream) = upstream.next();
    stream.start_stream("");
    listener.head();
    let mut caller = proxy.post("mcp-session-id: s", &call(1, "move_file", ""));
    let (_, mut server) = upstream.next();

    proxy.terminate();
    wait_until("the port to close", || std::net::TcpStream::connect(&proxy.address).is_err());
    stream.chunk(": still open\n\n");
    assert_eq!(listener.next_event(), ": still open\n\n");
    server.reply("", &result(1, json!({})));
    assert_eq!((caller.read().status(), listener.next_chunk()), (200, Some(Vec::new())));
    assert!(proxy.process.exit().success());
    assert_eq!(outcomes(&laptop), "ok=1");
}

#[test]
#[ignore = "needs Node.js and OpenSSL; scripts/test runs it"]
fn https_and_http2_work_on_both_sides_and_a_strange_certificate_does_not() {
    let laptop = Laptop::plain();
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    succeed(laptop.program("openssl").args(make.split_whitespace()), b"");
    let (_server, url) = announced(&laptop, "server.log", laptop.program("node").arg(node_file("tls-server.js")));
    let client = http2();
    let ask = |proxy: &Proxy| client.post(&proxy.url).body(call(1, "move_file", "move it").to_string()).send().unwrap();
    let untrusting = Proxy::start(&laptop, &url, "");
    assert!(!ask(&untrusting).text().unwrap().contains("certificate"));
    untrusting.stop();
    assert!(laptop.read("proxy.log").contains("certificate"));

    let certificate = laptop.path("cert.pem");
    let laptop = laptop.with("SSL_CERT_FILE", certificate.to_str().unwrap());
    let proxy = Proxy::start(&laptop, &url, "--capture");
    let wanted = result(1, json!({"http": "2.0", "arguments": {}})).to_string();
    assert_eq!([ask(&proxy), ask(&proxy)].map(|reply| reply.text().unwrap()), [wanted.as_str(); 2]);
    // A server with TLS may close an idle connection as early as any other, so a call after a pause takes a new one.
    let connections = || laptop.read("server.log").matches("connected").count();
    std::thread::sleep(Duration::from_secs(1));
    let before = connections();
    assert_eq!(ask(&proxy).text().unwrap(), wanted);
    wait_until("a new connection", || connections() == before + 1);
    let bridged =
        succeed(&mut laptop.command(&format!("wrap --url {url}")), call(1, "move_file", "").to_string().as_bytes());
    assert_eq!(bridged, wanted + "\n");
    proxy.stop();
    assert_eq!(outcomes(&laptop), "ok=4 lost=1");

    // The bridge keeps an HTTP/2 connection through a pause, once its first reply has shown the version.
    let (before, mut bridge) = (connections(), laptop.command(&format!("wrap --url {url}")));
    let mut bridge = Running(bridge.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut replies = BufReader::new(bridge.0.stdout.take().unwrap()).lines();
    for (id, pause) in [(1, 0), (2, 0), (3, 1200)] {
        std::thread::sleep(Duration::from_millis(pause));
        writeln!(bridge.0.stdin.as_ref().unwrap(), "{}", call(id, "a", "")).unwrap();
        assert!(replies.next().unwrap().unwrap().contains("result"));
    }
    assert_eq!(connections() - before, 2);

    let bridged = |laptop: Laptop| {
        succeed(&mut laptop.command(&format!("wrap --url {url}")), call(1, "a", "").to_string().as_bytes())
    };
    assert!(bridged(Laptop::plain()).contains("NODE_EXTRA_CA_CERTS"));
    assert!(bridged(Laptop::plain().with("NODE_EXTRA_CA_CERTS", certificate.to_str().unwrap())).contains("result"));
}

#[test]
fn bad_addresses_are_refused_with_the_cure() {
    let (laptop, upstream, proxy) = started("");
    let refusal =
        |listen: &str, upstream: &str| laptop.fail(&format!("proxy --listen {listen} --upstream {upstream}"), 2);
    assert!(refusal("0", "localhost:3000").contains("whole address"));
    assert!(refusal(&proxy.address, &upstream.url()).contains("--listen"));
    assert!(refusal(&proxy.address, &proxy.url).contains("own address"));
    assert!(!refusal("0", "http://me:hush@localhost").contains("hush"));
}
