//! What `init` can show before any host has been restarted: the servers' tools, and a report on the hosts' histories.

use std::path::PathBuf;

use anyhow::Result;

use super::{block_on, home_and_settings, import, print};
use crate::config::{Home, Settings};
use crate::hosts::places::Places;
use crate::hosts::transcripts;
use crate::monitor::{self, replay};
use crate::routing::text::counted;
use crate::setup::probe::{self, Probe, Role};
use crate::store::{Filter, Store};
use crate::system::{self, notice};

/// Stores the servers' catalogues, and returns the entries that did not give one.
pub fn list(home: &Home, places: &Places, mut probes: Vec<Probe>) -> Result<Vec<(PathBuf, Vec<String>)>> {
    let Settings { privacy, store, .. } = Settings::load(home)?;
    probes.retain(|probe| probe.role == Role::ToWrap || !privacy.excludes_server(probe.name()));
    print(format!("Starting {}.\n", counted(probes.len(), "server")))?;
    block_on(async {
        let (store, mut failed) = (Store::current(home, &store).await?, Vec::new());
        for (probe, listed) in probes.iter().zip(probe::run(&probes, places, &privacy).await) {
            let outcome = match listed {
                Ok(listed) => {
                    if !privacy.excludes_server(probe.name()) {
                        store.add_catalog(&listed).await?;
                    }
                    listed.is_unwrapped.then(|| probe.note_consent(home, places)).transpose()?;
                    format!("lists {}", counted(listed.catalog.tools().len(), "tool"))
                }
                Err(error) => {
                    failed.push(probe.origin.clone());
                    format!("stays as it is: {}", format!("{error:#}").replace('\n', "\n  "))
                }
            };
            print(format!("  {} {outcome}\n", probe.title()))?;
        }
        print("\n").map(|()| failed)
    })
}

pub fn has_history(places: &Places) -> bool {
    transcripts::default_folders(places).iter().any(|folder| !transcripts::files_in(folder).is_empty())
}

/// The report reaches back as far as the history does, if that is imported.
pub fn show(imports: bool) -> Result<()> {
    block_on(async {
        let (home, settings) = home_and_settings()?;
        print("\n")?;
        let store = Store::current(&home, &settings.store).await?;
        let mut since = system::before(settings.monitor.window);
        if imports {
            let (turns, _) = import::add(Vec::new(), &home, settings.clone(), &store).await?;
            since = turns.oldest.map_or(since, |oldest| oldest.min(since));
            print(import::missing_catalogs(&store).await? + "\n")?;
            if let Err(error) = replay::work_off(&home, &store, &settings.shadow, since).await {
                notice(format!("not all turns have been judged: {error:#}"));
            }
        }
        print(monitor::report(&home, &store, &settings.shadow, Filter { since, ..Filter::default() }).await?.0)
    })
}
