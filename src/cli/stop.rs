use anyhow::Result;

use crate::config::Home;
use crate::monitor::daemon;

pub fn run() -> Result<()> {
    super::print(if daemon::stop(&Home::locate()?)? {
        "The monitor has stopped.\n"
    } else {
        "No monitor was running.\n"
    })
}
