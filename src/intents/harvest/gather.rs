//! A server's turns as requests, with like phrasings made one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::request::Request;
use crate::intents::suite::Exchange;
use crate::routing::model::gist::{Gist, is_pasted};
use crate::routing::model::question::history;
use crate::routing::model::records::Key;
use crate::routing::model::text::{Phrasing, is_bare_reply};
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::tally::is_local;
use crate::routing::stats::trial::Arm;
use crate::store::Store;

/// Only this many of a server's follow-ups are read with their conversations.
const MOST_FOLLOW_UPS: usize = 500;

/// One server's turns, before their words have been read.
#[derive(Default)]
pub struct Sightings {
    alone: HashMap<Phrasing, Request>,
    /// The same words mean something else in each conversation, so these are kept apart by their right tool.
    follow_ups: BTreeMap<(String, Phrasing), Request>,
    leaning: HashSet<Phrasing>,
    /// Whether a language model or a router has decided the turns that were added last.
    has_better_judge: bool,
}

impl Sightings {
    pub fn add(&mut self, pair: CountedPair, turns: &[Member]) {
        // The best judge's pair comes first, and a local shadow has nothing to add to a better judge's verdict.
        let is_screen = pair.shadow.as_deref().is_some_and(is_local);
        if pair.is_first {
            self.has_better_judge = !is_screen && pair.is_decided();
        }
        if !pair.is_evidence() || pair.is_by_names() || (is_screen && self.has_better_judge) {
            return;
        }
        // A test starts with no skill loaded, so such a turn does not show what it should reach.
        if pair.detail.is_skill_loaded && pair.right().is_none() {
            return;
        }
        // How a turn was sampled, and which catalogue and connection it had, make no difference here.
        let arm = pair.arm.clone().map(|arm| Arm { unit: 0, ..arm });
        let pair = Rc::new(CountedPair { chance: None, correction_weight: 0.0, catalog: None, arm, ..pair });
        let leans = pair.is_follow_up();
        for turn in turns {
            let Some(phrasing) = turn.phrasing else { continue };
            let new = || Request { first: (turn.at, turn.key), phrasings: vec![phrasing], ..Request::default() };
            if leans {
                self.leaning.insert(phrasing);
            }
            let request = match pair.right().and_then(|right| right.tool) {
                _ if !leans => self.alone.entry(phrasing).or_insert_with(new),
                Some(tool) => self.follow_ups.entry((tool.into(), phrasing)).or_insert_with(new),
                None => continue,
            };
            request.first = request.first.min((turn.at, turn.key));
            request.turns += usize::from(pair.is_first);
            request.add_pair(&pair);
        }
    }

    /// The requests, and how many pasted texts that concern the server were left out.
    pub async fn read(self, store: &Store, server: &str) -> Result<(Vec<Request>, usize)> {
        let is_labelled = |request: &Request| request.pairs.iter().any(|pair| pair.label.is_some());
        let stands_alone = |request: &Request| !self.leaning.contains(&request.phrasings[0]) || is_labelled(request);
        let mut alone: Vec<Request> = self.alone.into_values().filter(stands_alone).collect();
        alone.sort_unstable_by_key(|request| request.first.1);
        let mut texts = store.texts(&Vec::from_iter(alone.iter().map(|request| request.first.1))).await?;
        alone.retain_mut(|request| texts.remove(&request.first.1).map(|text| request.query = text).is_some());
        let pasted = alone.extract_if(.., |request| is_pasted(&request.query)).filter(Request::concerns_server).count();
        alone.retain(|request| !is_bare_reply(&request.query));
        let mut requests = merged(alone);
        requests.extend(with_history(store, server, self.follow_ups.into_values().collect()).await?);
        Ok((requests, pasted))
    }
}

/// Like phrasings become one request, unless people have said that they should reach different tools.
pub fn merged(mut phrasings: Vec<Request>) -> Vec<Request> {
    phrasings.sort_by_cached_key(|request| (request.confirmed().is_none(), Reverse(request.turns), request.first));
    let (mut requests, mut places) = (Vec::<Request>::new(), HashMap::<Gist, Vec<usize>>::default());
    for request in phrasings {
        let (alike, own) = (places.entry(Gist::of(&request.query)).or_default(), request.confirmed());
        match alike.iter().find(|&&place| own.is_none() || own == requests[place].confirmed()) {
            Some(&place) => requests[place].take_in(request),
            None => {
                alike.push(requests.len());
                requests.push(request);
            }
        }
    }
    requests
}

/// A follow-up whose history is gone, or holds something pasted, is left out.
async fn with_history(store: &Store, server: &str, mut follow_ups: Vec<Request>) -> Result<Vec<Request>> {
    follow_ups
        .sort_by_cached_key(|request| Reverse((request.expectation(false).ok().map(|own| own.ground), request.turns)));
    follow_ups.truncate(MOST_FOLLOW_UPS);
    let keys: Vec<Key> = follow_ups.iter().map(|request| request.first.1).collect();
    let threads = store.threads(&keys).await?;
    let complete = |request: Request| {
        let (_, thread) = threads.get(&request.first.1)?;
        let history: Vec<Exchange> = history(thread, |_| true).iter().map(|turn| Exchange::of(turn, server)).collect();
        let query = thread.turn.text.clone()?;
        let texts: Vec<&str> = history.iter().map(|turn| turn.user.as_str()).chain([query.as_str()]).collect();
        let phrasings = vec![Phrasing::of(&texts.join(" / "))];
        let is_whole = !history.is_empty() && !texts.iter().any(|text| is_pasted(text));
        is_whole.then_some(Request { query, history, phrasings, ..request })
    };
    let mut seen = HashSet::default();
    Ok(follow_ups.into_iter().filter_map(complete).filter(|request| seen.insert(request.phrasings[0])).collect())
}
