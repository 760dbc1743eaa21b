//! A block of turns, grouped by all that figures and findings depend on. A rollup holds none of the users' words.
//!
//! It keeps which turns are in each group, because an interval needs to know their conversations, a finding their
//! phrasings, and a period can begin at any moment.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::counted::{CountedPair, Member};
use super::made_calls::CallSum;
use super::totals::OTHER;
use crate::routing::Millis;
use crate::routing::judge::conversation::CallFailure;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::hiding::Hiding;
use crate::routing::model::records::{Key, Replay, TurnRecord};
use crate::routing::model::text::Phrasing;
use crate::routing::model::turn::Outcome;

/// A block tells apart this many agents, and as many models, so that a new name in each turn makes no group of each.
const MOST_NAMES: usize = 50;

/// Which pairs a reader wants.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub server: Option<String>,
    pub since: Millis,
    /// The shadow whose replay of a pair comes first. The latest replay does otherwise.
    pub first_shadow: Option<String>,
    pub judge: Judge,
}

/// Whose verdict on a turn comes first, where several shadows have replayed it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Judge {
    /// A language model or a router that has decided comes before a local shadow, and `first_shadow` among equals.
    #[default]
    Best,
    /// `first_shadow` comes first, whatever it is.
    First,
    /// The other shadows are left out.
    Only,
}

impl Filter {
    pub fn admits(&self, server: &str) -> bool {
        self.server.as_ref().is_none_or(|wanted| wanted == server)
    }
}

/// The stored turns that a shadow is still to judge, and those that it never can because their words are gone.
#[derive(Debug, Default)]
pub struct Unread {
    pub keys: Vec<Key>,
    /// The time of the last turn without a call that lost its words before it was put to the shadow.
    pub unseen_until: Millis,
    /// The time of the last such turn that the shadow's sample took or left by chance before it lost them.
    pub sampled_until: Millis,
    /// The time of the last such turn that the shadow was unsure of, which no example can settle any more.
    pub unsure_until: Millis,
}

/// What the wire calls of one group have in common.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallGroup {
    pub server: String,
    pub tool: String,
    pub outcome: Outcome,
    /// Whether the server would not accept the caller's credentials.
    pub is_refused: bool,
    /// Whether they are the later parts of calls that began on another connection.
    pub is_continued: bool,
}

/// Each call is its turn's place in a rollup, and how long after the turn's start it came.
type Calls = Vec<(usize, Millis)>;

/// A rollup is stored as JSON. A release that changes what it holds adds a migration, after which all are made afresh.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollup {
    #[serde(with = "columns")]
    turns: Vec<Member>,
    /// Each group is what the host did, what the shadows made of it, and the places in `turns` of those that went so.
    pairs: Vec<(CountedPair, Vec<Replay>, Vec<usize>)>,
    /// The calls that have ended on the wire.
    calls: Vec<(CallGroup, Calls)>,
    /// All other calls, by their server and whether they failed.
    other_calls: Vec<(String, bool, Calls)>,
    /// Each rule by which a host hid tools, with the time of the last turn that had it.
    hidden: Vec<(Hiding, Millis)>,
}

/// The commonest of some names.
fn commonest<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut counts = HashMap::<_, usize>::default();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let mut names = Vec::from_iter(counts);
    names.sort_by_key(|&(name, count)| (Reverse(count), name));
    names.into_iter().take(MOST_NAMES).map(|(name, _)| name).collect()
}

