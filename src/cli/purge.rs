use anyhow::{Result, ensure};
use clap::Args;

use super::{home_and_settings, print};
use crate::config::{Home, parse};
use crate::providers::login::folder::remove_abandoned_folders;
use crate::routing::Millis;
use crate::routing::model::text::{counted, printable};
use crate::store::Store;
use crate::store::purge::{PurgeScope, kept_aside};
use crate::system::notice;

/// Delete turns for good: all of them, or those that meet every flag. The metrics' counters stay
#[derive(Args)]
pub struct Purge {
    /// Turns from before then: a span such as 7d, or a date (UTC)
    #[arg(long, visible_alias = "before", value_name = "WHEN", value_parser = when)]
    older_than: Option<Millis>,
    /// This server's turns
    #[arg(long, value_name = "NAME", value_parser = parse::text)]
    server: Option<String>,
    /// This session's turns, as `turns --json` names it
    #[arg(long, value_name = "ID", value_parser = parse::text)]
    session: Option<String>,
    /// Turns whose text holds this very phrase, in any case
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true, value_parser = words)]
    text: Option<String>,
    /// Only say how many turns that is
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

fn when(value: &str) -> Result<Millis, String> {
    parse::no_bare_m(value).and_then(parse::since)
}

fn words(value: &str) -> Result<String, String> {
    parse::text(value.trim())
}

impl Purge {
    pub async fn run(self) -> Result<()> {
        let (home, settings) = home_and_settings()?;
        let store = Store::open_to_purge(&home, &settings.store).await?;
        let purged = self.purge(&home, &store).await;
        store.keep_reserve();
        purged
    }

    async fn purge(self, home: &Home, store: &Store) -> Result<()> {
        store.mention_foreign_spool().await?;
        let scope = PurgeScope { before: self.older_than, server: self.server, session: self.session, text: self.text };
        if let (Some(stored), None) = (scope.redacted_text(), &scope.session) {
            let alike = store.to_purge(&PurgeScope { text: Some(stored.clone()), ..scope.clone() }).await?.len();
            ensure!(
                alike == 0,
                "nothing was deleted. Those words are stored as \"{}\", as in {}, which may have been about others. \
                 Give that as --text to delete every such turn, or add --session",
                printable(&stored, 200),
                counted(alike, "turn")
            );
        }
        if !self.yes {
            let turns = counted(store.to_purge(&scope).await?.len(), "turn");
            let all = if scope == PurgeScope::default() { "everything: " } else { "" };
            let what = format!("{all}{turns} from {}", store.shown());
            if self.dry_run {
                return print(format!("This would delete {what}.\n"));
            } else if !super::confirm(&format!("Delete {what}?"))? {
                return print("Nothing was deleted.\n");
            }
        }
        remove_abandoned_folders();
        let deleted = store.purge(&scope).await?;
        for damaged in kept_aside(home) {
            notice(format!(
                "{} is a damaged store that was kept aside, and may hold them too; delete it yourself",
                damaged.display()
            ));
        }
        let hint = if deleted == 0 && scope != PurgeScope::default() {
            " Nothing matched; `routewatch turns` shows what is stored."
        } else {
            ""
        };
        print(format!("Deleted {}.{hint}\n", counted(deleted, "turn")))
    }
}
