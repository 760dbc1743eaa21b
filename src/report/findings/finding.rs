//! One finding, as the report's JSON has it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::turns::Turns;
use super::{Kind, Server};
use crate::routing::judge::conversation::Step;
use crate::routing::model::catalog::Tool;
use crate::routing::model::operation::Choice;
use crate::routing::model::records::Key;
use crate::routing::model::text::{Phrasing, counted, head, printable};
use crate::routing::{short_hash, short_hash_of_parts};
use crate::store::Store;
use crate::store::reviews::Dismissal;

const LONGEST_QUOTE: usize = 500;
/// The phrasings of a finding about calls come from this many of its latest turns.
const QUOTED_CALLS: usize = 50;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Finding {
    /// The id stays the same while the finding is about the same tools, or about the same whole server.
    pub id: String,
    pub kind: Kind,
    pub server: String,
    /// Whether its turns are spread over tools of which none stands out alone.
    pub whole_server: bool,
    /// Whether labels say that the host was right in its turns, so that it was the shadow that a description misled.
    pub host_was_right: bool,
    /// The tool to look at first comes first.
    pub tools: Vec<String>,
    /// For each tool, the operation that the finding is about, if it is about one.
    pub operations: Vec<Option<String>>,
    /// The tool that the requests should have reached, where one is known.
    pub right_tool: Option<String>,
    pub right_operation: Option<String>,
    /// The built-in tools and other servers' tools that took its place, the commonest first.
    pub instead: Vec<Step>,
    pub turns: u64,
    /// The turns in which a label or a plain correction shows that the host was wrong.
    pub confirmed: u64,
    pub title: String,
    pub advice: String,
    /// The one command that acts on it.
    pub command: String,
    /// The hosts that it is about, of those that routewatch knows.
    pub hosts: Vec<String>,
    /// The command-line twin that does the server's work.
    pub twin: Option<String>,
    /// Confirmed phrasings come first, and then the commonest.
    pub phrasings: Vec<String>,
    pub descriptions: BTreeMap<String, Option<String>>,
    /// Whether a person's word could still settle some of its turns.
    #[serde(skip)]
    pub awaits_review: bool,
    /// Whether it rests on turns from before `apply` acted on it.
    #[serde(skip)]
    pub is_acted_on: bool,
    /// The finding's turns, in order. A failing tool's are on the wire, and may since have been merged into others.
    #[serde(skip)]
    pub keys: Vec<Key>,
    /// The turns whose words become `phrasings`.
    #[serde(skip)]
    pub(super) quoted: Vec<Key>,
    /// Hashes of the chief tools' wording, and of those tools whole, which is what a released store's dismissals hold.
    #[serde(skip)]
    pub(super) wordings: [String; 2],
    /// Where it lists tools that stand each for itself, their ids and wordings, so that a dismissal holds as the list shrinks.
    #[serde(skip)]
    pub(super) parts: Vec<[String; 2]>,
    /// The `phrasings`, uncut.
    #[serde(skip)]
    pub requests: Vec<String>,
}

impl Server<'_> {
    fn tool(&self, choice: &str) -> Option<&Tool> {
        self.catalogs.iter().find_map(|catalog| catalog.tool_of(choice))
    }

    /// A choice's tool and operation. A tool's own name may look like an operation's.
    pub fn split(&self, choice: &str) -> (String, Option<String>) {
        if self.tool(choice).is_some_and(|tool| tool.name == choice) {
            return (choice.into(), None);
        }
        let Choice { tool, operation } = Choice::parse(choice);
        (tool.into(), operation.map(String::from))
    }

    /// `variety` tells apart findings of one kind about the same tools.
    pub fn finding_id(&self, kind: Kind, chief_tools: &[String], variety: Option<&str>) -> String {
        short_hash(json!([self.name, kind, chief_tools, variety]).to_string())[..12].into()
    }

    /// The id and the wording that a finding would have for each of its tools alone.
    pub fn parts(&self, kind: Kind, tools: &[String], variety: Option<&str>) -> Vec<[String; 2]> {
        tools.chunks(1).map(|tool| [self.finding_id(kind, tool, variety), self.wording(tool)]).collect()
    }

    fn wording(&self, tools: &[String]) -> String {
        short_hash_of_parts(tools.iter().filter_map(|name| Some(self.calm.as_ref()?.tool_of(name)?.wording())))
    }

    /// A finding as yet without words. Without its `chief` tools it would be another finding, while the rest of its
    /// `tools` come and go with the evidence. Both are written as a `Choice` is.
    pub fn finding(&self, kind: Kind, chief: &[String], tools: &[String], turns: &Turns) -> Finding {
        let whole: Vec<Option<&Tool>> = chief.iter().map(|name| self.catalogs.first()?.tool_of(name)).collect();
        let (tools, operations): (Vec<String>, _) = tools.iter().map(|choice| self.split(choice)).unzip();
        let description = |name: &String| Some((name.clone(), self.tool(name)?.description.clone()));
        let mut keys = turns.keys.clone();
        keys.sort_unstable();
        Finding {
            id: self.finding_id(kind, chief, None),
            kind,
            server: self.name.into(),
            descriptions: tools.iter().filter_map(description).collect(),
            tools,
            operations,
            turns: turns.count(),
            hosts: turns.hosts.iter().cloned().collect(),
            keys,
            quoted: turns.quoted(&Turns::default()),
            wordings: [self.wording(chief), short_hash(json!(whole).to_string())],
            ..Finding::default()
        }
    }
}