impl Rollup {
    pub fn of(turns: &[TurnRecord]) -> Self {
        let mut rollup = Self { turns: turns.iter().map(Member::of).collect(), ..Self::default() };
        let (mut groups, mut calls) = (HashMap::<Vec<u8>, usize>::default(), HashMap::<_, Vec<_>>::default());
        let mut other_calls = HashMap::<_, Calls>::default();
        let agents = commonest(turns.iter().flat_map(|turn| &turn.agent));
        let models = commonest(turns.iter().flat_map(|turn| &turn.model));
        for (place, turn) in turns.iter().enumerate() {
            for pair in &turn.pairs {
                let replays = pair.replays.iter().map(|replay| Replay { due_at: None, ..replay.clone() });
                let mut counted = CountedPair::of(turn, pair);
                for (name, kept) in [(&mut counted.agent, &agents), (&mut counted.model, &models)] {
                    if name.as_ref().is_some_and(|name| !kept.contains(&name)) {
                        *name = Some(OTHER.into());
                    }
                }
                let new = (counted, replays.collect(), Vec::new());
                // A replay holds fractions, so a group is told from others by how it is written.
                let group = *groups.entry(serde_json::to_vec(&new).unwrap_or_default()).or_insert_with(|| {
                    rollup.pairs.push(new);
                    rollup.pairs.len() - 1
                });
                rollup.pairs[group].2.push(place);
            }
            for call in &turn.calls {
                if let Some((server, outcome)) = call.server.as_ref().zip(call.outcome) {
                    let is_refused = call.failure == Some(CallFailure::Refused);
                    let shape = (server, &call.tool, outcome, is_refused, call.is_continued);
                    calls.entry(shape).or_default().push((place, call.at - turn.at));
                }
            }
            for call in turn.other_calls() {
                other_calls.entry((call.server, call.has_failed)).or_default().push((place, call.at - turn.at));
            }
            turn.hidden.iter().for_each(|rule| rollup.note_hidden(rule, turn.at));
        }
        for ((server, tool, outcome, is_refused, is_continued), calls) in calls {
            let group = CallGroup { server: server.clone(), tool: tool.clone(), outcome, is_refused, is_continued };
            rollup.calls.push((group, calls));
        }
        for ((server, has_failed), calls) in other_calls {
            rollup.other_calls.push((server.into(), has_failed, calls));
        }
        rollup
    }

    fn note_hidden(&mut self, rule: &Hiding, at: Millis) {
        match self.hidden.iter_mut().find(|(known, _)| known == rule) {
            Some((_, last_at)) => *last_at = at.max(*last_at),
            None => self.hidden.push((rule.clone(), at)),
        }
    }

    fn members(&self, places: &[usize], since: Millis) -> impl Iterator<Item = Member> {
        places.iter().filter_map(|&place| self.turns.get(place).copied()).filter(move |turn| turn.at >= since)
    }

    /// Each group that the filter admits, once for every shadow that has replayed it, with its turns in the order of their keys.
    pub fn each_group(&self, filter: &Filter, mut each: impl FnMut(CountedPair, &[Member])) {
        for (pair, replays, places) in self.pairs.iter().filter(|(pair, ..)| filter.admits(&pair.server)) {
            let members: Vec<Member> = self.members(places, filter.since).collect();
            if !members.is_empty() {
                pair.with_each(replays, filter).into_iter().for_each(|pair| each(pair, &members));
            }
        }
    }

    /// What the host did in each group, with the times of its turns.
    pub fn routes(&self, since: Millis) -> impl Iterator<Item = (&CountedPair, impl Iterator<Item = Millis>)> {
        self.pairs.iter().map(move |(pair, _, places)| (pair, self.members(places, since).map(|turn| turn.at)))
    }

    /// Each turn that has a wanted pair, once however many it has, the last first. A pair comes with its first shadow.
    pub fn turns_with(&self, filter: &Filter, is_wanted: impl Fn(&CountedPair, Key) -> bool) -> Vec<&Member> {
        let mut wanted = vec![None; self.turns.len()];
        for (pair, replays, places) in self.pairs.iter().filter(|(pair, ..)| filter.admits(&pair.server)) {
            let pair = &pair.with_each(replays, filter)[0];
            for &place in places {
                if wanted.get(place) == Some(&None) && is_wanted(pair, self.turns[place].key) {
                    wanted[place] = Some(&self.turns[place]);
                }
            }
        }
        wanted.into_iter().rev().flatten().filter(|turn| turn.at >= filter.since).collect()
    }

    /// Adds what a shadow has not judged since a time. `may_see` says whether it may be sent a host's turns.
    pub fn add_unread(&self, shadow: &str, may_see: impl Fn(Option<&str>) -> bool, since: Millis, unread: &mut Unread) {
        for (pair, replays, places) in self.pairs.iter().filter(|(pair, ..)| pair.skipped.is_none()) {
            let found = replays.iter().find(|replay| replay.shadow == shadow).map(|replay| &replay.assessment);
            let (turns, is_allowed) = (self.members(places, since), may_see(pair.host.as_deref()));
            if pair.is_text_dropped && pair.calls.is_empty() {
                if found.is_some_and(|found| found.result == Ok(Verdict::Unsure)) {
                    let times = self.members(places, since).map(|turn| turn.at);
                    unread.unsure_until = times.fold(unread.unsure_until, Millis::max);
                }
                let gap = match found.map(|found| found.chance) {
                    None if is_allowed => &mut unread.unseen_until,
                    Some(Some(chance)) if chance > 0.0 && chance < 1.0 => &mut unread.sampled_until,
                    _ => continue,
                };
                *gap = turns.map(|turn| turn.at).fold(*gap, Millis::max);
            } else if pair.has_text && is_allowed && found.map_or(!pair.is_queued, |found| found.is_provisional) {
                unread.keys.extend(turns.map(|turn| turn.key));
            }
        }
    }

