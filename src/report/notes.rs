//! What a report's numbers do not say, and the cure where one is missing.

use std::collections::HashSet;

use super::findings::FEWEST_TURNS;
use super::series::SeriesReport;
use super::{Report, ServerReport};
use crate::routing::judge::verdict::Skip;
use crate::routing::model::text::{counted, printable};

fn all_series(report: &Report) -> impl Iterator<Item = &SeriesReport> {
    report.servers.iter().flat_map(|server| &server.series)
}

/// A lack of findings is only as good as the turns that were judged, and the shadow that judged them.
pub fn why_no_findings(report: &Report) -> String {
    let judged: u64 = report.servers.iter().map(|server| server.judged).sum();
    let turns = counted(judged, "judged turn");
    let unread: Vec<&ServerReport> = report.servers.iter().filter(|server| server.unsure > server.judged).collect();
    if !unread.is_empty() {
        let read: u64 = unread.iter().map(|server| server.judged).sum();
        let all = counted(read + unread.iter().map(|server| server.unsure).sum::<u64>(), "turn");
        let names: Vec<&str> = unread.iter().map(|server| server.server.as_str()).collect();
        let servers = if read == judged { "a server".into() } else { printable(&names.join(" or "), 200) };
        return format!("The shadow could read only {read} of {all} that concern {servers}, so this is no all-clear.");
    }
    if judged == 0 {
        return "No turn that concerns a server has been judged, so this is no all-clear. The notes below say why."
            .into();
    }
    if !report.dismissed.is_empty() {
        return format!("Every finding in {turns} has been dismissed.");
    }
    let outdated: u64 = report.servers.iter().map(|server| server.outdated_turns).sum();
    let opening = match report.servers.iter().any(|server| server.judged >= FEWEST_TURNS) {
        _ if outdated > 0 => format!(
            "Nothing stands out with the tools as they are worded now. That leaves out {} under other wording, which the rates still hold.",
            counted(outdated, "turn")
        ),
        true => format!("Nothing stands out from chance in {turns}."),
        false => format!("Too little data to rank anything: {turns}, and a server needs about {FEWEST_TURNS}."),
    };
    let unseen = match all_series(report).all(SeriesReport::is_screened) {
        true => "This shadow reads only plain requests, and none that lean on the turn before.",
        false => "A description that misleads the shadow as it does the host shows only where users correct the host.",
    };
    let is_partly_blind = all_series(report).all(|series| !series.source.traits().sees_silent_turns);
    let silent = if is_partly_blind {
        " Turns without a call were not seen: they need hooks, an import or the API."
    } else {
        ""
    };
    let judges: HashSet<&String> =
        all_series(report).filter(|series| !series.is_screened()).map(|series| &series.shadow).collect();
    let others = if judges.len() > 1 {
        " Findings go by one model, and `routewatch report --model M` shows another's."
    } else {
        ""
    };
    format!("{opening} {unseen}{silent}{others}")
}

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
        notes.extend(about_server(server).into_iter().map(|note| format!("{name}: {note}")));
    }
    if report.findings.iter().any(|finding| finding.awaits_review) {
        notes.push("`routewatch review` asks you who was right, which is what `harvest` and `fix` go by.".into());
    }
    if !report.dismissed.is_empty() {
        let dismissed = counted(report.dismissed.len(), "dismissed finding");
        notes.push(format!("The report leaves out {dismissed}. `routewatch review --dismissed` goes through them."));
    }
    if all_series(report).next().is_some() {
        notes.push(
            "Disagreement says that descriptions are ambiguous. Only a correction or a label says that the host was wrong.".into(),
        );
    }
    if all_series(report).next().is_some() && all_series(report).all(SeriesReport::is_screened) {
        notes.push(
            "A local shadow reads only short, plain requests, and its rates are about those. A language model reads whole \
             conversations; `routewatch doctor` offers one that you have."
                .into(),
        );
    }
    if all_series(report).any(|series| series.shadow == "lexical") {
        notes.push("`lexical` only matches words, so it raises more false alarms than `embedded`.".into());
    }
    if all_series(report).flat_map(|series| series.rates.values().flatten()).any(|figure| figure.weighted) {
        notes.push(
            "Where turns are marked as sampled, each stands for others that were not, so the rate is weighted and need \
             not be the quotient of the two counts."
                .into(),
        );
    }
    if all_series(report).any(|series| series.source.traits().is_quoted) {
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

pub fn reason(skip: Skip) -> &'static str {
    match skip {
        Skip::NoText => "no words from the user",
        Skip::NoCatalog | Skip::Dispatched => "a tool that no stored list has",
        Skip::NotSampled => "not in the sample",
        Skip::Budget => "over the daily budget",
        Skip::Interrupted => "interrupted",
        Skip::Error => "the shadow failed",
        Skip::Refused => "credentials refused",
        Skip::Unrelated | Skip::OtherHost => "kept from the shadow by its settings",
        Skip::EarlierRelease => "judged by an earlier release",
    }
}

fn about_server(server: &ServerReport) -> Vec<String> {
    let some = |turns: u64| (turns > 0).then(|| counted(turns, "turn"));
    let skipped = |skip| server.skipped.get(&skip).copied().and_then(some);
    let at_risk = printable(&server.tools_at_risk.join(", "), 200);
    let notes = [
        (server.turns == 0).then(|| "no turns in this period. Ask your host for something that it does, or choose a longer period.".into()),
        some(server.outdated_turns).map(|turns| format!("the findings leave out {turns} whose tools have been reworded or removed since, or by a trial.")),
        skipped(Skip::EarlierRelease).map(|turns| format!(
            "the rates and findings leave out {turns} that an earlier release judged by other rules. `routewatch replay` judges again those that still have their words."
        )),
        (!at_risk.is_empty()).then(|| format!("real hosts may drop {at_risk}. Give each a plain object schema, and a name of at most 64 characters.")),
        some(server.waiting).filter(|_| server.judged == 0).map(|turns| format!("no shadow has answered for {turns} yet. `routewatch doctor` checks the monitor and the shadow.")),
        skipped(Skip::Error).map(|turns| format!("the shadow failed on {turns}. `routewatch replay` tries them again, and says why if it fails.")),
        skipped(Skip::NoText).map(|turns| format!("{turns} came without the user's words. `routewatch doctor` says how to get them.")),
        skipped(Skip::NoCatalog).map(|turns| format!("for {turns} no stored catalogue has the host's tool. One is stored when a host lists the tools through `wrap`, or by `routewatch catalog`.")),
        skipped(Skip::Refused).map(|turns| format!("in {turns} the server refused the caller's credentials. They say nothing about routing.")),
        skipped(Skip::OtherHost).map(|turns| format!("`hosts` under `[shadow]` kept {turns} from the shadow.")),
        skipped(Skip::Unrelated).map(|turns| format!("`servers` under `[shadow]` kept {turns} from the shadow. A miss or a bypass among them is not counted.")),
    ];
    notes.into_iter().flatten().collect()
}
