//! What goes when someone asks for turns to be forgotten.

use std::sync::Arc;

use super::forgetting::{delete, drop_text, load_families};
use super::redact::{MARK, redact};
use crate::routing::assemble::matching::is_alias_of;
use crate::routing::judge::conversation::Step;
use crate::routing::judge::neighbours;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::hook::HostCall;
use crate::routing::model::records::{Draft, Key, PairRecord, Scan, TurnRecord};
use crate::routing::model::text::spaced;
use crate::routing::model::turn::Route;
use crate::routing::{HOUR, Millis, short_hash, stored};

/// A notice lets a reader of the store check a guess at the purged words, so it is not kept for long.
pub const NOTICE_LIFE: Millis = 7 * 24 * HOUR;

/// The turns to purge. A turn must meet all that is set.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PurgeScope {
    pub before: Option<Millis>,
    pub server: Option<String>,
    pub session: Option<String>,
    /// A part of the text, in any case and spacing.
    pub text: Option<String>,
}

/// The mark of a redaction becomes one sign, so that no phrase is found within it.
fn plain(text: &str) -> String {
    spaced(text).to_lowercase().replace(MARK, "\u{fffc}")
}

/// The words of a turn and of its reply, as a phrase is looked for in them.
fn words_of(turn: &TurnRecord) -> Option<String> {
    Some(format!("{}\n{}", plain(turn.text()?), plain(turn.reply_end.as_deref().unwrap_or_default())))
}

impl PurgeScope {
    /// The text as it would be stored, if that is another. It then stands for every text with other secrets in those places.
    pub fn redacted_text(&self) -> Option<String> {
        self.text.as_deref().map(redact).filter(|form| Some(form) != self.text.as_ref() && plain(form) != plain(MARK))
    }

    /// Only within one session is the redacted form taken to mean the same words.
    fn phrases(&self) -> Vec<String> {
        let redacted = self.redacted_text().filter(|_| self.session.is_some());
        self.text.iter().chain(&redacted).map(|form| plain(form)).collect()
    }

    pub fn matcher(&self) -> impl Fn(&TurnRecord) -> bool {
        let phrases = self.phrases();
        move |turn| {
            self.before.is_none_or(|before| turn.at < before)
                && self.session.as_ref().is_none_or(|session| turn.session() == Some(session))
                && self.server.as_ref().is_none_or(|server| turn.concerns(server))
                && (phrases.is_empty()
                    || words_of(turn).is_some_and(|words| phrases.iter().any(|own| words.contains(own))))
        }
    }

    /// Whether it takes all of a server's turns, or of every server's.
    pub fn is_whole(&self) -> bool {
        *self == Self { server: self.server.clone(), ..Self::default() }
    }

    /// Whether a turn in the scope loses its words. One that only other servers have a use for keeps them.
    pub fn takes_words_of(&self, turn: &TurnRecord) -> bool {
        self.only_server()
            .is_none_or(|server| may_be_for(turn, server) || turn.pairs.iter().all(|pair| pair.server == server))
    }

    /// The server that is to be forgotten, if the scope is about a server and not about someone's words.
    fn only_server(&self) -> Option<&str> {
        self.server.as_deref().filter(|_| self.session.is_none() && self.text.is_none())
    }
}

stored! {
    /// What a shared store keeps of a purge, for the turns that were still in other homes' spools. It has only salted hashes
    /// of the names and the words that were to be forgotten.
    Notice {
        before: Millis,
        salt: String,
        server: Option<String>,
        session: Option<String>,
        /// Each form of the text, with its length in bytes.
        phrases: Vec<(usize, String)>,
    }
}

impl Notice {
    pub fn of(scope: &PurgeScope, now: Millis, salt: String) -> Self {
        let salted = Self { before: scope.before.map_or(now, |before| before.min(now)), salt, ..Self::default() };
        let hash = |name: &String| salted.hash(name.as_bytes());
        let phrases = scope.phrases().iter().map(|phrase| (phrase.len(), hash(phrase))).collect();
        Self { server: scope.server.as_ref().map(hash), session: scope.session.as_ref().map(hash), phrases, ..salted }
    }

    fn hash(&self, bytes: &[u8]) -> String {
        short_hash([self.salt.as_bytes(), bytes].concat())
    }

    /// The scope as far as it matters for purging this turn, if the turn is in it.
    fn scope_for(&self, turn: &TurnRecord) -> Option<PurgeScope> {
        let named = |wanted: &Option<String>, names: Vec<&str>| match wanted {
            Some(hash) => {
                names.into_iter().find(|name| self.hash(name.as_bytes()) == *hash).map(|name| Some(name.to_owned()))
            }
            None => Some(None),
        };
        let servers = turn.pairs.iter().map(|pair| &pair.server).chain(turn.calls.iter().flat_map(|call| &call.server));
        let server = named(&self.server, servers.map(String::as_str).collect()).filter(|_| turn.at < self.before)?;
        let session = named(&self.session, turn.session().into_iter().collect())?;
        let text = if self.phrases.is_empty() { None } else { Some(words_of(turn).filter(|words| self.is_in(words))?) };
        Some(PurgeScope { before: None, server, session, text })
    }

