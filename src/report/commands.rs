//! The commands that a report gives its reader to copy. They keep its period, and mean the same in any shell.

use super::findings::{Finding, Kind};
use crate::routing::model::text::head;
use crate::routing::{DAY, HOUR, MINUTE, Millis, short_hash};
use crate::system::{now, timestamp};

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

#[derive(Debug, Default)]
pub struct Commands {
    /// The report's period, as `--since` takes it.
    period: String,
    /// Whether that is the window, which most commands go by unless they are told otherwise.
    is_window: bool,
}

impl Commands {
    /// Without a `window`, the period is taken to be the window.
    pub fn new(since: Millis, window: Option<Millis>) -> Self {
        let (span, time) = (now() - since, timestamp(since));
        // A span was turned into a time a moment ago.
        let is_whole = |unit: Millis| since % MINUTE != 0 && span >= unit && span % unit < 10_000;
        let period = if since % DAY == 0 {
            time[..10].into()
        } else if is_whole(DAY) {
            format!("{}d", span / DAY)
        } else if is_whole(HOUR) {
            format!("{}h", span / HOUR)
        } else {
            format!("{}Z", &time[..19])
        };
        Self { period, is_window: window.is_none_or(|window| (0..MINUTE).contains(&(span - window))) }
    }

    /// `words` follow the program's name.
    pub fn line(&self, words: &str) -> String {
        let reads_all_time = ["turns", "harvest"].iter().any(|command| words.starts_with(command));
        if self.is_window && !reads_all_time {
            format!("routewatch {words}")
        } else {
            format!("routewatch {words} --since {}", self.period)
        }
    }

    pub fn about(&self, command: &str, server: &str) -> String {
        let flag = if command == "fix" { "--name" } else { "--server" };
        self.line(&format!("{command} {flag} {}", handle(server)))
    }

    /// Gives a finding its command. `is_own` says whether the reader can change the server's source.
    pub fn complete(&self, finding: &mut Finding, is_own: bool) {
        // A repair goes only by turns whose right tool is known.
        let needs_review = finding.awaits_review && finding.confirmed == 0;
        let command = match finding.kind {
            Kind::NeedsNaming | Kind::Ignored | Kind::Replaced | Kind::Unused => "apply",
            _ if finding.is_by_names() => "apply",
            _ if finding.is_about_wording() && !is_own => {
                if needs_review {
                    finding.advice +=
                        &format!(" First say who was right, with `{}`.", self.about("review", &finding.server));
                }
                "apply"
            }
            _ if needs_review => "review",
            _ if finding.is_about_wording() => "fix",
            Kind::Cut | Kind::NeverChosen if is_own => "harvest",
            Kind::Cut | Kind::NeverChosen => "review",
            _ => "turns",
        };
        finding.command = match command {
            "apply" => self.line(&format!("apply {}", finding.id)),
            _ => self.about(command, &finding.server),
        };
    }
}
