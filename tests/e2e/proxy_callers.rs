//! `proxy`: whose call is whose.

use serde_json::{Value, json};

use crate::harness::http::*;
use crate::harness::*;

pub fn started() -> (Laptop, Upstream, Proxy) {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let proxy = Proxy::start(&laptop, &upstream.url(), "--capture");
    (laptop, upstream, proxy)
}

fn done() -> Value {
    result(1, json!({}))
}

pub fn open_session(proxy: &Proxy, upstream: &Upstream, id: &str) -> String {
    let (header, mut caller) = (format!("mcp-session-id: {id}"), proxy.post("", &request(0, "initialize")));
    upstream.next().1.reply(&header, &result(0, json!({})));
    assert_eq!(caller.read().header("mcp-session-id"), id);
    header
}

#[test]
fn two_callers_with_the_same_ids_keep_their_own_lists_words_and_outcomes() {
    for in_sessions in [true, false] {
        let (laptop, upstream, proxy) = started();
        let caller = |name| {
            if in_sessions { open_session(&proxy, &upstream, name) } else { format!("authorization: Bearer {name}") }
        };
        let (one, other) = (caller("one"), caller("other"));
        let renamer =
            json!([{"name": "move_file", "description": "Sing."}, {"name": "rename", "description": "Rename files."}]);
        for _ in 0..2 {
            proxy.ask(&upstream, &one, &request(1, "tools/list"), &listing(1));
            proxy.ask(&upstream, &other, &request(1, "tools/list"), &result(1, json!({"tools": renamer})));
        }
        let mut slow = proxy.post(&one, &call(1, "move_file", "rename my files"));
        let (_, mut server) = upstream.next();
        proxy.ask(&upstream, &other, &call(1, "move_file", "rename my files"), &result(1, json!({"isError": true})));
        server.reply("", &done());
        slow.read();
        proxy.ask(&upstream, &one, &call(1, "read_file", "rename my files"), &done());
        proxy.stop();

        laptop.run("serve --once");
        assert_eq!(
            laptop.turn_fields(&["calls", "shadow_pick"]),
            ["[move_file,read_file] | move_file", "[move_file] | rename"]
        );
        assert_eq!(laptop.turn_fields(&["host"]), [if in_sessions { "claude-code" } else { "null" }; 2]);
        assert_eq!(outcomes(&laptop), "ok=2 tool_error=1");
    }
}

#[test]
fn among_callers_that_nothing_tells_apart_no_turn_follows_another() {
    for (header, last) in [("", "follow_up"), ("x-api-key: mine", "unsure")] {
        let (laptop, upstream, proxy) = started();
        proxy.ask(&upstream, header, &request(1, "tools/list"), &listing(1));
        for (tool, words) in
            [("move_file", "rename and move it"), ("move_file", "yes"), ("read_file", "rename and move it")]
        {
            proxy.ask(&upstream, header, &call(1, tool, words), &done());
        }
        proxy.stop();
        laptop.run("serve --once");
        let verdicts = laptop.turn_fields(&["verdict"]);
        assert_eq!((verdicts[1].as_str(), verdicts.len()), (last, if header.is_empty() { 2 } else { 3 }));
    }
}

#[test]
fn a_strangers_call_gets_neither_anothers_words_nor_anothers_host() {
    let (laptop, upstream, proxy) = started();
    for (credential, text) in [("one", json!("my words")), ("other", json!(null))] {
        let mut message = call(1, "move_file", "");
        message["params"]["_meta"] = json!({"routewatch/turn": {"id": "1", "session": "1", "text": text}});
        proxy.ask(&upstream, &format!("authorization: {credential}"), &message, &done());
    }
    for host in ["cursor", "codex"] {
        let hello =
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"clientInfo": {"name": host}}});
        proxy.ask(&upstream, "", &hello, &done());
    }
    proxy.ask(&upstream, "", &call(1, "move_file", "whose"), &done());
    proxy.stop();
    assert_eq!(laptop.turn_fields(&["text", "host"]), ["my words | null", "null | null", "whose | null"]);
}

#[test]
fn a_caller_can_switch_capture_off() {
    let (laptop, upstream, proxy) = started();
    let off = "Routewatch-Capture: off";
    assert_eq!(proxy.ask(&upstream, off, &request(1, "tools/list"), &listing(1)).1.json(), listing(1));
    assert_ne!(proxy.ask(&upstream, "", &request(1, "tools/list"), &listing(1)).1.json(), listing(1));
    assert_eq!(
        proxy.ask(&upstream, off, &call(1, "move_file", "my secret"), &done()).0.json(),
        call(1, "move_file", "")
    );
    proxy.stop();
    assert_eq!(laptop.turn_fields(&["source", "text"]), ["wire | null"]);
}

