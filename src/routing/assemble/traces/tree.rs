//! Which of a trace's spans belong to one message of the user's.

use foldhash::HashMap;

use super::held::HeldSpan;
use crate::routing::model::span::SpanKind;

/// A model call that continues an earlier one is looked for among this many of the latest messages.
const RECENT: usize = 100;

/// What is above a span, as far as that has come. Spans are given by their places.
#[derive(Debug, Clone, Copy, Default)]
pub struct Ancestry<'s> {
    /// The outermost run, and the nearest tool's run.
    pub run: Option<usize>,
    pub tool: Option<usize>,
    /// The id of the ancestor that has not come, if there is one.
    pub missing: Option<&'s str>,
    /// The nearest agent, which may be the span's own, and the outermost session and user.
    pub agent: Option<&'s str>,
    pub session: Option<&'s str>,
    pub user: Option<&'s str>,
}

/// The spans of one message.
#[derive(Debug, Default)]
pub struct Branch {
    pub members: Vec<usize>,
    /// The model calls that no tool made. A subagent's "user" message is the model's words.
    pub calls: Vec<usize>,
}

pub struct Tree<'s> {
    pub spans: &'s [HeldSpan],
    /// A log record whose span has not come has none, and nor has a span that is its own ancestor.
    pub above: Vec<Option<Ancestry<'s>>>,
}

impl<'s> Tree<'s> {
    pub fn of(spans: &'s [HeldSpan]) -> Self {
        let whole = || spans.iter().map(|held| &held.span).enumerate().filter(|(_, span)| !span.is_partial);
        let mut children: HashMap<&str, Vec<usize>> = whole().map(|(_, span)| (span.id.as_str(), Vec::new())).collect();
        let mut waiting = Vec::new();
        for (place, span) in whole() {
            match span.parent.as_deref().and_then(|parent| children.get_mut(parent)) {
                Some(siblings) => siblings.push(place),
                None => waiting.push((place, Ancestry { missing: span.parent.as_deref(), ..Ancestry::default() })),
            }
        }
        let mut above = vec![None; spans.len()];
        while let Some((place, mut ancestry)) = waiting.pop() {
            let span = &spans[place].span;
            ancestry.agent = span.agent.as_deref().or(ancestry.agent);
            ancestry.session = ancestry.session.or(span.session.as_deref());
            ancestry.user = ancestry.user.or(span.user.as_deref());
            if span.kind == SpanKind::Run {
                ancestry.run.get_or_insert(place);
            }
            above[place] = Some(ancestry);
            if let SpanKind::Tool(_) | SpanKind::Mcp(_) = span.kind {
                ancestry.tool = Some(place);
            }
            waiting.extend(children[span.id.as_str()].iter().map(|&child| (child, ancestry)));
        }
        Self { spans, above }
    }

    pub fn ancestry(&self, place: usize) -> Ancestry<'s> {
        self.above[place].unwrap_or_default()
    }

    /// The branches with a model call, in order of time. An outermost run is one branch, unless it goes on with another.
    pub fn branches(&self) -> Vec<Branch> {
        let (mut branches, mut of_run) = (Vec::<Branch>::new(), HashMap::default());
        for (place, held) in self.spans.iter().enumerate() {
            let Some(Ancestry { run, tool: None, .. }) = self.above[place].filter(|_| held.call().is_some()) else {
                continue;
            };
            let number = *of_run.entry(run.unwrap_or(place)).or_insert_with(|| {
                let mut recent = branches.iter().enumerate().rev().take(RECENT);
                recent.find(|(_, branch)| self.goes_on(branch, held)).map_or(branches.len(), |(number, _)| number)
            });
            if number == branches.len() {
                branches.push(Branch::default());
            }
            branches[number].calls.push(place);
        }
        for place in 0..self.spans.len() {
            if let Some(&number) = of_run.get(&self.ancestry(place).run.unwrap_or(place)) {
                branches[number].members.push(place);
            }
        }
        branches
    }

    /// Whether a model call brings the results of a branch's last picks, or is another try at its last call.
    fn goes_on(&self, branch: &Branch, next: &HeldSpan) -> bool {
        let last = &self.spans[branch.calls[branch.calls.len() - 1]];
        let Some((before, after)) = last.call().zip(next.call()) else { return false };
        let awaits_results = !before.picks.is_empty() || !before.has_output;
        (before.has_failed || (after.is_continued && awaits_results))
            && last.span.end <= next.span.start + 1
            && last.may_have_words_of(next)
    }
}
