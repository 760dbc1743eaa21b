//! Makes turns of the spans of agents' traces. Spans come late, twice and out of order, and nothing says that the last
//! has come. So a turn is made once it looks whole and its trace has been quiet, and is amended if more comes after all.

pub mod held;
pub mod lacks;
mod listing;
pub mod servers;
mod tree;
mod turn;

use std::collections::BTreeSet;

use self::held::HeldSpan;
use self::lacks::Sign;
use self::tree::{Branch, Tree};
pub use self::turn::TracedTurn;
use super::reported::ABANDONED;
use crate::routing::model::span::Span;
use crate::routing::{HOUR, MINUTE, Millis, SECOND};

/// SDKs send what has ended every five seconds, so this is how long even a turn that looks whole waits for more.
pub const QUIET: Millis = 6 * SECOND;
/// The wait of a turn that lacks either its answer or the root of its trace, but not both.
const DOUBT: Millis = MINUTE;
/// How long a span is held in all, and how many of one trace are.
pub const LIFE: Millis = HOUR;
const MOST_SPANS: usize = 20_000;

/// When traces are looked at.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub now: Millis,
    /// Whether to do without the waits, except for a turn that is plainly still under way.
    pub is_hurried: bool,
    /// The longest that words may be kept.
    pub retention: Millis,
}

/// What has become of one trace's spans.
#[derive(Debug, Default)]
pub struct Gathered {
    pub turns: Vec<TracedTurn>,
    /// The model calls that are traces of their own, and only a part of a turn. Their words must bring them together.
    pub strays: Vec<Span>,
    pub kept: Vec<HeldSpan>,
    /// When to look again, if anything still waits.
    pub due_at: Option<Millis>,
    pub signs: Vec<Sign>,
}

/// `spans` are those of one trace, or else `are_strays` that have the same words.
pub fn gather(spans: Vec<HeldSpan>, are_strays: bool, moment: Moment) -> Gathered {
    let mut spans = held::merged(spans);
    let (tree, mut gathered) = (Tree::of(&spans), Gathered::default());
    let branches = tree.branches();
    let is_under_way = branches.iter().any(|branch| is_under_way(&tree, branch));
    let longest = ABANDONED.min(moment.retention);
    // Words that belong to no branch may yet come to.
    let mut due: Vec<Millis> = spans.iter().map(|held| held.heard_at + longest).collect();
    let mut leads = Vec::new();
    for (branch, is_inner) in branches.iter().zip(inner_ones(&tree, &branches)) {
        let members = || branch.members.iter().map(|&place| &spans[place]);
        let Some(heard_at) = members().filter(|held| !held.is_done).map(|held| held.heard_at).max() else { continue };
        let (lead, first) = (tree.lead(branch), &spans[branch.calls[0]]);
        let is_rooted = missing_above(&tree, branch).is_none();
        let is_alone = tree.ancestry(branch.calls[0]).run.is_none() && first.words().is_some();
        let is_stray = !are_strays && is_rooted && is_alone && !is_whole(&tree, branch);
        let wait = match lead {
            _ if members().any(|held| held.span.is_withheld) => 0,
            _ if is_stray && first.call().is_some_and(|call| call.has_output) => 0,
            None if !is_stray => ABANDONED,
            // Until its ancestors have come, it may be a subagent's that another branch has called.
            _ if !is_rooted && is_under_way => ABANDONED,
            _ if moment.is_hurried => 0,
            _ if is_rooted && is_whole(&tree, branch) => QUIET,
            _ => DOUBT,
        };
        let due_at = heard_at + wait.min(longest);
        branch.members.iter().for_each(|&place| due[place] = due_at);
        let turn = lead.map(|lead| (lead, tree.turn(branch, lead)));
        gathered.signs.extend(turn.as_ref().and_then(|(lead, turn)| Sign::of(&spans[*lead], turn)));
        if due_at > moment.now {
            continue;
        }
        if is_stray {
            for &place in &branch.calls {
                let above = tree.ancestry(place);
                let (session, user) = (above.session.map(Into::into), above.user.map(Into::into));
                gathered.strays.push(Span { parent: None, session, user, ..spans[place].span.clone() });
            }
        } else if let Some((lead, turn)) = turn.filter(|_| !is_inner) {
            leads.push(lead);
            gathered.turns.push(turn);
        }
    }

    leads.into_iter().for_each(|lead| spans[lead].is_lead = true);
    for (held, due_at) in spans.iter_mut().zip(due) {
        if held.is_done || due_at <= moment.now {
            held.is_done = true;
            held.drop_words();
        } else if held.call().is_some() || due_at < held.heard_at + longest {
            gathered.due_at = Some(gathered.due_at.map_or(due_at, |other| other.min(due_at)));
        }
    }
    spans.retain(|held| held.heard_at + LIFE > moment.now);
    gathered.kept = spans.split_off(spans.len().saturating_sub(MOST_SPANS));
    gathered
}

/// Takes the words from those of a trace's `new` spans whose turn is left out, as they or the `known` spans show.
pub fn drop_withheld_words(new: &mut [HeldSpan], mut known: Vec<HeldSpan>) {
    if !known.iter().chain(&*new).any(|held| held.span.is_withheld) {
        return;
    }
    known.extend_from_slice(new);
    let spans = held::merged(known);
    let mut branches = Tree::of(&spans).branches();
    branches.retain(|branch| branch.members.iter().any(|&place| spans[place].span.is_withheld));
    let ids =
        BTreeSet::from_iter(branches.iter().flat_map(|branch| &branch.members).map(|&place| &spans[place].span.id));
    new.iter_mut().filter(|held| ids.contains(&held.span.id)).for_each(HeldSpan::drop_words);
}

fn missing_above<'s>(tree: &Tree<'s>, branch: &Branch) -> Option<&'s str> {
    tree.ancestry(branch.calls[0]).missing
}

fn is_whole(tree: &Tree, branch: &Branch) -> bool {
    tree.lead(branch).is_some_and(|lead| tree.last_call(branch, lead).is_some())
}

fn is_under_way(tree: &Tree, branch: &Branch) -> bool {
    missing_above(tree, branch).is_some() && !is_whole(tree, branch)
}

/// For each branch, whether it may be a subagent's whose tool's span has not come. Such a one begins while another goes
/// on, and lacks another ancestor than that does. Two turns under one span that never comes lack the same.
fn inner_ones(tree: &Tree, branches: &[Branch]) -> Vec<bool> {
    let (mut inner, mut outer) = (Vec::new(), (Millis::MIN, None));
    for branch in branches {
        let missing = missing_above(tree, branch);
        inner.push(missing.is_some() && missing != outer.1 && tree.spans[branch.calls[0]].span.start < outer.0);
        let ends = branch.members.iter().map(|&place| tree.spans[place].span.end);
        let end = if is_under_way(tree, branch) { Millis::MAX } else { ends.max().unwrap_or_default() };
        if end > outer.0 {
            outer = (end, missing);
        }
    }
    inner
}
