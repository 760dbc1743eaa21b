//! What to fix, ranked by the turns that it affects. A shadow errs and hosts vary, so a pattern counts only once chance
//! cannot explain it.

mod disputes;
mod limits;
mod phrasings;
mod story;
mod usage;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;

use self::disputes::Disputes;
use self::phrasings::Phrasings;
use self::usage::Usage;
use crate::routing::catalog::Catalog;
use crate::routing::interval::wilson;
use crate::routing::text::{head, normalize};
use crate::routing::turn::Pair;
use crate::routing::{Millis, named, short_hash};
use crate::store::queries::FailedCalls;

/// With fewer turns that concern it, nothing is ranked for a server.
pub const FEWEST_TURNS: u64 = 20;
const EXAMPLES: usize = 4;
const PHRASINGS_KEPT: usize = 200;
/// About how often a shadow is wrong against a host that is right.
const SHADOW_NOISE: f64 = 0.05;

named! {
    Kind { Grabs, Confused, Unclaimed, Missed, Bypassed, Split, Abandoned, Failing, Cut, NeverChosen, Deferred, FirstStep }
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub server: String,
    /// The one to look at first comes first.
    pub tools: Vec<String>,
    pub turns: u64,
    pub title: String,
    pub advice: String,
    /// The commonest first.
    pub phrasings: Vec<String>,
    pub descriptions: BTreeMap<String, Option<String>>,
}

/// Some turns that have something in common.
#[derive(Debug, Clone, Default)]
struct Turns {
    count: u64,
    /// By normal form: as first written, and how often.
    phrasings: BTreeMap<String, (String, u64)>,
    hosts: BTreeSet<String>,
}

impl Turns {
    fn add(&mut self, pair: &Pair) {
        self.add_text(pair.text.as_deref(), 1);
        self.hosts.extend(pair.host.clone().filter(|host| crate::hosts::find(host).is_some()));
    }

    fn add_text(&mut self, text: Option<&str>, count: u64) {
        self.count += count;
        let Some(text) = text else { return };
        let key = normalize(text);
        if self.phrasings.len() < PHRASINGS_KEPT || self.phrasings.contains_key(&key) {
            self.phrasings.entry(key).or_insert_with(|| (head(text, 500).into(), 0)).1 += count;
        }
    }

    fn merged<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            let count = all.count + part.count;
            part.phrasings.values().for_each(|(text, times)| all.add_text(Some(text), *times));
            all.hosts.extend(part.hosts.iter().cloned());
            Self { count, ..all }
        })
    }

    /// The commonest. Among equals the order is a hash's, so that they do not all begin alike.
    fn examples(&self) -> Vec<String> {
        let mut phrasings: Vec<_> = self.phrasings.values().collect();
        phrasings.sort_by_cached_key(|(text, times)| (std::cmp::Reverse(*times), short_hash(text)));
        phrasings.into_iter().take(EXAMPLES).map(|(text, _)| text.clone()).collect()
    }

    /// Whether their share of `among` is clearly above `floor`.
    fn exceed(&self, floor: f64, among: u64) -> bool {
        let among = among.max(self.count) as f64;
        self.count >= 3 && wilson(self.count as f64 / among, among).0 > floor
    }

    /// One phrasing, however often it comes, is one opinion of the shadow's.
    fn are_a_pattern(&self) -> bool {
        self.count >= 3 && self.phrasings.len() >= 2
    }

    fn exceed_noise(&self, among: u64) -> bool {
        self.are_a_pattern() && self.exceed(SHADOW_NOISE, among)
    }
}

/// A finding before it is put into words.
struct Lead {
    kind: Kind,
    tools: Vec<String>,
    turns: Turns,
    /// What else its story needs: a theme, a side, a limit or a count.
    detail: String,
}

impl Lead {
    fn new<T: ToString>(kind: Kind, tools: impl IntoIterator<Item = T>, turns: Turns) -> Self {
        Self { kind, tools: tools.into_iter().map(|tool| tool.to_string()).collect(), turns, detail: String::new() }
    }

