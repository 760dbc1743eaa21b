//! What a report's numbers do not say, and the cure where one is missing.

use std::collections::HashSet;

use super::commands::Command;
use super::findings::FEWEST_TURNS;
use super::series::SeriesReport;
use super::{Report, ServerReport};
use crate::config::Model;
use crate::routing::judge::verdict::Skip;
use crate::routing::model::records::Search;
use crate::routing::model::skills;
use crate::routing::model::text::{counted, printable};

#[derive(Debug, serde::Serialize)]
#[serde(transparent)]
pub struct Note {
    pub text: String,
    #[serde(skip)]
    pub urgency: Urgency,
}

/// A warning says that something is amiss now, and is shown first. The brief report leaves out the background.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Urgency {
    Warning,
    Pressing,
    Background,
}

fn all_series(report: &Report) -> impl Iterator<Item = &SeriesReport> {
    report.servers.iter().flat_map(|server| &server.series)
}

/// A lack of findings is only as good as the turns that were judged, and the shadow that judged them.
pub fn why_no_findings(report: &Report) -> String {
    if report.servers.iter().all(|server| server.turns == 0) {
        return "There are no turns in this period. Ask your host for something that a server does, or choose an earlier \
                start with --since."
            .into();
    }
    if let Some(server) = report.servers.iter().find(|server| server.problem.is_some()) {
        return format!(
            "No pattern is clear enough for a finding, but {} needs attention.",
            printable(&server.server, 80)
        );
    }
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
        return "No turn that concerns a server has been judged, so this is no all-clear. The notes say why.".into();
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
    let others = if judges.len() > 1 { " Findings go by one model, and `--model` shows another's." } else { "" };
    format!("{opening} {unseen}{silent}{others}")
}

/// The notes that ask something of the reader, the most urgent first.
pub fn pressing(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    if report.servers.is_empty() {
        notes.push(
            "Nothing has been recorded. `routewatch init` sets your hosts up, `routewatch import` adds their history, \
             and `routewatch demo` shows what you will get."
                .to_owned(),
        );
    }
    if report.events_dropped > 0 {
        notes
            .push(format!("{} could not be recorded since this store began.", counted(report.events_dropped, "event")));
    }
    let replay = report.commands.line(Command::Replay, "");
    notes.extend(about(
        report,
        |server| (server.waiting - server.imported_waiting) * u64::from(server.judged == 0),
        |turns| {
            format!("no shadow has yet answered for {turns}. `routewatch doctor` checks the monitor and the shadow.")
        },
    ));
    if report.servers.iter().any(|server| server.imported_waiting > 0) {
        notes.push(format!(
            "Some imported turns have not been judged, which the servers' use does not need. `{replay}` puts them to the shadow. Where only the tools' names are known, that must be a language model, which `routewatch doctor` offers."
        ));
    }
    notes.extend(about(report, skipped(Skip::Error), |turns| {
        format!("the shadow failed on {turns}. `{replay}` tries them again, and says why if it fails.")
    }));
    notes.extend(about(report, skipped(Skip::EarlierRelease), |turns| {
        format!("the rates and findings leave out {turns} that an earlier release judged by other rules. `{replay}` judges again those that still have their words.")
    }));
    // Hooks report every turn with skills, so one without words was a command.
    let without_text = |server: &ServerReport| match server.server.as_str() {
        skills::SERVER => 0,
        _ => skipped(Skip::NoText)(server) - server.imported_without_text,
    };
    notes.extend(about(report, without_text, |turns| {
        format!("{turns} came without the user's words. `routewatch doctor` says how to get them.")
    }));
    notes.extend(about(report, skipped(Skip::NoCatalog), |turns| {
        format!("{turns} cannot be judged without the tools' descriptions. `routewatch init` gets those.")
    }));
    notes.extend(about(report, skipped(Skip::NamesOnly), |turns| {
        format!("a local shadow left out {turns}, since only the tools' names are known. `routewatch doctor` offers a language model, which can go by those.")
    }));
    if all_series(report).next().is_some() && all_series(report).all(SeriesReport::is_screened) {
        notes.push(
            "A local shadow reads only short, plain requests, and its rates are about those. A language model reads whole \
             conversations; `routewatch doctor` offers one that you have, also as a writer of examples that sees no turn."
                .into(),
        );
    }
    if all_series(report).any(|series| series.shadow == "lexical") {
        notes.push("`lexical` only matches words, so it raises more false alarms than `embedded`.".into());
    }
    for server in report.servers.iter().filter(|server| !server.tools_at_risk.is_empty()) {
        let (name, tools) = (printable(&server.server, 80), printable(&server.tools_at_risk.join(", "), 200));
        notes.push(match server.is_own {
            true => format!("{name}: real hosts may drop {tools}. Give each a plain object schema, and a name of at most 64 characters."),
            false => format!("{name}: real hosts may drop {tools}, for an unusual schema or a long name. Tell the server's author."),
        });
    }
    if let Some(skills) = report.servers.iter().find(|server| server.server == skills::SERVER)
        && let Some(tokens) = skills.usage.tokens
        && skills.series.iter().any(|series| Model::parse(&series.shadow).is_ok_and(|model| model.provider().is_some()))
    {
        notes.push(format!("Skills add about {} to each request to the language model.", counted(tokens, "token")));
    }
    if !report.dismissed.is_empty() {
        let dismissed = counted(report.dismissed.len(), "dismissed finding");
        let review = report.commands.line(Command::Review, "--dismissed");
        notes.push(format!("The report leaves out {dismissed}. `{review}` goes through them."));
    }
    notes
}

