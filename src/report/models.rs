//! Whether routing changes with the host's model while all else stays, which is a change that no diff explains.

use std::cmp::Reverse;

use super::changes::{Axis, Comparison, FEWEST_TURNS, MOST_SHOWN, Side, name_on};
use super::slices::{Setting, Slice};
use crate::routing::model::lists::Lists;
use crate::routing::model::skills;
use crate::routing::stats::rates::Rate;
use crate::routing::stats::totals::OTHER;
use crate::system::{timestamp, to_the_minute};

/// All of a server's comparisons of models share this risk of standing out by chance. Nobody has asked for them, and a
/// report has many servers.
const RISK: f64 = 0.01;
/// Only the models that were used last are compared.
const MOST_COMPARED: usize = 20;

type Model<'a> = (&'a str, Slice<'a>);

/// Among turns with one wording, host, agent and source, each model is set beside the busiest. Clear differences come first.
pub fn compare(all: &Slice, server: &str, lists: &Lists) -> Vec<Comparison> {
    let (mut busiest, mut others) = (Vec::new(), Vec::new());
    for (setting, alike) in all.by(|setting| Setting { model: None, ..setting.clone() }) {
        let is_compared = |(name, slice): &Model| *name != OTHER && slice.size() >= FEWEST_TURNS;
        let mut models = Vec::from_iter(alike.named(Axis::Model).into_iter().filter(is_compared));
        // The agents past the limit on names are not one agent.
        if models.len() < 2 || setting.agent.as_deref() == Some(OTHER) {
            continue;
        }
        models.sort_by_key(|(_, slice)| Reverse(slice.size()));
        others.extend(models.drain(1..).map(|other| (busiest.len(), other)));
        busiest.push((setting, models.remove(0), None));
    }
    others.sort_by_cached_key(|(place, (_, slice))| Reverse(slice.last_at().max(busiest[*place].1.1.last_at())));
    others.truncate(MOST_COMPARED);

    let mut comparisons = Vec::new();
    for (place, (name, slice)) in &others {
        let (setting, (usual_name, usual), usual_side) = &mut busiest[*place];
        let usual_side: &Side = usual_side.get_or_insert_with(|| usual.side(&name_on(Axis::Model, usual_name)));
        let mut sides = [(&*usual, usual_side.clone()), (slice, slice.side(&name_on(Axis::Model, name)))];
        sides.sort_by_key(|(slice, _)| slice.first_at());
        let [(earlier, first), (later, second)] = sides;
        let mut title = if earlier.last_at() < later.first_at() {
            let time = to_the_minute(&timestamp(later.first_at()));
            format!("The model changed from {} to {} by {time} UTC", first.name, second.name)
        } else {
            format!("The model {} beside {}", second.name, first.name)
        };
        for axis in [Axis::Agent, Axis::Host] {
            if let Some(name) = setting.on(axis) {
                title += &format!(", in {}", name_on(axis, name));
            }
        }
        let risk = RISK / others.len() as f64;
        let mut comparison = Comparison::new(Axis::Model, server, title, [first, second], risk);
        explain(&mut comparison, setting, lists);
        comparisons.push(comparison);
    }
    comparisons.sort_by_key(|comparison| !comparison.is_clear());
    comparisons.truncate(MOST_SHOWN);
    comparisons
}

/// Adds to a clear difference the rate that moved most, and what is known of the descriptions.
fn explain(comparison: &mut Comparison, setting: &Setting, lists: &Lists) {
    let [first, second] = &comparison.sides;
    let both = |(rate, _): (Rate, _)| Some((rate, first.rates[&rate]?, second.rates[&rate]?));
    let moves = comparison.clear_rates().filter_map(both);
    let moves = moves.map(|(rate, old, new)| ((new.ratio - old.ratio).abs(), rate, old, new));
    let Some((_, rate, old, new)) = moves.max_by(|one, other| one.0.total_cmp(&other.0)) else { return };
    let [old, new] = [old, new].map(|figure| figure.cells()).map(|[value, _, range]| format!("{value} ({range})"));
    // History has its skills' descriptions, but is judged against a server's catalogue of today, or only by names.
    let is_guessed = setting.source.traits().is_history && comparison.server != skills::SERVER;
    let is_listed = setting.wording.as_ref().is_some_and(|hash| lists.then_and_now(hash).is_some());
    let descriptions = if is_listed && !is_guessed {
        "with the same descriptions"
    } else {
        "and the descriptions of that time are not known"
    };
    comparison.conclusion += &format!(" The {} rate is {new} against {old}, {descriptions}.", rate.definition().title);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::slices::Slices;
    use crate::routing::judge::verdict::Verdict::{self, Agree, Bypassed, Detour, Disagree, Missed};
    use crate::routing::stats::counted::{CountedPair, Member};
    use crate::routing::stats::simulation::Dice;

    const RUNS: usize = 200;

    fn verdict(dice: &mut Dice, faults: f64) -> Verdict {
        if dice.roll() < faults { [Disagree, Detour, Missed, Bypassed][(dice.roll() * 4.0) as usize] } else { Agree }
    }

    /// How many runs show a clear difference. Each model has its share of faults and its number of conversations, in
    /// which half of the turns go as is the conversation's habit.
    fn alarms(models: &[(f64, i64)]) -> usize {
        let (mut dice, lists) = (Dice(7), Lists::default());
        let is_clear = |_: &usize| {
            let mut slices = Slices::default();
            for (model, &(faults, conversations)) in models.iter().enumerate() {
                for conversation in 0..conversations {
                    let habit = verdict(&mut dice, faults);
                    for _ in 0..=(dice.roll() * 6.0) as usize {
                        let verdict = if dice.roll() < 0.5 { habit } else { verdict(&mut dice, faults) };
                        let calls: &[&str] = if matches!(verdict, Missed | Bypassed) { &[] } else { &["move"] };
                        let pair = CountedPair::example(calls, Some("move"), Some(verdict));
                        let pair = CountedPair { model: Some(model.to_string()), ..pair };
                        slices.add(&pair, &[Member { conversation, ..Member::default() }], &lists, true);
                    }
                }
            }
            compare(&slices.all(), "files", &lists).iter().any(Comparison::is_clear)
        };
        (0..RUNS).filter(is_clear).count()
    }

    #[test]
    fn equal_models_seldom_differ_however_many_there_are() {
        let one_busy = [&[(0.1, 150)][..], &[(0.1, 6); 12]].concat();
        for models in [&[(0.3, 40); 2][..], &[(0.05, 60); 2], &[(0.3, 20); 12], &one_busy] {
            let alarms = alarms(models);
            println!("{} models: {alarms} of {RUNS}", models.len());
            assert!(alarms <= RUNS / 50, "{alarms} for {models:?}");
        }
    }

    #[test]
    fn a_much_worse_model_stands_out_also_among_many() {
        for equals in [1, 8] {
            let alarms = alarms(&[vec![(0.1, 100); equals], vec![(0.7, 80)]].concat());
            println!("{equals} others: {alarms} of {RUNS}");
            assert!(alarms >= RUNS * 4 / 5, "{alarms} beside {equals}");
        }
    }
}
