//! What the reader has chosen. All of it is in the page's address, so that a reload, Back and a link keep it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.');

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct View {
    pub server: String,
    pub since: String,
    #[serde(rename = "q")]
    pub search: String,
    /// `disputed`, `unsure`, `review` or `labelled`. Anything else shows all turns.
    pub show: String,
    /// The id of the finding whose turns to show.
    pub finding: String,
    pub page: String,
    /// Where the page before ended, as numbers between dots. Unlike `page`, it holds while turns come and go.
    pub after: String,
    /// On the monitor's page, the period that is shown unless the reader chooses one. A file has none.
    #[serde(skip)]
    pub window: Option<String>,
    /// What is wrong with the period that the reader has chosen.
    #[serde(skip)]
    pub problem: Option<String>,
}

impl View {
    pub fn is_live(&self) -> bool {
        self.window.is_some()
    }

    /// The first page has the number 1.
    pub fn page_number(&self) -> usize {
        self.page.trim().parse::<u32>().map_or(1, |page| page.max(1) as usize)
    }

    pub fn after(&self) -> Vec<i64> {
        self.after.split('.').filter_map(|number| number.parse().ok()).collect()
    }

    fn address(&self) -> String {
        let Self { server, since, search, show, finding, page, after, .. } = self;
        let names = ["server", "since", "q", "show", "finding", "page", "after"];
        let all = names.into_iter().zip([server, since, search, show, finding, page, after]);
        let chosen = all.filter(|(_, value)| !value.is_empty());
        let members = chosen.map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED)));
        format!("?{}#turns", members.collect::<Vec<_>>().join("&"))
    }

    pub fn of_page(&self, page: usize, after: &[i64]) -> String {
        let after = Vec::from_iter(after.iter().map(i64::to_string)).join(".");
        Self { page: page.to_string(), after, ..self.clone() }.address()
    }

    pub fn has_period(&self, since: &str) -> bool {
        if self.since.is_empty() { self.window.as_deref() == Some(since) } else { self.since == since }
    }

    pub fn of_period(&self, since: &str) -> String {
        Self { since: since.into(), page: String::new(), after: String::new(), ..self.clone() }
            .address()
            .replace("#turns", "")
    }

    pub fn of_server(&self, server: &str) -> String {
        Self { server: server.into(), since: self.since.clone(), ..Self::default() }.address()
    }

    /// All the turns of a finding, or with no id all turns.
    pub fn of_finding(&self, id: &str, show: &str) -> String {
        let (server, since) = (self.server.clone(), self.since.clone());
        Self { server, since, finding: id.into(), show: show.into(), ..Self::default() }.address()
    }
}
