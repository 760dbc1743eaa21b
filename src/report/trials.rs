//! A trial's two arms side by side, and what can be said of them so far.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::commands::{Command, Commands};
use super::figures::percent;
use crate::routing::model::records::Label;
use crate::routing::model::source::Source;
use crate::routing::model::text::{Phrasing, counted, printable};
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::estimate::Figure;
use crate::routing::stats::rates::Rate;
use crate::routing::stats::trial::difference::Difference;
use crate::routing::stats::trial::sides::Sides;
use crate::routing::stats::trial::{Arm, Trial};
use crate::routing::{Millis, named};
use crate::store::{Filter, Store};
use crate::system::{timestamp, to_the_minute};

named! {
    /// What the overlay has been shown to do. `Mixed` is better in one rate and worse in another.
    #[derive(Default)]
    Effect { Better, Worse, Mixed, #[default] Undecided }
}

#[derive(Debug, Default, Serialize)]
pub struct TrialReport {
    pub server: String,
    /// A hash of the overlay, and the percentage that gets it.
    pub trial: String,
    pub shadow: String,
    pub source: Source,
    pub began: String,
    /// Those of the control arm, and those of the arm with the overlay.
    pub conversations: [usize; 2],
    /// The turns that are in neither arm, since their hosts may have gone by the other arm's list.
    pub left_out: usize,
    /// The control arm's turns that only the shadow disputes.
    pub to_review: usize,
    /// Whether clearly fewer of the overlay's turns are scored, so that those without a call are worth a review.
    pub has_lost_turns: bool,
    pub rates: BTreeMap<Rate, Contrast>,
    pub result: Effect,
    /// While it is undecided, about how many more conversations the nearest rate needs.
    pub more_conversations: Option<u64>,
    pub conclusion: String,
}

#[derive(Debug, Serialize)]
pub struct Contrast {
    pub control: Figure,
    pub overlay: Figure,
    pub difference: Difference,
    pub result: Effect,
    pub more_conversations: Option<u64>,
    /// Whether much of the difference rests on the shadow's word alone, so that more traffic would not decide it.
    pub needs_review: bool,
    /// How far a review could move it.
    #[serde(skip)]
    doubt: f64,
}

/// The latest label that each phrasing of a server has in a trial.
type Labels = BTreeMap<String, BTreeMap<Phrasing, Label>>;

/// Each server's trials, and in each the turns by their shadow and source.
type Trials = BTreeMap<(String, String), BTreeMap<(String, Source), Arms>>;

/// One trial's turns from one source, as one shadow judged them.
#[derive(Default)]
struct Arms {
    sides: Sides,
    span: Option<(Millis, Millis)>,
    /// How many of the turns have this shadow as their best judge.
    best_judged: usize,
    report: TrialReport,
}

impl Arms {
    fn add(&mut self, pair: &CountedPair, turns: &[Member]) {
        let (Some(arm), Some(_)) = (&pair.arm, pair.observation()) else { return };
        for turn in turns {
            let span = self.span.get_or_insert((turn.at, turn.at));
            *span = (span.0.min(turn.at), span.1.max(turn.at));
        }
        if pair.is_first {
            self.best_judged += turns.len();
        }
        if arm.is_in_doubt {
            self.report.left_out += turns.len();
            return;
        }
        if !arm.has_overlay && pair.is_disputed() && pair.awaits_review() {
            self.report.to_review += turns.len();
        }
        let side = if arm.has_overlay { &mut self.sides.overlay } else { &mut self.sides.control };
        side.add(pair, turns, arm.unit);
    }

    fn conversations(&self) -> [usize; 2] {
        [self.sides.control.conversations.len(), self.sides.overlay.conversations.len()]
    }

    fn contrast(&self, rate: Rate) -> Option<Contrast> {
        let (control, overlay) = (self.sides.control.evidence.figure(rate)?, self.sides.overlay.evidence.figure(rate)?);
        let (difference, doubt) = self.sides.difference(rate)?;
        let result = Effect::of(difference.is_lower(), difference.is_higher());
        let more = (difference.traffic_needed() - 1.0) * self.conversations().iter().sum::<usize>() as f64;
        let more_conversations = (result == Effect::Undecided).then(|| roughly(more));
        let needs_review = result == Effect::Undecided && doubt > difference.value.abs() / 2.0;
        Some(Contrast { control, overlay, difference, result, more_conversations, needs_review, doubt })
    }

    fn report(mut self, commands: &Commands) -> TrialReport {
        // Only a hook's turn has an arm when it makes no call, so no other source can show the calls that were not made.
        self.sides.has_silent_turns = self.report.source.traits().is_stepwise;
        self.sides.share = Trial::share_in(&self.report.trial).unwrap_or(0.5);
        let shown = Rate::in_trials().filter(|rate| self.sides.has_silent_turns || !rate.needs_silent_turns());
        let rates: BTreeMap<Rate, Contrast> = shown.filter_map(|rate| Some((rate, self.contrast(rate)?))).collect();
        let has_lost_turns = self.sides.has_lost_turns();
        let moved = |result: Effect, word: &str| -> Vec<String> {
            let moved = rates.iter().filter(|(_, contrast)| contrast.result == result);
            moved.map(|(&rate, _)| format!("{} is {word}", rate.definition().title)).collect()
        };
        let (lower, mut higher) = (moved(Effect::Better, "lower"), moved(Effect::Worse, "higher"));
        if higher.is_empty() && self.sides.loses_right_calls() {
            higher.push("requests that rightly reach the server without it get no call".into());
        }
        // An arm that makes no call has no rate of needless ones.
        if !rates.contains_key(&Rate::ShadowToNone) && self.sides.adds_needless_calls() {
            higher.push("more requests that need no tool get a call".into());
        }
        let result = Effect::of(!lower.is_empty(), !higher.is_empty());
        // A rate that is the same in both arms may stay so for ever, and is no guide.
        let widest =
            rates.values().max_by(|one, other| one.difference.value.abs().total_cmp(&other.difference.value.abs()));
        let needs_traffic = result == Effect::Undecided && !has_lost_turns;
        let more_conversations = if needs_traffic { widest.and_then(|widest| widest.more_conversations) } else { None };
        let is_in_doubt = |contrast: &Contrast| {
            contrast.needs_review && widest.is_some_and(|widest| contrast.doubt > widest.difference.value.abs() / 2.0)
        };
        let conclusion = match (result, more_conversations) {
            (Effect::Undecided, _) if has_lost_turns && !self.sides.has_silent_turns => {
                "Undecided: the server gets fewer calls with the overlay, and only hooks show the turns without one."
                    .into()
            }
            (Effect::Undecided, _) if has_lost_turns || rates.values().any(is_in_doubt) => {
                let turns = match self.report.to_review {
                    0 => "the overlay's turns".into(),
                    count => counted(count, "disputed turn"),
                };
                let review = commands.about(Command::Review, &self.report.server);
                format!("Undecided: only a person can say which text routes rightly. Run `{review}`, for {turns}.")
            }
            (Effect::Undecided, None) if self.conversations().contains(&0) => {
                "Undecided: an arm has no judged turn yet.".into()
            }
            (Effect::Undecided, None) => "Undecided: no rate has turns in both arms yet.".into(),
            (Effect::Undecided, Some(more)) => {
                format!("Undecided: about {} needed.", counted(more, "more conversation"))
            }
            (Effect::Mixed, _) => {
                format!("The overlay is both better and worse: {}.", [lower, higher].concat().join(" and "))
            }
            _ => format!("The overlay is {result}: {}.", [lower, higher].concat().join(" and ")),
        };
        let (began, conversations) = (timestamp(self.span.unwrap_or_default().0), self.conversations());
        TrialReport {
            began,
            conversations,
            has_lost_turns,
            rates,
            result,
            more_conversations,
            conclusion,
            ..self.report
        }
    }
}

impl Effect {
    fn of(is_lower: bool, is_higher: bool) -> Self {
        match (is_lower, is_higher) {
            (true, true) => Self::Mixed,
            (true, false) => Self::Better,
            (false, true) => Self::Worse,
            (false, false) => Self::Undecided,
        }
    }
}

/// Rounded up to two digits.
fn roughly(count: f64) -> u64 {
    let step = 10f64.powf((count.max(10.0).log10() - 1.0).floor());
    ((count / step).ceil() * step).max(1.0) as u64
}

/// Reads the trials, in which each of the `known` labels holds for the same words in either arm. It also returns the
/// labels that it has met.
async fn read(store: &Store, filter: &Filter, known: &Labels) -> Result<(Trials, Labels)> {
    let (mut trials, mut met) = (Trials::new(), Labels::new());
    let add = |pair: CountedPair, turns: &[Member]| {
        let (Some(arm), Some(shadow)) = (&pair.arm, &pair.shadow) else { return };
        let series = trials.entry((pair.server.clone(), arm.trial.clone())).or_default();
        let arms = series.entry((shadow.clone(), pair.source)).or_insert_with(|| {
            let (server, trial, shadow) = (pair.server.clone(), arm.trial.clone(), shadow.clone());
            let report = TrialReport { server, trial, shadow, source: pair.source, ..TrialReport::default() };
            Arms { report, ..Arms::default() }
        });
        if !pair.is_follow_up()
            && let Some(label) = &pair.label
        {
            for phrasing in turns.iter().filter_map(|turn| turn.phrasing) {
                let latest = met.entry(pair.server.clone()).or_default().entry(phrasing).or_default();
                if (label.at, &label.tool) > (latest.at, &latest.tool) {
                    *latest = label.clone();
                }
            }
        }
        if pair.is_follow_up() || pair.label.is_some() || pair.is_corrected {
            return arms.add(&pair, turns);
        }
        let label = |turn: &Member| known.get(&pair.server)?.get(&turn.phrasing?);
        for run in turns.chunk_by(|one, other| label(one) == label(other)) {
            arms.add(&CountedPair { label: label(&run[0]).cloned(), ..pair.clone() }, run);
        }
    };
    store.each_group(filter, add).await?;
    Ok((trials, met))
}

/// The trials that have had a turn in the filter's period, each from its own start. The latest comes first.
pub async fn gather(store: &Store, filter: &Filter, commands: &Commands) -> Result<Vec<TrialReport>> {
    let Some(since) = store.trials_began(filter.since).await? else { return Ok(Vec::new()) };
    let whole = Filter { since, ..filter.clone() };
    let (mut trials, labels) = read(store, &whole, &Labels::new()).await?;
    // Reading twice takes far less memory than keeping every turn until the last label is known.
    if !labels.is_empty() {
        (trials, _) = read(store, &whole, &labels).await?;
    }
    let best = trials.into_values().filter_map(|series| series.into_values().max_by_key(|arms| arms.best_judged));
    let recent = best.filter(|arms| arms.span.is_some_and(|(_, last)| last >= filter.since));
    let mut reports: Vec<TrialReport> = recent.map(|arms| arms.report(commands)).collect();
    reports.sort_by(|one, other| other.began.cmp(&one.began));
    Ok(reports)
}

fn points(share: f64) -> String {
    format!("{:+.0}", 100.0 * share).replace("-0", "0").replace("+0", "0")
}

impl TrialReport {
    pub fn title(&self) -> String {
        format!("{}: the trial {}, since {} UTC", printable(&self.server, 100), self.trial, to_the_minute(&self.began))
    }

    pub fn summary(&self) -> String {
        let [control, overlay] = self.conversations;
        let mut summary = format!(
            "{} without the overlay and {overlay} with it. Labels and corrections count first. The {} shadow judges the \
             other turns by the overlay's text, so its word alone never makes the overlay better.",
            counted(control, "conversation"),
            self.shadow
        );
        if self.left_out > 0 {
            summary += &format!(
                " Left out: {} in which the host may have used a cached list, or the caller had neither a session nor \
                 credentials.",
                counted(self.left_out, "turn")
            );
        }
        summary
    }

    /// A header, and then each rate that both arms have.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let cell = |figure: &Figure| format!("{} ({})", percent(figure.ratio), figure.counts());
        let row = |(&rate, contrast): (&Rate, &Contrast)| {
            let Difference { value, low, high, .. } = contrast.difference;
            let change = format!("{} ({} to {})", points(value), points(low), points(high));
            vec![
                rate.definition().title.into(),
                cell(&contrast.control),
                cell(&contrast.overlay),
                change,
                contrast.result.to_string(),
            ]
        };
        let header = ["rate", Arm::NAMES[0], Arm::NAMES[1], "points (interval)", "result"].map(String::from).to_vec();
        std::iter::once(header).chain(self.rates.iter().map(row)).collect()
    }
}
