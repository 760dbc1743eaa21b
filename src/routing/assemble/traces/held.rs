//! A span while the store holds it. It has the user's words until its turn is made. It then stays for a while without
//! them, so that a span that comes late or again finds its place.

use std::collections::BTreeMap;

use crate::routing::model::records::TurnRecord;
use crate::routing::model::span::{ModelCall, Span, SpanKind, Words};
use crate::routing::privacy::purging::PurgeScope;
use crate::routing::{Millis, stored};

stored! {
    HeldSpan {
        span: Span,
        heard_at: Millis,
        /// Whether all that it tells is in a turn, or never will be.
        is_done: bool,
        /// Whether a turn has been named after it.
        is_lead: bool,
        /// The length of the words that it has had, which is all that then tells one message from another.
        length: Option<usize>,
    }
}

impl HeldSpan {
    pub fn new(span: Span, now: Millis) -> Self {
        let mut held = Self { span, heard_at: now, ..Self::default() };
        match &mut held.span.kind {
            SpanKind::Model(call) => call.picks.retain(|pick| !is_answer(&pick.name)),
            _ => held.span.library.clear(),
        }
        held.length = held.words().map(str::len);
        if held.span.is_withheld {
            held.withhold();
        }
        held
    }

    pub fn call(&self) -> Option<&ModelCall> {
        if let SpanKind::Model(call) = &self.span.kind { Some(call) } else { None }
    }

    pub fn words(&self) -> Option<&str> {
        if let Words::Said(words) = &self.call()?.words { Some(words) } else { None }
    }

    pub fn may_have_words_of(&self, other: &Self) -> bool {
        self.length.zip(other.length).is_none_or(|(own, others)| own == others)
            && self.words().zip(other.words()).is_none_or(|(own, others)| own == others)
    }

    pub fn drop_words(&mut self) {
        if let SpanKind::Model(call) = &mut self.span.kind {
            call.reply.iter_mut().for_each(|reply| reply.end = None);
            if self.length.is_some() {
                call.words = Words::Withheld;
            }
        }
    }

    /// Only its place stays, so that the rest of its turn is left out too.
    pub fn withhold(&mut self) {
        let Span { trace, id, parent, start, end, is_partial, mut kind, .. } = std::mem::take(&mut self.span);
        match &mut kind {
            SpanKind::Model(call) => *call = ModelCall { is_continued: call.is_continued, ..ModelCall::default() },
            SpanKind::Tool(run) | SpanKind::Mcp(run) => *run = Default::default(),
            SpanKind::Run | SpanKind::Other => {}
        }
        self.span = Span { trace, id, parent, start, end, is_partial, kind, is_withheld: true, ..Span::default() };
    }

    /// Takes in the same span again, or a log record with its content.
    fn absorb(&mut self, mut other: Self) {
        let before = self.span.clone();
        if self.span.is_partial && !other.span.is_partial {
            std::mem::swap(&mut self.span.kind, &mut other.span.kind);
            std::mem::swap(&mut self.length, &mut other.length);
            self.span = Span { kind: std::mem::take(&mut self.span.kind), ..other.span.clone() };
            other.span.is_withheld = before.is_withheld;
        }
        if let (SpanKind::Model(own), SpanKind::Model(others)) = (&mut self.span.kind, other.span.kind) {
            own.is_continued |= others.is_continued;
            if self.length.is_none() && (other.length.is_some() || others.words != Words::Withheld) {
                (own.words, self.length) = (others.words, other.length);
            }
            if own.offer.is_none() && others.offer.is_some() {
                (own.offer, own.is_offer_cut) = (others.offer, others.is_offer_cut);
            }
            if !own.has_output && others.has_output {
                (own.has_output, own.picks, own.reply) = (true, others.picks, others.reply);
            }
        }
        // A copy that comes during a pause changes nothing of a turn that has been made.
        if self.span.is_withheld || (other.span.is_withheld && !self.is_done) {
            self.withhold();
        }
        if self.span != before {
            (self.is_done, self.heard_at) = (false, self.heard_at.max(other.heard_at));
        }
    }
}

/// pydantic-ai has its model give a structured answer through a tool of this name, which is no choice among tools.
pub fn is_answer(tool: &str) -> bool {
    tool.starts_with("final_result")
}

/// Each span once, in the order in which they began.
pub fn merged(mut spans: Vec<HeldSpan>) -> Vec<HeldSpan> {
    spans.sort_by_key(|held| (!held.is_done, held.heard_at));
    let mut by_id = BTreeMap::<String, HeldSpan>::new();
    for held in spans {
        match by_id.get_mut(&held.span.id) {
            Some(known) => known.absorb(held),
            None => _ = by_id.insert(held.span.id.clone(), held),
        }
    }
    let mut spans = Vec::from_iter(by_id.into_values());
    spans.sort_by_key(|held| (held.span.start, held.span.end));
    spans
}

/// Withholds those of a trace's spans that are in a purge's scope. Which server a tool is of is not known yet, so a
/// scope's server spares none of them.
pub fn purge(spans: &mut [HeldSpan], scope: &PurgeScope) {
    let is_in_session = scope.session.is_some() && spans.iter().any(|held| held.span.session == scope.session);
    let of_any_server = PurgeScope { server: None, ..scope.clone() };
    let matches = of_any_server.matcher();
    for held in spans {
        let mut turn = TurnRecord { at: held.span.start, ..TurnRecord::default() };
        turn.identity.text = held.words().map(Into::into);
        turn.reply_end = held.call().and_then(|call| call.reply.as_ref()?.end.clone());
        if is_in_session {
            turn.identity.session = scope.session.clone();
        }
        if matches(&turn) {
            held.withhold();
        }
    }
}
