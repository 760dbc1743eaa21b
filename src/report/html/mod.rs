//! The report as one page that needs nothing else. The monitor serves the same page, with labelling.

mod chart;
mod folded;
mod search;
mod turns;
mod view;

use anyhow::Result;
use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use self::folded::folded;
use self::turns::TurnList;
pub use self::view::View;
use super::Report;
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::text::is_control;
use crate::store::{Filter, Store};

const CONFUSIONS_SHOWN: usize = 15;
const STYLE: &str = include_str!("../../../templates/page.css");
const SCRIPT: &str = include_str!("../../../templates/page.js");

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: &'a Report,
    filter: &'a Filter,
    view: &'a View,
    server_names: Vec<String>,
    turns: TurnList,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem<'a> {
    message: &'a str,
}

/// A page that says why there is no report.
pub fn problem(message: &str) -> Result<String> {
    Ok(Problem { message }.render()?)
}

/// Should text ever get through as markup, it could still run nothing and load nothing.
pub fn policy() -> String {
    let [style, script] = [STYLE, SCRIPT].map(|code| BASE64_STANDARD.encode(Sha256::digest(code.replace('\r', ""))));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; \
         img-src data:; form-action 'self'; base-uri 'none'"
    )
}

pub async fn render(report: &Report, store: &Store, filter: &Filter, view: &View) -> Result<String> {
    let servers = store.servers().await?;
    let turns = TurnList::gather(store, filter, view, report, &servers).await?;
    let server_names = servers.into_iter().map(|server| server.name).collect();
    let page = Page { report, filter, view, server_names, turns }.render()?;
    // The page may be printed to a terminal.
    let mut escaped = String::with_capacity(page.len());
    for character in page.chars() {
        if is_control(character) && !character.is_ascii_whitespace() {
            escaped += &format!("&#{};", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    Ok(escaped)
}

/// A note's parts, each with whether it stood between backticks.
fn spans(note: &str) -> impl Iterator<Item = (bool, &str)> {
    note.split('`').enumerate().map(|(at, part)| (at % 2 == 1, part))
}
