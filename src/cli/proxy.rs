use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use hyper::http::uri::Authority;

use super::edge::{Edge, Serves};
use crate::config::parse;
use crate::proxy::http::{self, names};
use crate::proxy::remote::Remote;
use crate::routing::DAY;

/// Stand in front of an MCP server that speaks HTTP, and record which of its tools are called
#[derive(Args)]
pub struct Proxy {
    /// Where callers reach the proxy, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR", value_parser = parse::address)]
    listen: SocketAddr,
    /// The server's address, such as http://127.0.0.1:3000/mcp
    #[arg(long, value_name = "URL")]
    upstream: String,
    #[command(flatten)]
    edge: Edge,
    /// Accept this name in Host and Origin, and send the upstream its own name
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = names::parse)]
    allow_host: Vec<Authority>,
    /// Accept this name in Host and Origin, and pass it on to the upstream
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = names::parse)]
    pass_host: Vec<Authority>,
    /// Serve /healthz, /readyz and the proxy's own /metrics here, such as 127.0.0.1:19465
    #[arg(long, value_name = "ADDR", value_parser = parse::address)]
    admin: Option<SocketAddr>,
    /// Write a line of JSON for each request to stdout, without words, arguments or credentials
    #[arg(long)]
    access_log: bool,
    /// How many threads relay
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse::threads)]
    threads: usize,
    /// Answer 503 while this many callers' connections are open [default: 10000, or as many as `ulimit -Hn` allows]
    #[arg(long, value_name = "N", value_parser = connections)]
    max_connections: Option<usize>,
    /// Close a connection that takes longer than this to send a request's headers
    #[arg(long, value_name = "SPAN", default_value = "20s", value_parser = timeout)]
    header_timeout: Duration,
    /// Give up on a caller that for this long sends no more of its request, or takes no more of its reply
    #[arg(long, value_name = "SPAN", default_value = "60s", value_parser = timeout)]
    stall_timeout: Duration,
    /// Answer 502 if connecting to the upstream takes longer than this
    #[arg(long, value_name = "SPAN", default_value = "10s", value_parser = timeout)]
    connect_timeout: Duration,
}

fn connections(value: &str) -> Result<usize, &'static str> {
    value.parse().ok().filter(|&count| count > 0).ok_or("use a whole number from 1 up, such as 5000")
}

/// A longer one is a slip, such as `2M`, which is two months.
fn timeout(value: &str) -> Result<Duration, &'static str> {
    let millis = parse::span(value).ok().filter(|&millis| millis <= DAY);
    Ok(Duration::from_millis(millis.ok_or("use a span from 1ms to 24h, such as 500ms, 30s or 2min")?.unsigned_abs()))
}

impl Proxy {
    pub fn run(self) -> Result<()> {
        let remote = Remote::parse(&self.upstream).map_err(|problem| anyhow!("--upstream: {problem}"))?;
        for (flag, address) in [("--listen", Some(self.listen)), ("--admin", self.admin)] {
            anyhow::ensure!(
                !address.is_some_and(|address| is_at(&remote, address)),
                "--upstream is the proxy's own address; give {flag} another port"
            );
        }
        let names = names::Names {
            is_guarded: self.listen.ip().is_loopback(),
            upstream_is_local: remote.is_local(),
            allowed: self.allow_host,
            passed: self.pass_host,
        };
        let limits = http::Limits {
            connections: http::connection_limit(self.max_connections, self.threads)?,
            header_timeout: self.header_timeout,
            stall_timeout: self.stall_timeout,
            connect_timeout: self.connect_timeout,
        };
        let (rewriter, recording) = self.edge.prepare(Serves::Callers, remote.command(), |_| remote.name());
        let (listen, admin, threads, has_access_log) = (self.listen, self.admin, self.threads, self.access_log);
        http::proxy(
            http::Options { listen, admin, remote, names, limits, threads, has_access_log },
            rewriter,
            recording,
        )
    }
}

fn is_at(remote: &Remote, address: SocketAddr) -> bool {
    let host: Option<IpAddr> = remote.0.host_str().and_then(|host| host.parse().ok());
    let is_elsewhere = host.is_some_and(|host| host != address.ip()) && !address.ip().is_unspecified();
    remote.is_local() && remote.0.port_or_known_default() == Some(address.port()) && !is_elsewhere
}
