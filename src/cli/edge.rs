//! What `wrap` and `proxy` have in common.

use clap::Args;

use crate::config::{Home, Settings};
use crate::proxy::capture::Capture;
use crate::proxy::observer::Recording;
use crate::routing::text::bounded_name;
use crate::system::notice;

#[derive(Args)]
pub struct Edge {
    /// The server's name in reports and metrics [default: derived from its command or address]
    #[arg(long, allow_hyphen_values = true)]
    name: Option<String>,
    /// Add an argument to each tool in which the host's model quotes the user's request. The server never sees it
    #[arg(long)]
    capture: bool,
}

impl Edge {
    /// Nothing that is wrong with routewatch's own set-up keeps the server from being reached.
    pub fn prepare(
        self,
        command: Vec<String>,
        derive_name: impl FnOnce(&[String]) -> String,
    ) -> (Option<Capture>, Recording) {
        let home = Home::locate().inspect_err(|error| notice(format!("nothing is recorded: {error:#}"))).ok();
        let settings = home.as_ref().map(Settings::load).and_then(|settings| {
            settings
                .inspect_err(|error| notice(format!("calls are recorded, but no monitor is started: {error:#}")))
                .ok()
        });
        let autostart = settings.as_ref().is_some_and(|settings| settings.monitor.autostart);
        let capture = self.capture.then(|| Capture::new(&settings.unwrap_or_default().capture));
        let server = self.name.filter(|name| !name.trim().is_empty()).unwrap_or_else(|| derive_name(&command));
        (capture, Recording { home, server: bounded_name(&server), command, capture: self.capture, autostart })
    }
}
