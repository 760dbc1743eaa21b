//! All that follows for one turn and one server from what a shadow has read: its verdict, and whether it was corrected.

use serde::{Deserialize, Serialize};

use super::conversation::{Step, Thread};
use super::correction::correction;
use super::verdict::{Case, Skip, Verdict};
use super::wording::Wording;
use crate::routing::model::operation::Choice;
use crate::routing::model::question::Answer;
use crate::routing::model::text::bounded_name;
use crate::routing::{is_default, stored};

/// What came of putting one turn to one shadow. It is stored as JSON: add fields, never rename one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The chance that the turn had of being sampled.
    pub chance: f64,
    pub answer: Result<Answer, Skip>,
    /// Whether the message is a bare reply to a turn that the question could not show.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_context: bool,
    /// The servers that the shadow was limited to, if it was. Only some of another server's turns were read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only_for: Vec<String>,
    /// It is kept with the answer, since the message itself may be dropped before the verdicts have settled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wording: Wording,
    /// Whether turns without a call from this turn's time had lost their words before the shadow could read them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks_silent_turns: bool,
}

impl Reading {
    pub fn new(chance: f64, answer: Result<Answer, Skip>) -> Self {
        Self {
            chance,
            answer,
            lacks_context: false,
            only_for: Vec::new(),
            wording: Wording::default(),
            lacks_silent_turns: false,
        }
    }

    /// A turn that the encoder found unrelated has been read too, as far as corrections go.
    fn was_read(&self) -> bool {
        matches!(self.answer, Ok(_) | Err(Skip::Unrelated))
    }
}

/// It is stored as JSON: add fields, never rename one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assessment {
    pub result: Result<Verdict, Skip>,
    /// The chance that the pair had of getting a verdict. Without one it is part of no sample, and so of no rate.
    pub chance: Option<f64>,
    /// Whether the shadow is to judge the pair again as soon as it may see it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_provisional: bool,
    pub pick: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_flaky: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_corrected: bool,
    /// How many turns it stands for in the correction rate. It is 0 if the turn does not count there.
    pub correction_weight: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub detail: Detail,
}

impl Default for Assessment {
    fn default() -> Self {
        Self {
            result: Err(Skip::Error),
            chance: Some(1.0),
            is_provisional: false,
            pick: None,
            is_flaky: false,
            is_corrected: false,
            correction_weight: 0.0,
            detail: Detail::default(),
        }
    }
}

stored! {
    /// What findings and harvests need beyond the verdict.
    Detail {
        /// The call that took the place of the right tool, or of the shadow's pick.
        instead: Option<Step>,
        /// The tool of this server that the user's correction led to.
        corrected_to: Option<String>,
        /// Whether a denied call or the message's own words show the correction.
        is_plain_correction: bool,
        /// Whether the correction led to another server that the turn is measured for.
        is_corrected_elsewhere: bool,
        /// Whether the shadow could not have read a turn without a call in this one's place.
        lacks_silent_turns: bool,
        /// Whether the shadow listed only the needs that it was sure of.
        is_partial: bool,
        /// Whether the message means nothing without its conversation.
        follows_up: bool,
        /// Whether the shadow named other tools than its pick, as equally good or as needed too, or thought it optional.
        has_alternatives: bool,
        /// Whether the host called no skill, since its model already had the one that the request needs.
        is_skill_loaded: bool,
    }
}

impl Assessment {
    /// A local shadow goes by descriptions, so it has no word on a server of which only the names are known.
    pub fn without_descriptions() -> Self {
        Self { result: Err(Skip::NamesOnly), chance: None, ..Self::default() }
    }
}

