use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use super::print;
use crate::config::pause;
use crate::config::{Home, parse, reserve};
use crate::routing::Millis;
use crate::routing::model::event::What;
use crate::spool::SpoolWriter;
use crate::system;

/// An edge looks at the pause once for each batch of messages, which takes it less than this.
const BATCH: Duration = Duration::from_millis(200);

/// Stop recording. Wrapped servers work as always
#[derive(Args)]
pub struct Pause {
    /// Only for so long, such as 30m or 2h [default: until `resume`]
    #[arg(long = "for", value_name = "SPAN", value_parser = parse::span)]
    span: Option<Millis>,
}

impl Pause {
    pub fn run(self) -> Result<()> {
        let home = Home::locate()?;
        let until = system::now().saturating_add(self.span.unwrap_or(Millis::MAX));
        reserve::lend(&home, || {
            pause::begin(&home, until).with_context(|| format!("cannot write {}", home.pause().display()))?;
            if home.spool().exists() {
                let mut spool = SpoolWriter::new(&home, None);
                spool.append(system::now(), What::Paused);
                if let Err(error) = spool.flush() {
                    system::notice(format!("a turn that is under way may be judged without its last calls: {error}"));
                }
            }
            anyhow::Ok(())
        })?;
        std::thread::sleep(BATCH);
        print(pause::note(&home).map(|note| note + "\n").unwrap_or_default())
    }
}

pub fn resume() -> Result<()> {
    let home = Home::locate()?;
    std::thread::sleep(BATCH);
    reserve::lend(&home, || pause::end(&home))
        .with_context(|| format!("cannot end the pause in {}", home.path().display()))?;
    print("Recording.\n")
}
