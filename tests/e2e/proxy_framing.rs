//! `proxy` and the corners of HTTP/1.1: where a message ends, and what may follow it on a connection.

use std::net::TcpListener;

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
        ("content-length: 5\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n", 400),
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
        [("200 OK\r\ncontent-length: 9", "9"), ("204 No Content", ""), ("304 Same\r\ncontent-length: 7", "7")]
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
    for stray in [2, 200_000] {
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
