//! What an intents file has already, or has had.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::request::Request;
use crate::intents::file::IntentsFile;
use crate::intents::suite::{IN_CONTEXT, NONE};
use crate::routing::judge::right::Right;
use crate::routing::model::gist::Gist;
use crate::routing::model::operation::Choice;
use crate::routing::model::text::{Phrasing, printable};

/// In the list `harvested`, this follows the fingerprint of a request that was added for review.
pub const TO_DECIDE: char = '?';
/// This follows it once the request has been decided and added again.
const DECIDED: char = '+';

pub struct Known<'a> {
    /// The entries that are tested, by each of their fingerprints.
    tested: HashMap<String, &'a Value>,
    unreviewed: HashSet<String>,
    recorded: HashSet<&'a str>,
    /// What the entries with each gist expect. An unreviewed one expects nothing.
    gists: HashMap<Gist, Vec<Choice<'a>>>,
    /// How many unreviewed entries have not been decided since.
    pub undecided: usize,
    /// How many tested entries expect each tool, or each operation of one.
    pub counts: HashMap<String, usize>,
}

fn lone_query(entry: &Value) -> Option<&str> {
    if entry["history"].is_null() { entry["query"].as_str() } else { None }
}

fn fingerprints(entry: &Value) -> impl Iterator<Item = String> {
    let by_id = entry["id"].as_str().and_then(|id| id.trim().strip_prefix("rw-")).map(str::to_owned);
    by_id.into_iter().chain(lone_query(entry).map(|query| Phrasing::of(query).to_string()))
}

fn expected(entry: &Value) -> Choice<'_> {
    let name = entry["expect"].as_str().unwrap_or_default().trim();
    let tool = if name.eq_ignore_ascii_case(NONE) { NONE } else { name };
    Choice { tool, operation: entry["operation"].as_str().map(str::trim) }
}

impl<'a> Known<'a> {
    pub fn of(file: &'a IntentsFile) -> Self {
        let (tested, unreviewed) = (file.list("intents").iter().chain(file.list(IN_CONTEXT)), file.list("unreviewed"));
        let mut counts = HashMap::new();
        tested.clone().for_each(|entry| *counts.entry(expected(entry).to_string()).or_default() += 1);
        let mut gists = HashMap::<_, Vec<_>>::new();
        for (entry, query) in tested.clone().chain(unreviewed).filter_map(|entry| Some((entry, lone_query(entry)?))) {
            gists.entry(Gist::of(query)).or_default().push(expected(entry));
        }
        let marks = file.list("harvested").iter().filter_map(Value::as_str);
        let recorded: HashSet<&str> = marks.flat_map(str::split_whitespace).collect();
        let is_decided = |entry| fingerprints(entry).any(|print| recorded.contains(&*format!("{print}{DECIDED}")));
        Self {
            tested: tested.flat_map(|entry| fingerprints(entry).map(move |print| (print, entry))).collect(),
            unreviewed: unreviewed.iter().flat_map(fingerprints).collect(),
            undecided: unreviewed.iter().filter(|entry| !is_decided(entry)).count(),
            recorded,
            gists,
            counts,
        }
    }

    fn prints(request: &Request) -> impl Iterator<Item = String> {
        request.phrasings.iter().map(Phrasing::to_string)
    }

    fn awaited_review(&self, print: &str) -> bool {
        self.unreviewed.contains(print) || self.recorded.contains(&*format!("{print}{TO_DECIDE}"))
    }

    /// A like phrasing stands for a request that a person has `settled` only if it expects the same tool.
    pub fn has(&self, request: &Request, settled: Option<&Right>) -> bool {
        let is_known = |print: String| {
            self.recorded.contains(&*print) || self.tested.contains_key(&print) || self.awaited_review(&print)
        };
        let stands_for = |tools: &Vec<Choice>| {
            settled.is_none_or(|own| tools.iter().any(|tool| tool.matches(Choice::parse(own.name()))))
        };
        Self::prints(request).any(is_known)
            || (request.history.is_empty() && self.gists.get(&Gist::of(&request.query)).is_some_and(stands_for))
    }

    pub fn lists_as_unreviewed(&self, request: &Request) -> bool {
        Self::prints(request).any(|print| self.unreviewed.contains(&print))
    }

    pub fn tests(&self, request: &Request) -> bool {
        Self::prints(request).any(|print| self.tested.contains_key(&print))
    }

    /// The mark under which a request that waits for review is added once it is decided. It is added only once.
    pub fn mark_once_decided(&self, request: &Request) -> Option<String> {
        let mark = format!("{}{DECIDED}", Self::prints(request).find(|print| self.awaited_review(print))?);
        (!self.tests(request) && !self.recorded.contains(&*mark)).then_some(mark)
    }

    /// Says so if the file expects something else of a request than a person has since said.
    pub fn conflict(&self, request: &Request, wanted: &Right) -> Option<String> {
        let entry = Self::prints(request).find_map(|print| self.tested.get(&print))?;
        let also = entry["also"].as_array().map_or(std::slice::from_ref(&entry["also"]), Vec::as_slice);
        let mut accepted = also.iter().filter_map(Value::as_str).map(Choice::parse).chain([expected(entry)]);
        if accepted.any(|choice| choice.matches(Choice::parse(wanted.name()))) {
            return None;
        }
        let why = wanted.ground.in_words();
        let [query, old, own, new] =
            [entry["query"].as_str()?, &expected(entry).to_string(), &request.query, wanted.name()]
                .map(|text| printable(text, 80));
        let whose = if Phrasing::of(&own) == Phrasing::of(&query) {
            "its right tool".into()
        } else {
            format!("the right tool of \"{own}\", which is like it,")
        };
        Some(format!("\"{query}\" expects {old} in the file, but {whose} is now {new} ({why})."))
    }
}
