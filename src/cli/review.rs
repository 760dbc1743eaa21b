use std::collections::BTreeMap;
use std::io::{IsTerminal, Read, stdin};
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use console::{Key, Term};

use super::{Selection, dialogue, open, print};
use crate::report::findings::Finding;
use crate::report::scene::{self, Alike, Scene};
use crate::report::text::wrapped;
use crate::report::{Report, review};
use crate::routing::judge::conversation::JudgedTurn;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::text::{counted, printable};
use crate::store::{Filter, Store};
use crate::system;

/// It also stands for the end of the input, Escape and Ctrl-C.
const QUIT: char = 'q';
const UNDO: char = 'u';
/// It also stands for an answer of which nothing could be stored. Any key but these three has stored something.
const SKIP: char = ' ';

/// Go through the findings and the disputed turns, and say who was right
#[derive(Args)]
#[command(mut_arg("since", |since| since.help("Only turns since then: a span such as 24h, or a date (UTC) [default: the window, 7d]")))]
pub struct Review {
    /// Go through the dismissed findings instead, to bring some back
    #[arg(long)]
    dismissed: bool,
    #[command(flatten)]
    selection: Selection,
}

enum Item {
    Finding(Box<Finding>),
    Case(Alike),
}

struct Session {
    store: Store,
    filter: Filter,
    offers: BTreeMap<String, Arc<Catalog>>,
    /// Whether the findings that are gone through are dismissed ones.
    were_dismissed: bool,
    items: Vec<Item>,
    /// For each item that has been answered, whether something was stored.
    done: Vec<bool>,
}

impl Review {
    pub async fn run(self) -> Result<()> {
        let (home, settings, store) = open().await?;
        let filter = self.selection.filter(&store, system::before(settings.monitor.window)).await?;
        let (report, filter) = crate::monitor::report(&home, &store, &settings.shadow, filter).await?;
        let findings = if self.dismissed { report.dismissed } else { report.findings };
        let items = findings.into_iter().map(|finding| Item::Finding(finding.into())).collect();
        let offers = store.offers(&store.servers().await?, &filter).await?;
        let mut session = Session { store, filter, offers, were_dismissed: self.dismissed, items, done: Vec::new() };
        session.go_through().await?;
        print(session.summary())
    }
}

impl Session {
    async fn go_through(&mut self) -> Result<()> {
        let findings = self.items.len();
        loop {
            // Which turns are worth a look depends on which findings have been dismissed.
            if self.items.len() == findings && self.done.len() == findings && !self.were_dismissed {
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
                Item::Finding(finding) => self.store.set_dismissed(&finding.dismissal(), self.were_dismissed).await?,
                Item::Case(case) => _ = self.store.label(&case.turns, &case.server, None).await?,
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

    async fn ask_about_finding(&self, finding: &Finding, number: usize, count: usize) -> Result<char> {
        print(format!("Finding {number} of {count}: {finding}"))?;
        let (key, meaning, skip, result) = match self.were_dismissed {
            true => ('b', "bring it back", "leave it", "It is back."),
            false => ('d', "dismiss it", "keep it", "Dismissed, until its evidence has doubled or the tool changes."),
        };
        let pressed = self.ask(vec![(key, meaning.into())], skip)?;
        if pressed == key {
            self.store.set_dismissed(&finding.dismissal(), !self.were_dismissed).await?;
            print(format!("  {result}\n\n"))?;
        }
        Ok(pressed)
    }

    async fn ask_about_case(&self, case: &Alike, number: usize, count: usize) -> Result<char> {
        let Some(scene) = Scene::gather(&self.store, &self.filter, std::slice::from_ref(case)).await?.pop() else {
            return Ok(SKIP);
        };
        print(format!("Turn {number} of {count}: {}", describe(&scene)))?;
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
        loop {
            let key = self.ask(own.clone(), "skip")?;
            let label = match key {
                'h' => scene.pair.host_choice().map(String::from),
                's' => scene.pair.shadow_pick.clone(),
                'n' => None,
                't' => self.another_tool(&case.server)?,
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
        match (self.were_dismissed, self.items.is_empty()) {
            (true, true) => "No finding has been dismissed.\n".into(),
            (true, false) => format!("Brought {findings} back.\n"),
            (false, true) => "Nothing waits for a review. `routewatch report` says what has been judged.\n".into(),
            (false, false) => {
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

fn describe(scene: &Scene) -> String {
    let (server, others) = (printable(&scene.pair.server, 80), scene.alike.len() - 1);
    let alike = if others > 0 { format!(", and {others} like it") } else { String::new() };
    let neighbour = |when, turn: &JudgedTurn| format!("{when}: \"{}\" ({})", scene.text_of(turn), scene.steps_of(turn));
    let mut lines: Vec<String> = scene.earlier().iter().map(|turn| neighbour("Before", turn)).collect();
    lines.push(format!("The user said:    \"{}\"", scene.text()));
    lines.push(format!("The host called:  {}", scene.steps()));
    lines.push(format!("The shadow needs: {}", scene.needs()));
    lines.extend(scene.next().map(|turn| neighbour("Next", turn)));
    let lines: String = lines.iter().map(|line| wrapped("     ", line) + "\n").collect();
    format!("{} ({server}, {} UTC{alike})\n{lines}", scene::status(&scene.pair).join(", "), scene.time())
}
