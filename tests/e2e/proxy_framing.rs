//! `proxy` and the corners of HTTP/1.1: where a message ends, and what may follow it on a connection.

use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::http::*;
use crate::harness::*;
use crate::proxy::started;

const POST: &str = "POST /mcp HTTP/1.1\r\nhost: localhost\r\n";

/// An upstream that reads only what the test asks it to.
fn by_hand(flags: &str) -> (Laptop, TcpListener, Proxy) {
    let (laptop, listener) = (Laptop::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let proxy = Proxy::start(&laptop, &format!("http://{}/mcp", listener.local_addr().unwrap()), flags);
    (laptop, listener, proxy)
}

fn accept(listener: &TcpListener) -> Wire {
    Wire::new(listener.accept().unwrap().0)
}

#[test]
fn pipelined_and_chunked_requests_arrive_one_by_one_and_are_answered_in_order() {
    let (laptop, upstream, proxy) = started("");
    let (first, second) = (call(1, "move_file", "").to_string(), call(2, "read_file", "").to_string());
    let (start, rest) = first.split_at(9);
    let chunks = format!("9;a=b\r\n{start}\r\n{:X}\r\n{rest}\r\n0\r\nx-trailer: 1\r\n\r\n", rest.len());
    let mut caller = Wire::connect(&proxy.address);
    caller.write(format!(
        "{POST}Transfer-Encoding: chunked\r\n\r\n{chunks}{POST}content-length: {}\r\n\r\n{second}",
        second.len()
    ));
    for (id, body) in [(1, first), (2, second)] {
        let (got, mut server) = upstream.next();
        assert_eq!((text(&got.body), got.header("x-trailer")), (body, ""));
        server.write("HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n").reply("", &result(id, json!({})));
        assert_eq!(caller.read().json()["id"], id);
    }
    proxy.stop();
    assert_eq!(outcomes(&laptop), "ok=2");
}

#[test]
fn a_request_that_could_hide_another_never_reaches_the_upstream() {
    let (_laptop, upstream, proxy) = started("--capture");
    let hidden = "GET /hidden HTTP/1.1\r\nhost: localhost\r\n\r\n";
    let huge = format!("x-large: {}\r\n\r\n", "x".repeat(70_000));
    let cases = [
        ("host: other\r\nconnection: close\r\n\r\n", 400),
        ("transfer-encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 400),
        ("content-length: 0\r\ncontent-length: 41\r\n\r\n", 400),
        ("transfer-encoding: xchunked\r\n\r\n", 400),
        ("transfer-encoding: chunked\r\n\r\n2;\nxx\r\n0\r\n\r\n", 400),
        ("transfer-encoding: chunked\r\n\r\n+29\r\n0\r\n\r\n", 400),
        ("transfer-encoding: chunked\r\n\r\n1\r\nab\r\n\r\n0\r\n\r\n", 400),
        (&huge, 431),
    ];
    for (rest, status) in cases {
        let mut caller = Wire::connect(&proxy.address);
        assert_eq!(caller.write(format!("{POST}{rest}{hidden}")).read().status(), status, "{rest:.80}");
        assert_eq!(caller.rest(), "");
    }
    // Beside chunks, a length does not count, and nothing may follow.
    let mut caller = Wire::connect(&proxy.address);
    caller
        .write(format!("{POST}content-length: 5\r\ntransfer-encoding: chunked\r\n\r\n2\r\n{{}}\r\n0\r\n\r\n{hidden}"));
    let (got, mut server) = upstream.next();
    server.send("HTTP/1.1 200 OK", "");
    assert_eq!((text(&got.body), caller.read().status(), caller.rest()), ("{}".into(), 200, "".into()));
    // Naming the length as one connection's own does not take it away.
    let mut caller = proxy.send("PUT /mcp\nconnection: content-length", hidden);
    let (got, mut server) = upstream.next();
    assert_eq!((got.line.as_str(), text(&got.body)), ("PUT /mcp HTTP/1.1", hidden.into()));
    server.send("HTTP/1.1 200 OK", "");
    caller.read();
    assert!(!upstream.has_request());
}

#[test]
fn a_caller_that_waits_for_leave_gets_it_and_a_refused_one_keeps_its_connection() {
    let (_laptop, upstream, proxy) = started("");
    let mut caller = Wire::connect(&proxy.address);
    assert_eq!(caller.write("POST / HTTP/1.1\r\nhost: a.test\r\ncontent-length: 4\r\n\r\nGE").read().status(), 403);
    assert_eq!(caller.write(format!("T {POST}expect: 100-continue\r\ncontent-length: 2\r\n\r\n")).head().status(), 100);
    caller.write("{}");
    let (got, _server) = upstream.next();
    assert_eq!((got.line.as_str(), got.header("expect"), &got.body[..]), ("POST /mcp HTTP/1.1", "", &b"{}"[..]));
}

#[test]
fn replies_without_a_body_or_a_length_pass_on_one_connection() {
    let (_laptop, listener, proxy) = by_hand("");
    let mut caller = proxy.send("HEAD /mcp", "");
    let mut server = accept(&listener);
    for (reply, length) in
        [("200 OK\r\ncontent-length: 9", "9"), ("204 No Content", ""), ("304 Same\r\ncontent-length: 7", "")]
    {
        server.read();
        server.write(format!("HTTP/1.1 {reply}\r\n\r\n"));
        let head = caller.head();
        assert_eq!((head.header("content-length"), head.header("transfer-encoding")), (length, ""));
        caller.write("GET /a HTTP/1.1\r\nhost: localhost\r\n\r\n");
    }
    assert_eq!(server.read().header("content-length"), "");
    server.write("HTTP/1.0 200 OK\r\n\r\nup to the end").hang_up();
    assert_eq!(text(&caller.read().body), "up to the end");

    caller.write("GET /a HTTP/1.0\r\nhost: localhost\r\n\r\n");
    let mut server = accept(&listener);
    server.read();
    server.start_stream("").chunk("one ").chunk("two").chunk("");
    assert_eq!((caller.head().header("transfer-encoding"), caller.rest()), ("", "one two".into()));
}

#[test]
fn a_connection_that_the_upstream_has_closed_or_spoilt_is_not_used_again() {
    let (_laptop, listener, proxy) = by_hand("");
    let replies = [
        "content-length: 0\r\nconnection: close\r\n\r\n",
        "content-length: 1\r\n\r\nxHTTP/1.1 500 Stray\r\n\r\n",
        "content-length: 0\r\n\r\n",
    ];
    let mut servers = Vec::new();
    for reply in replies.repeat(2) {
        let (mut caller, mut server) = (proxy.post("", &request(1, "ping")), accept(&listener));
        server.read();
        server.write(format!("HTTP/1.1 200 OK\r\n{reply}"));
        assert_eq!(caller.read().status(), 200);
        if reply == replies[2] {
            server.hang_up();
        }
        servers.push(server);
    }
}

#[test]
fn a_reply_that_is_cut_short_or_is_no_http_never_looks_whole() {
    let (_laptop, listener, proxy) = by_hand("");
    for reply in ["SSH-2.0\r\n", "HTTP/1.1 200 OK\r\ncontent-length: 1, 2\r\n\r\n", "HTTP/1.1 101 Switching\r\n\r\n"] {
        let (mut caller, mut server) = (proxy.post("", &request(1, "ping")), accept(&listener));
        server.read();
        server.write(reply);
        assert_eq!(caller.read().status(), 502, "{reply}");
    }
    let (mut caller, mut server) = (proxy.post("", &request(1, "ping")), accept(&listener));
    server.read();
    server.write("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf").hang_up();
    assert_eq!((caller.head().header("content-length"), caller.rest()), ("9", "half".into()));
}

#[test]
fn the_last_events_of_a_stream_that_breaks_reach_the_caller() {
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
    let events = ["data: one\n\n", "data: two\n\n"];
    let chunks = events.map(|event| format!("{:x}\r\n{event}\r\n", event.len())).concat();
    for flags in ["", "--capture"] {
        let (_laptop, listener, proxy) = by_hand(flags);
        for fault in ["", "no chunk\r\n"] {
            let (mut caller, mut server) = (proxy.post("", &request(1, "tools/list")), accept(&listener));
            server.read();
            // All comes at once, so that the proxy meets the break before it has written the events.
            server.write(format!("{head}{chunks}{fault}")).hang_up();
            assert_eq!(caller.head().status(), 200);
            let rest = caller.rest();
            assert!(events.iter().all(|event| rest.contains(event)) && !rest.ends_with("0\r\n\r\n"), "{rest:?}");
        }
    }
}

#[test]
fn an_answer_before_the_requests_end_passes_at_once_and_the_rest_follows() {
    let (laptop, listener, proxy) = by_hand("");
    let (mut caller, body) = (Wire::connect(&proxy.address), call(1, "move_file", "").to_string());
    caller.write(format!("{POST}content-length: {}\r\n\r\n", body.len()));
    let mut server = accept(&listener);
    server.head();
    server.send("HTTP/1.1 401 Unauthorized", "");
    assert_eq!(caller.read().status(), 401);
    caller.write(&body);
    assert_eq!(server.rest(), body);
    proxy.stop();
    assert_eq!(outcomes(&laptop), "rpc_error=1");
}

#[test]
fn a_hang_up_is_seen_behind_stray_bytes_and_in_mid_request() {
    let (laptop, listener, proxy) = by_hand("--admin 0");
    // Wine does not report an end of input that lies behind unread bytes.
    let strays = if cfg!(windows) { [0, 0] } else { [2, 20_000] };
    for stray in strays {
        let (mut caller, mut server) = (proxy.send("GET /mcp", ""), accept(&listener));
        server.read();
        caller.write("\n".repeat(stray)).hang_up();
        assert!(server.is_closed());
    }
    Wire::connect(&proxy.address).write(format!("{POST}content-length: 9\r\n\r\n{{")).hang_up();
    wait_until("all three", || Proxy::metric(&laptop, "requests_total", "code=499") == Some(3.0));
}

#[test]
fn a_call_that_the_upstream_cuts_off_is_counted_as_dropped() {
    let (laptop, listener, proxy) = by_hand("");
    let mut caller = Wire::connect(&proxy.address);
    caller.write(format!("{POST}content-length: 99\r\n\r\n{{"));
    let mut server = accept(&listener);
    server.head();
    server.hang_up();
    assert_eq!(caller.read().status(), 502);
    caller.hang_up();
    proxy.stop();
    assert_eq!(outcomes(&laptop), "dropped=1");
}

#[test]
#[cfg(unix)]
fn a_caller_that_closes_its_sending_side_still_gets_its_reply() {
    let (laptop, upstream, proxy) = started("");
    for is_stream in [false, true] {
        let (socket, body) = (TcpStream::connect(&proxy.address).unwrap(), call(1, "move_file", "").to_string());
        let mut caller = Wire::new(socket.try_clone().unwrap());
        caller.send(POST.replace('\r', "").as_str(), body);
        socket.shutdown(Shutdown::Write).unwrap();
        // The reply's first letter shows that the proxy has seen the closing.
        socket.peek(&mut [0]).unwrap();
        let (_, mut server) = upstream.next();
        if is_stream {
            server.start_stream("");
            assert_eq!(caller.head().line, "HTTP/1.1 200 OK");
            server.event(&result(1, json!({}))).chunk("");
            assert!(caller.rest().contains("result"));
        } else {
            server.reply("", &result(1, json!({})));
            let reply = caller.read();
            assert_eq!((reply.line.as_str(), reply.json()), ("HTTP/1.1 200 OK", result(1, json!({}))));
        }
    }
    proxy.stop();
    assert_eq!(outcomes(&laptop), "ok=2");
}

#[test]
fn a_large_request_waits_behind_another() {
    let (_laptop, upstream, proxy) = started("");
    let (mut caller, large) = (proxy.send("POST /mcp", "first"), "x".repeat(100_000));
    let (_, mut server) = upstream.next();
    caller.send("POST /mcp HTTP/1.1\nhost: localhost", &large);
    server.send("HTTP/1.1 200 OK", "one");
    let (got, mut server) = upstream.next();
    assert!(text(&got.body) == large);
    server.send("HTTP/1.1 200 OK", "two");
    assert_eq!([caller.read(), caller.read()].map(|reply| text(&reply.body)), ["one", "two"]);
}

#[test]
fn unusual_addresses_and_headers_pass() {
    let (_laptop, upstream, proxy) = started("");
    let many: String = (0..300).map(|number| format!("x-{number}: {number}\n")).collect();
    for (asked, passed) in [("/?q=what?", "/mcp?q=what?"), ("/?", "/mcp?"), ("/other?q=?", "/other?q=?")] {
        let mut caller = proxy.send(&format!("GET {asked}"), "");
        let (got, mut server) = upstream.next();
        assert_eq!(got.line, format!("GET {passed} HTTP/1.1"));
        server.send(&format!("HTTP/1.1 200 OK\n{many}X-A : b"), "");
        let reply = caller.read();
        assert_eq!((reply.status(), reply.header("x-299"), reply.header("x-a")), (200, "299", "b"));
    }
    for version in ["1.0", "1.1"] {
        let mut caller = Wire::connect(&proxy.address);
        caller.send(&format!("GET /health HTTP/{version}"), "");
        let (got, mut server) = upstream.next();
        server.send("HTTP/1.1 200 OK", "");
        assert_eq!((got.header("host"), caller.read().status()), (upstream.address.as_str(), 200));
    }
}

#[test]
fn announced_trailers_pass_both_ways() {
    let (_laptop, listener, proxy) = by_hand("");
    let (head, body) = ("trailer: x-sum\r\ntransfer-encoding: chunked\r\n\r\n", "2\r\n{}\r\n0\r\nx-sum: 7\r\n\r\n");
    let mut caller = Wire::connect(&proxy.address);
    caller.write(format!("{POST}te: trailers\r\nconnection: close\r\n{head}{body}"));
    let mut server = accept(&listener);
    assert_eq!(server.head().header("te"), "trailers");
    assert_eq!(server.next_chunk().unwrap(), b"{}");
    assert_eq!(server.head().header("x-sum"), "7");
    server.write(format!("HTTP/1.1 200 OK\r\n{head}{body}"));
    caller.head();
    assert_eq!(caller.rest(), body);
}

#[test]
fn an_idle_connection_is_used_only_for_as_long_as_its_server_surely_keeps_it() {
    // Each server stays open, and would drop a further call as one does that is just closing.
    let (_laptop, listener, proxy) = by_hand("");
    let (mut caller, mut servers) = (Wire::connect(&proxy.address), Vec::new());
    let cases = [("", 1000), ("timeout=1", 150), ("timeout=5, max=0", 0), ("timeout=60", 1000), ("", 0)];
    let mut is_kept = false;
    for (promise, pause) in cases {
        caller.send("POST /mcp HTTP/1.1\nhost: localhost", "{}");
        if !is_kept {
            servers.push(accept(&listener));
        }
        let server = servers.last_mut().unwrap();
        server.read();
        server.send(&format!("HTTP/1.1 200 OK\nkeep-alive: {promise}"), "{}");
        assert_eq!(caller.read().status(), 200);
        std::thread::sleep(Duration::from_millis(pause));
        is_kept = promise == "timeout=60";
    }
}

#[test]
fn a_get_that_a_used_connection_drops_is_tried_once_more() {
    let (_laptop, upstream, proxy) = started("");
    for is_answered in [true, false] {
        let mut caller = proxy.send("GET /a", "");
        upstream.next().1.send("HTTP/1.1 200 OK\nkeep-alive: timeout=60", "");
        caller.read();
        caller.send("GET /b HTTP/1.1\nhost: localhost\nx-mine: 1", "");
        upstream.next().1.hang_up();
        let (got, mut server) = upstream.next();
        assert_eq!((got.line.as_str(), got.header("x-mine")), ("GET /b HTTP/1.1", "1"));
        if is_answered {
            server.send("HTTP/1.1 200 OK", "");
        } else {
            server.hang_up();
        }
        assert_eq!((caller.read().status(), upstream.has_request()), (if is_answered { 200 } else { 502 }, false));
    }
}

#[test]
fn a_get_that_gets_a_malformed_reply_is_not_tried_again() {
    let (_laptop, listener, proxy) = by_hand("");
    let (mut caller, mut server) = (proxy.send("GET /a", ""), accept(&listener));
    server.read();
    server.send("HTTP/1.1 200 OK\nkeep-alive: timeout=60", "");
    caller.read();
    caller.send("GET /b HTTP/1.1\nhost: localhost", "");
    assert_eq!(server.read().line, "GET /b HTTP/1.1");
    server.write("SSH-2.0\r\n");
    assert_eq!(caller.read().status(), 502);
    caller.send("GET /c HTTP/1.1\nhost: localhost", "");
    assert_eq!(accept(&listener).read().line, "GET /c HTTP/1.1");
}

/// nginx asks in HTTP/1.0, stops sending at the reply's head, and reads a reply without a length until the close.
#[test]
fn an_early_refusal_of_a_large_upload_arrives_and_ends_at_once() {
    let (_laptop, listener, proxy) = by_hand("");
    for (status, server_closes) in [(413, false), (413, true), (401, false), (401, true)].repeat(2) {
        let mut socket = TcpStream::connect(&proxy.address).unwrap();
        let mut caller = Wire::new(socket.try_clone().unwrap());
        caller.write(format!("POST /mcp HTTP/1.0\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", 8 << 20));
        let upload = std::thread::spawn(move || socket.write_all(&vec![b' '; 7 << 20]));
        let (mut server, start) = (accept(&listener), Instant::now());
        server.head();
        server.write(format!("HTTP/1.1 {status} No\r\ntransfer-encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n"));
        let _open = (!server_closes).then_some(server);
        assert_eq!((caller.head().status(), caller.rest()), (status, "no".into()));
        assert!(start.elapsed() < Duration::from_secs(20));
        let _ = upload.join().unwrap();
    }
}

#[test]
fn a_sending_side_that_is_closed_long_after_its_request_is_a_hang_up() {
    let (_laptop, upstream, proxy) = started("--header-timeout 1s");
    let socket = TcpStream::connect(&proxy.address).unwrap();
    Wire::new(socket.try_clone().unwrap()).send(POST.replace('\r', "").as_str(), "{}");
    let (_, mut server) = upstream.next();
    // Once the proxy has given up on a later, silent caller, the request is long past by its own clock.
    assert!(Wire::connect(&proxy.address).is_closed());
    // A relay in between passes a caller's hang-up on like this, and no reset follows.
    socket.shutdown(Shutdown::Write).unwrap();
    assert!(server.is_closed());
}

#[test]
fn a_body_in_chunks_reaches_a_server_that_has_answered_in_the_old_version() {
    let (_laptop, listener, proxy) = by_hand("");
    let mut caller = proxy.send("POST /mcp", "first");
    let mut first = accept(&listener);
    first.read();
    first.write("HTTP/1.0 200 OK\r\nconnection: keep-alive\r\ncontent-length: 2\r\n\r\nok");
    assert_eq!(caller.read().status(), 200);
    caller.write(format!("{POST}transfer-encoding: chunked\r\n\r\n2\r\n{{}}\r\n0\r\n\r\n"));
    assert_eq!(text(&accept(&listener).read().body), "{}");
}

#[test]
fn a_request_whose_head_is_arriving_when_the_proxy_stops_is_answered() {
    let (_laptop, upstream, mut proxy) = started("");
    let mut caller = proxy.send("GET /mcp", "");
    upstream.next().1.send("HTTP/1.1 200 OK\nconnection: close", "");
    assert_eq!(caller.read().status(), 200);
    caller.write("GET /mcp HT");
    // Once another caller has been answered, the proxy has read that too.
    let mut other = proxy.send("GET /mcp", "");
    upstream.next().1.send("HTTP/1.1 200 OK\nconnection: close", "");
    assert_eq!(other.read().status(), 200);

    proxy.terminate();
    wait_until("the port to close", || TcpStream::connect(&proxy.address).is_err());
    caller.write("TP/1.1\r\nhost: localhost\r\n\r\n");
    upstream.next().1.send("HTTP/1.1 200 OK", "");
    assert_eq!(caller.read().status(), 200);
    drop((caller, other));
    assert!(proxy.process.exit().success());
}
