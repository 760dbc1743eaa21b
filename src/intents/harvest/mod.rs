//! Real requests into an intents file that is short enough to read. A request gets an `expect` only where it has a right tool.

mod gather;
mod known;
mod request;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use serde_json::Value;

use self::gather::Sightings;
use self::known::{Known, TO_DECIDE};
use self::request::Request;
use super::file::IntentsFile;
use super::suite::{IN_CONTEXT, NONE};
use crate::routing::judge::right::Right;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::text::split_name;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::shadow::words::{Bm25, terms};
use crate::store::{Filter, ServerRecord, Store};

const DEFAULT_LIMIT: usize = 10;
/// The file takes this many requests to review for each that it takes for a tool.
const TO_REVIEW: usize = 3;
const NEAR_MISSES: usize = 3;

const CONTEXT_COMMENT: &str =
    "# These need their `history`, or may come `after` a look-up. `routewatch eval` tests them too.";
const UNREVIEWED_COMMENT: &str = "\
# Not tested. `routewatch review` decides these, or move one up into `intents` and give it an `expect`.
# `host` and `shadow` are their picks. Where they differ, the descriptions are ambiguous: neither need be wrong.";
const HARVESTED_COMMENT: &str =
    "# What has been harvested, so that an entry that you delete or reword does not come back.";

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Options {
    /// Also label the phrasings that no shadow confirms or disputes, with the host's pick
    #[arg(long)]
    pub trust_host: bool,
    /// Leave out the near misses, which expect none of the server's tools
    #[arg(long)]
    pub tools_only: bool,
    /// The most intents that the file holds for one tool. It holds three times as many in all to review
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub limit: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { trust_host: false, tools_only: false, limit: DEFAULT_LIMIT }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    pub labelled: usize,
    pub unreviewed: usize,
    /// Of the unreviewed, those that still waited for the shadow.
    pub waiting: usize,
    pub known: usize,
    pub over_limit: usize,
    pub pasted: usize,
    /// A sentence for each entry that a later label or correction contradicts.
    pub conflicts: Vec<String>,
}

/// One server's requests.
pub struct Harvest {
    requests: Vec<Request>,
    pasted: usize,
    /// All that the server offers now.
    catalog: Option<Arc<Catalog>>,
}

/// A request with what the file should expect of it, or why a person must decide.
type Decided<'a> = (&'a Request, Result<Right<'a>, &'static str>);

impl Harvest {
    /// One for each server whose turns have the user's words.
    pub async fn gather(store: &Store, filter: &Filter) -> Result<Vec<(ServerRecord, Self)>> {
        let mut seen = BTreeMap::<String, Sightings>::new();
        let add = |pair: CountedPair, turns: &[Member]| {
            if pair.has_text {
                seen.entry(pair.server.clone()).or_default().add(pair, turns);
            }
        };
        store.each_group(filter, add).await?;
        let (servers, mut harvests) = (store.servers().await?, Vec::new());
        let mut offers = store.offers(&servers, filter).await?;
        for server in servers {
            let Some(sightings) = seen.remove(&server.name) else { continue };
            let ((requests, pasted), catalog) =
                (sightings.read(store, &server.name).await?, offers.remove(&server.name));
            harvests.push((server, Self { requests, pasted, catalog }));
        }
        Ok(harvests)
    }

