use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::{Laptop, Running, stand_in, wait_for};

/// Both ends of one `wrap`. The server is a process that only connects the test's own socket.
pub struct Session {
    to_wrap: ChildStdin,
    from_wrap: BufReader<ChildStdout>,
    server_input: BufReader<TcpStream>,
    server_output: TcpStream,
    wrap: Running,
    requests: u64,
}

/// Writes while it reads, since a pipe holds less than a big message.
fn pass(to: &mut (impl Write + Send), from: &mut impl BufRead, bytes: &[u8]) -> Vec<u8> {
    let mut received = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| to.write_all(bytes).unwrap());
        for _ in memchr::memchr_iter(b'\n', bytes) {
            from.read_until(b'\n', &mut received).unwrap();
        }
    });
    received
}

impl Session {
    /// `wrap` is routewatch's command line, up to the server's.
    pub fn start(laptop: &Laptop, wrap: &str) -> Self {
        Self::from_command(laptop.command(wrap))
    }

    pub fn from_command(mut command: Command) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        command.arg(stand_in::path("socket-server")).env(stand_in::ADDRESS, listener.local_addr().unwrap().to_string());
        let mut wrap = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (server, _) = wait_for("the server to start", || {
            if wrap.try_wait().unwrap().is_some() {
                panic!("{command:?} has ended: {}", std::io::read_to_string(wrap.stderr.take().unwrap()).unwrap());
            }
            listener.accept().ok()
        });
        server.set_nonblocking(false).unwrap();
        server.set_nodelay(true).unwrap();
        Self {
            to_wrap: wrap.stdin.take().unwrap(),
            from_wrap: BufReader::new(wrap.stdout.take().unwrap()),
            server_input: BufReader::new(server.try_clone().unwrap()),
            server_output: server,
            wrap: Running(wrap),
            requests: 0,
        }
    }

    /// Sends whole lines as the host, and returns what the server got.
    pub fn host_sends(&mut self, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        pass(&mut self.to_wrap, &mut self.server_input, bytes.as_ref())
    }

    /// Sends whole lines as the server, and returns what the host got.
    pub fn server_sends(&mut self, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        pass(&mut self.server_output, &mut self.from_wrap, bytes.as_ref())
    }

    /// Returns the params as the server got them.
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params});
        serde_json::from_slice::<Value>(&self.host_sends(format!("{request}\n"))).unwrap()["params"].take()
    }

    /// Answers the last request, and returns the result as the host got it.
    pub fn answer(&mut self, result: Value) -> Value {
        let reply = json!({"jsonrpc": "2.0", "id": self.requests, "result": result});
        serde_json::from_slice::<Value>(&self.server_sends(format!("{reply}\n"))).unwrap()["result"].take()
    }

    pub fn list(&mut self, tools: Value) -> Value {
        self.ask("tools/list", json!({}));
        self.answer(json!({"tools": tools}))["tools"].take()
    }

    pub fn call_with(&mut self, params: Value) -> &mut Self {
        self.ask("tools/call", params);
        self.answer(json!({"content": []}));
        self
    }

    pub fn call(&mut self, tool: &str) -> &mut Self {
        self.call_with(json!({"name": tool}))
    }

    /// A call in which the host's model quotes the user.
    pub fn quote(&mut self, request: &str, tool: &str) -> &mut Self {
        self.call_with(json!({"name": tool, "arguments": {"routewatch_request": request}}))
    }

    /// A call that tells of its turn in `_meta`.
    pub fn tell(&mut self, turn: Value, tool: &str) -> &mut Self {
        self.call_with(json!({"name": tool, "_meta": {"routewatch/turn": turn}}))
    }

    #[cfg(target_os = "linux")]
    pub fn peak_memory_mib(&self) -> u64 {
        self.wrap.peak_memory_mib()
    }

    /// Waits for a line on stderr. It reads no further, so `close` returns the rest.
    pub fn next_notice(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.wrap.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        line
    }

    /// Hangs up, and returns what `wrap` said on stderr.
    pub fn close(self) -> String {
        let Self { to_wrap, server_output, mut wrap, .. } = self;
        drop(to_wrap);
        server_output.shutdown(Shutdown::Write).unwrap();
        assert!(wrap.exit().success());
        let mut stderr = String::new();
        wrap.0.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        stderr
    }
}
