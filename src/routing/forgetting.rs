//! What goes when turns are forgotten, by age or on request.

use super::conversation::Step;
use super::hook::HostCall;
use super::records::tags::Tag;
use super::records::{Draft, Key, Scan, TurnRecord};
use super::redact::{MARK, redact};
use super::text::{folded, spaced};
use super::turn::Route;
use super::{HOUR, Millis};

/// A turn that concerns no server is forgotten after this long.
pub const UNPAIRED: Millis = HOUR;
pub const TURNS_AT_ONCE: usize = 1000;

/// Hooks hear every prompt. One that concerned no wrapped server is not kept.
pub fn forget_unpaired(draft: &mut Draft) {
    for key in draft.keys(Scan::until(Tag::Unpaired, draft.context.now - UNPAIRED), |_| true) {
        delete(draft, key);
    }
}

/// Deletes those of some turns whose retention began before a time. The counters stay.
pub fn expire(draft: &mut Draft, keys: &[Key], before: Millis) {
    for turn in draft.turns(keys).iter().filter(|turn| is_expired(turn, before)) {
        delete(draft, turn.key);
    }
}

pub fn is_expired(turn: &TurnRecord, before: Millis) -> bool {
    turn.kept_from() < before && !turn.is_open()
}

/// Drops the words of some of the turns that concern no server, and whose retention began by a time.
pub fn drop_unrelated_texts(draft: &mut Draft, until: Millis) {
    for key in draft.keys(Scan::until(Tag::Unrelated, until).limit(TURNS_AT_ONCE), |_| true) {
        drop_text(draft, key);
    }
}

/// Drops the words of those turns that have been judged, unless the turn that follows needs them to be judged itself.
pub fn drop_spent_texts(draft: &mut Draft, keys: &[Key]) {
    for turn in draft.turns(keys).iter().filter(|turn| turn.has_spent_text()) {
        if !neighbour(draft, turn, false).and_then(|next| draft.turn(next)).is_some_and(|next| !next.is_done()) {
            drop_text(draft, turn.key);
        }
    }
}

/// The quotes of the same words go with them.
pub fn drop_text(draft: &mut Draft, key: Key) {
    for key in family(draft, key) {
        draft.turn_mut(key).into_iter().for_each(TurnRecord::drop_text);
    }
}

/// Every account of the same turn: the host's, and those on the wire that were merged into it.
fn family(draft: &mut Draft, key: Key) -> Vec<Key> {
    let told = draft.turn(key).and_then(|turn| turn.merged_into).unwrap_or(key);
    [key, told].into_iter().chain(draft.turn(told).iter().flat_map(|told| told.merged.clone())).collect()
}

fn delete(draft: &mut Draft, key: Key) {
    family(draft, key).into_iter().for_each(|key| draft.remove_turn(key));
}

fn neighbour(draft: &mut Draft, turn: &TurnRecord, is_before: bool) -> Option<Key> {
    let end = if is_before { Scan::FIRST } else { Scan::LAST };
    let onwards = Scan::between(Tag::Conversation(turn.conversation.as_ref()?), (turn.at, turn.key), end);
    draft.find(onwards, |other| other.key != turn.key && other.conversation == turn.conversation).map(|other| other.key)
}

/// The turns to purge. A turn must meet all that is set.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scope {
    pub before: Option<Millis>,
    pub server: Option<String>,
    pub session: Option<String>,
    /// A part of the text, in any case and spacing.
    pub text: Option<String>,
}

fn plain(text: &str) -> String {
    spaced(text).to_lowercase()
}

impl Scope {
    pub fn matcher(&self) -> impl Fn(&TurnRecord) -> bool {
        // What is stored has been redacted. But a secret alone would then match every turn that had any.
        let forms =
            self.text.as_ref().map(|text| [Some(plain(text)), Some(plain(&redact(text))).filter(|form| form != MARK)]);
        move |turn| {
            let holds = |forms: &[Option<String>; 2]| {
                let words =
                    turn.text().map(|text| plain(&format!("{text} {}", turn.reply_end.as_deref().unwrap_or_default())));
                words.is_some_and(|words| forms.iter().flatten().any(|form| words.contains(form)))
            };
            self.before.is_none_or(|before| turn.at < before)
                && self.session.as_ref().is_none_or(|session| turn.session() == Some(session))
                && self.server.as_ref().is_none_or(|server| turn.concerns(server))
                && forms.as_ref().is_none_or(holds)
        }
    }

    /// Whether it takes all of a server's turns, or of every server's.
    pub fn is_whole(&self) -> bool {
        *self == Self { server: self.server.clone(), ..Self::default() }
    }

    /// The server that is to be forgotten, if the scope is about a server and not about someone's words.
    fn only_server(&self) -> Option<&str> {
        self.server.as_deref().filter(|_| self.session.is_none() && self.text.is_none())
    }
}

pub fn purge(draft: &mut Draft, keys: &[Key], scope: &Scope) {
    for turn in draft.turns(keys) {
        if let Some(server) = scope.only_server().filter(|server| turn.pairs.iter().any(|pair| pair.server != *server))
        {
            forget_server(draft, &turn, server);
            continue;
        }
        // The turns on either side would otherwise pass for neighbours.
        if let Some(before) = neighbour(draft, &turn, true).and_then(|key| draft.turn_mut(key)) {
            before.is_last = true;
        }
        delete(draft, turn.key);
    }
}

/// A turn that other servers saw too keeps their verdicts. It loses its words if it went to this one.
fn forget_server(draft: &mut Draft, turn: &TurnRecord, server: &str) {
    if turn.route(server) == Route::Called {
        drop_text(draft, turn.key);
    }
    let on_wire = draft.turns(&turn.merged).into_iter().filter(|seen| seen.concerns(server));
    let on_wire: Vec<Key> = on_wire.map(|seen| seen.key).collect();
    on_wire.iter().for_each(|&key| draft.remove_turn(key));

    let Some(turn) = draft.turn_mut(turn.key) else { return };
    turn.merged.retain(|key| !on_wire.contains(key));
    turn.pairs.retain(|pair| pair.server != server);
    for call in turn.calls.iter_mut().filter(|call| call.server.as_deref() == Some(server)) {
        (call.server, call.tool) = (None, String::new());
    }
    turn.steps.iter_mut().filter(|step| step.is_on(server)).for_each(|step| *step = Step::new(None, ""));
    // Shadows' answers name the server's tools too, so they go. The other servers' verdicts stand without them.
    (turn.readings, turn.hidden, turn.revision) = (Vec::new(), Vec::new(), turn.revision + 1);
    for replay in turn.pairs.iter_mut().flat_map(|pair| &mut pair.replays) {
        replay.assessment.detail.instead.take_if(|step| step.is_on(server));
    }
    let Some(account) = &mut turn.account else { return };
    account.offered.retain(|alias| folded(alias) != folded(server));
    for told in &mut account.calls {
        if told.seen.as_ref().map_or_else(|| told.call.is_of(server), |seen| seen.server == server) {
            (told.call, told.seen) = (HostCall::default(), None);
        }
    }
}
