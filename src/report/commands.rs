//! The commands that a report gives its reader to copy. They keep its period and shadow, and mean the same in any shell.

use super::findings::{Finding, Kind};
use crate::config::Model;
use crate::config::parse::Period;
use crate::routing::model::text::head;
use crate::routing::{DAY, HOUR, Millis, named, short_hash};
use crate::store::{Filter, Judge};
use crate::system::timestamp;

const LONGEST_NAME: usize = 40;

/// What stands for a server on a command line. It is the name itself if that is plain.
///
/// Most signs cannot be quoted alike in sh, PowerShell and cmd, so a name that has them is known by its hash.
pub fn handle(server: &str) -> String {
    if server.len() <= LONGEST_NAME && regex::regex!("^[a-zA-Z]( ?[[:alnum:]_.:+()-])*$").is_match(server) {
        return if server.contains([' ', '(', ')']) { format!("\"{server}\"") } else { server.into() };
    }
    let words = server.split(|sign: char| !sign.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let start = Vec::from_iter(words.skip_while(|word| word.starts_with(char::is_numeric))).join("-");
    let start = if start.is_empty() { "server" } else { head(&start, 24).trim_end_matches('-') };
    format!("{start}-{}", &short_hash(server)[..6])
}

named! { Command { Apply, Fix, Harvest, Replay, Report, Review, Turns } }

#[derive(Debug, Default)]
pub struct Commands {
    /// The report's period, as `--since` takes it.
    period: String,
    /// Whether that is the window, which most commands go by unless they are told otherwise.
    is_window: bool,
    /// The shadow, if the report goes by one alone.
    model: Option<Model>,
}

impl Commands {
    /// Without a `window`, the period is taken to be the window.
    pub fn new(filter: &Filter, period: Period, window: Option<Millis>) -> Self {
        let is_window = window.is_none_or(|window| period == Period::Last(window));
        let period = match period {
            Period::Last(span) if span % DAY == 0 => format!("{}d", span / DAY),
            Period::Last(span) if span % HOUR == 0 => format!("{}h", span / HOUR),
            _ if filter.since % DAY == 0 => timestamp(filter.since)[..10].into(),
            _ => format!("{}Z", &timestamp(filter.since)[..19]),
        };
        let only = filter.first_shadow.as_deref().filter(|_| filter.judge == Judge::Only);
        Self { period, is_window, model: only.and_then(|name| Model::parse(name).ok()) }
    }

    pub fn line(&self, command: Command, arguments: &str) -> String {
        let mut line = format!("routewatch {command} {arguments}").trim_end().to_owned();
        if !self.is_window || matches!(command, Command::Turns | Command::Harvest) {
            line += &format!(" --since {}", self.period);
        }
        let model = match (command, &self.model) {
            // A router's name leaves out its arguments, so nothing can start it by that.
            (Command::Replay, Some(Model::Command(_))) => return line,
            // The model of `fix` also writes, which only a language model can.
            (Command::Report | Command::Turns | Command::Replay, Some(model))
            | (Command::Fix, Some(model @ Model::Language(_))) => model.to_string(),
            _ => return line,
        };
        let quote = if regex::regex!("^[[:alnum:]_.:/@+-]+$").is_match(&model) { "" } else { "\"" };
        format!("{line} --model {quote}{model}{quote}")
    }

    pub fn about(&self, command: Command, server: &str) -> String {
        let flag = if command == Command::Fix { "--name" } else { "--server" };
        self.line(command, &format!("{flag} {}", handle(server)))
    }

    /// Gives a finding its command. `is_own` says whether the reader can change the server's source.
    pub fn complete(&self, finding: &mut Finding, is_own: bool) {
        // A repair goes only by turns whose right tool is known.
        let needs_review = finding.awaits_review && finding.confirmed == 0;
        let command = match finding.kind {
            Kind::NeedsNaming | Kind::Ignored | Kind::Replaced | Kind::Unused => Command::Apply,
            _ if finding.is_by_names() => Command::Apply,
            _ if finding.is_about_wording() && !is_own => {
                if needs_review {
                    let review = self.about(Command::Review, &finding.server);
                    finding.advice += &format!(" First say who was right, with `{review}`.");
                }
                Command::Apply
            }
            _ if needs_review => Command::Review,
            _ if finding.is_about_wording() => Command::Fix,
            Kind::Cut | Kind::NeverChosen if is_own => Command::Harvest,
            Kind::Cut | Kind::NeverChosen => Command::Review,
            _ => Command::Turns,
        };
        finding.command = match command {
            Command::Apply => self.line(command, &finding.id),
            _ => self.about(command, &finding.server),
        };
    }
}
