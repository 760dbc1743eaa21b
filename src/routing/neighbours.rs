//! Which of a conversation's records are the turns before and after a given one.

use super::Millis;
use super::conversation::{LATER_TURNS, Turn};
use super::joining::SESSION_BREAK;

/// One record of a turn. On the wire, each server that a turn called has a record of its own.
#[derive(Debug, Clone)]
pub struct Record {
    pub turn: Turn,
    pub at: Millis,
    /// The host's id for a turn that was seen on the wire.
    pub wire_id: Option<String>,
    /// Whether it had the user's words, which may have been dropped since.
    pub had_words: bool,
    /// Whether the conversation ends here, or the turn that followed was not recorded.
    pub is_last: bool,
}

/// A turn, with the keys of all of its records.
pub struct Link {
    pub record: Record,
    pub keys: Vec<i64>,
}

pub struct Neighbours {
    /// The latest comes first.
    pub earlier: Vec<Link>,
    pub own: Link,
    pub later: Vec<Link>,
}

impl Neighbours {
    /// `records` are in order of time, and `place` is the turn's own among them.
    pub fn of(records: &[&Record], place: usize) -> Self {
        let (mut links, mut own): (Vec<Link>, _) = (Vec::new(), 0);
        for (at, &record) in records.iter().enumerate() {
            // A slash command stands between two turns without parting them.
            if at != place && !record.had_words && !record.is_last && record.turn.steps.is_empty() {
                continue;
            }
            match links.last_mut().filter(|last| record.wire_id.is_some() && last.record.wire_id == record.wire_id) {
                Some(Link { record: same, keys }) => {
                    same.turn.text = same.turn.text.take().or_else(|| record.turn.text.clone());
                    same.turn.steps.extend_from_slice(&record.turn.steps);
                    same.is_last |= record.is_last;
                    keys.push(record.turn.key);
                }
                None => links.push(Link { record: record.clone(), keys: vec![record.turn.key] }),
            }
            if at == place {
                own = links.len() - 1;
            }
        }
        let mut later = links.split_off(own + 1);
        let own = links.remove(own);
        let reach = std::iter::once(&own).chain(&later).take_while(|link| !link.record.is_last).count();
        later.truncate(reach.min(LATER_TURNS));
        let earlier = links.into_iter().rev().take_while(|link| !link.record.is_last).take(LATER_TURNS).collect();
        Self { earlier, own, later }
    }

    /// The time from which no further turn is expected to change the turn's verdicts.
    pub fn settles_at(&self) -> Millis {
        let last = &self.later.last().unwrap_or(&self.own).record;
        if last.is_last || self.later.len() == LATER_TURNS { 0 } else { last.at + SESSION_BREAK }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Keys = Vec<Vec<i64>>;

    /// Each sign is a record: `t` a turn, `/` a command, `.` a last turn, and a digit a turn with that id on the wire.
    fn around(signs: &str, place: usize) -> (Keys, Vec<i64>, Keys, bool) {
        let record = |(key, sign): (i64, char)| Record {
            turn: Turn { key, ..Turn::example("") },
            at: key,
            wire_id: sign.is_ascii_digit().then(|| sign.into()),
            had_words: sign != '/',
            is_last: sign == '.',
        };
        let records: Vec<Record> = (0..).zip(signs.chars()).map(record).collect();
        let found = Neighbours::of(&records.iter().collect::<Vec<_>>(), place);
        let keys = |links: &[Link]| links.iter().map(|link| link.keys.clone()).collect();
        (keys(&found.earlier), found.own.keys.clone(), keys(&found.later), found.settles_at() == 0)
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
