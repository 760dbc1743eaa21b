//! What to fix, ranked by the turns that it affects. A finding costs its reader time, so a false one is worse than none.

mod advice;
mod afresh;
mod choices;
mod corrected;
mod disputes;
mod failing;
mod finding;
mod habits;
mod idle;
mod naming;
mod presence;
mod skills;
mod turns;
mod unreached;
mod words;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

pub use self::advice::HIDE_OWN_TOOL;
pub use self::finding::Finding;
pub use self::presence::Presence;
use crate::routing::judge::misrouting::{Basis, Misrouting};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::lists::Lists;
use crate::routing::model::records::Key;
use crate::routing::model::skills::SERVER;
use crate::routing::named;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::rollup::CallGroup;
use crate::store::Store;

/// With fewer turns that concern a server, a lack of findings says little.
pub const FEWEST_TURNS: u64 = 20;

macro_rules! kinds {
    ($($($kind:ident)|+ => $finder:ty,)*) => {
        named! { #[derive(Default)] Kind { #[default] $($($kind,)+)* } }

        fn finders() -> Vec<Box<dyn Finder>> {
            vec![$(Box::<$finder>::default()),*]
        }
    };
}

// Among findings that affect as many turns, the earlier kind comes first.
kinds! {
    Grabs | Confused | Unclaimed | Missed | Bypassed => disputes::Disputes,
    NeedsNaming | Ignored => naming::Naming,
    Corrected => corrected::Corrected,
    Abandoned | Deferred | FirstStep => habits::Habits,
    Failing => failing::Failing,
    Cut | NeverChosen => unreached::Unreached,
    Replaced | Unused => idle::Idle,
}

/// Gathers the evidence for some kinds of finding from one server's traffic, weighs it, and puts it into words.
trait Finder: Send {
    fn add(&mut self, _group: &Group) {}

    /// Takes every turn that had the server, whatever became of it.
    fn add_any(&mut self, _pair: &CountedPair, _turns: &[Member]) {}

    /// Takes turns whose tools have been reworded or removed since, or by a trial.
    fn add_outdated(&mut self, _pair: &CountedPair, _turns: &[Member]) {}

    /// Takes calls on the wire, as the turn of each.
    fn add_calls(&mut self, _calls: &CallGroup, _turns: &[Key]) {}

    fn findings(&mut self, server: &Server) -> Vec<Finding>;
}

/// Turns that went the same way, in which the host called the server or should have.
struct Group<'a> {
    pair: &'a CountedPair,
    turns: &'a [Member],
    misrouting: Option<(Misrouting, Basis)>,
    /// Whether no tool fitted the requests then, but a tool has been added since.
    may_fit_new_tool: bool,
    /// Whether the host had every tool that is offered now.
    had_every_tool: bool,
}

/// What is known of a server once all of its traffic has been read.
struct Server<'a> {
    name: &'a str,
    /// What the server offers now, and then every tool that it has offered.
    catalogs: Vec<&'a Catalog>,
    /// The tools' names and the instructions, where a transcript shows them and there is no catalogue.
    name_list: Option<&'a Catalog>,
    /// The first of `catalogs`, without its restless sentences.
    calm: Option<Arc<Catalog>>,
    /// The offered tools that a model can see, if it is known what is offered.
    shown: Option<Vec<&'a Tool>>,
    has_enough_turns: bool,
    presence: &'a Presence,
    /// The findings of the kinds that come earlier.
    found: Vec<Finding>,
}

/// One server's traffic, boiled down to the evidence for each kind of finding.
pub struct Findings {
    /// All that the server offers now.
    pub offered: Option<Arc<Catalog>>,
    /// What stands in for that where only a transcript tells of the server.
    pub name_list: Option<Arc<Catalog>>,
    /// For each catalogue, whether it lacks a tool that is offered now.
    lacks_tools: HashMap<String, bool>,
    /// The turns in which the host or the shadow chose this server.
    turns: u64,
    /// The turns that are left out of `turns` because their tools have been reworded or removed since.
    pub outdated: u64,
    finders: Vec<Box<dyn Finder>>,
    afresh: Vec<afresh::Afresh>,
}

