//! What an operator sees of `proxy`: its health, its own metrics and its access log.

use std::io::Read;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::http::*;
use crate::harness::ports::lasting_port;
use crate::harness::*;
use crate::proxy::started;

const ADMIN: &str = "--admin 127.0.0.1:0";

#[test]
fn an_outage_shows_in_readiness_the_metrics_the_log_and_doctor_until_it_ends() {
    let (laptop, address) = (Laptop::new(), format!("127.0.0.1:{}", lasting_port()));
    let proxy = Proxy::start(&laptop, &format!("http://{address}/mcp"), ADMIN);
    for _ in 0..50 {
        let reply = proxy.post("", &request(1, "initialize")).read();
        assert!(reply.status() == 502 && !text(&reply.body).contains("127.0.0.1"));
    }
    assert_eq!(["/healthz", "/readyz"].map(|path| Proxy::page(&laptop, path).0), [200, 503]);
    let figures = [
        ("requests_total", "method=POST code=502"),
        ("upstream_failures_total", "reason=connect"),
        ("upstream_up", ""),
    ];
    assert_eq!(figures.map(|(name, labels)| Proxy::metric(&laptop, name, labels)), [50.0, 50.0, 0.0].map(Some));
    assert!(!laptop.path(".routewatch/store.db").exists());
    let doctor_knows = || laptop.exit_with("doctor", 1).0.contains("! files: its proxy cannot reach it");
    wait_until("doctor to know", doctor_knows);

    let _upstream = Upstream::at(&address);
    wait_until("readiness", || Proxy::page(&laptop, "/readyz") == (200, "ready\n".into()));
    wait_until("doctor to forget", || !text(&laptop.command("doctor").output().unwrap().stdout).contains("its proxy"));
    proxy.stop();
    let log = laptop.read("proxy.log");
    assert!(log.contains(&format!("Z cannot reach the upstream server at http://{address}")), "{log}");
    assert!(log.contains("Z the upstream server can be reached again"), "{log}");
}

#[test]
fn it_is_alive_but_not_ready_while_it_drains() {
    let (laptop, upstream, mut proxy) = started(&format!("{ADMIN} --threads 2"));
    assert_eq!(Proxy::page(&laptop, "/readyz").0, 200);
    let mut idle = proxy.post("", &request(1, "ping"));
    upstream.next().1.reply("", &result(1, json!({})));
    idle.read();
    let mut caller = proxy.post("", &call(1, "move_file", ""));
    let (_, mut server) = upstream.next();
    proxy.terminate();
    wait_until("draining", || Proxy::page(&laptop, "/readyz") == (503, "draining\n".into()));
    assert!(Proxy::page(&laptop, "/healthz").0 == 200 && idle.is_closed());
    server.reply("", &result(1, json!({})));
    assert_eq!(caller.read().header("connection"), "close");
    assert!(proxy.process.exit().success());
    assert_eq!(outcomes(&laptop), "ok=1");
}

#[test]
#[ignore = "needs Prometheus; scripts/test runs it"]
fn no_caller_or_server_can_make_up_a_label_or_steer_a_terminal() {
    let (laptop, upstream, proxy) = started(ADMIN);
    let hostile = "wipe\u{1b}[2J\u{202e}";
    let tools = json!({"tools": [{"name": "move_file"}, {"name": hostile}]});
    proxy.ask(&upstream, "", &request(1, "tools/list"), &result(1, tools));
    for tool in ["move_file", hostile, "made_up"] {
        proxy.ask(&upstream, "", &call(2, tool, ""), &result(2, json!({})));
    }
    let mut caller = proxy.send("BREW /made-up", "");
    upstream.next().1.send("HTTP/1.1 577 Made Up", "");
    assert_eq!(caller.read().line, "HTTP/1.1 577 Made Up");
    let mut listener = proxy.send("GET /mcp", "");
    let (_, mut stream) = upstream.next();
    stream.start_stream("");
    listener.head();

    let timed = |tool: &str| Proxy::metric(&laptop, "tool_call_duration_seconds_count", &format!("tool={tool}"));
    wait_until("the calls", || timed("(unlisted)") == Some(1.0));
    assert_eq!([timed("move_file"), timed(r"wipe\\u{1b}[2J\\u{202e}")], [Some(1.0); 2]);
    let own = Metrics(Proxy::page(&laptop, "/metrics").1);
    let figures =
        [("requests_total", "method=other code=5xx"), ("open_streams", ""), ("upstream_duration_seconds_count", "")];
    assert_eq!(figures.map(|(name, labels)| own.sum(&format!("proxy_{name}"), labels)), [1.0, 1.0, 6.0].map(Some));
    wait_until("the spool", || Proxy::metric(&laptop, "spool_bytes", "") > Some(0.0));
    stream.hang_up();
    wait_until("the stream's end", || Proxy::metric(&laptop, "open_streams", "") == Some(0.0));
    assert_eq!(Proxy::metric(&laptop, "upstream_failures_total", "reason=broken_reply"), Some(1.0));
    proxy.stop();
    for page in [own, laptop.scrape_once()] {
        page.passes_promtool();
        assert!(page.0.contains("wipe") && !page.0.contains(['\u{1b}', '\u{202e}']) && !page.0.contains("made"));
    }
}