    fn about(self, detail: impl ToString) -> Self {
        Self { detail: detail.to_string(), ..self }
    }
}

/// The keys of a tally, the most frequent first.
fn by_count<K: Clone>(counts: impl IntoIterator<Item = (K, u64)>) -> Vec<K> {
    let mut counts: Vec<(K, u64)> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.into_iter().map(|(key, _)| key).collect()
}

pub type Catalogs = HashMap<String, Arc<Catalog>>;

/// One server's turns, boiled down.
#[derive(Default)]
pub struct Findings {
    pub latest: Option<Arc<Catalog>>,
    latest_since: Millis,
    /// For each other catalogue, whether it lacks a tool of the latest.
    lacks_tools: HashMap<String, bool>,
    /// The turns in which the host or the shadow chose this server.
    pub turns: u64,
    /// Those that are left out of them because their tools have been reworded or removed since.
    pub outdated: u64,
    disputes: Disputes,
    phrasings: Phrasings,
    usage: Usage,
}

impl Findings {
    pub fn new(latest: Option<Arc<Catalog>>, latest_since: Millis) -> Self {
        Self { latest, latest_since, ..Self::default() }
    }

    pub fn add(&mut self, pair: &Pair, catalogs: &Catalogs) {
        let labelled = pair.as_labelled();
        let pair = labelled.as_ref().unwrap_or(pair);
        let tools: Vec<&String> = pair.calls.first().into_iter().chain(&pair.shadow_pick).collect();
        let then_and_now = pair.catalog.as_ref().and_then(|hash| catalogs.get(hash)).zip(self.latest.as_ref());
        let is_outdated = |name: &&String| match then_and_now.map(|(then, now)| (then.tool(name), now.tool(name))) {
            Some((Some(then), Some(now))) => then.description != now.description,
            // If it is still called, some callers still see it.
            Some((Some(_), None)) => pair.at <= self.latest_since,
            _ => false,
        };
        if tools.iter().any(is_outdated) {
            self.outdated += 1;
            self.usage.add(pair, false);
        } else if !tools.is_empty() {
            let had_every_tool = then_and_now.is_none_or(|(then, now)| {
                let lacks_tools = || now.tools().iter().any(|tool| then.tool(&tool.name).is_none());
                !*self.lacks_tools.entry(then.hash().into()).or_insert_with(lacks_tools)
            });
            self.turns += 1;
            self.usage.add(pair, had_every_tool);
            self.disputes.add(pair);
            self.phrasings.add(pair, had_every_tool);
        }
    }

    /// Those that are to be set apart are among them.
    pub fn finish(self, server: &str, failed: &[FailedCalls], catalogs: &Catalogs) -> Vec<Finding> {
        if self.turns < FEWEST_TURNS {
            return Vec::new();
        }
        let latest = self.latest.as_deref();
        let mut leads = self.disputes.leads();
        let is_told = |new: &Lead, leads: &[Lead]| {
            let covers = |old: &Lead| {
                matches!(old.kind, Kind::Grabs | Kind::Confused)
                    && new.tools.iter().all(|tool| old.tools.contains(tool))
            };
            new.kind == Kind::Split && leads.iter().any(covers)
        };
        let alike: Vec<Lead> = self.phrasings.leads(latest).into_iter().filter(|new| !is_told(new, &leads)).collect();
        leads.extend(alike);
        leads.extend(self.usage.leads(latest, failed));
        let description = |name: &String| {
            let tool =
                latest.into_iter().chain(catalogs.values().map(Arc::as_ref)).find_map(|catalog| catalog.tool(name))?;
            Some((name.clone(), tool.description.clone()))
        };
        let finding = |lead: Lead| {
            let (title, advice) = story::tell(&lead);
            Finding {
                kind: lead.kind,
                server: server.into(),
                turns: lead.turns.count,
                title,
                advice,
                phrasings: lead.turns.examples(),
                descriptions: lead.tools.iter().filter_map(description).collect(),
                tools: lead.tools,
            }
        };
        leads.into_iter().map(finding).collect()
    }
}
