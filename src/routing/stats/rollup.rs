//! A block of turns, grouped by all that figures and findings depend on. A rollup holds none of the users' words.
//!
//! It keeps which turns are in each group, because an interval needs to know their conversations, a finding their
//! phrasings, and a period can begin at any moment.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::rates::is_local;
use super::trial::Arm;
use crate::routing::judge::catching_up::{Newcomer, Unread};
use crate::routing::judge::conversation::CallFailure;
use crate::routing::judge::verdict::{Skip, Verdict};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::records::tags::number_for;
use crate::routing::model::records::{Key, Label, PairRecord, Replay, State, TurnRecord};
use crate::routing::model::text::Phrasing;
use crate::routing::model::turn::{ListedPair, Outcome, Pair, Route, Source};
use crate::routing::{Millis, stored};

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

/// All that tells one turn of a group from another.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Member {
    pub key: Key,
    pub at: Millis,
    /// A number for its conversation. A turn without one has a number of its own.
    pub conversation: i64,
    pub phrasing: Option<Phrasing>,
}

impl Member {
    pub fn of(turn: &TurnRecord) -> Self {
        let conversation = turn.conversation.as_ref().map_or(-turn.key, |name| number_for(&[name]));
        Self { key: turn.key, at: turn.at, conversation, phrasing: turn.text().map(Phrasing::of) }
    }
}

stored! {
    /// What the pairs of one group have in common.
    Shape {
        server: String,
        host: Option<String>,
        source: Source,
        catalog: Option<String>,
        arm: Option<Arm>,
        has_text: bool,
        is_text_dropped: bool,
        route: Option<Route>,
        is_watched: bool,
        calls: Vec<String>,
        failed_calls: Vec<String>,
        skipped: Option<Skip>,
        is_queued: bool,
        label: Option<Label>,
        replays: Vec<Replay>,
    }
}

impl Shape {
    fn of(turn: &TurnRecord, pair: &PairRecord) -> Self {
        let here = turn.steps.iter().filter(|step| step.is_on(&pair.server));
        Self {
            server: pair.server.clone(),
            host: turn.host.clone(),
            source: turn.identity.source,
            catalog: pair.catalog.clone(),
            arm: pair.arm.clone(),
            has_text: turn.text().is_some(),
            is_text_dropped: turn.text().is_none() && turn.is_text_dropped,
            route: (!pair.is_unfinished).then(|| turn.route(&pair.server)),
            is_watched: pair.is_watched,
            calls: here.clone().map(|step| step.choice().to_string()).collect(),
            failed_calls: here
                .filter(|step| step.failure == Some(CallFailure::Failed))
                .map(|step| step.choice().to_string())
                .collect(),
            skipped: pair.skipped,
            is_queued: pair.state == State::Waiting,
            label: pair.label.clone(),
            replays: pair.replays.iter().map(|replay| Replay { due_at: None, ..replay.clone() }).collect(),
        }
    }

    /// The pair once for each shadow that has replayed it, or once if none has.
    fn pairs(&self, filter: &Filter) -> impl Iterator<Item = Pair> {
        let is_other = |replay: &Replay| Some(&replay.shadow) != filter.first_shadow.as_ref();
        let rank = |replay: &Replay| {
            let lacks_verdict = replay.is_outdated() || replay.assessment.result.is_err();
            let is_unsure = replay.assessment.result == Ok(Verdict::Unsure);
            let worth = (filter.judge == Judge::Best).then_some((lacks_verdict, is_unsure, is_local(&replay.shadow)));
            (worth, is_other(replay), replay.is_outdated())
        };
        let shown = self.replays.iter().rev().filter(|replay| filter.judge != Judge::Only || !is_other(replay));
        let mut replays: Vec<Option<&Replay>> = shown.map(Some).collect();
        replays.sort_by_key(|replay| replay.map(rank));
        replays.extend(replays.is_empty().then_some(None));
        replays.into_iter().enumerate().map(|(place, replay)| self.pair(replay, place == 0))
    }

