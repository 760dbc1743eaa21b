//! A server that the host uses only when it is told to, or not even then.

use std::collections::{BTreeMap, BTreeSet};

use super::turns::Turns;
use super::words::listed;
use super::{Finder, Finding, Kind, Server};
use crate::hosts;
use crate::routing::Millis;
use crate::routing::model::records::Key;
use crate::routing::model::text::printable;
use crate::routing::stats::counted::{CountedPair, Member};

const FEWEST_CALLING: u64 = 10;
const FEWEST_CONVERSATIONS: usize = 3;
const FEWEST_IGNORED: u64 = 3;
/// About how often a message is wrongly taken for an order.
const RULES_ERROR: f64 = 0.1;

/// A turn's conversation, and its place there.
type Place = (i64, Millis, Key);

fn place_of(turn: &Member) -> Place {
    (turn.conversation, turn.at, turn.key)
}

/// One host's turns with a call whose words were seen.
#[derive(Default)]
struct Calling {
    all: u64,
    named: Turns,
}

#[derive(Default)]
pub struct Naming {
    calling: BTreeMap<&'static str, Calling>,
    /// The turns that obeyed an order to use the server, where one that did not would have been seen too.
    obeyed: BTreeMap<&'static str, u64>,
    ignored: Vec<(CountedPair, Vec<Member>)>,
    calls: Vec<Place>,
}

impl Finder for Naming {
    fn add_any(&mut self, pair: &CountedPair, turns: &[Member]) {
        if pair.calls.is_empty() && !pair.is_ignored {
            return;
        }
        // The cure is a rule in a host, and an agent's owner writes its prompt themselves.
        let Some(host) = pair.host.as_deref().and_then(hosts::find) else { return };
        if pair.is_ignored {
            // A person may have said that no tool of the server was right.
            if pair.labelled() != Some(None) {
                self.ignored.push((pair.clone(), turns.to_vec()));
            }
            return;
        }
        if pair.source.traits().sees_silent_turns {
            self.calls.extend(turns.iter().map(place_of));
            *self.obeyed.entry(host.id).or_default() += turns.len() as u64 * u64::from(pair.is_named);
        }
        if pair.had_text() {
            let calling = self.calling.entry(host.id).or_default();
            calling.all += turns.len() as u64;
            if pair.is_named {
                calling.named.add(pair, turns, 1.0);
            }
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let is_kept = |host: &str| !server.presence.has_dropped(host, server.name);
        self.calling.retain(|host, _| is_kept(host));
        self.obeyed.retain(|host, _| is_kept(host));
        let hosts: BTreeSet<&str> = self.ignored.iter().filter_map(|(pair, _)| pair.host.as_deref()).collect();
        let kept: Vec<String> = hosts.into_iter().filter(|host| is_kept(host)).map(String::from).collect();
        self.ignored.retain(|(pair, _)| pair.host.as_ref().is_some_and(|host| kept.contains(host)));
        self.needs_naming(server).into_iter().chain(self.ignored(server)).collect()
    }
}

impl Naming {
    /// A host that finds the server by itself neither needs a rule nor speaks for one that does not.
    fn needs_naming(&self, server: &Server) -> Option<Finding> {
        let needy = self.calling.values().filter(|calling| 5 * calling.named.count() >= 4 * calling.all);
        let all: u64 = needy.clone().map(|calling| calling.all).sum();
        let named = Turns::merged(needy.map(|calling| &calling.named));
        if all < FEWEST_CALLING || named.conversations() < FEWEST_CONVERSATIONS {
            return None;
        }
        let name = printable(server.name, 70);
        Some(Finding {
            whole_server: true,
            title: format!("{name} is seldom used in {} unless it is named", titles(&named)),
            advice: format!(
                "The message named it in {} of the {all} turns that called it. A standing rule can say that once and for all.",
                named.count()
            ),
            ..server.finding(Kind::NeedsNaming, &[], &[], &named)
        })
    }

    fn ignored(&mut self, server: &Server) -> Option<Finding> {
        if self.ignored.is_empty() {
            return None;
        }
        // Each place is marked with whether its turn called the server.
        let passed_over = self.ignored.iter().flat_map(|(_, turns)| turns).map(|turn| (place_of(turn), false));
        let mut places: Vec<(Place, bool)> =
            self.calls.drain(..).map(|place| (place, true)).chain(passed_over).collect();
        places.sort_unstable();
        let was_only_put_off = |turn: &Member| {
            let next = places.get(places.partition_point(|(place, _)| *place <= place_of(turn)));
            next.is_some_and(|&((conversation, ..), is_call)| is_call && conversation == turn.conversation)
        };
        let (mut ignored, mut confirmed, mut put_off) = (Turns::default(), Turns::default(), 0);
        for (pair, mut turns) in std::mem::take(&mut self.ignored) {
            if pair.label.is_some() || (pair.detail.is_plain_correction && pair.detail.corrected_to.is_some()) {
                confirmed.add(&pair, &turns, 1.0);
            } else {
                put_off += turns.extract_if(.., |turn| was_only_put_off(turn)).count() as u64;
            }
            if !turns.is_empty() {
                ignored.add(&pair, &turns, 1.0);
            }
        }
        let among = (self.obeyed.values().sum::<u64>() + put_off + ignored.count()) as f64;
        if ignored.count() < FEWEST_IGNORED
            || ignored.conversations() < 2
            || !ignored.have_share_over(RULES_ERROR, among)
        {
            return None;
        }
        Some(Finding {
            whole_server: true,
            confirmed: confirmed.count(),
            title: format!("{} was asked for by name in {}, and not used", printable(server.name, 70), titles(&ignored)),
            advice: "The host finished these turns with other tools or none. A standing rule can tell it to call the server."
                .into(),
            quoted: ignored.quoted(&confirmed),
            ..server.finding(Kind::Ignored, &[], &[], &ignored)
        })
    }
}

fn titles(turns: &Turns) -> String {
    listed(&Vec::from_iter(turns.hosts.iter().filter_map(|id| hosts::find(id)).map(|host| host.title.into())))
}
