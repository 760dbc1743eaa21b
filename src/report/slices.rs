//! A server's turns, parted by all that can move a rate, so that a comparison can vary one thing and hold the others.

use std::collections::BTreeMap;

use super::changes::{Axis, Side};
use crate::routing::Millis;
use crate::routing::model::lists::Lists;
use crate::routing::model::local::Local;
use crate::routing::model::source::Source;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::estimate::Evidence;
use crate::routing::stats::rates::Rate;

/// What the turns of one cell have in common.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setting {
    /// The hash of the catalogue's wording, or else of the list of names that stands in for one.
    pub wording: Option<String>,
    pub host: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub source: Source,
}

impl Setting {
    pub fn on(&self, axis: Axis) -> Option<&str> {
        match axis {
            Axis::Catalog => self.wording.as_deref(),
            Axis::Host => self.host.as_deref(),
            Axis::Agent => self.agent.as_deref(),
            Axis::Model => self.model.as_deref(),
        }
    }
}

struct Cell {
    first_at: Millis,
    last_at: Millis,
    /// It is absent until the shadow that is compared by has judged one of the turns.
    evidence: Option<Evidence>,
    /// Whether that shadow learns from examples.
    has_learner: bool,
}

/// One server's turns, as one shadow judged them.
#[derive(Default)]
pub struct Slices {
    cells: BTreeMap<Setting, Cell>,
    pub(super) has_trial: bool,
}

impl Slices {
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], lists: &Lists, is_of_shadow: bool) {
        // A trial has its own comparison, and its control arm did not have the catalogue that it is judged against.
        if pair.arm.is_some() {
            self.has_trial = true;
            return;
        }
        let wording = match &pair.catalog {
            Some(hash) => Some(lists.then_and_now(hash).map_or(hash.as_str(), |(then, _)| then.hash()).into()),
            None => pair.name_list.clone(),
        };
        let (host, agent, model) = (pair.host.clone(), pair.agent.clone(), pair.model.clone());
        let empty = Cell { first_at: Millis::MAX, last_at: Millis::MIN, evidence: None, has_learner: false };
        let cell = self.cells.entry(Setting { wording, host, agent, model, source: pair.source }).or_insert(empty);
        for turn in turns {
            cell.first_at = cell.first_at.min(turn.at);
            cell.last_at = cell.last_at.max(turn.at);
        }
        if is_of_shadow {
            cell.has_learner |=
                pair.shadow.as_ref().is_some_and(|name| name.starts_with(<&str>::from(Local::Embedded)));
            cell.evidence.get_or_insert_default().add_group(&pair.as_people_say(), turns);
        }
    }

    pub(super) fn all(&self) -> Slice<'_> {
        Slice(self.cells.iter().collect())
    }
}

/// Some cells. Without any, its times lie after all others.
#[derive(Clone, Default)]
pub struct Slice<'a>(Vec<(&'a Setting, &'a Cell)>);

impl<'a> Slice<'a> {
    pub fn by<K: Ord>(&self, key: impl Fn(&'a Setting) -> K) -> BTreeMap<K, Self> {
        let mut parts = BTreeMap::<K, Self>::new();
        for &(setting, cell) in &self.0 {
            parts.entry(key(setting)).or_default().0.push((setting, cell));
        }
        parts
    }

    /// The parts that have a name on the axis.
    pub fn named(&self, axis: Axis) -> BTreeMap<&'a str, Self> {
        self.by(|setting| setting.on(axis)).into_iter().filter_map(|(name, part)| Some((name?, part))).collect()
    }

    /// The largest part, with its key.
    pub fn busiest<K: Ord>(&self, key: impl Fn(&'a Setting) -> K) -> Option<(K, Self)> {
        self.by(key).into_iter().max_by_key(|(_, part)| part.size())
    }

    /// The parts of two slices that have the same key and the most turns on their smaller side, unless that has none.
    pub fn shared<K: Ord>(both: &[Self; 2], key: impl Fn(&'a Setting) -> K) -> Option<[Self; 2]> {
        let [first, mut second] = both.each_ref().map(|slice| slice.by(&key));
        let pairs = first.into_iter().filter_map(|(key, part)| Some([part, second.remove(&key)?]));
        pairs.filter(|pair| Self::smaller(pair) > 0).max_by_key(Self::smaller)
    }

    pub fn smaller([first, second]: &[Self; 2]) -> u64 {
        first.size().min(second.size())
    }

    /// The turns that the rates rest on. Those that passed the server over count, since a model may cease to call it.
    pub fn size(&self) -> u64 {
        let size = |all: &Evidence| all.tally.scored().max(all.tally.fraction(Rate::HostToNone).1);
        self.0.iter().filter_map(|(_, cell)| cell.evidence.as_ref()).map(size).sum()
    }

    pub fn first_at(&self) -> Millis {
        self.0.iter().map(|(_, cell)| cell.first_at).min().unwrap_or(Millis::MAX)
    }

    pub fn last_at(&self) -> Millis {
        self.0.iter().map(|(_, cell)| cell.last_at).max().unwrap_or(Millis::MAX)
    }

    pub fn has_learner(&self) -> bool {
        self.0.iter().any(|(_, cell)| cell.has_learner)
    }

    /// The rates of a slice whose turns all have one source.
    pub fn side(&self, name: &str) -> Side {
        let judged = self.0.iter().filter_map(|(setting, cell)| Some((setting.source, cell.evidence.as_ref()?)));
        let (sources, parts): (Vec<Source>, Vec<&Evidence>) = judged.unzip();
        let rates = match parts[..] {
            [] => BTreeMap::new(),
            [only] => only.figures(),
            _ => {
                let mut all = Evidence::default();
                parts.iter().for_each(|part| all.merge(part));
                all.figures()
            }
        };
        Side { name: name.into(), source: sources.first().copied(), rates }
    }
}
