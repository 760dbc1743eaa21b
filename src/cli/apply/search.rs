//! Finds a finding by its id. No finding is stored, and which there are depends on a report's period.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::config::Settings;
use crate::config::parse::Period;
use crate::report::Report;
use crate::report::commands::Commands;
use crate::report::findings::Finding;
use crate::routing::model::text::printable;
use crate::routing::stats::counted::Member;
use crate::routing::{DAY, Millis};
use crate::store::{Filter, Store};

/// A search for an unknown id reads about this many turns' pairs, and then gives up.
const MOST_READ: usize = 5_000_000;
const FEWEST_PERIODS: usize = 4;
const MOST_PERIODS: usize = 60;

pub struct Found {
    pub finding: Finding,
    /// The start of the period whose report has the finding.
    pub since: Millis,
}

pub struct Search<'a> {
    pub store: &'a Store,
    pub settings: &'a Settings,
    /// An id, or the start of one.
    pub id: &'a str,
}

impl Search<'_> {
    /// Looks in the period that the user names, in the window, and in all that is stored.
    pub async fn in_usual_periods(&self, period: Option<Period>) -> Result<Option<Found>> {
        let mut found = Vec::new();
        for period in period.into_iter().chain([Period::Last(self.settings.monitor.window), Period::From(0)]) {
            found.extend(self.in_period(period).await?);
            if found.iter().any(|one| one.finding.id == self.id) {
                break;
            }
        }
        self.only(found)
    }

    /// Looks in the periods that begin on a day with turns, or in an even choice of them.
    pub async fn in_other_periods(&self) -> Result<Option<Found>> {
        let (mut days, mut pairs) = (BTreeSet::new(), 1);
        let add = |_, turns: &[Member]| {
            days.extend(turns.iter().map(|turn| turn.at / DAY));
            pairs += turns.len();
        };
        self.store.each_group(&Filter::default(), add).await?;
        let step = days.len().div_ceil((MOST_READ / pairs).clamp(FEWEST_PERIODS, MOST_PERIODS)).max(1);
        for day in days.into_iter().skip(1).rev().step_by(step) {
            if let Some(found) = self.only(self.in_period(Period::From(day * DAY)).await?)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    async fn in_period(&self, period: Period) -> Result<Vec<Found>> {
        let since = period.start();
        let filter = Filter { since, first_shadow: Some(self.settings.shadow.model.to_string()), ..Filter::default() };
        let report = Report::with_commands(self.store, &filter, Commands::new(&filter, period, None)).await?;
        let all = report.acted_on.into_iter().chain(report.findings).chain(report.set_apart).chain(report.dismissed);
        Ok(all.filter(|finding| finding.id.starts_with(self.id)).map(|finding| Found { finding, since }).collect())
    }

    fn only(&self, found: Vec<Found>) -> Result<Option<Found>> {
        the_one(self.id, found.iter().map(|one| one.finding.id.as_str()))?;
        Ok(found.into_iter().next())
    }
}

/// The one of some ids that begins so, if any does.
pub fn the_one<'a>(start: &str, ids: impl Iterator<Item = &'a str>) -> Result<Option<String>> {
    let ids: BTreeSet<&str> = ids.filter(|id| id.starts_with(start)).collect();
    if ids.len() > 1 {
        bail!("several ids begin with `{}`; give one of {}", printable(start, 40), Vec::from_iter(ids).join(", "));
    }
    Ok(ids.first().map(|&id| id.into()))
}