impl Default for Findings {
    fn default() -> Self {
        Self {
            offered: None,
            name_list: None,
            lacks_tools: HashMap::new(),
            turns: 0,
            outdated: 0,
            finders: finders(),
            afresh: Vec::new(),
        }
    }
}

impl Findings {
    pub fn has_enough_turns(&self) -> bool {
        self.turns >= FEWEST_TURNS
    }

    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], lists: &Lists) {
        self.afresh.iter_mut().for_each(|afresh| afresh.add(pair, turns, lists));
        self.finders.iter_mut().for_each(|finder| finder.add_any(pair, turns));
        let misrouting = pair.misrouting();
        let mut tools: Vec<&String> = pair.calls.iter().collect();
        if let Some((Misrouting::Displaced { right, .. }, _)) = &misrouting {
            tools.push(right);
        }
        if tools.is_empty() || !pair.is_evidence() {
            return;
        }
        let then_and_now = pair.catalog.as_ref().and_then(|hash| lists.calm_then_and_now(hash));
        let replaced = then_and_now.filter(|(then, now)| then.hash() != now.hash());
        let is_outdated = replaced.is_some_and(|(then, now)| {
            let has_changed = |name: &&String| {
                match (then.tool_of(name), now.tool_of(name)) {
                    (Some(old), Some(new)) => new.is_reworded_from(old),
                    // A skill that a later list lacks is most likely another project's.
                    (Some(_), None) => pair.server != SERVER,
                    (None, _) => false,
                }
            };
            // New instructions are a cure for a server that was passed over.
            tools.iter().any(has_changed) || (pair.calls.is_empty() && !then.has_same_instructions(now))
        });
        if is_outdated || pair.is_control() {
            self.outdated += turns.len() as u64;
            return self.finders.iter_mut().for_each(|finder| finder.add_outdated(pair, turns));
        }
        let lacks_tools =
            |then: &Catalog, now: &Catalog| now.tools().iter().any(|tool| then.tool(&tool.name).is_none());
        let had_every_tool = then_and_now.zip(self.offered.as_ref()).is_none_or(|((then, _), offered)| {
            !*self.lacks_tools.entry(then.hash().into()).or_insert_with(|| lacks_tools(then, offered))
        });
        let may_fit_new_tool = matches!(misrouting, Some((Misrouting::Unclaimed(_), _)))
            && replaced.is_some_and(|(then, now)| lacks_tools(then, now));
        self.turns += turns.len() as u64;
        let group = Group { pair, turns, misrouting, may_fit_new_tool, had_every_tool };
        self.finders.iter_mut().for_each(|finder| finder.add(&group));
    }

    pub fn add_calls(&mut self, calls: &CallGroup, turns: &[Key]) {
        self.finders.iter_mut().for_each(|finder| finder.add_calls(calls, turns));
    }

    pub async fn finish(
        mut self,
        store: &Store,
        name: &str,
        lists: &Lists,
        hidden: &[Hiding],
        presence: &Presence,
        is_own: bool,
    ) -> Result<Vec<Finding>> {
        let (offered, every_tool) = (self.offered.as_deref(), lists.every_tool());
        let is_shown = |tool: &&Tool| tool.is_shown(name, hidden, false);
        let mut server = Server {
            name,
            catalogs: offered.into_iter().chain(every_tool.as_deref()).collect(),
            name_list: self.name_list.as_deref(),
            calm: self.offered.as_ref().or(every_tool.as_ref()).map(|first| lists.restless.left_out_of(first)),
            shown: offered.map(|catalog| catalog.tools().iter().filter(is_shown).collect()),
            has_enough_turns: self.has_enough_turns(),
            presence,
            found: Vec::new(),
        };
        for finder in &mut self.finders {
            let found = finder.findings(&server);
            server.found.extend(found);
        }
        let mut findings = std::mem::take(&mut server.found);
        self.afresh.iter_mut().for_each(|afresh| afresh.revise(&mut findings, &server));
        if name == SERVER {
            skills::revise(&mut findings, &server);
        }
        for finding in &mut findings {
            finding.quote(store).await?;
            finding.fit_advice(&server, is_own);
        }
        Ok(findings)
    }
}
