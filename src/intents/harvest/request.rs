//! One request, in all the like phrasings that it came in, and what its turns say it should reach.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value, json};

use crate::intents::suite::{Exchange, NONE};
use crate::routing::Millis;
use crate::routing::judge::right::{Ground, Right, may_be_same};
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::operation::Choice;
use crate::routing::model::records::Key;
use crate::routing::model::text::{Phrasing, counted};
use crate::routing::stats::counted::CountedPair;

#[derive(Debug, Default)]
pub struct Request {
    /// The time and the key of the turn whose words stand for it.
    pub first: (Millis, Key),
    pub query: String,
    /// The turns before a request that leans on them.
    pub history: Vec<Exchange>,
    pub turns: usize,
    /// The first gives the entry its id.
    pub phrasings: Vec<Phrasing>,
    /// Each different thing that came of its turns.
    pub pairs: Vec<Rc<CountedPair>>,
}

impl<'a> Right<'a> {
    pub fn name(&self) -> &'a str {
        self.tool.unwrap_or(NONE)
    }
}

/// One pick as its name, and several as a list.
fn picks<'a>(picks: impl Iterator<Item = Option<&'a str>>) -> Value {
    match Vec::from_iter(BTreeSet::from_iter(picks.map(|pick| pick.unwrap_or(NONE))))[..] {
        [only] => only.into(),
        ref several => several.into(),
    }
}

fn has_operation(pick: Option<&str>) -> bool {
    pick.is_some_and(|name| Choice::parse(name).operation.is_some())
}

impl Request {
    pub fn add_pair(&mut self, pair: &Rc<CountedPair>) {
        if !self.pairs.iter().rev().any(|known| Rc::ptr_eq(known, pair) || known == pair) {
            self.pairs.push(pair.clone());
        }
    }

    pub fn take_in(&mut self, other: Self) {
        self.turns += other.turns;
        self.phrasings.extend(other.phrasings);
        other.pairs.iter().for_each(|pair| self.add_pair(pair));
    }

    fn any(&self, is_so: impl Fn(&CountedPair) -> bool) -> bool {
        self.pairs.iter().any(|pair| is_so(pair))
    }

    /// Whether the host, the shadow or a person has sent it to this server, or labelled it here.
    pub fn concerns_server(&self) -> bool {
        self.any(|pair| {
            !pair.calls.is_empty() || pair.shadow_pick.is_some() || pair.label.is_some() || pair.is_disputed()
        })
    }

    pub fn is_disputed(&self) -> bool {
        self.any(CountedPair::is_disputed)
    }

    pub fn is_waiting(&self) -> bool {
        self.any(CountedPair::is_waiting) && !self.any(|pair| pair.verdict.is_some())
    }

    fn host_picks(&self) -> impl Iterator<Item = Option<&str>> {
        self.pairs.iter().filter(|pair| pair.route.is_some()).map(|pair| pair.host_choice())
    }

    /// What it should reach, or why a person must decide. The latest label counts.
    pub fn expectation(&self, trust_host: bool) -> Result<Right<'_>, &'static str> {
        let rights =
            self.pairs.iter().filter_map(|pair| Some((pair.right()?, pair.label.as_ref().map(|label| label.at))));
        let best = rights.clone().max_by_key(|(right, at)| (right.ground, *at, has_operation(right.tool)));
        let best = best.map(|(right, _)| right);
        let has_rival =
            |best: Right| rights.clone().any(|(own, _)| own.ground == best.ground && !may_be_same(own.tool, best.tool));
        let host = self.host_picks().max_by_key(|pick| has_operation(*pick));
        let is_plain = |pair: &CountedPair| {
            pair.has_one_tool() && matches!(pair.verdict, None | Some(Verdict::Unsure | Verdict::Agree))
        };
        match best {
            Some(best) if best.ground == Ground::Correction && has_rival(best) => {
                Err("users corrected it to different tools")
            }
            Some(best) if best.is_confirmed() => Ok(best),
            _ if self.any(|pair| pair.is_corrected) => Err("disputed: the user corrected the host"),
            _ if self.is_disputed() => Err("disputed: the host and the shadow differ"),
            _ if self.host_picks().any(|pick| !may_be_same(pick, host.flatten())) => {
                Err("disputed: the host did not always choose alike")
            }
            Some(best) => Ok(best),
            None if host.is_none() => Err("interrupted before the host chose"),
            None if self.any(|pair| !is_plain(pair)) => Err("it took several tools, or the host had a reason to wait"),
            None if trust_host => Ok(Right { tool: host.flatten(), ground: Ground::Host }),
            None if self.any(CountedPair::has_text_on_trial) => {
                Err("host and shadow read an overlay that is still on trial")
            }
            None if self.any(|pair| pair.verdict == Some(Verdict::Agree)) => {
                Err("the shadow did not insist on this tool alone")
            }
            None if self.any(|pair| pair.verdict.is_some()) => Err("the shadow was unsure"),
            None => Err("not replayed"),
        }
    }

    /// The name of the tool that a person has said was right, if one has.
    pub fn confirmed(&self) -> Option<&str> {
        self.expectation(false).ok().filter(Right::is_confirmed).map(|expected| expected.name())
    }

    /// The look-ups that came before the tool, unless the host has also gone straight to it.
    pub fn look_ups(&self, tool: Option<&str>) -> BTreeSet<&String> {
        let Some(tool) = tool else { return BTreeSet::new() };
        let reaching = self.pairs.iter().filter(|pair| pair.host_chose(Some(tool)));
        let is_direct = reaching.clone().any(|pair| pair.look_ups_before(tool).next().is_none());
        if is_direct { BTreeSet::new() } else { reaching.flat_map(|pair| pair.look_ups_before(tool)).collect() }
    }

    pub fn entry(&self, expectation: &Result<Right, &str>) -> Value {
        let is_quoted = !self.any(|pair| !pair.source.traits().is_quoted);
        let origin = counted(self.turns, "turn") + if is_quoted { ", as the host's model quoted it" } else { "" };
        let mut entry =
            json!({"id": format!("rw-{}", self.phrasings[0]), "history": self.history, "query": self.query});
        let why = match expectation {
            Ok(expected) => {
                let Choice { tool, operation } = Choice::parse(expected.name());
                entry["expect"] = json!(tool);
                entry["operation"] = json!(operation);
                entry["after"] = json!(self.look_ups(expected.tool));
                expected.ground.in_words()
            }
            Err(why) => {
                let decided = self.pairs.iter().filter(|pair| pair.is_decided());
                entry["host"] = picks(self.host_picks());
                entry["shadow"] = picks(decided.map(|pair| pair.shadow_pick.as_deref()));
                why
            }
        };
        entry["note"] = json!(format!("{why}; {origin}"));
        if let Value::Object(members) = &mut entry {
            members.retain(|_, value| !value.is_null() && *value != json!([]));
        }
        entry
    }
}
