//! Finished turns that a host posts to the API.

use super::joining::{self, TurnIdentity};
use super::posted::may_be_of;
use super::{Assembler, conversation};
use crate::routing::judge::conversation::{Step, is_unique_name};
use crate::routing::model::hook::ArgumentKey;
use crate::routing::model::operation::{ANY_ARGUMENT, Choice, Chosen, Level};
use crate::routing::model::records::{CallRecord, Draft, PairRecord, TurnRecord};
use crate::routing::model::turn::ApiTurn;

/// Adds the turns that are new, and returns how many those are.
pub fn add_turns(draft: &mut Draft, turns: &[ApiTurn]) -> usize {
    draft.expect_turns(turns.len());
    for server in turns.iter().flat_map(|turn| &turn.servers) {
        draft.catalog_for(server, None, None);
    }
    if draft.should_wait() {
        return 0;
    }
    let (now, mut assembler) = (draft.context.now, Assembler::new(draft));
    let added = turns.iter().filter(|turn| assembler.add_turn(turn)).count();
    assembler.finish(now);
    added
}

/// A dispatcher's `operation` is the tool that it ran, which may have an operation of its own, as in `issue_read(get)`.
fn posted_choice(key: &ArgumentKey, operation: &str) -> Chosen {
    let mut chosen = Chosen::default();
    chosen.add(key, Level::Own, ANY_ARGUMENT, operation);
    if let Choice { tool, operation: Some(forwarded) } = Choice::parse(operation) {
        chosen.add(key, Level::Own, ANY_ARGUMENT, tool);
        chosen.add(key, Level::Forwarded, ANY_ARGUMENT, forwarded);
    }
    chosen
}

impl Assembler<'_, '_> {
    fn add_turn(&mut self, told: &ApiTurn) -> bool {
        let (home, session) = (self.draft.context.home, told.session.as_deref());
        let secret = self.draft.context.key;
        let user = secret.zip(told.user.as_deref()).map(|(secret, user)| secret.hash(&["user", user]));
        // Two users may each have a session "main", and neither's words may show in a question about the other's.
        let conversation = session.map(|name| {
            let parts = ["api", if is_unique_name(name) { "" } else { home }, name];
            conversation(&parts.into_iter().chain(user.as_deref()).collect::<Vec<_>>())
        });
        if told.is_withheld {
            self.end_conversation(conversation.as_deref(), told.at);
            return false;
        }
        let (id, text) = (Some(told.id.clone()), told.text.clone());
        let identity = TurnIdentity { source: told.source, id, session: told.session.clone(), text, last_at: told.at };
        let is_repeat = |stored: &TurnRecord| {
            let is_others = stored.user.is_some() && user.is_some() && stored.user != user;
            !is_others && joining::is_repeat(&stored.identity, &identity)
        };
        if self.turn_with_id(&told.id, session, is_repeat).is_some() {
            return false;
        }
        let call = |Step { server, tool, failure, operation, .. }| {
            let mut call = CallRecord { server, tool, failure, at: told.at, ..CallRecord::default() };
            if let Some((secret, operation)) = secret.zip(operation) {
                call.chosen = posted_choice(secret, &operation);
            }
            call
        };
        let pair = |server: &String| PairRecord { is_watched: true, ..PairRecord::open(server) };
        let mut turn = TurnRecord {
            at: told.at,
            identity,
            host: told.host.clone(),
            home: home.into(),
            conversation,
            calls: told.calls.iter().cloned().map(call).collect(),
            user,
            is_complete: true,
            builtin: told.builtin.clone(),
            pairs: told.servers.iter().map(pair).collect(),
            ..TurnRecord::default()
        };
        told.reply.iter().for_each(|reply| turn.set_reply(reply));
        let key = self.draft.add_turn(turn);
        self.stale.insert(key);
        self.resolve_names(key);
        let is_builtin =
            |call: &&Step| call.server.is_none() && !told.servers.iter().any(|own| may_be_of(&call.tool, own));
        let builtins = told.calls.iter().filter(is_builtin).map(|call| &call.tool);
        self.note_builtins(key, told.host.as_deref(), builtins);
        for server in &told.servers {
            self.draft.note_server(server, None);
            self.find_seen(key, server);
        }
        true
    }
}
