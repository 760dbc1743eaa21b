//! What to fix, ranked by the turns that it affects. A finding costs its reader time, so a false one is worse than none.

mod choices;
mod disputes;
mod failures;
mod faults;
mod steps;
mod story;
mod turns;
mod usage;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use self::disputes::Disputes;
use self::failures::Failures;
use self::steps::Steps;
use self::turns::Turns;
use self::usage::Usage;
use crate::routing::judge::claim::{Claim, Instead};
use crate::routing::judge::conversation::Step;
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::hiding::Hiding;
use crate::routing::model::lists::Lists;
use crate::routing::model::operation::Choice;
use crate::routing::model::records::Key;
use crate::routing::model::text::head;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::{named, short_hash, short_hash_of_parts};
use crate::store::Store;
use crate::store::reviews::Dismissal;

/// With fewer turns that concern a server, a lack of findings says little.
pub const FEWEST_TURNS: u64 = 20;
const LONGEST_QUOTE: usize = 500;

named! {
    Kind { Grabs, Confused, Unclaimed, Missed, Bypassed, Abandoned, Failing, Cut, NeverChosen, Deferred, FirstStep }
}

impl Kind {
    /// Whether such a finding rests on turns in which the host's choice is in question.
    fn is_dispute(self) -> bool {
        matches!(self, Self::Grabs | Self::Confused | Self::Unclaimed | Self::Missed | Self::Bypassed)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// It stays the same while the finding is about the same tools, or about the same whole server.
    pub id: String,
    pub kind: Kind,
    pub server: String,
    /// Whether its turns are spread over tools of which none stands out alone.
    pub whole_server: bool,
    /// Whether labels say that the host was right in its turns, so that it was the shadow that a description misled.
    pub host_was_right: bool,
    /// The one to look at first comes first.
    pub tools: Vec<String>,
    /// For each of them, the operation that the finding is about, if it is about one.
    pub operations: Vec<Option<String>>,
    /// The tool that the requests should have reached, where one is known.
    pub right_tool: Option<String>,
    pub right_operation: Option<String>,
    /// The built-in tools and other servers' tools that took its place, the commonest first.
    pub instead: Vec<Step>,
    pub turns: u64,
    /// Those of them in which a label or a plain correction shows that the host was wrong.
    pub confirmed: u64,
    pub title: String,
    pub advice: String,
    /// Confirmed ones first, and then the commonest.
    pub phrasings: Vec<String>,
    pub descriptions: BTreeMap<String, Option<String>>,
    /// Its turns, in order.
    #[serde(skip)]
    pub keys: Vec<Key>,
    /// A hash of the wording of the tools that it is chiefly about.
    #[serde(skip)]
    wording: String,
    /// A hash of those tools as they are, which dismissals from earlier releases hold.
    #[serde(skip)]
    exact_wording: String,
}

impl Finding {
    /// `catalogs` begins with what the server offers now, and `texts` has the words of the turns that the lead quotes.
    /// `calm` is the first catalogue without its restless sentences.
    fn of(
        mut lead: Lead,
        server: &str,
        catalogs: &[&Catalog],
        calm: Option<&Catalog>,
        texts: &HashMap<Key, String>,
    ) -> Self {
        let tool = |name: &str| catalogs.iter().find_map(|catalog| catalog.tool_of(name));
        // A tool's own name may look like an operation's.
        let parts = |name: &String| match Choice::parse(name) {
            _ if tool(name).is_some_and(|tool| tool.name == *name) => (name.clone(), None),
            Choice { tool, operation } => (tool.into(), operation.map(String::from)),
        };
        let id = lead.id(server);
        let chief: Vec<Option<&Tool>> = lead.chief_tools().iter().map(|name| catalogs.first()?.tool_of(name)).collect();
        let wording = lead.chief_tools().iter().filter_map(|name| Some(calm?.tool_of(name)?.wording()));
        let wording = short_hash_of_parts(wording);
        lead.name_operations();
        let (tools, operations): (Vec<String>, _) = lead.tools.iter().map(parts).unzip();
        let (right_tool, right_operation) = lead.right_tool().as_ref().map(parts).unzip();
        let (title, advice) = story::tell(&lead, server, catalogs.first().copied());
        let quote = |turn: &Key| Some(head(texts.get(turn)?, LONGEST_QUOTE).into());
        let description = |name: &String| Some((name.clone(), tool(name)?.description.clone()));
        let outsider = |instead: &Instead| match instead {
            Instead::Outsider(step) => step.clone(),
            _ => None,
        };
        lead.turns.keys.sort_unstable();
        Self {
            id,
            kind: lead.shown_kind(),
            server: server.into(),
            whole_server: lead.is_whole_server,
            host_was_right: lead.is_host_right,
            descriptions: tools.iter().filter_map(description).collect(),
            tools,
            operations,
            right_tool,
            right_operation: right_operation.flatten(),
            instead: lead.instead.iter().filter_map(outsider).collect(),
            turns: lead.turns.count,
            confirmed: lead.confirmed.count,
            title,
            advice,
            phrasings: lead.quoted().iter().filter_map(quote).collect(),
            keys: lead.turns.keys,
            wording,
            exact_wording: short_hash(json!(chief).to_string()),
        }
    }

