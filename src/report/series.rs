//! One shadow's verdicts on one source's turns: the rates, their course, and which tools the two sides chose.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::routing::judge::verdict::Verdict;
use crate::routing::model::source::Source;
use crate::routing::model::text::counted;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::estimate::{Evidence, Figures};
use crate::routing::stats::rates::Rate;
use crate::routing::stats::tally::is_local;
use crate::routing::{DAY, HOUR, MINUTE, Millis};
use crate::system::{self, timestamp};

const MOST_PERIODS: Millis = 16;
/// Every period is a whole number of these.
const SHORTEST_PERIOD: Millis = 10 * MINUTE;

#[derive(Debug, Serialize)]
pub struct SeriesReport {
    pub shadow: String,
    pub source: Source,
    pub replayed: u64,
    pub scored: u64,
    pub verdicts: BTreeMap<Verdict, u64>,
    pub rates: Figures,
    /// The share of the turns that called the server of which the shadow was not unsure. The rates are about those.
    pub share_read: f64,
    pub period_seconds: i64,
    /// Only periods with turns.
    pub timeline: Vec<Period>,
    pub matrix: Vec<Cell>,
}

#[derive(Debug, Serialize)]
pub struct Period {
    pub from: String,
    #[serde(skip)]
    pub number: i64,
    pub rates: Figures,
}

/// Null stands for no tool of this server.
#[derive(Debug, Serialize)]
pub struct Cell {
    pub host: Option<String>,
    pub shadow: Option<String>,
    pub turns: u64,
    #[serde(skip)]
    verdicts: BTreeMap<Verdict, u64>,
}

impl SeriesReport {
    /// Whether its shadow can only rank tools.
    pub fn is_screened(&self) -> bool {
        is_local(&self.shadow)
    }

    pub fn summary(&self) -> String {
        let (source, shadow, replayed) = (self.source, &self.shadow, counted(self.replayed, "turn"));
        let origin = source.origin();
        let unsure = self.verdicts.get(&Verdict::Unsure).copied().unwrap_or(0);
        let decided = self.replayed - unsure;
        let summary = format!("The {shadow} shadow decided {decided} of {replayed} {origin} (source: {source}).");
        match unsure - self.rates[&Rate::Unsure].map_or(0, |figure| figure.count) {
            0 => summary,
            silent => format!(
                "{summary} Of the {unsure} left, the unsure rate leaves out {silent} without a call to this server."
            ),
        }
    }

    /// The rows under a header.
    pub fn table(&self) -> impl Iterator<Item = Vec<String>> {
        let header = ["", "rate", "turns", "95% interval"].map(String::from);
        std::iter::once(header).chain(Rate::ALL.map(|rate| self.row(&rate))).map(Vec::from)
    }

    /// A rate's name, value, counts and interval.
    pub fn row(&self, rate: &Rate) -> [String; 4] {
        let missing = |why| ["-", why, ""].map(String::from);
        let [value, turns, interval] = match self.rates[rate] {
            Some(figure) => figure.cells(),
            None if rate.needs_silent_turns() && !self.source.traits().sees_silent_turns => missing("not visible"),
            None if self.share_read < 0.5 => missing("too few read"),
            None if rate.definition().needs_language_model && self.is_screened() => missing("not visible"),
            None => missing("no data"),
        };
        [rate.definition().title.into(), value, turns, interval]
    }

    /// The ways in which host and shadow differed, the commonest first.
    pub fn confusions(&self) -> Vec<(&Cell, Verdict, u64)> {
        let mut ways = Vec::new();
        for cell in self.matrix.iter().filter(|cell| cell.host != cell.shadow) {
            ways.extend(cell.verdicts.iter().map(|(&verdict, &turns)| (cell, verdict, turns)));
        }
        ways.sort_by_key(|&(_, _, turns)| std::cmp::Reverse(turns));
        ways
    }
}

#[derive(Default)]
pub struct Gathered {
    first_at: Option<Millis>,
    /// The periods' length is known only at the end, so the turns are first gathered by the shortest.
    spans: BTreeMap<i64, Evidence>,
    matrix: BTreeMap<[Option<String>; 2], BTreeMap<Verdict, u64>>,
}

fn period_from(first_at: Millis) -> Millis {
    let least = (system::now() - first_at) / MOST_PERIODS;
    let mut lengths = [SHORTEST_PERIOD, HOUR, 6 * HOUR, DAY].into_iter();
    lengths.find(|&length| length >= least).unwrap_or((least / DAY + 1) * DAY)
}

impl Gathered {
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member]) {
        self.first_at = turns.iter().map(|turn| turn.at).chain(self.first_at).min();
        for run in turns.chunk_by(|one, other| one.at / SHORTEST_PERIOD == other.at / SHORTEST_PERIOD) {
            self.spans.entry(run[0].at / SHORTEST_PERIOD).or_default().add_group(pair, run);
        }
        let stray =
            pair.detail.instead.as_ref().filter(|step| step.is_on(&pair.server)).map(|step| step.choice().to_string());
        // A need is met by any of its tools at any point in the turn, and the matrix shows that as one agreement.
        let Some(verdict) = pair.verdict.filter(|_| !pair.is_by_names()) else { return };
        let host = match verdict {
            Verdict::Agree | Verdict::Detour => pair.shadow_pick.as_ref(),
            Verdict::Disagree => stray.as_ref(),
            Verdict::Unclaimed | Verdict::Deferred => pair.calls.first(),
            Verdict::Missed | Verdict::Bypassed | Verdict::Incomplete => None,
            _ => return,
        };
        let cell = self.matrix.entry([host.cloned(), pair.shadow_pick.clone()]).or_default();
        *cell.entry(verdict).or_default() += turns.len() as u64;
    }

    pub fn report(self, shadow: String, source: Source) -> SeriesReport {
        let (length, mut all) = (period_from(self.first_at.unwrap_or_default()), Evidence::default());
        let mut periods: BTreeMap<i64, Evidence> = BTreeMap::new();
        for (span, evidence) in self.spans {
            all.merge(&evidence);
            periods.entry(span * SHORTEST_PERIOD / length).or_default().merge(&evidence);
        }
        let verdicts = all.tally.counts();
        let period = |(&number, evidence): (&i64, &Evidence)| Period {
            from: timestamp(number * length),
            number,
            rates: evidence.figures(),
        };
        let cell = |([host, shadow], verdicts): ([_; 2], BTreeMap<_, u64>)| Cell {
            host,
            shadow,
            turns: verdicts.values().sum(),
            verdicts,
        };
        SeriesReport {
            share_read: all.tally.share_read(),
            shadow,
            source,
            replayed: verdicts.values().sum(),
            scored: all.tally.scored(),
            verdicts,
            rates: all.figures(),
            period_seconds: length / 1000,
            timeline: periods.iter().map(period).collect(),
            matrix: self.matrix.into_iter().map(cell).collect(),
        }
    }
}
