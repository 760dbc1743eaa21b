//! The report as one page that needs nothing else. The monitor serves the same page, with labelling.

mod chart;
mod matrix;
mod turns;

use anyhow::Result;
use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use self::turns::TurnList;
use super::Report;
use crate::routing::text::is_control;
use crate::store::{Filter, Store};

const STYLE: &str = include_str!("../../../templates/page.css");
const SCRIPT: &str = include_str!("../../../templates/page.js");

/// What the reader has chosen.
#[derive(Default)]
pub struct View {
    pub is_live: bool,
    pub since: String,
    pub search: String,
    pub is_disputed_only: bool,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: &'a Report,
    view: &'a View,
    server: &'a str,
    server_names: Vec<String>,
    turns: TurnList,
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
    let turns = TurnList::gather(store, filter, view, &servers).await?;
    let server_names = servers.into_iter().map(|server| server.name).collect();
    let page =
        Page { report, view, server: filter.server.as_deref().unwrap_or_default(), server_names, turns }.render()?;
    // The page may be printed to a terminal.
    let escaped = |character: char| {
        if is_control(character) && !character.is_ascii_whitespace() {
            format!("&#{};", u32::from(character))
        } else {
            character.into()
        }
    };
    Ok(page.chars().map(escaped).collect())
}

/// A note's parts, each with whether it stood between backticks.
fn spans(note: &str) -> impl Iterator<Item = (bool, &str)> {
    note.split('`').enumerate().map(|(at, part)| (at % 2 == 1, part))
}
