use std::ffi::OsString;
use std::process::ExitCode;

use clap::Args;

use crate::config::{Home, Settings};
use crate::proxy::capture::Capture;
use crate::proxy::observer::Recording;
use crate::proxy::{name, stdio};
use crate::routing::text::bounded_name;
use crate::system::notice;

/// Run an MCP server over stdio, and record which of its tools the host calls
#[derive(Args)]
pub struct Wrap {
    /// The server's name in reports and metrics [default: derived from its command]
    #[arg(long, allow_hyphen_values = true)]
    name: Option<String>,
    /// Add an argument to each tool in which the host's model quotes the user's request. The server never sees it
    #[arg(long)]
    capture: bool,
    /// The server's command, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Wrap {
    /// Nothing that is wrong with routewatch's own set-up keeps the server from running.
    pub fn run(self) -> ExitCode {
        let home = Home::locate().inspect_err(|error| notice(format!("nothing is recorded: {error:#}"))).ok();
        let settings = home.as_ref().map(Settings::load).and_then(|settings| {
            settings
                .inspect_err(|error| notice(format!("calls are recorded, but no monitor is started: {error:#}")))
                .ok()
        });
        let autostart = settings.as_ref().is_some_and(|settings| settings.monitor.autostart);
        let capture = self.capture.then(|| Capture::new(&settings.unwrap_or_default().capture));
        let command: Vec<String> = self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let server = self
            .name
            .filter(|name| !name.trim().is_empty())
            .unwrap_or_else(|| name::derive(&command, std::env::current_dir().ok().as_deref()));
        let recording = Recording { home, server: bounded_name(&server), command, capture: self.capture, autostart };
        stdio::wrap(&self.command, capture, recording)
    }
}
