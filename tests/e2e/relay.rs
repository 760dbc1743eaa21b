//! Bytes pass unchanged, and what they mean is recorded.

use serde_json::json;

use crate::harness::*;

const CALL: &str = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"read_file\"}}\n";

#[test]
fn every_byte_passes_both_ways_with_or_without_capture() {
    let mut bytes: Vec<u8> = b"banner\r\n\n\xff\xfe\0\n".to_vec();
    bytes.extend(br#"{"jsonrpc":"2.0", "id":123456789012345678901234567890,"method":"tools/list","x":1.50e999}"#);
    bytes.extend(
        b"\n[{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"\\u0061\xff\"}} , 7]\r\n",
    );
    bytes.extend((0..3_000_000u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8));
    bytes.extend(b"\n{\"a last line\": \"with no newline");
    for flags in ["", "--capture"] {
        let laptop = Laptop::new();
        laptop.write("log", b"log \xff");
        let wrap = format!("wrap {flags} -- scripted-server complain-file=log cat exit=7");
        let output = feed(&mut laptop.command(&wrap), &bytes);
        assert!(output.stdout == bytes, "the bytes differ with {flags:?}");
        assert_eq!((output.stderr.as_slice(), output.status.code()), (b"log \xff".as_slice(), Some(7)));
    }
}

#[test]
fn noise_on_stdout_passes_and_closes_no_request() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("");
    session.host_sends(CALL);
    let noise = b"[env] 3 keys\r\n\r\n42\r\n{\"level\":\"info\",\"id\":1}\r\n\xff\xfe\r\n";
    assert_eq!(session.server_sends(noise), noise);
    session.server_sends("{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"isError\":true,\"x\":\"\\ud83d\"}}\r\n");
    assert_eq!(session.close(), "");
    assert_eq!(laptop.report()["servers"][0]["calls"], json!({"tool_error": 1}));
}

#[test]
fn a_100_mib_reply_passes_in_bounded_memory_and_the_next_call_is_recorded() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    session.host_sends(CALL);
    let reply = format!("{{\"jsonrpc\":\"2.0\",\"result\":{{\"content\":\"{}\"}},\"id\":1}}\n", "x".repeat(100 << 20));
    assert!(session.server_sends(&reply) == reply.as_bytes());
    session.call("move_file");
    #[cfg(target_os = "linux")]
    assert!(session.peak_memory_mib() < 24, "{} MiB", session.peak_memory_mib());
    session.close();

    let metrics = laptop.scrape_once();
    assert_eq!(metrics.sum("tool_calls_total", "tool=move_file outcome=ok"), Some(1.0));
    let big = (metrics.sum("tool_calls_total", "tool=read_file outcome=ok"), metrics.sum("events_dropped_total", ""));
    assert!(
        big == (Some(1.0), Some(0.0)) || big == (None, Some(1.0)),
        "neither recorded nor counted as dropped: {big:?}"
    );
}

#[test]
fn a_batch_and_a_last_reply_without_a_newline_are_recorded() {
    let laptop = Laptop::new();
    let call =
        |id: u128| format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"t{}"}}}}"#, id % 10);
    let (one, two) = (u128::from(u64::MAX) + 6, u128::from(u64::MAX) + 7);
    let replies =
        format!(r#"[{{"jsonrpc":"2.0","id":{two},"error":{{}}}},{{"jsonrpc":"2.0","id":{one},"result":null}}]"#);
    let mut wrap = laptop.command("wrap -- scripted-server read-line");
    assert_eq!(
        succeed(wrap.arg(format!("print={replies}")), format!("[{},{}]\n", call(one), call(two)).as_bytes()),
        replies
    );
    assert_eq!(laptop.turn_fields(&["source", "calls", "skipped"]), ["wire | [t1] | no_text", "wire | [t2] | no_text"]);
    assert_eq!(laptop.report()["servers"][0]["calls"], json!({"ok": 1, "rpc_error": 1}));
}

#[test]
fn a_host_that_has_the_list_cached_is_judged_by_the_stored_catalogue() {
    let laptop = Laptop::new();
    laptop.connect("").close();
    let mut session = Session::start(&laptop, "wrap --name files --capture --");
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientInfo": {"name": "claude-ai"}});
    session.call_with(json!({"name": "move_file", "arguments": {"routewatch_request": "rename it"}, "_meta": meta}));
    session.quote("compress it", "zip_file");
    session.close();
    laptop.run("serve --once");
    let fields = ["host", "verdict", "skipped"];
    assert_eq!(laptop.turn_fields(&fields), ["claude-desktop | agree | null", "claude-desktop | null | no_catalog"]);
    assert_eq!(laptop.scrape_once().sum("tool_calls_total", "tool=(unlisted)"), Some(1.0));
}

#[test]
fn each_turn_is_judged_by_the_catalogue_of_its_time() {
    let laptop = Laptop::new();
    let mut session = laptop.connect("--capture");
    session.quote("archive the report", "move_file");
    session.server_sends("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n");
    session.list(json!([{"name": "move_file", "description": "Move or archive a file.", "inputSchema": {}}]));
    session.quote("archive the invoice", "move_file");
    session.close();
    laptop.run("serve --once");
    assert_eq!(laptop.turn_fields(&["verdict"]), ["unsure", "agree"]);
    assert_eq!(laptop.scrape_once().sum("catalog_version", "server=files"), Some(2.0));
}

#[test]
#[cfg(unix)]
fn non_blocking_streams_are_waited_for() {
    use std::io::{Read, Write};
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    let laptop = Laptop::new();
    let [(mut to_wrap, input), (mut from_wrap, output)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    [&input, &output].iter().for_each(|end| end.set_nonblocking(true).unwrap());
    let _wrap = Running(
        laptop.command("wrap -- cat").stdin(OwnedFd::from(input)).stdout(OwnedFd::from(output)).spawn().unwrap(),
    );
    wait_until("wrap to find its input empty", || laptop.path(".routewatch/spool").exists());
    let writer = std::thread::spawn(move || to_wrap.write_all(&vec![b'x'; 4 << 20]).unwrap());
    assert_eq!(from_wrap.read_to_end(&mut Vec::new()).unwrap(), 4 << 20);
    writer.join().unwrap();
}

#[test]
fn a_server_that_cannot_start_gets_one_line_and_a_shells_exit_code() {
    let laptop = Laptop::new().with("PATH", "/usr/bin:/bin");
    let missing = laptop.fail("wrap -- no-such-server --key abc", 127);
    assert!(
        missing.contains("\"no-such-server\" (PATH is \"/usr/bin:/bin\")") && missing.lines().count() == 1,
        "{missing}"
    );
    laptop.write("plain", "");
    assert!(laptop.fail("wrap -- ./plain", 126).contains("cannot start"));
}