    fn decide<'a>(&self, request: &'a Request, options: Options, must_pick: bool) -> Decided<'a> {
        let checked = request.expectation(options.trust_host).and_then(|expected| match expected.tool {
            None if must_pick => Err("no tool fits, which `mode: select` cannot expect"),
            Some(tool) if tool == NONE || tool.trim().is_empty() => Err("the tool's name cannot be an `expect`"),
            Some(tool) if self.catalog.as_ref().is_some_and(|catalog| catalog.tool_of(tool).is_none()) => {
                Err("the server does not list this tool")
            }
            _ => Ok(expected),
        });
        (request, checked)
    }

    /// The requests that rightly went past the server, though they share the most words with one of its tools.
    fn near_misses(&self) -> Vec<&Request> {
        let tools = self.catalog.iter().flat_map(|catalog| catalog.tools());
        let index = Bm25::new(
            tools.map(|tool| format!("{} {}", split_name(&tool.name), tool.description.as_deref().unwrap_or_default())),
        );
        let passed =
            self.requests.iter().filter(|request| !request.concerns_server() && request.expectation(false).is_ok());
        let nearness = |request: &Request| index.scores(&terms(&request.query)).into_iter().fold(0.0, f32::max);
        let mut near: Vec<_> =
            passed.map(|request| (nearness(request), request)).filter(|(score, _)| *score > 0.0).collect();
        near.sort_by(|one, other| other.0.total_cmp(&one.0));
        near.into_iter().map(|(_, request)| request).collect()
    }

    /// What is to be added, each with its mark for the list `harvested`. What people have confirmed comes first.
    fn choose(&self, file: &IntentsFile, options: Options, summary: &mut Summary) -> Vec<(Decided<'_>, String)> {
        let (known, must_pick) = (Known::of(file), file.must_pick());
        let concerned = self.requests.iter().filter(|request| request.concerns_server());
        let mut all: Vec<Decided> = concerned.map(|request| self.decide(request, options, must_pick)).collect();
        all.sort_by_cached_key(|(request, expected)| {
            let ground = expected.as_ref().ok().map(|expected| expected.ground);
            (Reverse((ground, request.is_disputed(), request.history.is_empty(), request.turns)), request.first)
        });
        let near_misses = if options.tools_only || must_pick { Vec::new() } else { self.near_misses() };
        all.extend(near_misses.into_iter().map(|request| self.decide(request, options, must_pick)));

        let (mut counts, mut confirmed) = (known.counts.clone(), HashMap::<String, usize>::new());
        let (mut unreviewed, mut chosen) = (known.undecided, Vec::new());
        for (request, expected) in all {
            let settled = expected.as_ref().ok().filter(|expected| expected.is_confirmed());
            summary.conflicts.extend(settled.and_then(|expected| known.conflict(request, expected)));
            let mark = settled.and_then(|_| known.mark_once_decided(request));
            if mark.is_none() && known.has(request, settled) {
                if known.tests(request)
                    && let Some(own) = settled
                {
                    *confirmed.entry(own.name().into()).or_default() += 1;
                }
                summary.known += 1;
                continue;
            }
            // A file that is full of agreed requests still takes the confirmed ones.
            let (count, most) = match &expected {
                Err(_) => (&mut unreviewed, options.limit.saturating_mul(TO_REVIEW)),
                Ok(own) if own.is_confirmed() => (confirmed.entry(own.name().into()).or_default(), options.limit),
                Ok(own) if own.tool.is_none() => {
                    (counts.entry(NONE.into()).or_default(), options.limit.min(NEAR_MISSES))
                }
                Ok(own) => (counts.entry(own.name().into()).or_default(), options.limit),
            };
            if *count >= most {
                summary.over_limit += usize::from(request.concerns_server());
                continue;
            }
            *count += 1;
            if let Some(own) = settled {
                *counts.entry(own.name().into()).or_default() += 1;
            }
            unreviewed = unreviewed.saturating_sub(usize::from(known.lists_as_unreviewed(request)));
            let mut mark = mark.unwrap_or_else(|| request.phrasings[0].to_string());
            if expected.is_err() {
                mark.push(TO_DECIDE);
            }
            chosen.push(((request, expected), mark));
        }
        chosen
    }

    /// Adds requests that the file has never had, as far as it has room.
    pub fn write(&self, file: &mut IntentsFile, options: Options) -> Result<Summary> {
        let mut summary = Summary { pasted: self.pasted, ..Summary::default() };
        let (chosen, marks): (Vec<Decided>, Vec<String>) = self.choose(file, options, &mut summary).into_iter().unzip();
        // routeproof sends neither a history nor a second request, so those have a list that it passes over.
        let list_of = |(request, expected): &Decided| match expected {
            Err(_) => "unreviewed",
            Ok(own) if request.history.is_empty() && request.look_ups(own.tool).is_empty() => "intents",
            Ok(_) => IN_CONTEXT,
        };
        for (list, comment) in [("intents", ""), (IN_CONTEXT, CONTEXT_COMMENT), ("unreviewed", UNREVIEWED_COMMENT)] {
            let own = chosen.iter().filter(|own| list_of(own) == list);
            let entries: Vec<Value> = own.map(|(request, expected)| request.entry(expected)).collect();
            file.append(list, comment, &entries)?;
        }
        let rows: Vec<Value> = marks.chunks(8).map(|row| row.join(" ").into()).collect();
        file.append("harvested", HARVESTED_COMMENT, &rows)?;
        let unreviewed = chosen.iter().filter(|(_, expected)| expected.is_err());
        summary.waiting = unreviewed.clone().filter(|(request, _)| request.is_waiting()).count();
        summary.unreviewed = unreviewed.count();
        Ok(Summary { labelled: chosen.len() - summary.unreviewed, ..summary })
    }
}
