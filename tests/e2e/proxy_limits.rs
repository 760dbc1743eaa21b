//! Slow and many callers cannot use up `proxy`'s memory or descriptors.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::http::*;
use crate::harness::*;
use crate::proxy::started;

const POST: &str = "POST /mcp HTTP/1.1\r\nhost: localhost\r\n";

fn turned_away(laptop: &Laptop, reason: &str) -> Option<f64> {
    Proxy::metric(laptop, "turned_away_total", &format!("reason={reason}"))
}

#[test]
fn slow_headers_end_a_connection_and_silence_between_requests_or_in_a_stream_does_not() {
    let (laptop, upstream, proxy) = started("--admin 0 --header-timeout 1s --stall-timeout 1s");
    let (mut kept, mut listener) = (proxy.send("GET /\nhost: a.test", ""), proxy.send("GET /mcp", ""));
    let (_, mut stream) = upstream.next();
    stream.start_stream("");
    assert_eq!((kept.read().status(), listener.head().status()), (403, 200));
    let [mut silent, mut dripping, mut second] = [(); 3].map(|()| Wire::connect(&proxy.address));
    second.write("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    dripping.write(format!("{POST}x-slow: "));
    wait_until("the drip to be cut off", || !dripping.try_write("x"));
    assert!(silent.is_closed());
    wait_until("all three", || turned_away(&laptop, "slow_headers") == Some(3.0));
    assert_eq!(kept.send("GET / HTTP/1.1\nhost: a.test", "").read().status(), 403);
    stream.chunk(": still open\n\n");
    assert_eq!(listener.next_event(), ": still open\n\n");
}

#[test]
fn a_caller_that_stops_sending_or_reading_is_given_up() {
    for flag in ["", "--capture"] {
        let (laptop, upstream, proxy) = started(&format!("--admin 0 --stall-timeout 300ms {flag}"));
        let mut caller = Wire::connect(&proxy.address);
        assert_eq!(caller.write(format!("{POST}content-length: 9\r\n\r\n{{")).read().status(), 408);
        assert!(caller.is_closed());

        let _deaf = proxy.post("", &request(1, "ping"));
        let (_, mut server) = upstream.next();
        server.write("HTTP/1.1 200 OK\r\n\r\n");
        while server.try_write([b'x'; 1 << 16]) {}
        assert_eq!(turned_away(&laptop, "slow_reader"), Some(1.0));
        assert_eq!(Proxy::metric(&laptop, "upstream_failures_total", ""), Some(0.0));
    }
}

#[test]
fn at_the_limit_a_newcomer_gets_503_unless_an_idle_connection_can_give_way() {
    let (laptop, upstream, proxy) = started("--admin 0 --max-connections 2");
    let mut calls = [(); 2].map(|()| (proxy.post("", &call(1, "move_file", "")), upstream.next().1));
    let refused = proxy.post("", &call(2, "move_file", "")).read();
    assert_eq!((refused.status(), refused.header("retry-after"), turned_away(&laptop, "full")), (503, "1", Some(1.0)));

    calls[0].1.reply("", &result(1, json!({})));
    calls[0].0.read();
    wait_until("room", || proxy.send("GET /\nhost: a.test", "").read().status() == 403);
    assert!(calls[0].0.is_closed() && turned_away(&laptop, "displaced") == Some(1.0));
    calls[1].1.reply("", &result(1, json!({})));
    assert_eq!(calls[1].0.read().status(), 200);
}

#[test]
fn each_http2_stream_counts_as_a_connection_and_idle_ones_give_way_to_it() {
    let ((_laptop, upstream, proxy), client) = (started("--max-connections 4"), http2());
    std::thread::spawn(move || upstream.requests().for_each(|(_, mut server)| _ = server.start_stream("")));
    let mut idle = proxy.send("GET /\nhost: a.test", "");
    idle.read();
    let open = || Some(client.get(&proxy.url).send().unwrap()).filter(|stream| stream.status() == 200);
    let _streams = [(); 3].map(|()| wait_for("room", open));
    assert!(idle.is_closed() && client.get(&proxy.url).send().unwrap().status() == 503);
}

#[test]
fn an_http2_reply_that_is_not_read_or_breaks_off_ends_alone() {
    let ((laptop, upstream, proxy), client) = (started("--admin 0 --stall-timeout 300ms"), http2());
    std::thread::spawn(move || {
        let (_, mut server) = upstream.next();
        server.write("HTTP/1.1 200 OK\r\n\r\n");
        while server.try_write([b'x'; 1 << 16]) {}
        upstream.next().1.start_stream("").chunk("the start").hang_up();
    });
    let _deaf = client.get(&proxy.url).send().unwrap();
    wait_until("the proxy to give up", || turned_away(&laptop, "slow_reader") == Some(1.0));
    let (mut broken, mut start) = (client.get(&proxy.url).send().unwrap(), Vec::new());
    assert!(std::io::copy(&mut broken, &mut start).is_err());
}

#[test]
fn an_upstream_that_never_finishes_connecting_is_a_502() {
    let (laptop, mute) = (Laptop::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("https://{}/mcp", mute.local_addr().unwrap());
    let proxy = Proxy::start(&laptop, &address, "--admin 0 --connect-timeout 200ms");
    assert_eq!(proxy.post("", &request(1, "ping")).read().status(), 502);
    assert_eq!(Proxy::metric(&laptop, "upstream_failures_total", "reason=connect_timeout"), Some(1.0));
    assert_eq!(Proxy::page(&laptop, "/readyz").0, 503);
}

#[test]
fn many_unfinished_large_calls_take_bounded_memory_and_others_still_pass() {
    let (laptop, upstream, proxy) = started("--capture");
    let start = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"_meta":{"a":""#;
    let unfinished = format!("{POST}content-length: {}\r\n\r\n{start}{}", 4 << 20, "x".repeat(3 << 20));
    let mut callers = [(); 100].map(|()| Wire::connect(&proxy.address));
    callers.iter_mut().for_each(|caller| _ = caller.write(&unfinished));
    let (got, reply) = proxy.ask(&upstream, "", &call(1, "move_file", "move it"), &result(1, json!({})));
    assert_eq!((&got.json()["params"]["arguments"], reply.status()), (&json!({}), 200));
    let mut large = call(2, "move_file", "move it");
    large["params"]["arguments"]["bulk"] = "x".repeat(2 << 20).into();
    let (got, _) = proxy.ask(&upstream, "", &large, &result(2, json!({})));
    assert_eq!(got.json()["params"]["arguments"], json!({"bulk": "x".repeat(2 << 20)}));
    // Unbounded, the rewriter and the observer would each hold 300 MiB.
    assert!(proxy.process.peak_memory_mib() < 190, "{} MiB", proxy.process.peak_memory_mib());
    drop(callers);
    proxy.stop();
    assert!(["ok=1 dropped=", "ok=2 dropped="].iter().any(|start| outcomes(&laptop).starts_with(start)));
}

#[test]
fn limits_that_cannot_work_are_refused_with_the_cure() {
    let refusal =
        |flags: &str| Laptop::new().fail(&format!("proxy --listen 0 --upstream http://127.0.0.1:9/ {flags}"), 2);
    for span in ["30", "0s", "2M"] {
        assert!(refusal(&format!("--header-timeout {span}")).contains("from 1ms to 24h, such as 500ms"));
    }
    assert!(refusal("--max-connections 0").contains("from 1 up"));
    assert!(refusal("--threads 0").contains("from 1 to 64"));
    assert!(refusal("--max-connections 99999999").contains("ulimit -Hn"));
    assert!(refusal("--admin 9").contains("give --admin another port"));
}