    fn pair(&self, replay: Option<&Replay>, is_first: bool) -> Pair {
        let assessment = replay.map(|replay| &replay.assessment);
        let never_had_text = (!self.has_text && !self.is_text_dropped).then_some(Skip::NoText);
        Pair {
            server: self.server.clone(),
            host: self.host.clone(),
            source: self.source,
            has_text: self.has_text,
            is_text_dropped: self.is_text_dropped,
            route: self.route,
            is_watched: self.is_watched,
            calls: self.calls.clone(),
            failed_calls: self.failed_calls.clone(),
            is_first,
            is_queued: self.is_queued,
            shadow: replay.map(|replay| replay.shadow.clone()),
            shadow_pick: assessment.and_then(|found| found.pick.clone()),
            verdict: assessment.and_then(|found| found.result.ok()),
            is_legacy: replay.is_some_and(Replay::is_outdated),
            is_corrected: assessment.is_some_and(|found| found.is_corrected),
            correction_weight: assessment.map_or(0.0, |found| found.correction_weight),
            detail: assessment.map(|found| found.detail.clone()).unwrap_or_default(),
            is_flaky: assessment.is_some_and(|found| found.is_flaky),
            skipped: self.skipped.or(assessment.and_then(|found| found.result.err())).or(never_had_text),
            chance: assessment.map(|found| found.chance),
            catalog: self.catalog.clone(),
            arm: self.arm.clone(),
            label: self.label.as_ref().map(|label| label.tool.clone()),
            labelled_at: self.label.as_ref().map_or(0, |label| label.at),
        }
    }
}

impl TurnRecord {
    /// The turn's pairs that the filter admits, each once for every shadow that has replayed it.
    pub fn listed(&self, filter: &Filter) -> Vec<ListedPair> {
        let (id, session) = (self.id(), self.session().map(String::from));
        let mut listed = Vec::new();
        for pair in self.pairs.iter().filter(|pair| filter.admits(&pair.server)) {
            listed.extend(Shape::of(self, pair).pairs(filter).map(|pair| ListedPair {
                key: self.key,
                id: id.clone(),
                at: self.at,
                session: session.clone(),
                text: self.identity.text.clone(),
                pair,
            }));
        }
        listed
    }
}

/// What the wire calls of one group have in common.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallShape {
    pub server: String,
    pub tool: String,
    pub outcome: Outcome,
    /// Whether the server would not accept the caller's credentials.
    pub is_refused: bool,
}

/// It is stored as JSON. A release that changes what it holds must clear the stored ones, which are then made afresh.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollup {
    #[serde(with = "columns")]
    turns: Vec<Member>,
    /// Each group lists places in `turns`.
    pairs: Vec<(Shape, Vec<usize>)>,
    /// Each call is its turn's place, and how long after the turn's start it came.
    calls: Vec<(CallShape, Vec<(usize, Millis)>)>,
    /// Each rule by which a host hid tools, with the time of the last turn that had it.
    hidden: Vec<(Hiding, Millis)>,
}

impl Rollup {
    pub fn of(turns: &[TurnRecord]) -> Self {
        let mut rollup = Self { turns: turns.iter().map(Member::of).collect(), ..Self::default() };
        let (mut groups, mut calls) = (HashMap::<Vec<u8>, usize>::default(), HashMap::<_, Vec<_>>::default());
        for (place, turn) in turns.iter().enumerate() {
            for shape in turn.pairs.iter().map(|pair| Shape::of(turn, pair)) {
                // A shape holds fractions, so it is told from others by how it is written.
                let group = *groups.entry(serde_json::to_vec(&shape).unwrap_or_default()).or_insert_with(|| {
                    rollup.pairs.push((shape, Vec::new()));
                    rollup.pairs.len() - 1
                });
                rollup.pairs[group].1.push(place);
            }
            for call in &turn.calls {
                if let Some((server, outcome)) = call.server.as_ref().zip(call.outcome) {
                    let shape = (server, &call.tool, outcome, call.failure == Some(CallFailure::Refused));
                    calls.entry(shape).or_default().push((place, call.at - turn.at));
                }
            }
            turn.hidden.iter().for_each(|rule| rollup.note_hidden(rule, turn.at));
        }
        for ((server, tool, outcome, is_refused), calls) in calls {
            rollup.calls.push((CallShape { server: server.clone(), tool: tool.clone(), outcome, is_refused }, calls));
        }
        rollup
    }

