use std::collections::BTreeMap;
use std::io::{IsTerminal, Read, stdin};
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use console::{Key, Term};

use super::{Selection, dialogue, open, print};
use crate::config::parse::Period;
use crate::report::findings::Finding;
use crate::report::scene::{self, Alike, Scene};
use crate::report::text::wrapped;
use crate::report::{Report, review};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::text::{counted, printable};
use crate::store::{Filter, Store};
use crate::system;

/// It also stands for the end of the input, Escape and Ctrl-C.
const QUIT: char = 'q';
const UNDO: char = 'u';
/// It also stands for an answer of which nothing could be stored. Any key but these three has stored something.
const SKIP: char = ' ';
const MORE: char = 'm';
/// Of a longer text in a turn, the rest is shown on request.
const LONGEST_TEXT: usize = 600;

/// Go through the findings and the disputed turns, and say who was right
#[derive(Args)]
#[command(mut_arg("since", |since| since.help("Only turns since then: a span such as 24h, or a date (UTC) [default: the window, 7d]")))]
pub struct Review {
    /// Go through the dismissed findings instead, to bring some back
    #[arg(long, group = "subject")]
    dismissed: bool,
    /// Go through the labelled turns instead, to change a label or take it back
    #[arg(long, group = "subject")]
    labelled: bool,
    /// Go through the turns in which the host did not call a server and the shadow was unsure, to find misses
    #[arg(long, group = "subject", requires = "server")]
    unsure: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    /// The findings, and then the turns that wait for a review.
    Open,
    Dismissed,
    Labelled,
    Unsure,
}

enum Item {
    Finding(Box<Finding>),
    Case(Alike),
}

struct Session {
    store: Store,
    filter: Filter,
    offers: BTreeMap<String, Arc<Catalog>>,
    subject: Subject,
    items: Vec<Item>,
    /// For each item that has been answered, whether something was stored.
    done: Vec<bool>,
}

impl Review {
    pub async fn run(self) -> Result<()> {
        let (home, settings, store) = open().await?;
        let filter = self.selection.filter(&store, system::before(settings.monitor.window)).await?;
        let period = self.selection.since.unwrap_or(Period::Last(settings.monitor.window));
        let (report, filter) = crate::monitor::report(&home, &store, &settings.shadow, filter, period).await?;
        let findings = |all: Vec<Finding>| all.into_iter().map(|finding| Item::Finding(finding.into())).collect();
        let cases = |all: Vec<Alike>| all.into_iter().map(Item::Case).collect();
        let (subject, items) = if self.dismissed {
            (Subject::Dismissed, findings(report.dismissed))
        } else if self.labelled {
            (Subject::Labelled, cases(review::labelled(&store, &filter).await?))
        } else if self.unsure {
            (Subject::Unsure, cases(review::possible_misses(&store, &filter, &report).await?))
        } else {
            (Subject::Open, findings(report.findings))
        };
        let offers = store.offers(&store.servers().await?, &filter).await?;
        let mut session = Session { store, filter, offers, subject, items, done: Vec::new() };
        session.go_through().await?;
        print(session.summary())
    }
}

impl Session {
    async fn go_through(&mut self) -> Result<()> {
        let findings = self.items.iter().filter(|item| matches!(item, Item::Finding(_))).count();
        loop {
            // Which turns are worth a look depends on which findings have been dismissed.
            if self.items.len() == findings && self.done.len() == findings && self.subject == Subject::Open {
                let report = Report::build(&self.store, &self.filter).await?;
                self.items.extend(review::cases(&self.store, &self.filter, &report).await?.into_iter().map(Item::Case));
            }
            let place = self.done.len();
            let key = match self.items.get(place) {
                Some(Item::Finding(finding)) => self.ask_about_finding(finding, place + 1, findings).await?,
                Some(Item::Case(case)) => {
                    self.ask_about_case(case, place + 1 - findings, self.items.len() - findings).await?
                }
                // The last answer can be taken back too.
                None if self.done.last() == Some(&true) => {
                    print("That was the last.\n")?;
                    self.ask(Vec::new(), "finish")?
                }
                None => QUIT,
            };
            match key {
                UNDO => self.undo(findings).await?,
                _ if key == QUIT || place == self.items.len() => return Ok(()),
                _ => self.done.push(key != SKIP),
            }
        }
    }

    async fn undo(&mut self, findings: usize) -> Result<()> {
        if self.done.pop() == Some(true) {
            match &self.items[self.done.len()] {
                Item::Finding(finding) => {
                    self.store.set_dismissed(&finding.dismissal(), self.subject == Subject::Dismissed).await?;
                }
                Item::Case(Alike { turns, server, label }) => {
                    self.store.label(turns, server, label.as_ref().map(Option::as_deref)).await?;
                }
            }
        }
        if self.done.len() < findings {
            self.items.truncate(findings);
        }
        print("  Undone.\n\n")
    }

