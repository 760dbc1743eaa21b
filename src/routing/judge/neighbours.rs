//! Which of a conversation's records are the turns before and after a given one.

use std::sync::Arc;

use super::conversation::{JudgedTurn, LATER_TURNS};
use crate::routing::Millis;
use crate::routing::assemble::joining::SESSION_BREAK;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Needs, Scan, TurnRecord};

/// More records than turns are read on each side of one, since some are commands and some are one turn on several servers.
pub const RECORDS_AROUND: usize = 8;

/// One turn of a conversation. On the wire, each server that a turn called has a record of its own.
pub struct Link {
    first: Arc<TurnRecord>,
    others: Vec<Arc<TurnRecord>>,
}

impl Link {
    pub fn records(&self) -> impl Iterator<Item = &Arc<TurnRecord>> {
        std::iter::once(&self.first).chain(&self.others)
    }

    fn is_last(&self) -> bool {
        self.records().any(|record| record.is_last || record.conversation.is_none())
    }

    fn takes(&self, record: &TurnRecord) -> bool {
        let are_on_wire = self.first.writer.is_some() && record.writer.is_some();
        are_on_wire && record.identity.id.is_some() && record.identity.id == self.first.identity.id
    }

    pub fn judged(&self) -> JudgedTurn {
        self.others.iter().fold(self.first.judged(), |mut turn, other| {
            turn.text = turn.text.or_else(|| other.identity.text.clone());
            turn.steps.extend_from_slice(&other.steps);
            turn
        })
    }
}

pub struct Neighbours {
    /// The latest comes first.
    pub earlier: Vec<Link>,
    pub own: Link,
    pub later: Vec<Link>,
}

impl Neighbours {
    /// Loads the records around some turns in bulk.
    pub fn load(draft: &mut Draft, turns: &[Arc<TurnRecord>]) {
        let mut needs = Needs::default();
        for turn in turns {
            if let Some(name) = &turn.conversation {
                needs.near(Tag::Conversation(name), (turn.at, turn.key));
            }
        }
        draft.load(needs);
    }

    pub fn find(draft: &mut Draft, turn: &Arc<TurnRecord>) -> Self {
        let mut side = |end| {
            let Some(name) = &turn.conversation else { return Vec::new() };
            let is_neighbour = |other: &TurnRecord, _| other.key != turn.key && other.conversation == turn.conversation;
            draft.scan(Scan::between(Tag::Conversation(name), (turn.at, turn.key), end), RECORDS_AROUND, is_neighbour)
        };
        let (before, after) = (side(Scan::FIRST), side(Scan::LAST));
        let place = before.len();
        Self::of(
            before.into_iter().rev().chain([(turn.clone(), turn.at)]).chain(after).map(|(record, _)| record),
            place,
        )
    }

    /// `records` are in order of time, and `place` is the turn's own among them.
    fn of(records: impl Iterator<Item = Arc<TurnRecord>>, place: usize) -> Self {
        let (mut links, mut own): (Vec<Link>, _) = (Vec::with_capacity(2 * RECORDS_AROUND + 1), 0);
        for (at, record) in records.enumerate() {
            // A slash command stands between two turns without parting them.
            if at != place && !record.had_text() && !record.is_last && record.steps.is_empty() {
                continue;
            }
            match links.last_mut().filter(|last| last.takes(&record)) {
                Some(last) => last.others.push(record),
                None => links.push(Link { first: record, others: Vec::new() }),
            }
            if at == place {
                own = links.len() - 1;
            }
        }
        let mut later = links.split_off(own + 1);
        let own = links.remove(own);
        let reach = std::iter::once(&own).chain(&later).take_while(|link| !link.is_last()).count();
        later.truncate(reach.min(LATER_TURNS));
        let earlier = links.into_iter().rev().take_while(|link| !link.is_last()).take(LATER_TURNS).collect();
        Self { earlier, own, later }
    }

    /// The time from which no further turn is expected to change the turn's verdicts.
    pub fn settles_at(&self) -> Millis {
        let last = self.later.last().unwrap_or(&self.own);
        if last.is_last() || self.later.len() == LATER_TURNS { 0 } else { last.first.at + SESSION_BREAK }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::assemble::joining::TurnIdentity;

    type Keys = Vec<Vec<i64>>;

    /// Each sign is a record: `t` a turn, `/` a command, `.` a last turn, and a digit a turn with that id on the wire.
    fn around(signs: &str, place: usize) -> (Keys, Vec<i64>, Keys, bool) {
        let record = |(key, sign): (i64, char)| TurnRecord {
            key,
            at: key,
            identity: TurnIdentity { id: sign.is_ascii_digit().then(|| sign.into()), ..TurnIdentity::default() },
            writer: Some("edge".into()),
            conversation: Some("chat".into()),
            is_text_dropped: sign != '/',
            is_last: sign == '.',
            ..TurnRecord::default()
        };
        let found = Neighbours::of((0..).zip(signs.chars()).map(record).map(Arc::new), place);
        let keys = |link: &Link| link.records().map(|record| record.key).collect();
        let all = |links: &[Link]| links.iter().map(keys).collect();
        (all(&found.earlier), keys(&found.own), all(&found.later), found.settles_at() == 0)
    }

    #[test]
    fn a_command_parts_nothing_and_a_last_turn_does() {
        assert_eq!(around("t/t/t", 2), (vec![vec![0]], vec![2], vec![vec![4]], false));
        assert_eq!(around("t.t.t", 2), (vec![], vec![2], vec![vec![3]], true));
        assert_eq!(around("ttttt", 0), (vec![], vec![0], vec![vec![1], vec![2], vec![3]], true));
    }

    #[test]
    fn records_with_one_id_on_the_wire_are_one_turn() {
        assert_eq!(around("11223", 3), (vec![vec![0, 1]], vec![2, 3], vec![vec![4]], false));
    }
}
