//! What `wrap` and `proxy` have in common.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use crate::config::{Home, Settings, UNRECORDED, parse};
use crate::monitor::daemon;
use crate::overlay::{OverlayFile, format};
use crate::proxy::capture::Capture;
use crate::proxy::recorder::{Recording, StartMonitor};
use crate::proxy::rewriter::Rewriter;
use crate::routing::model::skills::name_apart;
use crate::routing::model::text::bounded_name;
use crate::routing::stats::trial::Trial;
use crate::system::{self, notice};

#[derive(Args)]
pub struct Edge {
    /// The server's name in reports and metrics [default: derived from its command or address]
    #[arg(long, allow_hyphen_values = true)]
    name: Option<String>,
    /// Add an argument to each tool in which the host's model quotes the user's request. The server never sees it
    #[arg(long)]
    capture: bool,
    /// A file that replaces the server's instructions and descriptions, or hides tools. The server is not touched
    #[arg(long, value_name = "FILE", value_parser = parse::path)]
    overlay: Option<PathBuf>,
    /// Give the overlay to only this share of connections, chosen at random, and compare them with the rest
    #[arg(long, value_name = "PERCENT", requires = "overlay", value_parser = percent)]
    trial: Option<u8>,
}

/// Whom an edge serves, which is who gets an arm in a trial.
#[derive(PartialEq)]
pub enum Serves {
    OneHost,
    Callers,
}

fn percent(value: &str) -> Result<u8, &'static str> {
    let percent = value.trim().trim_end_matches('%').parse().ok().filter(|percent| (1..=99).contains(percent));
    percent.ok_or("give a whole percentage from 1 to 99, such as 50")
}

impl Edge {
    /// Nothing that is wrong with routewatch's own set-up keeps the server from being reached.
    pub fn prepare(
        self,
        serves: Serves,
        command: Vec<String>,
        derive_name: impl FnOnce(&[String]) -> String,
    ) -> (Option<Rewriter>, Recording) {
        let home = Home::locate().inspect_err(|error| notice(format!("nothing is recorded: {error:#}"))).ok();
        // The recorder says what is wrong with them.
        let settings = home.as_ref().and_then(|home| Settings::load(home).ok());
        let autostart = settings.as_ref().is_some_and(|settings| settings.monitor.autostart);
        let start_monitor = autostart.then_some(daemon::ensure_running as StartMonitor);
        let capture = self.capture.then(|| Capture::new(&settings.unwrap_or_default().capture));
        let server = self.name.filter(|name| !name.trim().is_empty()).unwrap_or_else(|| derive_name(&command));
        let overlay = self.overlay.and_then(|path| {
            let file = OverlayFile::read(&path, home.clone()).map(Arc::new);
            file.inspect_err(|error| notice(format!("the tools keep the server's own text: {error:#}"))).ok()
        });
        let trial =
            overlay.as_ref().zip(self.trial).map(|(file, percent)| Trial::new(&format::render(&file.overlay), percent));
        let draw = |trial: &Trial| trial.arm(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0));
        let arm = if serves == Serves::OneHost { trial.as_ref().map(draw) } else { None };
        let sent = if arm.as_ref().is_none_or(|arm| arm.has_overlay) { overlay.clone() } else { None };
        let rewriter = (capture.is_some() || overlay.is_some()).then(|| Rewriter { capture, overlay: sent, trial });
        let home = if system::variable(UNRECORDED).is_some() { None } else { home };
        let server = name_apart(&bounded_name(&server));
        (rewriter, Recording { home, server, command, capture: self.capture, overlay, arm, start_monitor })
    }
}
