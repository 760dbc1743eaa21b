//! What a proxy adds to an MCP tool call over HTTP. No dependencies: `rustc -O --edition 2021 httpbench.rs`.
//!
//!   httpbench server ADDR                 a Streamable HTTP server that answers at once
//!   httpbench drive CALLS BYTES CONNECTIONS STYLE ADDR
//!                                         sequential calls on each connection, each with a reply of BYTES
//!   httpbench flood SECONDS CONNECTIONS ADDR
//!                                         calls with words for that long, whatever the replies; counts them
//!   httpbench idle STREAMS ADDR           opens that many sessions, each with a stream; then waits for stdin's end
//!
//! STYLE is `session`, `token` for callers with a credential and no session, or `events` for replies as event streams.
//! The drivers print one JSON line.

mod calls;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use calls::{answer, call, summary, time_calls, HELLO, LIST, READY};

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let number = |at: usize| args[at].parse::<usize>().expect("a number");
    match args.first().map(String::as_str) {
        Some("server") => serve(&args[1]),
        Some("drive") => drive(number(1), number(2), number(3), &args[4], &args[5]),
        Some("flood") => flood(number(1), number(2), &args[3]),
        Some("idle") => idle(number(1), &args[2]),
        _ => Err(io::Error::other("see the head of httpbench.rs for usage")),
    }
}

fn line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match from.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end().to_owned()),
    }
}

struct Message {
    first_line: String,
    body: Vec<u8>,
    session: Option<String>,
    style: String,
}

/// Reads one HTTP/1.1 message. Of a stream that has only been opened, it reads the head alone.
fn read_http(from: &mut impl BufRead, only_opens: bool) -> io::Result<Message> {
    let mut message = Message { first_line: line(from)?, body: Vec::new(), session: None, style: String::new() };
    let (mut length, mut is_chunked) = (0, false);
    while let Some((name, value)) = line(from)?.split_once(": ") {
        match name.to_ascii_lowercase().as_str() {
            "content-length" => length = value.parse().expect("a length"),
            "transfer-encoding" => is_chunked = !only_opens,
            "mcp-session-id" => message.session = Some(value.into()),
            "x-style" => message.style = value.into(),
            _ => {}
        }
    }
    from.by_ref().take(length).read_to_end(&mut message.body)?;
    while is_chunked {
        let length = u64::from_str_radix(&line(from)?, 16).expect("a chunk's length");
        from.by_ref().take(length).read_to_end(&mut message.body)?;
        line(from)?;
        is_chunked = length > 0;
    }
    Ok(message)
}

fn serve(address: &str) -> io::Result<()> {
    const STREAM: &str = "content-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
    for (connection, stream) in TcpListener::bind(address)?.incoming().enumerate() {
        let mut stream = stream?;
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream.try_clone()?);
        thread::spawn(move || -> io::Result<()> {
            for count in 0.. {
                let Message { body, style, .. } = read_http(&mut reader, false)?;
                let request = String::from_utf8_lossy(&body);
                let session = match request == HELLO && style != "token" {
                    true => format!("mcp-session-id: {}-{connection}-{count}\r\n", std::process::id()),
                    false => String::new(),
                };
                let reply = match answer(&request) {
                    Some(body) if style == "events" => {
                        let event = format!("event: message\ndata: {body}\n");
                        format!("200 OK\r\n{session}{STREAM}{:x}\r\n{event}\r\n0\r\n\r\n", event.len())
                    }
                    Some(body) => format!(
                        "200 OK\r\n{session}content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
                        body.len()
                    ),
                    None if request.is_empty() => format!("200 OK\r\n{STREAM}"),
                    None => "202 Accepted\r\ncontent-length: 0\r\n\r\n".into(),
                };
                stream.write_all(format!("HTTP/1.1 {reply}").as_bytes())?;
            }
            Ok(())
        });
    }
    Ok(())
}

struct Client {
    stream: BufReader<TcpStream>,
    headers: String,
}

impl Client {
    fn connect(address: &str, style: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let mut headers = format!(
            "host: {address}\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n\
             mcp-protocol-version: 2025-06-18\r\nx-style: {style}\r\n"
        );
        if style == "token" {
            headers += &format!("authorization: Bearer {:040}\r\n", stream.local_addr()?.port());
        }
        let mut client = Self { stream: BufReader::with_capacity(1 << 16, stream), headers };
        for message in [HELLO, READY, LIST] {
            client.ask("POST", message)?;
        }
        Ok(client)
    }

    fn ask(&mut self, method: &str, body: &str) -> io::Result<Message> {
        let request = format!("{method} /mcp HTTP/1.1\r\n{}content-length: {}\r\n\r\n{body}", self.headers, body.len());
        self.stream.get_mut().write_all(request.as_bytes())?;
        let reply = read_http(&mut self.stream, method == "GET")?;
        self.headers.extend(reply.session.as_ref().map(|id| format!("mcp-session-id: {id}\r\n")));
        Ok(reply)
    }
}

fn drive(calls: usize, size: usize, connections: usize, style: &str, address: &str) -> io::Result<()> {
    let clients = (0..connections).map(|_| Client::connect(address, style)).collect::<io::Result<Vec<_>>>()?;
    let start = |mut client: Client| {
        thread::spawn(move || time_calls(calls, size, |call| Ok(client.ask("POST", call)?.body.len())))
    };
    let drivers: Vec<_> = clients.into_iter().map(start).collect();
    let timings =
        drivers.into_iter().map(|driver| driver.join().expect("a driver failed")).collect::<io::Result<Vec<_>>>()?;
    println!("{{{}}}", summary(timings.concat()));
    Ok(())
}

/// Callers come and go, in every style. The proxy must answer each call, if only with a 502.
fn flood(seconds: usize, connections: usize, address: &str) -> io::Result<()> {
    let end = Instant::now() + Duration::from_secs(seconds as u64);
    let caller = |style| {
        let (mut made, mut answered) = (0, 0);
        while Instant::now() < end {
            let mut client = Client::connect(address, style)?;
            for id in 3..203 {
                let reply = client.ask("POST", &call(id, 100, true))?;
                (made, answered) = (made + 1, answered + usize::from(reply.first_line.contains("200")));
            }
        }
        io::Result::Ok((made, answered))
    };
    let counts = thread::scope(|scope| {
        let styles = ["session", "token", "events"].into_iter().cycle().take(connections);
        let callers: Vec<_> = styles.map(|style| scope.spawn(move || caller(style))).collect();
        callers.into_iter().map(|caller| caller.join().expect("a caller failed")).collect::<io::Result<Vec<_>>>()
    })?;
    let (made, answered) = counts.iter().fold((0, 0), |sum: (usize, usize), each| (sum.0 + each.0, sum.1 + each.1));
    println!("{{\"made\":{made},\"answered\":{answered}}}");
    Ok(())
}

fn idle(streams: usize, address: &str) -> io::Result<()> {
    let listen = |_| Client::connect(address, "session").and_then(|mut client| client.ask("GET", "").map(|_| client));
    let clients = (0..streams).map(listen).collect::<io::Result<Vec<_>>>()?;
    println!("{{\"streams\":{}}}", clients.len());
    io::stdin().read_to_end(&mut Vec::new())?;
    for mut client in clients {
        client.stream.get_ref().set_nonblocking(true)?;
        assert!(
            client.stream.fill_buf().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock),
            "a stream has ended"
        );
    }
    Ok(())
}
