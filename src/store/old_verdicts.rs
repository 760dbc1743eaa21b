//! Turns the verdicts that earlier releases gave by other rules into skips, which no rate and no finding counts.

use anyhow::Result;
use serde::Deserialize;
use sqlx::any::AnyRow;

use super::change::Change;
use super::{codec, derived};
use crate::routing::judge::assessment::{Assessment, Detail};
use crate::routing::judge::verdict::Skip;
use crate::routing::model::records::{Replay, TurnRecord};
use crate::routing::stats::tally::is_local;

/// A turn of format 9, or one of its pairs or replays, as far as it marks the replays that came from format 7.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Marks {
    pairs: Vec<Marks>,
    replays: Vec<Marks>,
    is_legacy: bool,
}

pub fn retire(Replay { shadow, assessment, retired, .. }: &mut Replay) {
    if assessment.result.is_ok() {
        // A correction would make a finding. The other details may name another server's tool, and a purge looks for
        // those only in the assessment that counts.
        let detail = Detail { corrected_to: assessment.detail.corrected_to.take(), ..Detail::default() };
        *retired = Some(Box::new(Assessment { detail, ..assessment.clone() }));
        assessment.result = Err(Skip::EarlierRelease);
    }
    assessment.chance = None;
    assessment.correction_weight = 0.0;
    // Nothing is paid for twice unless the user asks for it.
    assessment.is_provisional |= is_local(shadow);
}

/// The turn of a row, if any of its replays has changed.
fn converted(row: &AnyRow) -> Option<TurnRecord> {
    // A damaged store is migrated before its unreadable turns are deleted.
    let mut turn = codec::turn_from(row).ok()?;
    let marks: Marks = codec::body_from(row).ok()?;
    let mut is_changed = false;
    for (pair, marks) in turn.pairs.iter_mut().zip(marks.pairs) {
        for (replay, mark) in pair.replays.iter_mut().zip(marks.replays) {
            let Assessment { result, detail, is_provisional, .. } = &mut replay.assessment;
            *is_provisional |= *result == Err(Skip::OtherHost);
            is_changed |= *is_provisional;
            let has_seen_the_call = is_local(&replay.shadow) && result.is_ok() && !detail.is_partial;
            if has_seen_the_call {
                // The verdict would be given again from its reading.
                turn.readings.retain(|stored| stored.shadow != replay.shadow);
            }
            if has_seen_the_call || mark.is_legacy {
                retire(replay);
                is_changed = true;
            }
        }
    }
    is_changed.then_some(turn)
}

impl Change {
    /// Format 7 had verdicts on one message and one server. Up to format 9, local shadows saw the host's call.
    pub(super) async fn retire_old_verdicts(&mut self) -> Result<()> {
        let mut last_key = 0;
        while let Some(rows) = codec::next_rows(&mut self.db, &mut last_key).await? {
            let turns: Vec<TurnRecord> = rows.iter().filter_map(converted).collect();
            self.save_turns(&derived::as_new(&turns)).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::judge::verdict::Verdict;

    #[test]
    fn an_old_correction_is_only_shown_and_an_old_skip_keeps_its_reason() {
        let mut replays = [Ok(Verdict::Disagree), Err(Skip::Budget)].map(|result| {
            let detail = Detail { corrected_to: Some("move_file".into()), ..Detail::default() };
            Replay { assessment: Assessment { result, detail, ..Assessment::default() }, ..Replay::default() }
        });
        replays.iter_mut().for_each(retire);
        let [judged, skipped] = &replays;
        assert_eq!(judged.assessment.detail.corrected_to, None);
        assert_eq!(judged.given().detail.corrected_to.as_deref(), Some("move_file"));
        assert_eq!([judged.given().result, skipped.given().result], [Ok(Verdict::Disagree), Err(Skip::Budget)]);
    }
}
