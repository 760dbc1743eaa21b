//! What a report's numbers do not say, and the cure where one is missing.

use super::Report;
use crate::routing::text::{counted, printable};
use crate::routing::turn::Source;
use crate::routing::verdict::Skip;
use crate::shadow::Model;

pub fn about(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    if report.servers.is_empty() {
        notes.push(
            "Nothing has been recorded. `routewatch init` sets your hosts up, `routewatch import` adds their history, \
             and `routewatch demo` shows what you will get."
                .to_owned(),
        );
    }
    for server in &report.servers {
        let name = printable(&server.server, 80);
        let skipped = |skip| server.skipped.get(&skip).map(|&turns| counted(turns, "turn"));
        if server.turns == 0 {
            notes.push(format!(
                "{name}: no turns in this period. Ask your host for something that it does, or widen --since."
            ));
        }
        if server.turns > 0 && !server.has_enough_turns && report.servers.len() > 1 {
            notes.push(format!("{name}: too little data to rank anything."));
        }
        if server.outdated_turns > 0 {
            let turns = counted(server.outdated_turns, "turn");
            notes.push(format!(
                "{name}: the findings leave out {turns} whose tools have been reworded or removed since."
            ));
        }
        if !server.tools_at_risk.is_empty() {
            let tools = printable(&server.tools_at_risk.join(", "), 200);
            notes.push(format!("{name}: real hosts may drop {tools}. Give each a plain object schema, and a name of at most 64 characters."));
        }
        notes.extend(skipped(Skip::NoText).map(|turns| {
            format!("{name}: {turns} came without the user's words. `routewatch doctor` says how to get them.")
        }));
        notes.extend(skipped(Skip::NoCatalog).map(|turns| {
            format!("{name}: for {turns} no stored catalogue has the host's tool. One is stored when a host lists the tools through `wrap`.")
        }));
        for series in server.series.iter().filter(|series| 2 * series.unsure() > series.verdicts.values().sum()) {
            let (shadow, source) = (&series.shadow, series.source);
            notes.push(format!(
                "{name}: {shadow} was unsure of most {source} turns, so its rates cover only the plain requests."
            ));
        }
    }
    let mut series = report.servers.iter().flat_map(|server| &server.series).peekable();
    if series.peek().is_some() {
        notes.push("Disagreement says that descriptions are ambiguous, not that the host was wrong.".into());
    }
    if series.clone().any(|series| Model::parse(&series.shadow).is_ok_and(|model| model.provider().is_none())) {
        notes.push(
            "`embedded` and `lexical` are screens for plain requests. For the full rate, name a language model.".into(),
        );
    }
    if series.any(|series| series.source == Source::Argument) {
        notes.push(
            "Words from `argument` were quoted by the model that chose the tool, which flatters agreement.".into(),
        );
    }
    if report.events_dropped > 0 {
        notes
            .push(format!("{} could not be recorded since this store began.", counted(report.events_dropped, "event")));
    }
    notes
}