    /// Lower ranks come first. A confirmed turn counts twice, and a turn in which the host was right affected no user.
    pub fn rank(&self) -> impl Ord + use<> {
        let affected = if self.host_was_right { 0 } else { self.turns + self.confirmed };
        (Reverse(affected), self.kind, Reverse(self.turns))
    }

    /// Whether a person's word could still settle some of its turns.
    pub fn awaits_review(&self) -> bool {
        self.kind.is_dispute() && !self.host_was_right && self.confirmed < self.turns
    }

    pub fn has_turn(&self, server: &str, key: Key) -> bool {
        self.server == server && self.keys.binary_search(&key).is_ok()
    }

    pub fn dismissal(&self) -> Dismissal {
        let Self { id, server, wording, keys, .. } = self;
        let (turns, last_turn) = (keys.len() as i64, keys.last().copied().unwrap_or(0));
        Dismissal { finding: id.clone(), server: server.clone(), wording: wording.clone(), turns, last_turn }
    }

    /// A dismissal holds until the tools change, or as many turns have come again as the finding had then.
    pub fn is_dismissed_by(&self, dismissal: &Dismissal) -> bool {
        let new_turns = self.keys.iter().filter(|&&key| key > dismissal.last_turn).count() as i64;
        let is_same = [&self.wording, &self.exact_wording].contains(&&dismissal.wording);
        self.id == dismissal.finding && is_same && new_turns < dismissal.turns.max(1)
    }
}

/// A finding before it is put into words.
struct Lead {
    kind: Kind,
    /// Here and in `right`, a tool is written as a `Choice` is.
    tools: Vec<String>,
    right: Option<String>,
    /// What was chosen in its turns, rightly or wrongly.
    choices: BTreeSet<String>,
    instead: Vec<Instead>,
    turns: Turns,
    confirmed: Turns,
    /// Whether its turns are those that labels have settled in the host's favour.
    is_host_right: bool,
    is_whole_server: bool,
    /// What else its story needs: a side, a limit or a count.
    detail: String,
}

impl Lead {
    fn new<T: ToString>(kind: Kind, tools: impl IntoIterator<Item = T>, turns: Turns) -> Self {
        let tools = tools.into_iter().map(|tool| tool.to_string()).collect();
        Self {
            kind,
            tools,
            turns,
            right: None,
            choices: BTreeSet::new(),
            instead: Vec::new(),
            confirmed: Turns::default(),
            is_host_right: false,
            is_whole_server: false,
            detail: String::new(),
        }
    }

    fn about(self, detail: impl ToString) -> Self {
        Self { detail: detail.to_string(), ..self }
    }

    /// The tools without which it would be another finding. The rest come and go with the evidence.
    fn chief_tools(&self) -> &[String] {
        match self.kind {
            _ if self.is_whole_server => &[],
            Kind::Confused | Kind::NeverChosen | Kind::Cut => &self.tools,
            _ => &self.tools[..1],
        }
    }

    fn id(&self, server: &str) -> String {
        let limit = (self.kind == Kind::Cut).then_some(&self.detail);
        short_hash(json!([server, self.kind, self.chief_tools(), limit]).to_string())[..12].into()
    }

    /// Gives each tool the operation that all its turns share. More turns may take that away, so it is no part of the id.
    fn name_operations(&mut self) {
        for name in self.tools.iter_mut().chain(&mut self.right) {
            *name = choices::narrowed(name, &self.choices);
        }
    }

    /// A host that was right has missed nothing. It is the tool that draws the shadow.
    fn shown_kind(&self) -> Kind {
        match self.kind {
            Kind::Missed | Kind::Bypassed if self.is_host_right => Kind::Grabs,
            kind => kind,
        }
    }

    fn right_tool(&self) -> Option<String> {
        match self.kind {
            _ if !self.is_host_right => self.right.clone(),
            _ if self.is_whole_server => None,
            Kind::Missed | Kind::Bypassed => None,
            _ => (self.detail != disputes::IN_SHADOW).then(|| self.tools[0].clone()),
        }
    }