impl Finding {
    pub(super) async fn quote(&mut self, store: &Store) -> Result<()> {
        if self.kind == Kind::Failing {
            let (latest, mut turns) = (&self.keys[self.keys.len().saturating_sub(QUOTED_CALLS)..], Turns::default());
            for (key, text) in store.texts(&store.counted_as(latest).await?).await? {
                turns.add_phrasing(Phrasing::of(&text), key, 1);
            }
            self.quoted = turns.quoted(&Turns::default());
        }
        let texts = store.texts(&self.quoted).await?;
        self.requests = self.quoted.iter().filter_map(|key| texts.get(key).cloned()).collect();
        self.phrasings = self.requests.iter().map(|text| head(text, LONGEST_QUOTE).into()).collect();
        Ok(())
    }

    /// Lower ranks come first. A confirmed turn counts twice, and a turn in which the host was right affected no user.
    pub fn rank(&self) -> impl Ord + use<> {
        let affected = if self.host_was_right { 0 } else { self.turns + self.confirmed };
        (Reverse(affected), self.kind, Reverse(self.turns))
    }

    /// Whether the server was passed over, and only its tools' names are known.
    pub fn is_by_names(&self) -> bool {
        matches!(self.kind, Kind::Missed | Kind::Bypassed) && self.tools.is_empty() && !self.is_about_skills()
    }

    /// Whether other words in an overlay could mend it. Unclaimed requests that the host spreads over several tools want a new one.
    pub fn is_about_wording(&self) -> bool {
        match self.kind {
            _ if self.is_about_skills() => false,
            Kind::Grabs | Kind::Confused | Kind::Abandoned => true,
            Kind::Missed | Kind::Bypassed => !self.is_by_names(),
            Kind::Unclaimed => self.tools.len() == 1,
            _ => false,
        }
    }

    pub fn has_turn(&self, server: &str, key: Key) -> bool {
        self.server == server && self.keys.binary_search(&key).is_ok()
    }

    pub fn dismissal(&self) -> Dismissal {
        let Self { id, server, wordings: [wording, _], keys, parts, .. } = self;
        let (turns, last_turn) = (keys.len() as i64, keys.last().copied().unwrap_or(0));
        let (finding, server, wording, parts) = (id.clone(), server.clone(), wording.clone(), parts.clone());
        Dismissal { finding, server, wording, turns, last_turn, parts }
    }

    /// A dismissal holds until the tools change, or as many turns have come again as the finding had then.
    pub fn is_dismissed_by(&self, dismissals: &[Dismissal]) -> bool {
        let holds = |id: &String, wordings: &[String]| {
            let Some(dismissal) = dismissals.iter().find(|one| one.finding == *id) else { return false };
            let new_turns = self.keys.len() - self.keys.partition_point(|&key| key <= dismissal.last_turn);
            wordings.contains(&dismissal.wording) && (new_turns as i64) < dismissal.turns.max(1)
        };
        let has_all_parts = !self.parts.is_empty() && self.parts.iter().all(|[id, wording @ ..]| holds(id, wording));
        has_all_parts || holds(&self.id, &self.wordings)
    }

    /// The descriptions of the finding's first tools.
    pub fn shown_descriptions(&self) -> Vec<(&str, &str)> {
        let names = self.tools.iter().enumerate().filter(|(place, name)| !self.tools[..*place].contains(name));
        let described = names.filter_map(|(_, name)| self.descriptions.get_key_value(name)).take(4);
        described.map(|(name, text)| (name.as_str(), text.as_deref().unwrap_or("(no description)"))).collect()
    }

    /// The server, and how many turns are behind the finding.
    pub fn subtitle(&self) -> String {
        let (server, turns) = (printable(&self.server, 100), counted(self.turns, "turn"));
        match (self.turns, self.confirmed) {
            (0, _) => server,
            (_, 0) => format!("{server}, {turns}"),
            (_, confirmed) => format!("{server}, {turns}, {confirmed} confirmed"),
        }
    }
}
