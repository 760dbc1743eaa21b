use std::net::SocketAddr;

use anyhow::{Result, bail};
use clap::Args;

use super::{block_on, home_and_settings, print, start_logging};
use crate::config::{Home, Model, Settings, parse};
use crate::monitor::daemon::{self, MonitorLock};
use crate::monitor::survey::Survey;
use crate::monitor::teaching::Teacher;
use crate::monitor::{otlp, replay};
use crate::routing::model::text::counted;
use crate::store::Store;
use crate::system;

/// Run the monitor in the foreground: replay turns and serve /metrics
#[derive(Args)]
pub struct Serve {
    /// Where to serve [default: 127.0.0.1:19464]
    #[arg(long, value_name = "ADDR", value_parser = parse::address)]
    listen: Option<SocketAddr>,
    /// End the open turns, replay all that wait, and exit. Works beside a running monitor
    #[arg(long)]
    once: bool,
    #[arg(long, value_parser = Model::parse, help = Model::help())]
    model: Option<Model>,
    /// How an edge starts it.
    #[arg(long, hide = true)]
    detached: bool,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        start_logging(!self.once);
        let (home, mut settings) = home_and_settings()?;
        settings.shadow = settings.shadow.with_model(self.model);
        settings.monitor.listen = self.listen.unwrap_or(settings.monitor.listen);
        settings.otlp = settings.otlp.or_standard(system::variable, settings.monitor.listen.port())?;
        if self.once {
            return block_on(work_off(&home, &settings));
        }
        match MonitorLock::take(&home)? {
            Some(lock) => block_on(crate::monitor::run(&home, &lock, settings, self.detached)),
            None if self.detached => Ok(()),
            None => {
                let address = daemon::state(&home).and_then(|state| state.address);
                let place = address.map(|address| format!(" at http://{address}")).unwrap_or_default();
                bail!("a monitor is already running{place}; `routewatch stop` stops it")
            }
        }
    }
}

async fn work_off(home: &Home, settings: &Settings) -> Result<()> {
    let store = Store::open(home, &settings.store).await?;
    let stands_in = !daemon::is_running(home);
    if stands_in {
        store.adopt_spool().await?;
    }
    store.mention_foreign_spool().await?;
    let replayed = replay::work_off(home, &store, &settings.shadow, system::before(settings.monitor.window)).await;
    let taught = teach(home, &store, settings).await;
    if stands_in {
        store.expire(false).await?;
        store.wipe().await?;
    }
    print(format!("Worked off {}.\n", counted(replayed?, "waiting turn")))?;
    let mut survey = None;
    if settings.monitor.notice || settings.otlp.endpoint.is_some() {
        survey = Some(Survey::make(home, &store, settings).await?.into());
    }
    otlp::push(&store, settings, || survey).await.and(taught)
}

/// The turns have been judged first, so that a slow writer holds none up. Those that were `unsure` are judged again.
async fn teach(home: &Home, store: &Store, settings: &Settings) -> Result<()> {
    let Some(mut teacher) = Teacher::new(home, store, &settings.shadow) else { return Ok(()) };
    let outcome = teacher.teach().await;
    if teacher.taught > 0 {
        print(format!("{} wrote examples for {}.\n", teacher.writer.model, counted(teacher.taught, "tool")))?;
        replay::work_off(home, store, &settings.shadow, system::before(settings.monitor.window)).await?;
    }
    outcome.map(drop)
}

pub fn stop() -> Result<()> {
    print(if daemon::stop(&Home::locate()?)? { "The monitor has stopped.\n" } else { "No monitor was running.\n" })
}
