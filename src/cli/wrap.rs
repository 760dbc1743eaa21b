use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;

use super::edge::{Edge, Serves};
use crate::proxy::remote::Remote;
use crate::proxy::{bridge, name, stdio};

/// Run an MCP server over stdio, or reach a remote one, and record which of its tools the host calls
#[derive(Args)]
pub struct Wrap {
    #[command(flatten)]
    edge: Edge,
    /// A remote server's address, in place of a command
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// A header for the remote server. ${VARIABLE} in its value is read from the environment
    #[arg(long, value_name = "'NAME: VALUE'", requires = "url", conflicts_with = "command")]
    header: Vec<String>,
    /// A header whose whole value is in a variable, for hosts that would expand ${VARIABLE} themselves
    #[arg(long, value_name = "NAME=VARIABLE", requires = "url", conflicts_with = "command")]
    header_env: Vec<String>,
    /// Stop a server that outlives the end of the input. It is for routewatch's own listings
    #[arg(long, hide = true)]
    end_with_input: bool,
    /// The server's command, after `--`
    #[arg(required_unless_present = "url", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Wrap {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(url) = &self.url {
            let remote = Remote::parse(url).map_err(|problem| anyhow!("--url: {problem}"))?;
            let headers = bridge::headers::given(&self.header, &self.header_env, |name| std::env::var(name).ok())?;
            let (rewriter, recording) = self.edge.prepare(Serves::OneHost, remote.command(), |_| remote.name());
            return bridge::bridge(remote, headers, rewriter, recording).map(|()| ExitCode::SUCCESS);
        }
        let command = self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let (rewriter, recording) = self.edge.prepare(Serves::OneHost, command, |command| {
            name::derive(command, std::env::current_dir().ok().as_deref())
        });
        Ok(stdio::wrap(&self.command, rewriter, recording, self.end_with_input))
    }
}