#[test]
fn the_admin_address_relays_nothing_and_keeps_web_pages_out() {
    let (laptop, upstream, proxy) = started(ADMIN);
    let status = |head: &str| Wire::connect(&Proxy::admin(&laptop)).send(head, "").read().status();
    let heads = [
        "GET /mcp HTTP/1.1\nhost: localhost",
        "POST /healthz HTTP/1.1\nhost: localhost",
        "GET /metrics HTTP/1.1\nhost: a.test",
    ];
    assert_eq!((heads.map(status), upstream.has_request()), ([404, 405, 403], false));
    let _caller = proxy.send("GET /healthz", "");
    assert_eq!(upstream.next().0.line, "GET /healthz HTTP/1.1");
    let taken = format!("proxy --listen 0 --upstream {} --admin {}", upstream.url(), proxy.address);
    assert!(laptop.fail(&taken, 2).contains("choose another address with --admin"));
}

#[test]
fn events_that_the_spool_cannot_take_are_counted_there_and_then() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    laptop.write(".routewatch/spool", "a file, where a folder should be");
    let proxy = Proxy::start(&laptop, &upstream.url(), ADMIN);
    assert_eq!(proxy.ask(&upstream, "", &call(1, "move_file", ""), &result(1, json!({}))).1.status(), 200);
    wait_until("the call and its end", || Proxy::metric(&laptop, "events_dropped_total", "reason=spool") == Some(2.0));
}

#[test]
fn the_access_log_has_times_and_no_words_arguments_or_credentials() {
    let (laptop, upstream, proxy) = started("--access-log --capture");
    let head = "POST /hush-path?key=hush\nauthorization: Bearer hush\nmcp-session-id: hush\nuser-agent: hush";
    let mut caller = proxy.send(head, call(1, "hush", "hush").to_string());
    upstream.next().1.send("HTTP/1.1 200 OK", "hush");
    caller.read();
    let mut caller = proxy.post("", &call(1, "move_file", ""));
    let (_, mut server) = upstream.next();
    caller.hang_up();
    assert!(server.is_closed());
    let (_waiting, _silent) = (proxy.post("", &call(1, "move_file", "")), upstream.next());
    proxy.terminate();
    wait_until("the port to close", || std::net::TcpStream::connect(&proxy.address).is_err());
    proxy.stop();
    let log = laptop.read("proxy.log");
    let lines: Vec<Value> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let shown = |line: &Value| json!(["method", "path", "status", "reply_bytes", "ending"].map(|key| &line[key]));
    let wanted = [
        json!(["POST", "other", 200, 4, "whole"]),
        json!(["POST", "mcp", 499, 0, "hung_up"]),
        json!(["POST", "mcp", null, 0, "broken"]),
    ];
    assert_eq!(lines.iter().map(shown).collect::<Vec<_>>(), wanted);
    assert!(humantime::parse_rfc3339(lines[0]["time"].as_str().unwrap()).is_ok() && !log.contains("hush"));
    assert!(lines[0]["duration_ms"].as_f64() >= lines[0]["upstream_ms"].as_f64() && lines[1]["upstream_ms"].is_null());
}

#[test]
fn a_log_that_nobody_reads_stalls_no_call_and_its_loss_is_counted() {
    let (laptop, address) = (Laptop::new(), format!("127.0.0.1:{}", lasting_port()));
    let mut command = laptop
        .command(&format!("proxy --access-log {ADMIN} --listen {address} --upstream {}", Upstream::start().url()));
    let errors = std::fs::File::create(laptop.path("proxy.log")).unwrap();
    let mut proxy = Running(command.stdout(Stdio::piped()).stderr(errors).spawn().unwrap());
    let mut caller = Wire::new(wait_for("the proxy", || std::net::TcpStream::connect(&address).ok()));
    // Far more than a pipe holds.
    (0..3000).for_each(|_| assert_eq!(caller.send("GET / HTTP/1.1\nhost: a.test", "").read().status(), 403));
    let mut first = [0; 8];
    proxy.0.stdout.take().unwrap().read_exact(&mut first).unwrap();
    assert_eq!(&first, br#"{"time":"#);
    wait_until("the loss", || Proxy::metric(&laptop, "access_log_dropped_total", "") > Some(0.0));
    wait_until("the complaint", || laptop.read("proxy.log").contains("cannot write the access log"));
}

#[test]
fn on_several_threads_one_callers_calls_stay_in_order() {
    let (laptop, upstream, proxy) = started("--capture --threads 4");
    let tools = ["list_directory", "move_file", "read_file"].repeat(20);
    std::thread::spawn(move || {
        upstream
            .requests()
            .for_each(|(request, mut server)| _ = server.reply("", &result(request.json()["id"].take(), json!({}))));
    });
    std::thread::scope(|scope| {
        for session in 0..4 {
            let (proxy, tools) = (&proxy, &tools);
            // Each call comes on a new connection, and so on another thread.
            let ask = move |(id, tool): (usize, &&str)| {
                _ = proxy.post(&format!("mcp-session-id: {session}"), &call(id, tool, "tidy up")).read()
            };
            scope.spawn(move || tools.iter().enumerate().for_each(ask));
        }
    });
    proxy.stop();
    assert_eq!(laptop.turn_fields(&["calls"]), vec![format!("[{}]", tools.join(",")); 4]);
    assert_eq!(outcomes(&laptop), "ok=240");
}