    fn is_in(&self, words: &str) -> bool {
        self.phrases
            .iter()
            .any(|(length, hash)| words.as_bytes().windows(*length.max(&1)).any(|part| self.hash(part) == *hash))
    }
}

/// Purges those of some turns that have come from a spool or a trace only after a purge that was meant for them. What is imported
/// or posted after a purge is wanted.
pub fn purge_late(draft: &mut Draft, keys: impl Iterator<Item = Key> + Clone) {
    for notice in draft.purges() {
        for key in keys.clone() {
            let is_spooled = |turn: &Arc<TurnRecord>| {
                let traits = turn.identity.source.traits();
                !traits.is_whole || traits.is_timed
            };
            let Some(turn) = draft.turn(key).filter(is_spooled) else { continue };
            if let Some(scope) = notice.scope_for(&turn) {
                purge(draft, &[key], &scope);
            }
        }
    }
}

pub fn purge(draft: &mut Draft, keys: &[Key], scope: &PurgeScope) {
    let turns = load_families(draft, keys);
    neighbours::load(draft, &turns);
    for &key in keys {
        // The turn that this one was merged into stands for both, unless it was lost with a damaged page.
        let Some(turn) = draft.turn(key) else { continue };
        let turn = turn.merged_into.and_then(|key| draft.turn(key)).unwrap_or(turn);
        if let Some(server) = scope.only_server().filter(|server| turn.pairs.iter().any(|pair| pair.server != *server))
        {
            forget_server(draft, &turn, server);
            continue;
        }
        // The turns on either side would otherwise pass for neighbours.
        let before = neighbours::towards(draft, &turn, Scan::FIRST, 1).pop();
        if let Some(before) = before.and_then(|before| draft.turn_mut(before.key)) {
            before.is_last = true;
        }
        delete(draft, turn.key);
    }
}

/// Whether a turn went to a server, or nothing shows that it was not meant for it.
fn may_be_for(turn: &TurnRecord, server: &str) -> bool {
    let is_meant = |pair: &PairRecord| {
        let mut found = pair.replays.iter().map(|replay| replay.given());
        let mut verdicts = found.clone().filter_map(|found| found.result.ok());
        let is_judged = verdicts.any(|verdict| verdict != Verdict::Unsure || turn.route(server) == Route::Elsewhere);
        !is_judged || pair.label.is_some() || found.any(|found| found.pick.is_some() || found.is_corrected)
    };
    turn.route(server) == Route::Called || turn.pair(server).is_some_and(is_meant)
}

/// A turn that other servers saw too keeps their verdicts. It loses its words if they may have been for this one.
fn forget_server(draft: &mut Draft, turn: &TurnRecord, server: &str) {
    if may_be_for(turn, server) {
        drop_text(draft, turn.key);
    }
    let on_wire = draft.turns(&turn.merged).into_iter().filter(|wire| wire.concerns(server));
    let on_wire: Vec<Key> = on_wire.map(|wire| wire.key).collect();
    on_wire.iter().for_each(|&key| draft.remove_turn(key));

    let Some(turn) = draft.turn_mut(turn.key) else { return };
    turn.merged.retain(|key| !on_wire.contains(key));
    turn.pairs.retain(|pair| pair.server != server);
    for call in turn.calls.iter_mut().filter(|call| call.server.as_deref() == Some(server)) {
        (call.server, call.tool, call.chosen) = Default::default();
    }
    turn.steps.iter_mut().filter(|step| step.is_on(server)).for_each(|step| *step = Step::new(None, ""));
    // Shadows' answers name the server's tools too, so they go. The other servers' verdicts stand without them.
    (turn.readings, turn.hidden, turn.revision) = (Vec::new(), Vec::new(), turn.revision + 1);
    for replay in turn.pairs.iter_mut().flat_map(|pair| &mut pair.replays) {
        replay.assessment.detail.instead.take_if(|step| step.is_on(server));
    }
    let Some(reported) = &mut turn.reported else { return };
    reported.offered.retain(|alias| !is_alias_of(alias, server));
    reported.name_lists.retain(|alias, _| !is_alias_of(alias, server));
    reported.searches.rename(|name| (!is_alias_of(name, server)).then(|| name.into()));
    crate::routing::assemble::commands::forget_others(reported, &turn.pairs);
    for own in &mut reported.calls {
        if own.call.reads_resource_of(server) {
            own.call.resource_of = None;
        }
        if own.on_wire.as_ref().map_or_else(|| own.call.is_of(server), |wire| wire.server == server) {
            (own.call, own.on_wire) = (HostCall::default(), None);
        }
    }
}
