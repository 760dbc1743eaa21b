//! The corrections that users plainly made, and that are too few or too unlike for another finding.

use super::choices::by_count;
use super::turns::Turns;
use super::words::listed;
use super::{Finder, Finding, Group, Kind, Server};
use crate::routing::judge::conversation::Step;
use crate::routing::model::text::printable;
use crate::routing::stats::counted::{CountedPair, Member};

#[derive(Default)]
pub struct Corrected(Vec<(CountedPair, Vec<Member>)>);

impl Finder for Corrected {
    fn add(&mut self, &Group { pair, turns, .. }: &Group) {
        let is_listed_here = pair.detail.is_plain_correction && !pair.detail.is_corrected_elsewhere;
        let is_overruled = pair.labelled().is_some_and(|right| pair.host_found(right));
        if is_listed_here && !is_overruled {
            self.0.push((pair.clone(), turns.to_vec()));
        }
    }

    fn findings(&mut self, server: &Server) -> Vec<Finding> {
        let (mut turns, mut rights, mut wrongs) = (Turns::default(), Vec::new(), Vec::new());
        for (pair, mut members) in std::mem::take(&mut self.0) {
            members
                .retain(|turn| !server.found.iter().any(|it| it.confirmed > 0 && it.has_turn(server.name, turn.key)));
            if members.is_empty() {
                continue;
            }
            turns.add(&pair, &members, 1.0);
            let (count, right) =
                (members.len() as u64, pair.right().and_then(|right| right.tool.filter(|_| right.is_confirmed())));
            rights.extend(right.map(|tool| (tool.to_owned(), count)));
            let last_call = || pair.host_choice().map(|tool| Step::new(Some(server.name), tool));
            let wrong = pair.detail.instead.clone().filter(|_| right.is_some()).or_else(last_call);
            wrongs.extend(wrong.map(|step| (Step::new(step.server.as_deref(), &step.choice().to_string()), count)));
        }
        if turns.count() == 0 {
            return Vec::new();
        }
        let (rights, (own, instead)): (_, (Vec<Step>, Vec<Step>)) =
            (by_count(rights), by_count(wrongs).into_iter().partition(|step| step.is_on(server.name)));
        let own: Vec<String> = own.into_iter().map(|step| step.tool).collect();
        let name = printable(server.name, 70);
        let title = match rights.is_empty() {
            true => format!("The user turned the host away from {name}'s {}", listed(&own)),
            false => format!("The user had to send the host to {name}'s {}", listed(&rights)),
        };
        let tools: Vec<String> =
            rights.iter().chain(own.iter().filter(|tool| !rights.contains(tool))).cloned().collect();
        let (right_tool, right_operation) = match &rights[..] {
            [only] => Some(server.split(only)).unzip(),
            _ => (None, None),
        };
        vec![Finding {
            right_tool,
            right_operation: right_operation.flatten(),
            instead,
            confirmed: turns.count(),
            title,
            advice: "Read what was asked, and see whether a description or a rule could have told the host.".into(),
            ..server.finding(Kind::Corrected, &[], &tools, &turns)
        }]
    }
}
