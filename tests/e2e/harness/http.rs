//! HTTP by hand, so that a test plays both the caller and the upstream, and sees each byte when it arrives.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use super::metrics::Metrics;
use super::{Laptop, Running, files_tools, text, wait_for};

const PATIENCE: Duration = Duration::from_secs(60);

pub fn call(id: impl Into<Value>, tool: &str, request: &str) -> Value {
    let arguments = if request.is_empty() { json!({}) } else { json!({"routewatch_request": request}) };
    json!({"jsonrpc": "2.0", "id": id.into(), "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
}

pub fn request(id: impl Into<Value>, method: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": {"clientInfo": {"name": "claude-code"}}})
}

pub fn result(id: impl Into<Value>, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "result": result})
}

pub fn listing(id: impl Into<Value>) -> Value {
    result(id, json!({"tools": files_tools()}))
}

/// A client that speaks HTTP/2 without asking first.
pub fn http2() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).http2_prior_knowledge().build().unwrap()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

/// A request or a reply, of which the head has been read.
pub struct Message {
    pub line: String,
    headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Message {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn status(&self) -> u16 {
        self.line[9..12].parse().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{}: {}", self.line, text(&self.body)))
    }
}

/// One end of a connection.
pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub fn new(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn connect(address: &str) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    /// False once the other end no longer takes bytes.
    pub fn try_write(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        self.0.get_mut().write_all(bytes.as_ref()).is_ok()
    }

    /// All that comes until the other end closes the connection.
    pub fn rest(&mut self) -> String {
        std::io::read_to_string(&mut self.0).unwrap()
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// `head` is the first line and any headers, a line each.
    pub fn send(&mut self, head: &str, body: impl AsRef<[u8]>) -> &mut Self {
        let head = format!("{}\r\ncontent-length: {}\r\n\r\n", head.trim().replace('\n', "\r\n"), body.as_ref().len());
        self.write([head.as_bytes(), body.as_ref()].concat())
    }

    pub fn reply(&mut self, headers: &str, body: &Value) -> &mut Self {
        self.send(&format!("HTTP/1.1 200 OK\ncontent-type: application/json\n{headers}"), body.to_string())
    }

    pub fn start_stream(&mut self, headers: &str) -> &mut Self {
        let head = format!("HTTP/1.1 200 OK\ncontent-type: text/event-stream\ntransfer-encoding: chunked\n{headers}");
        self.write(head.trim().replace('\n', "\r\n") + "\r\n\r\n")
    }

    /// An empty one ends the stream.
    pub fn chunk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.write([format!("{:x}\r\n", bytes.as_ref().len()).as_bytes(), bytes.as_ref(), b"\r\n"].concat())
    }

    pub fn event(&mut self, message: &Value) -> &mut Self {
        self.chunk(format!("data: {message}\n\n"))
    }

    pub fn hang_up(&mut self) {
        let _ = self.0.get_ref().shutdown(Shutdown::Both);
    }

    fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok().filter(|&length| length > 0).map(|_| line.trim_end().into())
    }

    fn try_head(&mut self) -> Option<Message> {
        let mut message = Message { line: self.line()?, headers: HashMap::new(), body: Vec::new() };
        while let Some((name, value)) = self.line()?.split_once(':') {
            message.headers.insert(name.to_lowercase(), value.trim().into());
        }
        Some(message)
    }

    pub fn head(&mut self) -> Message {
        self.try_head().expect("a reply")
    }

    /// Empty at the stream's end, and absent if it broke off.
    pub fn next_chunk(&mut self) -> Option<Vec<u8>> {
        let mut chunk = vec![0; usize::from_str_radix(&self.line()?, 16).unwrap()];
        self.0.read_exact(&mut chunk).ok()?;
        self.line().map(|_| chunk)
    }

    /// Reads a stream up to a blank line.
    pub fn next_event(&mut self) -> String {
        let mut event = Vec::new();
        while !event.ends_with(b"\n\n") {
            event.extend(self.next_chunk().filter(|chunk| !chunk.is_empty()).expect("an event"));
        }
        text(&event)
    }

    fn try_read(&mut self) -> Option<Message> {
        let mut message = self.try_head()?;
        message.body = vec![0; message.header("content-length").parse().unwrap_or(0)];
        self.0.read_exact(&mut message.body).ok()?;
        while message.header("transfer-encoding") == "chunked"
            && let chunk = self.next_chunk()?
            && !chunk.is_empty()
        {
            message.body.extend(chunk);
        }
        Some(message)
    }

    pub fn read(&mut self) -> Message {
        self.try_read().expect("a whole reply")
    }

    /// Waits until the other end has closed the connection.
    pub fn is_closed(&mut self) -> bool {
        matches!(self.0.read(&mut [0]), Ok(0))
    }
}

pub struct Upstream {
    pub address: String,
    requests: mpsc::Receiver<(Message, Wire)>,
}

impl Upstream {
    pub fn start() -> Self {
        Self::at("127.0.0.1:0")
    }