    /// The turns whose words it shows.
    fn quoted(&self) -> Vec<Key> {
        let (confirmed, all) = (self.confirmed.examples(), self.turns.examples());
        let others = all.iter().filter(|(phrasing, _)| confirmed.iter().all(|(own, _)| own != phrasing));
        confirmed.iter().chain(others).take(all.len()).map(|(_, turn)| *turn).collect()
    }
}

/// The keys of a tally, the most frequent first.
fn by_count<K: Clone>(counts: impl IntoIterator<Item = (K, u64)>) -> Vec<K> {
    let mut counts: Vec<(K, u64)> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.into_iter().map(|(key, _)| key).collect()
}

/// One server's turns, boiled down.
#[derive(Default)]
pub struct Findings {
    /// All that the server offers now.
    pub offered: Option<Arc<Catalog>>,
    /// For each catalogue, whether it lacks a tool that is offered now.
    lacks_tools: HashMap<String, bool>,
    /// The turns in which the host or the shadow chose this server.
    pub turns: u64,
    /// Those that are left out of them because their tools have been reworded or removed since.
    pub outdated: u64,
    disputes: Disputes,
    steps: Steps,
    usage: Usage,
    pub failures: Failures,
}

impl Findings {
    pub fn new(offered: Option<Arc<Catalog>>) -> Self {
        Self { offered, ..Self::default() }
    }

    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], lists: &Lists) {
        let mut claim = pair.claim();
        let right = match &claim {
            Some((Claim::Displaced { right, .. }, _)) => Some(right),
            _ => None,
        };
        let tools: Vec<&String> = pair.calls.iter().chain(right).collect();
        if tools.is_empty() || !pair.is_evidence() {
            return;
        }
        let then_and_now = pair.catalog.as_ref().and_then(|hash| lists.calm_then_and_now(hash));
        let replaced = then_and_now.filter(|(then, now)| then.hash() != now.hash());
        let is_outdated = replaced.is_some_and(|(then, now)| {
            let has_changed = |name: &&String| {
                then.tool_of(name).is_some_and(|old| now.tool_of(name).is_none_or(|new| new.is_reworded_from(old)))
            };
            // New instructions are a cure for a server that was passed over.
            tools.iter().any(has_changed) || (pair.calls.is_empty() && !then.has_same_instructions(now))
        });
        if is_outdated || pair.is_control() {
            self.outdated += turns.len() as u64;
            return self.usage.add(pair, turns, false);
        }
        let lacks_tools =
            |then: &Catalog, now: &Catalog| now.tools().iter().any(|tool| then.tool(&tool.name).is_none());
        let had_every_tool = then_and_now.zip(self.offered.as_ref()).is_none_or(|((then, _), offered)| {
            !*self.lacks_tools.entry(then.hash().into()).or_insert_with(|| lacks_tools(then, offered))
        });
        self.turns += turns.len() as u64;
        self.usage.add(pair, turns, had_every_tool);
        self.steps.add(pair, turns, claim.is_some());
        // A tool that was added since may claim the request.
        if matches!(claim, Some((Claim::Unclaimed(_), _))) && replaced.is_some_and(|(then, now)| lacks_tools(then, now))
        {
            claim = None;
        }
        self.disputes.add(pair, turns, claim);
    }

    /// Those that are to be set apart are among them.
    pub async fn finish(self, store: &Store, server: &str, lists: &Lists, hidden: &[Hiding]) -> Result<Vec<Finding>> {
        let (offered, every_tool) = (self.offered.as_deref(), lists.every_tool());
        let mut leads = self.disputes.leads();
        leads.extend(self.steps.leads());
        if self.turns >= FEWEST_TURNS {
            let is_shown =
                |tool: &&Tool| !tool.is_app_only && !hidden.iter().any(|rule| rule.hides(server, &tool.name));
            let shown: Option<Vec<&Tool>> = offered.map(|catalog| catalog.tools().iter().filter(is_shown).collect());
            let is_offered = |name: &str| shown.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool.name == name));
            leads.extend(self.failures.leads(store, is_offered).await?);
            leads.extend(self.usage.leads(&shown.unwrap_or_default()));
        }
        let texts = store.texts(&leads.iter().flat_map(Lead::quoted).collect::<Vec<_>>()).await?;
        let known: Vec<&Catalog> = offered.into_iter().chain(every_tool.as_deref()).collect();
        let calm = self.offered.as_ref().or(every_tool.as_ref()).map(|first| lists.restless.left_out_of(first));
        Ok(leads.into_iter().map(|lead| Finding::of(lead, server, &known, calm.as_deref(), &texts)).collect())
    }
}
