//! What a proxy adds to an MCP tool call over HTTP. No dependencies: `rustc -O --edition 2021 httpbench.rs`.
//!
//!   httpbench server                             a Streamable HTTP server that answers at once; prints its address
//!   httpbench drive CALLS BYTES CONNECTIONS ADDR sequential calls on each connection, each with a reply of BYTES
//!   httpbench idle STREAMS ADDR                  opens that many sessions, each with a stream; then waits for stdin's end
//!
//! The drivers print one JSON line.

mod calls;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{env, io, thread};

use calls::{answer, time_calls, HELLO, LIST, READY};

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let number = |at: usize| args[at].parse::<usize>().expect("a number");
    match args.first().map(String::as_str) {
        Some("server") => serve(),
        Some("drive") => drive(number(1), number(2), number(3), &args[4]),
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

/// Reads one HTTP/1.1 message that has a length; returns its body and its `Mcp-Session-Id`.
fn read_http(from: &mut impl BufRead) -> io::Result<(Vec<u8>, Option<String>)> {
    let (mut length, mut session) = (0, None);
    line(from)?;
    while let Some((name, value)) = line(from)?.split_once(':') {
        match name.to_ascii_lowercase().as_str() {
            "content-length" => length = value.trim().parse().expect("a length"),
            "mcp-session-id" => session = Some(value.trim().to_owned()),
            _ => {}
        }
    }
    let mut body = Vec::new();
    from.take(length).read_to_end(&mut body)?;
    Ok((body, session))
}

fn serve() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?);
    for (connection, stream) in listener.incoming().enumerate() {
        let mut stream = stream?;
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream.try_clone()?);
        thread::spawn(move || -> io::Result<()> {
            for count in 0.. {
                let request = String::from_utf8_lossy(&read_http(&mut reader)?.0).into_owned();
                let session =
                    if request == HELLO { format!("mcp-session-id: {connection}-{count}\r\n") } else { String::new() };
                let reply = match answer(&request) {
                    Some(body) => format!(
                        "200 OK\r\n{session}content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
                        body.len()
                    ),
                    None if request.is_empty() => {
                        "200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n".into()
                    }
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
    fn connect(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let headers = format!(
            "host: {address}\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n\
             mcp-protocol-version: 2025-06-18\r\n"
        );
        let mut client = Self { stream: BufReader::with_capacity(1 << 16, stream), headers };
        for message in [HELLO, READY, LIST] {
            client.ask("POST", message)?;
        }
        Ok(client)
    }

    fn ask(&mut self, method: &str, body: &str) -> io::Result<usize> {
        let request = format!("{method} /mcp HTTP/1.1\r\n{}content-length: {}\r\n\r\n{body}", self.headers, body.len());
        self.stream.get_mut().write_all(request.as_bytes())?;
        let (reply, session) = read_http(&mut self.stream)?;
        self.headers.extend(session.map(|id| format!("mcp-session-id: {id}\r\n")));
        Ok(reply.len())
    }
}

fn drive(calls: usize, size: usize, connections: usize, address: &str) -> io::Result<()> {
    let clients = (0..connections).map(|_| Client::connect(address)).collect::<io::Result<Vec<_>>>()?;
    let start = |mut client: Client| thread::spawn(move || time_calls(calls, size, |call| client.ask("POST", call)));
    let drivers: Vec<_> = clients.into_iter().map(start).collect();
    let timings =
        drivers.into_iter().map(|driver| driver.join().expect("a driver failed")).collect::<io::Result<Vec<_>>>()?;
    println!("{{{}}}", timings[0]);
    Ok(())
}

fn idle(streams: usize, address: &str) -> io::Result<()> {
    let listen = |_| Client::connect(address).and_then(|mut client| client.ask("GET", "").map(|_| client));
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