    pub fn at(address: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let (address, (sender, requests)) = (listener.local_addr().unwrap().to_string(), mpsc::channel());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (sender, mut wire) = (sender.clone(), Wire::new(stream.try_clone().unwrap()));
                let next = move || Some((wire.try_read()?, Wire::new(stream.try_clone().ok()?)));
                std::thread::spawn(move || std::iter::from_fn(next).try_for_each(|request| sender.send(request).ok()));
            }
        });
        Self { address, requests }
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// The next request, and where to answer it.
    pub fn next(&self) -> (Message, Wire) {
        self.requests.recv_timeout(PATIENCE).expect("a request")
    }

    pub fn requests(self) -> impl Iterator<Item = (Message, Wire)> {
        self.requests.into_iter()
    }

    pub fn has_request(&self) -> bool {
        self.requests.try_recv().is_ok()
    }
}

/// Starts a program that prints an `http://` or `https://` address, and returns its origin and path.
pub fn announced(laptop: &Laptop, name: &str, command: &mut Command) -> (Running, String) {
    let log = File::create(laptop.path(name)).unwrap();
    let mut running = Running(super::stoppable(command).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    let is_address = |word: &&str| word.starts_with("http") && word.contains("://");
    let find = || laptop.read(name).rsplit_once('\n')?.0.split_whitespace().find(is_address).map(str::to_owned);
    let address = wait_for(name, || {
        let (has_ended, found) = (running.0.try_wait().unwrap().is_some(), find());
        assert!(found.is_some() || !has_ended, "{command:?} has ended: {}", laptop.read(name));
        found
    });
    (running, address)
}

pub struct Proxy {
    pub process: Running,
    pub url: String,
    pub address: String,
}

impl Proxy {
    /// Its stderr goes to `proxy.log`.
    pub fn start(laptop: &Laptop, upstream: &str, flags: &str) -> Self {
        let mut command =
            laptop.command(&format!("proxy --name files --listen 127.0.0.1:0 --upstream {upstream} {flags}"));
        let (process, url) = announced(laptop, "proxy.log", &mut command);
        Self { process, address: url.split('/').nth(2).unwrap().into(), url }
    }

    /// Its address under `--admin`.
    pub fn admin(laptop: &Laptop) -> String {
        let address = || Some(laptop.read("proxy.log").split_once("are at http://")?.1.split_once('/')?.0.to_owned());
        wait_for("the admin address", address)
    }

    /// The status and the text of one of its admin pages.
    pub fn page(laptop: &Laptop, path: &str) -> (u16, String) {
        let reply = super::client().get(format!("http://{}{path}", Self::admin(laptop))).send().unwrap();
        (reply.status().as_u16(), reply.text().unwrap())
    }

    /// One of its own metrics, without `routewatch_proxy_`.
    pub fn metric(laptop: &Laptop, name: &str, labels: &str) -> Option<f64> {
        Metrics(Self::page(laptop, "/metrics").1).sum(&format!("proxy_{name}"), labels)
    }

    /// On a new connection. `head` is the method and the address, then any headers.
    pub fn send(&self, head: &str, body: impl AsRef<[u8]>) -> Wire {
        let (line, headers) = head.split_once('\n').unwrap_or((head, ""));
        let host = if headers.contains("host:") { String::new() } else { format!("host: {}\n", self.address) };
        let mut wire = Wire::connect(&self.address);
        wire.send(&format!("{line} HTTP/1.1\n{host}{headers}"), body);
        wire
    }

    pub fn post(&self, headers: &str, message: &Value) -> Wire {
        self.send(&format!("POST /mcp\ncontent-type: application/json\n{headers}"), message.to_string())
    }

    /// One whole exchange. Returns the request as the upstream got it, and the reply as the caller did.
    pub fn ask(&self, upstream: &Upstream, headers: &str, message: &Value, reply: &Value) -> (Message, Message) {
        let mut caller = self.post(headers, message);
        let (got, mut server) = upstream.next();
        server.reply("", reply);
        (got, caller.read())
    }

    pub fn terminate(&self) {
        self.process.ask_to_stop();
    }

    /// All is in the spool once it has stopped.
    pub fn stop(mut self) {
        self.terminate();
        assert!(self.process.exit().success());
    }
}

/// The outcomes of the calls so far, as `ok=2 lost=1`, with the events that were dropped.
pub fn outcomes(laptop: &Laptop) -> String {
    let metrics = laptop.scrape_once();
    let outcomes = ["ok", "tool_error", "rpc_error", "cancelled", "lost"];
    let counts = outcomes.map(|outcome| (outcome, metrics.sum("tool_calls_total", &format!("outcome={outcome}"))));
    let counts = counts.into_iter().chain([("dropped", metrics.sum("events_dropped_total", ""))]);
    let shown = counts.filter_map(|(name, count)| Some(format!("{name}={}", count.filter(|&count| count > 0.0)?)));
    shown.collect::<Vec<_>>().join(" ")
}
