//! The turn that one branch of a trace tells of.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::held::{HeldSpan, is_answer};
use super::tree::{Branch, Tree};
use crate::routing::assemble::reported::MAX_CALLS;
use crate::routing::model::hook::{HostCall, Traced, WholeTurn};
use crate::routing::model::source::Source;
use crate::routing::model::span::{ModelCall, SpanKind, ToolRun};
use crate::routing::{DAY, Millis};

/// The name of an agent that has none, and whose service has none.
const UNNAMED: &str = "agent";
/// One call has at most this many spans around its innermost.
const MOST_NESTED: usize = 3;

/// A list of tools that an agent's model was shown.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shown {
    pub agent: String,
    pub offer: Option<String>,
    pub is_cut: bool,
}

/// A turn whose tools have yet to be given their servers.
#[derive(Debug, Clone)]
pub struct TracedTurn {
    pub whole: WholeTurn,
    /// The lists from which a model chose for the user's own words.
    pub shown: Vec<Shown>,
    /// For each of the turn's calls, the list that it was picked from.
    pub picked_from: Vec<Shown>,
}

impl Tree<'_> {
    /// The model call that has the user's words, unless the branch lacks its beginning. A guardrail or a writer of
    /// titles may come before it, and has no tools.
    pub fn lead(&self, branch: &Branch) -> Option<usize> {
        let calls = || branch.calls.iter().filter_map(|&place| Some((place, self.spans[place].call()?)));
        let has_tools = |call: &ModelCall| call.offer.is_some() || call.is_offer_cut || !call.picks.is_empty();
        let known = calls().find(|(place, _)| self.spans[*place].is_lead);
        let (place, call) = known.or(calls().find(|(_, call)| has_tools(call))).or(calls().next())?;
        (!call.is_continued).then_some(place)
    }

    /// The calls that have the lead's words, and the others.
    fn parted(&self, branch: &Branch, lead: usize) -> (Vec<usize>, Vec<usize>) {
        branch.calls.iter().partition(|&&place| self.spans[place].may_have_words_of(&self.spans[lead]))
    }

    /// The call with which the model has stopped picking tools for the lead's words.
    pub fn last_call(&self, branch: &Branch, lead: usize) -> Option<&ModelCall> {
        let last = self.spans[*self.parted(branch, lead).0.last()?].call()?;
        let is_known = last.has_output || self.spans[lead].length.is_none();
        (is_known && last.picks.is_empty() && !last.has_failed).then_some(last)
    }

    fn shown(&self, place: usize) -> Shown {
        let held = &self.spans[place];
        let agent = self.ancestry(place).agent.or(held.span.service.as_deref()).unwrap_or(UNNAMED).into();
        let call = held.call();
        Shown {
            agent,
            offer: call.and_then(|call| call.offer.clone()),
            is_cut: call.is_some_and(|call| call.is_offer_cut),
        }
    }

    pub fn turn(&self, branch: &Branch, lead: usize) -> TracedTurn {
        let (held, above) = (&self.spans[lead], self.ancestry(lead));
        let members = || branch.members.iter().map(|&place| &self.spans[place].span);
        let (own, others) = self.parted(branch, lead);
        // Other words in the same run may be the user's next message, or a model's for its next agent. What was picked
        // for them is then neither this turn's, nor shown not to be.
        let picks_tools = |place: &usize| self.spans[*place].call().is_some_and(|call| !call.picks.is_empty());
        let doubt = others.into_iter().filter(|&place| place > lead).find(picks_tools);
        let last = self.last_call(branch, lead).filter(|_| doubt.is_none());
        // A turn from a clock that is far ahead would outlast its retention, and be in every report until then.
        let credible = |time: Millis| if time > held.heard_at + DAY { held.heard_at } else { time };
        let at = credible(held.span.start);
        let last_at = members().map(|span| credible(span.end)).max().unwrap_or_default().max(at);

        let mut shown = Vec::from_iter(own.iter().map(|&place| self.shown(place)));
        // A list is cut ever shorter as a conversation grows, so the lead's is the best there is.
        let is_cut = self.shown(lead).is_cut;
        shown.retain(|list| list.offer.is_some() && (is_cut || !list.is_cut));
        shown.sort();
        shown.dedup();
        let (mut calls, mut picked_from) = (Vec::new(), Vec::new());
        let places = branch.members.iter().copied().filter(|&place| doubt.is_none_or(|doubt| place < doubt));
        for (place, ended_at, call) in self.calls(&Vec::from_iter(places)).into_iter().take(MAX_CALLS) {
            calls.push((ended_at.map_or(last_at, credible), call));
            picked_from.push(self.shown(place));
        }
        let is_sequel = held.length.is_some() && held.words().is_none();
        let whole = WholeTurn {
            source: if held.span.is_past { Source::TraceFile } else { Source::Trace },
            id: format!("{}-{}", held.span.trace, held.span.id),
            session: above.session.map(Into::into).or_else(|| members().find_map(|span| span.session.clone())),
            user: above.user.map(Into::into).or_else(|| members().find_map(|span| span.user.clone())),
            agent: above.agent.map(Into::into).or(held.span.service.clone()),
            model: held.call().and_then(|call| call.model.clone()),
            at,
            last_at,
            text: held.words().map(Into::into),
            is_answered: last.is_some(),
            reply: last.and_then(|call| call.reply.clone()),
            calls,
            is_withheld: members().any(|span| span.is_withheld),
            traced: Some(Traced { trace: held.span.trace.clone(), is_sequel, is_cut, ..Traced::default() }),
            ..WholeTurn::default()
        };
        TracedTurn { whole, shown, picked_from }
    }

    /// Each call once, with the span that first tells of it and the time when its tool ended. A pick may have no span of
    /// its own, a tool's span may have no pick, and one call may be three spans within each other.
    fn calls(&self, places: &[usize]) -> Vec<(usize, Option<Millis>, HostCall)> {
        let mut calls: Vec<(usize, Option<Millis>, HostCall)> = Vec::new();
        let (mut unrun, mut of_span) = (HashMap::<&str, VecDeque<usize>>::default(), HashMap::default());
        let mut previous: Option<&HeldSpan> = None;
        for &place in places {
            let held = &self.spans[place];
            let Some(call) = held.call() else { continue };
            // Two libraries may each have a span for one model call.
            let is_twin = |other: &HeldSpan| {
                held.span.start < other.span.end
                    && held.span.library != other.span.library
                    && other.call().is_some_and(|other| other.picks.iter().map(name).eq(call.picks.iter().map(name)))
            };
            if previous.replace(held).is_some_and(is_twin) {
                continue;
            }
            for pick in &call.picks {
                unrun.entry(&pick.name).or_default().push_back(calls.len());
                calls.push((place, None, HostCall { is_mcp: true, ..pick.clone() }));
            }
        }
        for &place in places {
            let Some(inner) = self.tool_run(place) else { continue };
            let place = self.outermost_of_call(place);
            let (span, Some(run)) = (&self.spans[place].span, self.tool_run(place)) else { continue };
            // What a tool asks of a server by itself is no model's pick.
            let is_tools_own = matches!(span.kind, SpanKind::Mcp(_)) && self.ancestry(place).tool.is_some();
            if is_tools_own || run.name.is_empty() || is_answer(&run.name) {
                continue;
            }
            let number = *of_span.entry(place).or_insert_with(|| {
                let picks = unrun.entry(&run.name).or_default();
                let same = picks.iter().position(|&number| run.id.is_some() && calls[number].2.id == run.id);
                picks.remove(same.unwrap_or(0)).unwrap_or(calls.len())
            });
            if number == calls.len() {
                calls.push((place, None, HostCall { name: run.name.clone(), is_mcp: true, ..HostCall::default() }));
            }
            let (_, ended_at, call) = &mut calls[number];
            (*ended_at, call.failure) = (Some(span.end), call.failure.or(inner.failure));
        }
        calls.sort_by_key(|(place, ..)| *place);
        calls
    }

    fn tool_run(&self, place: usize) -> Option<&ToolRun> {
        if let SpanKind::Tool(run) | SpanKind::Mcp(run) = &self.spans[place].span.kind { Some(run) } else { None }
    }

    /// The framework's name for a tool may have a prefix that the MCP client's lacks.
    fn outermost_of_call(&self, mut place: usize) -> usize {
        for _ in 0..MOST_NESTED {
            let Some(outer) = self.ancestry(place).tool else { break };
            match self.tool_run(outer).zip(self.tool_run(place)) {
                Some((outers, own)) if outers.name.ends_with(&own.name) => place = outer,
                _ => break,
            }
        }
        place
    }
}

fn name(call: &HostCall) -> &str {
    &call.name
}