/// The notes that only help to read the numbers.
pub fn background(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    notes.extend(about(
        report,
        |server| server.outdated_turns,
        |turns| {
            format!("the findings leave out {turns} whose tools have been reworded or removed since, or by a trial.")
        },
    ));
    notes.extend(about(report, |server| server.judged * u64::from(server.names_only), |turns| {
        format!("the shadow judged {turns} by the tools' names alone, which says nothing of the choice among them. `routewatch catalog` gets the descriptions.")
    }));
    notes.extend(about(report, skipped(Skip::Refused), |turns| {
        format!("in {turns} the server refused the caller's credentials. They say nothing about routing.")
    }));
    notes.extend(about(report, skipped(Skip::OtherHost), |turns| {
        format!("`hosts` under `[shadow]` kept {turns} from the shadow.")
    }));
    notes.extend(about(report, skipped(Skip::Unrelated), |turns| {
        format!(
            "`servers` under `[shadow]` kept {turns} from the shadow. A miss or a bypass among them is not counted."
        )
    }));
    if report.findings.iter().any(|finding| finding.awaits_review) {
        let review = report.commands.line(Command::Review, "");
        notes.push(format!("`{review}` asks you who was right, which is what `harvest` and `fix` go by."));
    }
    if all_series(report).next().is_some() {
        notes.push(
            "Disagreement says that descriptions are ambiguous. Only a correction or a label says that the host was wrong.".into(),
        );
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
            "Where the model that chose a tool also quoted the user's words, agreement looks better than it is.".into(),
        );
    }
    notes
}

fn skipped(skip: Skip) -> impl Fn(&ServerReport) -> u64 {
    move |server| server.skipped.get(&skip).copied().unwrap_or(0)
}

/// One note for all the servers that have some turns. Servers share turns, so their sum would not be true.
fn about(report: &Report, count: impl Fn(&ServerReport) -> u64, words: impl Fn(String) -> String) -> Option<String> {
    let concerned = Vec::from_iter(report.servers.iter().filter(|server| count(server) > 0));
    let most = concerned.iter().rev().max_by_key(|server| count(server))?;
    let (name, turns) = (printable(&most.server, 80), counted(count(most), "turn"));
    Some(match concerned.len() - 1 {
        0 => format!("{name}: {}", words(turns)),
        others => format!("{name} and {}: {}", counted(others, "other server"), words(format!("up to {turns} each"))),
    })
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
        Skip::CutList => "a trace whose list of tools was cut short",
        Skip::NamesOnly => "only the tools' names are known",
        Skip::Typed => "the user typed the skill as a command",
        Skip::Unlisted => "a skill of the host's own, or a transcript that lists none",
    }
}

pub fn search(search: Search) -> &'static str {
    match search {
        Search::NeverSearched => "never searched for a tool",
        Search::NotFound => "searched and did not find it",
        Search::PassedOver => "found it and did not call it",
    }
}