    fn note_hidden(&mut self, rule: &Hiding, at: Millis) {
        match self.hidden.iter_mut().find(|(known, _)| known == rule) {
            Some((_, last_at)) => *last_at = at.max(*last_at),
            None => self.hidden.push((rule.clone(), at)),
        }
    }

    /// Each group that the filter admits, once for every shadow that has replayed it, with its turns in the order of their keys.
    pub fn each_group(&self, filter: &Filter, mut each: impl FnMut(Pair, &[Member])) {
        for (shape, places) in self.pairs.iter().filter(|(shape, _)| filter.admits(&shape.server)) {
            let members = places.iter().filter_map(|&place| self.turns.get(place).copied());
            let members: Vec<Member> = members.filter(|turn| turn.at >= filter.since).collect();
            if !members.is_empty() {
                shape.pairs(filter).for_each(|pair| each(pair, &members));
            }
        }
    }

    /// Adds what a shadow has not judged since a time.
    pub fn add_unread(&self, newcomer: &Newcomer, since: Millis, Unread { keys, gaps }: &mut Unread) {
        for (shape, places) in self.pairs.iter().filter(|(shape, _)| shape.skipped.is_none()) {
            let replay = shape.replays.iter().find(|replay| replay.shadow == newcomer.shadow);
            let turns = places.iter().filter_map(|&place| self.turns.get(place)).filter(|turn| turn.at >= since);
            let host = shape.host.as_deref();
            if shape.is_text_dropped && shape.calls.is_empty() {
                let gap = match replay.map(|replay| replay.assessment.chance) {
                    None if (newcomer.may_see)(host) => &mut gaps.unseen,
                    Some(chance) if chance > 0.0 && chance < 1.0 => &mut gaps.sampled,
                    _ => continue,
                };
                *gap = turns.map(|turn| turn.at).fold(*gap, Millis::max);
            } else if shape.has_text && (replay.is_some() || !shape.is_queued) && newcomer.wants(host, replay) {
                keys.extend(turns.map(|turn| turn.key));
            }
        }
    }

    /// Each group of wire calls that the filter admits, with the key of each call's turn.
    pub fn calls(&self, filter: &Filter) -> impl Iterator<Item = (&CallShape, Vec<Key>)> {
        let key = |&(place, delay): &(usize, Millis)| {
            self.turns.get(place).filter(|turn| turn.at + delay >= filter.since).map(|turn| turn.key)
        };
        let groups = self.calls.iter().filter(|(shape, _)| filter.admits(&shape.server));
        groups
            .map(move |(shape, calls)| (shape, calls.iter().filter_map(key).collect::<Vec<_>>()))
            .filter(|group| !group.1.is_empty())
    }

    pub fn catalogs(&self, filter: &Filter) -> impl Iterator<Item = &String> {
        let is_recent = |places: &[usize]| {
            places.iter().filter_map(|&place| self.turns.get(place)).any(|turn| turn.at >= filter.since)
        };
        let groups = self.pairs.iter().filter(move |(shape, places)| filter.admits(&shape.server) && is_recent(places));
        groups.filter_map(|(shape, _)| shape.catalog.as_ref())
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

#[cfg(test)]
impl Member {
    /// A turn in a conversation of its own.
    pub fn example(key: Key, text: &str) -> Self {
        Self { key, at: 0, conversation: -key, phrasing: Some(Phrasing::of(text)) }
    }
}