#[test]
fn replies_on_a_resumed_stream_are_rewritten_and_end_their_calls() {
    let (laptop, upstream, proxy) = started();
    let session = open_session(&proxy, &upstream, "s");
    for message in [call(1, "move_file", ""), request(2, "tools/list"), call(3, "move_file", "")] {
        let mut caller = proxy.post(&session, &message);
        upstream.next().1.start_stream("").chunk("id: e1\ndata:\n\n").chunk("");
        caller.read();
    }
    let mut caller = proxy.send(&format!("GET /mcp\n{session}\nlast-event-id: e1"), "");
    let (got, mut server) = upstream.next();
    assert_eq!(got.header("last-event-id"), "e1");
    server.start_stream("").event(&done()).event(&listing(2)).chunk("");
    assert_eq!(text(&caller.read().body).matches("routewatch_request").count(), 4);

    let mut caller = proxy.send(&format!("DELETE /mcp\n{session}"), "");
    upstream.next().1.send("HTTP/1.1 200 OK", "");
    caller.read();
    wait_until("the session's end", || outcomes(&laptop) == "ok=1 lost=1");
}

#[test]
fn the_old_transport_stays_on_the_proxy_and_drains() {
    let (laptop, upstream, mut proxy) = started();
    let mut streams = ["a", "b"].map(|session| {
        let mut listener = proxy.send("GET /sse", "");
        let (_, mut stream) = upstream.next();
        stream.start_stream("").chunk(format!("event: endpoint\ndata: http://{}/{session}/post\n\n", upstream.address));
        listener.head();
        assert_eq!(listener.next_event(), format!("event: endpoint\ndata: /{session}/post\n\n"));
        let mut caller = proxy.send(&format!("POST /{session}/post"), call(1, "move_file", "move it").to_string());
        upstream.next().1.send("HTTP/1.1 202 Accepted", "");
        caller.read();
        (listener, stream)
    });
    proxy.terminate();
    wait_until("the port to close", || std::net::TcpStream::connect(&proxy.address).is_err());
    for ((listener, stream), reply) in streams.iter_mut().zip([done(), result(1, json!({"isError": true}))]) {
        stream.event(&reply);
        assert_eq!(listener.next_event(), format!("data: {reply}\n\n"));
    }
    assert!(proxy.process.exit().success());
    assert_eq!((outcomes(&laptop), laptop.turns().len()), ("ok=1 tool_error=1".into(), 2));
}

#[test]
fn a_killed_proxys_callers_are_closed_and_a_local_hosts_hooks_see_its_server() {
    let (laptop, upstream, proxy) = started();
    let session = open_session(&proxy, &upstream, "s");
    proxy.ask(&upstream, &session, &request(1, "tools/list"), &listing(1));
    let _waiting = proxy.post(&session, &call(2, "read_file", ""));
    wait_until("the call", || laptop.turns().len() == 1);
    for event in ["UserPromptSubmit", "Stop"] {
        let payload = json!({"hook_event_name": event, "session_id": "s", "prompt_id": "p", "prompt": "move or rename the files"});
        succeed(&mut laptop.command("hook claude-code"), payload.to_string().as_bytes());
    }
    drop(proxy);
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["source", "verdict"]), ["wire | null", "hook | missed"]);
    assert_eq!(outcomes(&laptop), "lost=1");
}

#[test]
fn a_call_that_goes_on_at_another_replica_or_with_a_new_token_is_one_call_and_is_not_lost() {
    let (laptop, upstream) = (Laptop::new(), Upstream::start());
    let replicas = [(); 2].map(|()| Proxy::start(&laptop, &upstream.url(), "--capture"));
    let (old, new) = ("authorization: Bearer old", "authorization: Bearer new");
    for (words, replica, token) in [("move it", &replicas[1], old), ("move that", &replicas[0], new)] {
        let mut message = call(1, "move_file", words);
        let question = result(1, json!({"resultType": "input_required", "requestState": words}));
        replicas[0].ask(&upstream, old, &message, &question);
        message["params"]["requestState"] = words.into();
        replica.ask(&upstream, token, &message, &result(1, json!({})));
    }
    let task = |status: &str| result(1, json!({"resultType": "task", "taskId": "t", "status": status}));
    replicas[0].ask(&upstream, old, &call(1, "read_file", "read it"), &task("working"));
    let poll = json!({"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {"taskId": "t"}});
    replicas[1].ask(&upstream, old, &poll, &task("completed"));
    replicas.into_iter().for_each(Proxy::stop);
    assert_eq!(outcomes(&laptop), "ok=2");
    let mut turns = laptop.turn_fields(&["text", "calls"]);
    turns.sort();
    assert_eq!(turns, ["move it | [move_file]", "move that | [move_file]", "read it | [read_file]"]);
}
