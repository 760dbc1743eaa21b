//! Misses must not count while calls do not. The rates of misses and bypasses set turns without a call against turns
//! with one, so from a call that cannot be scored until the next that can, that host's turns are in neither rate.

use crate::routing::judge::verdict::Skip;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, LastCall, PairRecord, Scan, TurnRecord};
use crate::routing::model::turn::Route;
use crate::routing::short_hash;

/// Notes what a pair that has just ended follows on from, and what it means for the next.
pub(super) fn keep(draft: &mut Draft, turn: &TurnRecord, pair: &mut PairRecord) {
    let source = turn.identity.source;
    if !source.traits().sees_silent_turns {
        return;
    }
    // The state is kept among the aliases, under a name that is no host's.
    let host = turn.host.as_deref().filter(|_| !source.traits().serves_many).unwrap_or_default();
    let (sender, name) = (format!("* {source} {host}"), short_hash(&pair.server));
    let last = draft.aliases(&sender).get(&name).and_then(|word| word.parse().ok()).unwrap_or(LastCall::NoneYet);
    // A call under a name that could not be placed may have been to this server.
    let is_in_doubt = pair.skipped == Some(Skip::NoCatalog) && pair.catalog.is_some();
    let own = match pair.skipped {
        _ if turn.route(&pair.server) != Route::Called && !is_in_doubt => last,
        None => LastCall::Scored,
        Some(Skip::Dispatched | Skip::Refused) => LastCall::Unscored,
        // While a server has no catalogue at all, its turns without a call wait too.
        Some(Skip::NoCatalog) if draft.latest_listing(&pair.server).is_some() => LastCall::Unscored,
        Some(_) => return,
    };
    if pair.last_call != LastCall::Unscored {
        pair.last_call = own;
    }
    pair.is_watched &= pair.last_call != LastCall::Unscored;
    if own != last {
        draft.changes.aliases.insert((sender, name), own.to_string());
    }
    if source.traits().has_loose_calls && last == LastCall::NoneYet && own == LastCall::Unscored {
        set_aside_earlier(draft, &pair.server);
    }
}

/// An agent whose very first call has a name that nobody knows would have named any earlier one alike.
fn set_aside_earlier(draft: &mut Draft, server: &str) {
    for key in draft.keys(Scan::all(Tag::BeforeCalls(server)).backwards(), |_| true) {
        let pair = draft.turn_mut(key).and_then(|turn| turn.pair_mut(server));
        if let Some(pair) = pair.filter(|pair| pair.last_call == LastCall::NoneYet) {
            (pair.last_call, pair.is_watched) = (LastCall::Unscored, false);
        }
    }
}
