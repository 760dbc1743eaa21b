//! Which of a conversation's records are the turns before and after a given one.

use std::sync::Arc;

use super::conversation::{JudgedTurn, LATER_TURNS, Thread};
use crate::routing::Millis;
use crate::routing::assemble::joining::SESSION_BREAK;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Needs, Position, Scan, TurnRecord};

/// More records than turns are read on each side of one, since some are commands and some are one turn on several servers.
pub const RECORDS_AROUND: usize = 8;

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

/// A turn's thread, as far as its conversation shows it.
pub fn find(draft: &mut Draft, turn: &Arc<TurnRecord>) -> Thread {
    let mut records = towards(draft, turn, Scan::FIRST, RECORDS_AROUND);
    records.reverse();
    records.push(turn.clone());
    records.extend(towards(draft, turn, Scan::LAST, RECORDS_AROUND));
    thread_among(records, turn)
}

/// Up to `most` records between a turn and one end of its conversation, the nearest first.
pub fn towards(draft: &mut Draft, turn: &TurnRecord, end: Position, most: usize) -> Vec<Arc<TurnRecord>> {
    let Some(name) = &turn.conversation else { return Vec::new() };
    let is_neighbour = |other: &TurnRecord, _| other.key != turn.key && other.conversation == turn.conversation;
    let found = draft.scan(Scan::between(Tag::Conversation(name), (turn.at, turn.key), end), most, is_neighbour);
    found.into_iter().map(|(record, _)| record).collect()
}

/// `records` are in order of time, and `own` is one of them.
fn thread_among(mut records: Vec<Arc<TurnRecord>>, own: &TurnRecord) -> Thread {
    // A slash command stands between two turns without parting them.
    records.retain(|record| record.key == own.key || record.had_text() || record.is_last || !record.steps.is_empty());
    let turns: Vec<_> = records.chunk_by(|one, next| are_one_turn(one, next)).collect();
    let place = turns.iter().take_while(|turn| turn.iter().all(|record| record.key != own.key)).count();
    let before = turns[..place].iter().rev().take(LATER_TURNS).take_while(|turn| !is_last(turn)).count();
    let after = turns[place..].iter().take(LATER_TURNS).take_while(|turn| !is_last(turn)).count();
    Thread {
        earlier: turns[place - before..place].iter().copied().map(JudgedTurn::of).collect(),
        turn: JudgedTurn { key: own.key, text: own.identity.text.clone(), ..JudgedTurn::of(turns[place]) },
        later: turns[place + 1..].iter().take(after).copied().map(JudgedTurn::of).collect(),
        servers: own.pairs.iter().map(|pair| pair.server.clone()).collect(),
        by_names: own.pairs.iter().filter(|pair| pair.name_list.is_some()).map(|pair| pair.server.clone()).collect(),
    }
}

/// On the wire, each server that a turn called has a record of its own.
fn are_one_turn(one: &TurnRecord, other: &TurnRecord) -> bool {
    let are_on_wire = one.writer.is_some() && other.writer.is_some();
    are_on_wire && one.identity.id.is_some() && one.identity.id == other.identity.id
}

fn is_last(turn: &[Arc<TurnRecord>]) -> bool {
    turn.iter().any(|record| record.is_last || record.conversation.is_none())
}

/// The time from which no further turn is expected to change a turn's verdicts.
pub fn settles_at(thread: &Thread) -> Millis {
    let last = &thread.later.last().unwrap_or(&thread.turn).records;
    if is_last(last) || thread.later.len() == LATER_TURNS { 0 } else { last[0].at + SESSION_BREAK }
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
        let records: Vec<_> = (0..).zip(signs.chars()).map(record).map(Arc::new).collect();
        let found = thread_among(records.clone(), &records[place]);
        let keys = |turn: &JudgedTurn| turn.records.iter().map(|record| record.key).collect();
        let all = |turns: &[JudgedTurn]| turns.iter().map(keys).collect();
        (all(&found.earlier), keys(&found.turn), all(&found.later), settles_at(&found) == 0)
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
