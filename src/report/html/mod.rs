//! The report as one page that needs nothing else. The monitor serves the same page, with labelling.

mod chart;
mod folded;
mod layout;
mod search;
mod turns;
mod view;

use anyhow::Result;
use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use self::folded::folded;
use self::layout::Layout;
use self::turns::TurnList;
pub use self::view::View;
use super::outline::Entry;
use super::{Report, Urgency};
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::text::is_control;
use crate::store::{Filter, Store};

const CONFUSIONS_SHOWN: usize = 15;
const PERIODS: [(&str, &str); 4] = [("1h", "1 hour"), ("24h", "24 hours"), ("7d", "7 days"), ("30d", "30 days")];
const STYLE: &str =
    concat!(include_str!("../../../templates/page.css"), include_str!("../../../templates/overview.css"));
const SCRIPT: &str =
    concat!(include_str!("../../../templates/page.js"), include_str!("../../../templates/overview.js"));

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: &'a Report,
    filter: &'a Filter,
    view: &'a View,
    layout: Layout<'a>,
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
    let page = Page { report, filter, view, layout: Layout::of(report), server_names, turns }.render()?;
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

/// A text with code between backticks.
#[derive(Template)]
#[template(path = "prose.html")]
struct Prose<'a> {
    text: &'a str,
}

fn prose(text: &str) -> Prose<'_> {
    Prose { text }
}