    /// Waits for one of an item's own `choices`, or for a key that every item has.
    fn ask(&self, mut choices: Vec<(char, String)>, skip: &str) -> Result<char> {
        choices.push((SKIP, skip.into()));
        if !self.done.is_empty() {
            choices.push((UNDO, "undo".into()));
        }
        choices.push((QUIT, "quit".into()));
        let name = |key: char| if key == SKIP { "space".into() } else { key.to_string() };
        let offered: String = choices.iter().map(|(key, meaning)| format!("  [{}] {meaning}", name(*key))).collect();
        print(offered + "\n")?;
        loop {
            match next_key()?.to_ascii_lowercase() {
                SKIP => return print("\n").map(|()| SKIP),
                key if choices.iter().any(|(own, _)| *own == key) => return Ok(key),
                _ => {}
            }
        }
    }

    /// Asks about something that has been `shown`. If that lacks any of the `whole` texts, a key prints those.
    fn ask_about(&self, shown: &str, whole: &[String], mut choices: Vec<(char, String)>, skip: &str) -> Result<char> {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        let whole = whole.iter().map(|text| printable(text, usize::MAX));
        let cut = Vec::from_iter(whole.filter(|text| !squeezed(shown).contains(&squeezed(text))));
        if !cut.is_empty() {
            choices.push((MORE, "show what is cut".into()));
        }
        loop {
            match self.ask(choices.clone(), skip)? {
                MORE => print(cut.iter().map(|text| format!("\n{}\n", wrapped("     ", text))).collect::<String>())?,
                key => return Ok(key),
            }
        }
    }

    async fn ask_about_finding(&self, finding: &Finding, number: usize, count: usize) -> Result<char> {
        let shown = format!("Finding {number} of {count}: {finding}");
        print(&shown)?;
        let described =
            finding.descriptions.iter().filter_map(|(name, text)| Some(format!("{name}: {}", text.as_ref()?)));
        let whole = Vec::from_iter(finding.requests.iter().cloned().chain(described));
        let was_dismissed = self.subject == Subject::Dismissed;
        let (key, meaning, skip, result) = match was_dismissed {
            true => ('b', "bring it back", "leave it", "It is back."),
            false => ('d', "dismiss it", "keep it", "Dismissed, until its evidence has doubled or the tool changes."),
        };
        let pressed = self.ask_about(&shown, &whole, vec![(key, meaning.into())], skip)?;
        if pressed == key {
            self.store.set_dismissed(&finding.dismissal(), !was_dismissed).await?;
            print(format!("  {result}\n\n"))?;
        }
        Ok(pressed)
    }

    async fn ask_about_case(&self, case: &Alike, number: usize, count: usize) -> Result<char> {
        let scenes = Scene::gather(&self.store, &self.filter, &case.turns[..1], |_, pair| pair.server == case.server);
        let Some(scene) = scenes.await?.pop() else {
            return Ok(SKIP);
        };
        let mut shown = format!("Turn {number} of {count}: {}\n", heading(&scene, case.turns.len() - 1));
        let mut whole = Vec::new();
        for (name, text) in lines_of(&scene) {
            shown += &(wrapped("     ", &format!("{name} {}", printable(&text, LONGEST_TEXT))) + "\n");
            whole.push(text);
        }
        print(&shown)?;
        let mut own = match scene.pair.host_choice() {
            Some(last) if !scene.pair.has_one_tool() => {
                vec![('h', format!("the host's {} was right", printable(last, 200)))]
            }
            _ => vec![('h', "the host was right".into())],
        };
        if scene.pair.is_decided() {
            own.push(('s', "the shadow was".into()));
        }
        own.extend([('t', "another tool".into()), ('n', "none".into())]);
        if case.label.is_some() {
            own.push(('r', "take the label back".into()));
        }
        loop {
            let key = self.ask_about(&shown, &whole, own.clone(), "skip")?;
            let label = match key {
                'h' => scene.pair.host_choice().map(String::from),
                's' => scene.pair.shadow_pick.clone(),
                'n' => None,
                't' => self.another_tool(&case.server)?,
                'r' => {
                    let turns = self.store.label(&case.turns, &case.server, None).await?;
                    return print(format!("  Took back the label of {}.\n\n", counted(turns, "turn"))).map(|()| key);
                }
                _ => return Ok(key),
            };
            if key == 't' && label.is_none() {
                ensure!(stdin().is_terminal(), "no tool has that number or name; the answers before it are kept");
                print("  No tool has that number or name.\n")?;
                continue;
            }
            let name = printable(label.as_deref().unwrap_or("none"), 200);
            let labelled = self.store.label(&case.turns, &case.server, Some(label.as_deref())).await?;
            if labelled == 0 {
                print(format!("  Not labelled: the server does not list {name}, or the turn is gone.\n\n"))?;
                return Ok(SKIP);
            }
            return print(format!("  Labelled {}: {name}.\n\n", counted(labelled, "turn"))).map(|()| key);
        }
    }