    /// Each group that a shadow was unsure of and could read again, with its turns' keys.
    pub fn unsure(
        &self,
        shadow: &str,
        since: Millis,
    ) -> impl Iterator<Item = (&CountedPair, impl Iterator<Item = Key>)> {
        let is_unsure =
            move |replay: &Replay| replay.shadow == shadow && replay.assessment.result == Ok(Verdict::Unsure);
        let groups = self.pairs.iter().filter(move |(pair, replays, _)| pair.has_text && replays.iter().any(is_unsure));
        groups.map(move |(pair, _, places)| (pair, self.members(places, since).map(|turn| turn.key)))
    }

    /// Each group of wire calls that the filter admits, with the key of each call's turn.
    pub fn calls(&self, filter: &Filter) -> impl Iterator<Item = (&CallGroup, Vec<Key>)> {
        let key = |&(place, delay): &(usize, Millis)| {
            self.turns.get(place).filter(|turn| turn.at + delay >= filter.since).map(|turn| turn.key)
        };
        let groups = self.calls.iter().filter(|(shape, _)| filter.admits(&shape.server));
        groups
            .map(move |(shape, calls)| (shape, calls.iter().filter_map(key).collect::<Vec<_>>()))
            .filter(|group| !group.1.is_empty())
    }

    /// Sums of the calls that the filter admits, from every source. Each comes with its server, which may have several.
    pub fn each_call_sum(&self, filter: &Filter, mut each: impl FnMut(&str, CallSum)) {
        let mut sum_up = |server: &str, calls: &Calls, is_continued: bool, has_failed: bool| {
            let times = calls.iter().filter_map(|&(place, delay)| Some(self.turns.get(place)?.at + delay));
            let (mut count, mut last_at) = (0, Millis::MIN);
            for at in times.filter(|&at| at >= filter.since) {
                count += 1;
                last_at = last_at.max(at);
            }
            if count > 0 && filter.admits(server) {
                let (calls, failed) = (count * u64::from(!is_continued), count * u64::from(has_failed));
                each(server, CallSum { calls, failed, last_at });
            }
        };
        for (group, calls) in &self.calls {
            let has_failed = CallFailure::of(group.outcome, group.is_refused).is_some_and(CallFailure::is_error);
            sum_up(&group.server, calls, group.is_continued, has_failed);
        }
        for (server, has_failed, calls) in &self.other_calls {
            sum_up(server, calls, false, *has_failed);
        }
    }

    pub fn catalogs(&self) -> impl Iterator<Item = &String> {
        self.pairs.iter().flat_map(|(pair, ..)| pair.catalog.iter().chain(&pair.name_list))
    }

    pub fn hidden(&self, since: Millis) -> impl Iterator<Item = &Hiding> {
        self.hidden.iter().filter(move |(_, last_at)| *last_at >= since).map(|(rule, _)| rule)
    }
}

/// Members are written a field at a time, each as its difference from the member before, which compresses far better.
mod columns {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Member, Phrasing};

    pub fn serialize<S: Serializer>(members: &[Member], out: S) -> Result<S::Ok, S::Error> {
        let column = |field: fn(&Member) -> i64| {
            members.iter().map(field).scan(0, |last, value| Some(value - std::mem::replace(last, value))).collect()
        };
        let columns: [Vec<i64>; 4] = [
            column(|member| member.key),
            column(|member| member.at),
            column(|member| member.conversation),
            column(|member| member.phrasing.map_or(-1, |phrasing| phrasing.0)),
        ];
        columns.serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Member>, D::Error> {
        let [keys, times, conversations, phrasings] = <[Vec<i64>; 4]>::deserialize(input)?.map(|column| {
            column.into_iter().scan(0, |sum: &mut i64, step| {
                *sum = sum.wrapping_add(step);
                Some(*sum)
            })
        });
        let member = |(((key, at), conversation), phrasing): (((_, _), _), i64)| Member {
            key,
            at,
            conversation,
            phrasing: (phrasing >= 0).then_some(Phrasing(phrasing)),
        };
        Ok(keys.zip(times).zip(conversations).zip(phrasings).map(member).collect())
    }
}
