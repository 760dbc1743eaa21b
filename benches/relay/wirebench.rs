//! What a proxy adds to an MCP tool call. No dependencies: `rustc -O --edition 2021 wirebench.rs`.
//!
//!   wirebench server                      a stdio MCP server that answers at once
//!   wirebench relay CMD…                  the floor: two threads that copy bytes and look at none
//!   wirebench drive CALLS BYTES CMD…      sequential calls over stdio, each with a reply of BYTES
//!
//! The driver prints one JSON line. With WIREBENCH_QUOTE set, each call carries a request of its own, as under
//! `--capture`. Linux only, for memory.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use std::{env, fs, io, thread};

const HELLO: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"wirebench","version":"1"}}}"#;
const READY: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const LIST: &str = r#"{"jsonrpc":"2.0","id":2,"method":"tools/list","params":{}}"#;
const WELCOME: &str =
    r#"{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"wirebench","version":"1"}}"#;
const TOOLS: &str = r#"{"tools":[{"name":"fill","description":"Return a text of the given size.","inputSchema":{"type":"object","properties":{"size":{"type":"integer"}}}}]}"#;

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let number = |at: usize| args[at].parse::<usize>().expect("a number");
    match args.first().map(String::as_str) {
        Some("server") => serve_stdio(),
        Some("relay") => relay(&args[1..]),
        Some("drive") => drive_stdio(number(1), number(2), &args[3..]),
        _ => Err(io::Error::other("see the head of wirebench.rs for usage")),
    }
}

/// The scalar after `"key":`. Enough for the messages that this benchmark sends.
fn field<'a>(message: &'a str, key: &str) -> Option<&'a str> {
    let rest = message.split_once(&format!("\"{key}\":"))?.1;
    rest.split([',', '}']).next().map(str::trim)
}

fn answer(request: &str) -> Option<String> {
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

fn serve_stdio() -> io::Result<()> {
    for line in io::stdin().lock().lines() {
        if let Some(reply) = answer(&line?) {
            io::stdout().write_all(reply.as_bytes())?;
        }
    }
    Ok(())
}

fn spawn(command: &[String]) -> io::Result<Child> {
    Command::new(&command[0]).args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
}

fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            n => to.write_all(&buffer[..n])?,
        }
    }
}

fn relay(command: &[String]) -> io::Result<()> {
    use std::os::fd::AsFd;
    let mut child = spawn(command)?;
    let to_server = child.stdin.take().expect("piped");
    thread::spawn(|| copy(io::stdin(), to_server));
    let unbuffered = fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    copy(child.stdout.take().expect("piped"), unbuffered)?;
    child.wait().map(drop)
}

/// Times `calls` round trips after a warm-up; returns the JSON members for their median and tail.
fn time_calls(calls: usize, size: usize, mut ask: impl FnMut(&str) -> io::Result<usize>) -> io::Result<String> {
    let warm_up = calls / 10;
    let mut micros = Vec::new();
    let quotes = env::var_os("WIREBENCH_QUOTE").is_some();
    for id in 3..3 + warm_up + calls {
        let quote = if quotes {
            format!(r#","routewatch_request":"fill in the text for item {id}, please""#)
        } else {
            String::new()
        };
        let call = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"fill","arguments":{{"size":{size}{quote}}}}}}}"#
        );
        let start = Instant::now();
        let received = ask(&call)?;
        micros.push(start.elapsed().as_secs_f64() * 1e6);
        assert!(received > size, "a reply of {received} bytes cannot hold {size}");
    }
    let micros = &mut micros[warm_up..];
    micros.sort_by(f64::total_cmp);
    Ok(format!("\"p50_us\":{:.1},\"p99_us\":{:.1}", micros[calls / 2], micros[calls * 99 / 100]))
}

fn drive_stdio(calls: usize, size: usize, command: &[String]) -> io::Result<()> {
    let start = Instant::now();
    let mut child = spawn(command)?;
    let mut input = child.stdin.take().expect("piped");
    let mut output = BufReader::with_capacity(1 << 16, child.stdout.take().expect("piped"));
    let mut line = Vec::new();
    let mut ask = move |message: &str| {
        input.write_all(format!("{message}\n").as_bytes())?;
        line.clear();
        output.read_until(b'\n', &mut line)
    };
    ask(HELLO)?;
    let ready_ms = start.elapsed().as_secs_f64() * 1e3;
    ask(&format!("{READY}\n{LIST}"))?;
    let timings = time_calls(calls, size, &mut ask)?;
    let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
    let peak = status.lines().find_map(|row| row.strip_prefix("VmHWM:")).expect("VmHWM");
    println!("{{{timings},\"ready_ms\":{ready_ms:.1},\"peak_kib\":{}}}", peak.trim_end_matches("kB").trim());
    drop(ask);
    child.wait().map(drop)
}