    /// The third tool has the number 3, and its operations 3.1, 3.2 and so on.
    fn another_tool(&self, server: &str) -> Result<Option<String>> {
        let tools = self.offers.get(server).map_or(&[][..], |catalog| catalog.tools());
        let mut choices = Vec::new();
        for (number, tool) in (1..).zip(tools) {
            for (place, name) in review::labels_for(tool).into_iter().enumerate() {
                let (number, line) = match place {
                    0 => (number.to_string(), format!("{name}: {}", tool.description.as_deref().unwrap_or_default())),
                    _ => (format!("{number}.{place}"), format!("  {name}")),
                };
                print(format!("  {number:>4}  {}\n", printable(&line, 100)))?;
                choices.push((number, name));
            }
        }
        let mut answer = dialogue::answer("  Its number or name, then Enter:")?.unwrap_or_default();
        // Piped keys may each have a line of their own.
        if answer.is_empty() && !stdin().is_terminal() {
            stdin().read_line(&mut answer)?;
        }
        let answer = answer.trim().to_lowercase();
        let named = choices.iter().find(|(_, name)| name.to_lowercase() == answer);
        Ok(named.or_else(|| choices.iter().find(|(number, _)| *number == answer)).map(|(_, name)| name.clone()))
    }

    fn summary(&self) -> String {
        let (mut findings, mut turns) = (0, 0);
        for (item, _) in self.items.iter().zip(&self.done).filter(|(_, is_stored)| **is_stored) {
            match item {
                Item::Finding(_) => findings += 1,
                Item::Case(case) => turns += case.turns.len(),
            }
        }
        let (findings, turns) = (counted(findings, "finding"), counted(turns, "turn"));
        match (self.subject, self.items.is_empty()) {
            (Subject::Dismissed, true) => "No finding has been dismissed.\n".into(),
            (Subject::Dismissed, false) => format!("Brought {findings} back.\n"),
            (Subject::Labelled, true) => "No turn of this period has a label.\n".into(),
            (Subject::Labelled, false) => format!("Changed the label of {turns}.\n"),
            (_, true) => "Nothing waits for a review. `routewatch report` says what has been judged.\n".into(),
            (_, false) => {
                format!("Labelled {turns} and dismissed {findings}. `harvest` and `fix` go by your labels.\n")
            }
        }
    }
}

/// A single key in a terminal, or the same character from a pipe.
fn next_key() -> Result<char> {
    if !stdin().is_terminal() {
        let mut byte = [0];
        return Ok(if stdin().read(&mut byte)? == 0 { QUIT } else { byte[0].into() });
    }
    let terminal = [Term::stdout(), Term::stderr()].into_iter().find(Term::is_term);
    Ok(match terminal.map(|terminal| terminal.read_key_raw()).transpose()? {
        Some(Key::Char('\u{4}') | Key::Escape | Key::CtrlC) | None => QUIT,
        Some(Key::Char(key)) => key,
        Some(_) => '\0',
    })
}

fn heading(scene: &Scene, others: usize) -> String {
    let (status, server) = (scene::status(&scene.pair).join(", "), printable(&scene.pair.server, 80));
    let alike = if others > 0 { format!(", and {others} like it") } else { String::new() };
    format!("{status} ({server}, {} UTC{alike})", scene.time())
}

/// Each line's name, and its text in full.
fn lines_of(scene: &Scene) -> Vec<(&'static str, String)> {
    let neighbour = |when, turn| (when, format!("\"{}\" ({})", scene.text_of(turn), scene.steps_of(turn)));
    let mut lines = Vec::from_iter(scene.earlier().iter().map(|turn| neighbour("Before:", turn)));
    lines.push(("The user said:   ", format!("\"{}\"", scene.text())));
    lines.push(("The host called: ", scene.steps()));
    lines.push(("The shadow needs:", scene.needs()));
    lines.extend(scene.pair.labelled().map(|tool| ("Your label:      ", tool.unwrap_or("none").into())));
    lines.extend(scene.next().map(|turn| neighbour("Next:", turn)));
    lines
}
