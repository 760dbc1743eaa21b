use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use clap::Args;
use hyper::http::uri::Authority;

use super::edge::{Edge, Serves};
use crate::config::parse;
use crate::proxy::http::{self, names};
use crate::proxy::remote::Remote;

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
}

impl Proxy {
    pub fn run(self) -> Result<()> {
        let remote = Remote::parse(&self.upstream).map_err(|problem| anyhow!("--upstream: {problem}"))?;
        let is_itself = remote.is_local() && remote.0.port_or_known_default() == Some(self.listen.port());
        let is_elsewhere = remote
            .0
            .host_str()
            .and_then(|host| host.parse().ok())
            .is_some_and(|host: std::net::IpAddr| host != self.listen.ip());
        anyhow::ensure!(
            !is_itself || (is_elsewhere && !self.listen.ip().is_unspecified()),
            "--upstream is the proxy's own address; give --listen another port"
        );
        let names = names::Names {
            is_guarded: self.listen.ip().is_loopback(),
            upstream_is_local: remote.is_local(),
            allowed: self.allow_host,
            passed: self.pass_host,
        };
        let (rewriter, recording) = self.edge.prepare(Serves::Callers, remote.command(), |_| remote.name());
        http::proxy(self.listen, remote, names, rewriter, recording)
    }
}
