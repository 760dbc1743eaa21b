//! What an intents file has already, or has had.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::request::{Expectation, Request};
use crate::intents::file::IntentsFile;
use crate::intents::suite::{IN_CONTEXT, NONE};
use crate::routing::gist::Gist;
use crate::routing::text::{Phrasing, printable};

pub struct Known<'a> {
    /// The entries that are tested, by each of their fingerprints.
    tested: HashMap<String, &'a Value>,
    unreviewed: HashSet<String>,
    recorded: HashSet<&'a str>,
    gists: HashSet<Gist>,
    /// How many tested entries expect each tool.
    pub counts: HashMap<String, usize>,
}

fn lone_query(entry: &Value) -> Option<&str> {
    entry["query"].as_str().filter(|_| entry["history"].is_null())
}

fn fingerprints(entry: &Value) -> impl Iterator<Item = String> {
    let by_id = entry["id"].as_str().and_then(|id| id.trim().strip_prefix("rw-")).map(str::to_owned);
    by_id.into_iter().chain(lone_query(entry).map(|query| Phrasing::of(query).to_string()))
}

fn expected(entry: &Value) -> &str {
    let name = entry["expect"].as_str().unwrap_or_default().trim();
    if name.eq_ignore_ascii_case(NONE) { NONE } else { name }
}

impl<'a> Known<'a> {
    pub fn of(file: &'a IntentsFile) -> Self {
        let (tested, unreviewed) = (file.list("intents").iter().chain(file.list(IN_CONTEXT)), file.list("unreviewed"));
        let mut counts = HashMap::new();
        tested.clone().for_each(|entry| *counts.entry(expected(entry).to_owned()).or_default() += 1);
        Self {
            gists: tested.clone().chain(unreviewed).filter_map(lone_query).map(Gist::of).collect(),
            tested: tested.flat_map(|entry| fingerprints(entry).map(move |print| (print, entry))).collect(),
            unreviewed: unreviewed.iter().flat_map(fingerprints).collect(),
            recorded: file.list("harvested").iter().filter_map(Value::as_str).flat_map(str::split_whitespace).collect(),
            counts,
        }
    }

    fn prints(request: &Request) -> impl Iterator<Item = String> {
        request.phrasings.iter().map(Phrasing::to_string)
    }

    pub fn has(&self, request: &Request) -> bool {
        let is_known = |print: String| {
            self.recorded.contains(&*print) || self.tested.contains_key(&print) || self.unreviewed.contains(&print)
        };
        Self::prints(request).any(is_known)
            || (request.history.is_empty() && self.gists.contains(&Gist::of(&request.query)))
    }

    pub fn tests(&self, request: &Request) -> bool {
        Self::prints(request).any(|print| self.tested.contains_key(&print))
    }

    /// The mark under which a request that waits for review is added once it is decided. It is added only once.
    pub fn mark_once_decided(&self, request: &Request) -> Option<String> {
        let mark = format!("{}+", Self::prints(request).find(|print| self.unreviewed.contains(print))?);
        (!self.tests(request) && !self.recorded.contains(&*mark)).then_some(mark)
    }

    /// Says so if the file expects something else of a request than a person has since said.
    pub fn conflict(&self, request: &Request, wanted: &Expectation) -> Option<String> {
        let entry = Self::prints(request).find_map(|print| self.tested.get(&print))?;
        let is_allowed = entry["also"] == wanted.name()
            || entry["also"].as_array().is_some_and(|all| all.contains(&wanted.name().into()));
        let why = wanted
            .ground
            .filter(|_| wanted.is_confirmed() && expected(entry) != wanted.name() && !is_allowed)?
            .in_words();
        let [query, old, new] =
            [entry["query"].as_str()?, expected(entry), wanted.name()].map(|text| printable(text, 80));
        Some(format!("\"{query}\" expects {old} in the file, but its right tool is now {new} ({why})."))
    }
}
