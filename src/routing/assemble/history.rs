//! Turns from a host's transcripts.

use super::hooks::is_hooked_in;
use super::joining::TurnIdentity;
use super::{Assembler, SLACK};
use crate::routing::model::hook::{HostCall, PastTurn};
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key, Scan, TurnRecord};
use crate::routing::model::turn::Source;
use crate::routing::privacy::forgetting;
use crate::routing::{Millis, SECOND};

/// What became of the turns of an import.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Imported {
    pub added: u64,
    pub known: u64,
    /// The turns with no MCP call, where the transcript shows no server to have been connected.
    pub unrelated: u64,
    pub oldest: Option<Millis>,
}

/// Each turn comes with its host's id. It returns `tally` with these turns added.
pub fn import(draft: &mut Draft, turns: &[(&str, PastTurn)], mut tally: Imported) -> Imported {
    let (now, mut assembler) = (draft.context.now, Assembler::new(draft));
    turns.iter().for_each(|(host, past)| assembler.import(host, past, &mut tally));
    for key in assembler.finish(now) {
        if draft.turn(key).is_some_and(|turn| turn.identity.source.traits().is_history && turn.pairs.is_empty()) {
            forgetting::delete(draft, key);
        }
    }
    tally
}

impl Assembler<'_, '_> {
    fn import(&mut self, host: &str, past: &PastTurn, tally: &mut Imported) {
        let was_offered = past.text.is_some() && !past.offered.is_empty();
        if !was_offered && !past.calls.iter().any(|(_, call)| call.is_mcp) {
            tally.unrelated += u64::from(!past.id.is_empty());
            return self.leave_out(host, past);
        }
        let host = self.label_of(host, past);
        if self.was_heard_live(host, past) {
            tally.known += 1;
            return;
        }
        let known = self.imported(host, past);
        let key = known.unwrap_or_else(|| self.begin_imported(host, past));
        self.catch_up(key, past);
        self.reconcile(key);
        self.touched.insert(key);
        match (self.draft.turn(key).is_some_and(|turn| !turn.pairs.is_empty()), known) {
            (false, _) => tally.unrelated += 1,
            (true, Some(_)) => tally.known += 1,
            (true, None) => {
                tally.added += 1;
                tally.oldest = Some(tally.oldest.map_or(past.at, |oldest| oldest.min(past.at)));
            }
        }
    }

    /// A turn that is stored under its host's former id stays there, so that it is not counted twice.
    fn label_of<'h>(&mut self, host: &'h str, past: &PastTurn) -> &'h str {
        match self.draft.context.host(Some(host)).and_then(|traits| traits.former_id) {
            Some(former) if self.was_heard_live(former, past) || self.imported(former, past).is_some() => former,
            _ => host,
        }
    }

    /// A resumed session repeats its turns under their old ids.
    fn imported(&mut self, host: &str, past: &PastTurn) -> Option<Key> {
        let is_imported =
            |turn: &TurnRecord| turn.identity.source.traits().is_history && turn.host.as_deref() == Some(host);
        self.turn_with_id(&past.id, None, is_imported).map(|turn| turn.key)
    }

    /// Some hosts' hooks give no id, and may give the prompt in another form.
    fn was_heard_live(&mut self, host: &str, past: &PastTurn) -> bool {
        let is_measured = |turn: &TurnRecord| {
            turn.identity.source.traits().is_stepwise && turn.host.as_deref() == Some(host) && !turn.pairs.is_empty()
        };
        let is_alike = |turn: &TurnRecord| {
            let is_simultaneous = turn.identity.id.is_none() && (turn.at - past.at).abs() < SECOND;
            is_measured(turn) && (turn.identity.text == past.text || turn.is_text_dropped || is_simultaneous)
        };
        let by_id = self.turn_with_id(&past.id, None, is_measured);
        let by_time = self.host_conversation(host, &past.session).and_then(|name| {
            self.draft.find(Scan::during(Tag::Conversation(&name), past.at - SLACK..=past.at + SLACK), is_alike)
        });
        by_id.or(by_time).is_some()
    }

    fn begin_imported(&mut self, host: &str, past: &PastTurn) -> Key {
        let (id, session, text) = (Some(past.id.clone()), Some(past.session.clone()), past.text.clone());
        let turn = self.told_turn(host, TurnIdentity { source: Source::Import, id, session, text, last_at: past.at });
        self.draft.add_turn(TurnRecord { kept_from: Some(self.draft.context.now), hidden: past.hidden.clone(), ..turn })
    }

    /// A turn that was under way at the last import has grown since.
    fn catch_up(&mut self, key: Key, past: &PastTurn) {
        let Some(turn) = self.draft.turn_mut(key) else { return };
        past.reply.iter().for_each(|reply| turn.set_reply(reply));
        let Some(reported) = &mut turn.reported else { return };
        reported.last_at = reported.last_at.max(past.last_at);
        (reported.is_prompted, reported.ended_at) = (true, Some(reported.last_at));
        reported.is_stopped |= past.is_answered;
        for server in &past.offered {
            reported.offered.extend((!reported.offered.contains(server)).then(|| server.clone()));
        }
        for (at, call) in &past.calls {
            reported.add_call(*at, HostCall { stamp: Some(at.to_string()), ..call.clone() });
        }
    }

    /// The turns on either side of one that is not kept are no neighbours. Hooks that heard it have kept it, though.
    fn leave_out(&mut self, host: &str, past: &PastTurn) {
        let (home, session) = (self.draft.context.home, past.session.as_str());
        let is_command = !past.id.is_empty() && past.text.is_none() && past.calls.is_empty();
        let hooked = Scan::all(Tag::Hooked { home, host, session });
        if !is_command && self.draft.find(hooked, |turn| is_hooked_in(turn, home, host, session)).is_none() {
            self.end_conversation(self.host_conversation(host, session).as_deref(), past.at);
        }
    }
}
