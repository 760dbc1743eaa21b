//! What a proxy adds to an MCP tool call. No dependencies: `rustc -O --edition 2021 wirebench.rs`.
//!
//!   wirebench server                      a stdio MCP server that answers at once
//!   wirebench relay CMD…                  the floor: two threads that copy bytes and look at none
//!   wirebench drive CALLS BYTES CMD…      sequential calls over stdio, each with a reply of BYTES
//!
//! The driver prints one JSON line. With WIREBENCH_QUOTE set, each call carries a request of its own, as under
//! `--capture`. Linux only, for memory.

mod calls;

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use std::{env, fs, io, thread};

use calls::{answer, summary, time_calls, HELLO, LIST, READY};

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
    let timings = summary(time_calls(calls, size, &mut ask)?);
    let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
    let peak = status.lines().find_map(|row| row.strip_prefix("VmHWM:")).expect("VmHWM");
    println!("{{{timings},\"ready_ms\":{ready_ms:.1},\"peak_kib\":{}}}", peak.trim_end_matches("kB").trim());
    drop(ask);
    child.wait().map(drop)
}
