//! Sets a turn among its neighbours, and beside what the same request did on the host's other servers.

use std::sync::Arc;

use foldhash::HashMap;

use super::conversation::{JudgedTurn, Step, Thread};
use super::neighbours;
use crate::routing::assemble::joining::IDLE;
use crate::routing::model::records::connection::ConnectionRecord;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Lookup, Needs, Scan, TurnRecord};

/// A request's calls to another server are looked for among this many calls on each side of its turn.
const NEAREST_CALLS: usize = 200;

/// A turn's own `wrap`, and the other ones that its host's process had running. A proxy knows nothing of its callers'
/// other servers, and a host's report of a turn names them all.
#[derive(Default)]
pub struct Wraps {
    pub own: Option<Arc<ConnectionRecord>>,
    pub peers: Vec<Arc<ConnectionRecord>>,
}

/// It remembers each connection's peers, since many turns share them.
#[derive(Default)]
pub struct Threads(HashMap<String, Vec<Arc<ConnectionRecord>>>);

impl Threads {
    /// Loads in bulk what the threads of some turns are made of: their neighbours, their wraps, and those wraps' peers' calls.
    pub fn load(draft: &mut Draft, turns: &[Arc<TurnRecord>]) -> Self {
        neighbours::load(draft, turns);
        let mut needs = Needs::default();
        needs
            .connections
            .extend(turns.iter().filter(|turn| turn.caller.is_none()).flat_map(|turn| turn.writer.clone()));
        draft.load(needs);
        let (mut threads, mut needs) = (Self::default(), Needs::default());
        for turn in turns {
            for _ in threads.wraps(draft, turn).peers {
                needs.near(Tag::UnmatchedIn(&turn.home), (turn.at, turn.key));
            }
        }
        draft.load(needs);
        threads
    }

    pub fn wraps(&mut self, draft: &mut Draft, turn: &TurnRecord) -> Wraps {
        let own = turn.writer.as_ref().filter(|_| turn.caller.is_none()).and_then(|writer| draft.connection(writer));
        let Some(own) = own else { return Wraps::default() };
        if !self.0.contains_key(&own.id) {
            self.0.insert(own.id.clone(), peers_of(draft, &own));
        }
        let mut peers: Vec<_> =
            self.0[&own.id].iter().filter(|peer| peer.was_open(turn.at, turn.at)).cloned().collect();
        peers.dedup_by(|one, other| one.server == other.server);
        Wraps { own: Some(own), peers }
    }

    pub fn thread(&mut self, draft: &mut Draft, record: &Arc<TurnRecord>) -> Thread {
        let mut thread = neighbours::find(draft, record);
        self.add_peers_steps(draft, record, &mut thread.turn);
        thread
    }

    pub fn add_peers_steps(&mut self, draft: &mut Draft, record: &TurnRecord, turn: &mut JudgedTurn) {
        for peer in self.wraps(draft, record).peers {
            if !turn.calls(&peer.server) {
                turn.steps.extend(steps_on(draft, &peer, record));
            }
        }
    }
}

/// They come by server, and each server's latest comes first.
fn peers_of(draft: &mut Draft, own: &ConnectionRecord) -> Vec<Arc<ConnectionRecord>> {
    let Some(parent) = own.parent else { return Vec::new() };
    let mut peers = draft.connections(Lookup::StartedBy(parent), |other| {
        (other.parent, &other.home, &other.host) == (own.parent, &own.home, &own.host)
            && other.server != own.server
            && other.catalog.is_some()
    });
    peers.sort_by(|one, other| (&one.server, other.opened_at).cmp(&(&other.server, one.opened_at)));
    peers
}

/// The calls that came to another server with the very same words, in the same session.
fn steps_on(draft: &mut Draft, peer: &ConnectionRecord, turn: &TurnRecord) -> Vec<Step> {
    let is_same = |other: &TurnRecord| {
        other.writer.as_ref() == Some(&peer.id)
            && turn.text().is_some()
            && (other.text(), &other.identity.session) == (turn.text(), &turn.identity.session)
    };
    let calls = Tag::UnmatchedIn(&turn.home);
    let sides = [
        Scan::during(calls, turn.at - IDLE..=turn.at).backwards(),
        Scan::during(calls, turn.at..=turn.identity.last_at + IDLE),
    ];
    let found = sides.into_iter().filter_map(|side| draft.find(side.limit(NEAREST_CALLS), is_same));
    found.min_by_key(|other| (other.at - turn.at).abs()).map(|other| other.steps.clone()).unwrap_or_default()
}