/// `next` is the same shadow's reading of the turn that follows.
pub fn assess(thread: &Thread, reading: &Reading, next: Option<&Reading>, server: &str) -> Assessment {
    let correction = correction(thread, reading.answer.as_ref().ok(), next)
        .filter(|correction| correction.servers.iter().any(|name| name == server));
    let is_plain_correction = correction.as_ref().is_some_and(|correction| correction.is_plain);
    let is_covered = reading.only_for.is_empty() || reading.only_for.iter().any(|name| name == server);
    let answer = if is_covered { reading.answer.as_ref().map_err(|skip| *skip) } else { Err(Skip::Unrelated) };
    let (is_corrected, lacks_context) = (correction.is_some(), reading.lacks_context);
    let ruling = answer.map(|answer| Case { thread, answer, is_corrected, lacks_context }.ruling(server));
    let result = ruling.as_ref().map(|ruling| ruling.verdict).map_err(|skip| *skip);
    let (pick, unexplained) = ruling.map_or((None, None), |ruling| (ruling.pick, ruling.instead));

    let (wrong, right) = correction.map_or((None, None), |correction| (correction.wrong, correction.right));
    let turned_to = right.as_ref().and_then(|step| step.server.as_ref());
    let is_corrected_elsewhere = turned_to.is_some_and(|other| other != server && thread.servers.contains(other));
    let corrected_to = right.filter(|step| step.is_on(server)).map(|step| step.choice().to_string());
    let instead = match corrected_to {
        Some(_) => {
            let steps = &thread.turn.steps;
            let last = || steps.iter().rfind(|step| step.is_on(server)).or(steps.last()).cloned();
            wrong.or(unexplained.filter(|_| result != Ok(Verdict::Detour))).or_else(last)
        }
        None => unexplained,
    };

    // If only the shadow's answer shows that the turn concerns the server, both turns had to be sampled.
    let own_weight = match () {
        () if thread.turn.calls(server) || is_corrected => 1.0,
        () if pick.is_some() => reading.chance.recip(),
        () => 0.0,
    };
    let mut needed = answer.iter().flat_map(|answer| &answer.needs).flat_map(|need| &need.tools);
    let is_skill_loaded =
        result == Ok(Verdict::AgreeNone) && needed.any(|id| id.on(server).is_some() && thread.turn.has_loaded(id));
    let read_next = next.filter(|next| is_covered && next.was_read());
    Assessment {
        result,
        chance: Some(if is_covered { reading.chance } else { 0.0 }),
        is_provisional: result == Err(Skip::OtherHost),
        is_flaky: answer.is_ok_and(|answer| answer.is_flaky),
        is_corrected,
        correction_weight: read_next.map_or(0.0, |next| own_weight / next.chance),
        detail: Detail {
            instead,
            corrected_to,
            is_plain_correction,
            is_corrected_elsewhere,
            is_skill_loaded,
            lacks_silent_turns: reading.lacks_silent_turns,
            is_partial: answer.is_ok_and(|answer| answer.is_partial),
            follows_up: answer.is_ok_and(|answer| answer.follows_up),
            has_alternatives: answer
                .ok()
                .zip(pick.as_ref())
                .is_some_and(|(answer, pick)| !answer.names_alone(server, Choice::parse(pick))),
        },
        pick: pick.map(|tool| bounded_name(&tool)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::judge::conversation::JudgedTurn;

    fn assessed(steps: &str, reading: Reading, next_steps: &str, corrects: bool) -> Assessment {
        let (turn, later) = (JudgedTurn::example(steps), vec![JudgedTurn::example(next_steps)]);
        let thread = Thread { earlier: Vec::new(), turn, later, servers: vec!["s".into()], by_names: Vec::new() };
        assess(&thread, &reading, Some(&Reading::new(0.25, Ok(Answer { corrects, ..Answer::default() }))), "s")
    }

    #[test]
    fn a_turn_on_which_both_were_misled_agrees_and_is_corrected() {
        let found = assessed("s.edit", Reading::new(0.5, Ok(Answer::example("s.edit"))), "s.comment", true);
        assert_eq!((found.result, found.is_corrected, found.correction_weight), (Ok(Verdict::Agree), true, 4.0));
        assert_eq!(found.detail.corrected_to.as_deref(), Some("comment"));
        assert_eq!(found.detail.instead, Some(Step::new(Some("s"), "edit")));
    }

    #[test]
    fn a_turn_counts_in_the_correction_rate_by_the_chance_that_it_had_of_counting() {
        let weight = |steps, answer| assessed(steps, Reading::new(0.5, answer), "", false).correction_weight;
        assert_eq!(weight("s.a", Err(Skip::NotSampled)), 4.0);
        assert_eq!(weight("", Ok(Answer::example("s.a"))), 8.0);
        assert_eq!(weight("", Ok(Answer::default())), 0.0);
    }

    #[test]
    fn a_shadow_that_is_limited_to_other_servers_says_nothing_of_this_one() {
        let reading = Reading { only_for: vec!["t".into()], ..Reading::new(1.0, Ok(Answer::example("s.a"))) };
        let found = assessed("s.b", reading, "", false);
        assert_eq!((found.result, found.chance, found.correction_weight), (Err(Skip::Unrelated), Some(0.0), 0.0));
    }
}
