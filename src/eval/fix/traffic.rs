//! Live turns as intents: those behind the top findings, the server's others as controls, and other servers' as guards.
//! Only a turn that has a right tool becomes one.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::config::ShadowSettings;
use crate::eval::stage::Stage;
use crate::hosts::{self, Sight};
use crate::intents::suite::{Intent, NONE};
use crate::report::Report;
use crate::report::findings::Finding;
use crate::routing::judge::right::{Ground, Right};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::gist::is_pasted;
use crate::routing::model::operation::Choice;
use crate::routing::model::question::Server;
use crate::routing::model::records::TurnRecord;
use crate::routing::model::text::{counted, is_bare_reply, normalize};
use crate::routing::stats::counted::CountedPair;
use crate::store::{Filter, Store};

/// Each is put to a model several times.
const MOST_FOR_A_FINDING: usize = 24;
const MOST_FOR_A_TOOL: usize = 8;
const MOST_FOR_ANOTHER_SERVER: usize = 12;

/// The intents of a group, such as a finding or a tool, by their words. A stronger ground replaces a weaker one.
#[derive(Default)]
struct Pool {
    by_words: HashMap<String, (Ground, usize)>,
    taken: HashMap<String, usize>,
    intents: Vec<Intent>,
}

impl Pool {
    fn add(&mut self, intent: Intent, ground: Ground, group: String, room: usize) {
        let (words, taken) = (normalize(&intent.query), self.taken.entry(group).or_default());
        match self.by_words.get_mut(&words) {
            Some((known, place)) if ground > *known => {
                *known = ground;
                self.intents[*place] = intent;
            }
            None if *taken < room => {
                *taken += 1;
                self.by_words.insert(words, (ground, self.intents.len()));
                self.intents.push(intent);
            }
            _ => {}
        }
    }
}

/// A turn's words, if they can stand without their conversation.
fn lone_text<'a>(turn: &'a TurnRecord, pair: &CountedPair) -> Option<&'a str> {
    let stands_alone = |text: &&str| !pair.detail.follows_up && !is_bare_reply(text) && !is_pasted(text);
    turn.text().filter(|text| pair.is_first && pair.is_evidence() && stands_alone(text))
}

fn intent(turn: &TurnRecord, pair: &CountedPair, text: &str, Right { tool, ground }: Right) -> Intent {
    let choice = tool.map(Choice::parse);
    let is_passed_over = tool.is_some() && pair.calls.is_empty();
    let sight = pair.host.as_deref().and_then(hosts::find).map(|host| host.first_sight);
    let first_failure =
        pair.failed_calls.first().filter(|failed| choice.is_none_or(|own| !own.matches(Choice::parse(failed))));
    let instead = pair.detail.instead.as_ref().map(|step| step.choice().to_string()).or(pair.calls.last().cloned());
    Intent {
        id: format!("turn-{}", turn.key),
        query: text.into(),
        expect: choice.map_or(NONE, |choice| choice.tool).into(),
        operation: choice.and_then(|choice| choice.operation).map(Into::into),
        note: Some(ground.in_words().into()),
        after: tool.into_iter().flat_map(|tool| pair.look_ups_before(tool)).cloned().collect(),
        host_did: if pair.host_chose(tool) {
            first_failure.cloned()
        } else {
            Some(instead.unwrap_or_else(|| NONE.into()))
        },
        first_sight: sight.filter(|sight| is_passed_over && *sight != Sight::Everything),
        ..Intent::default()
    }
}

/// The host's own tools, as a server of theirs. Only their names are known.
fn built_in(findings: &[&Finding]) -> Option<Server> {
    let steps = findings.iter().flat_map(|finding| &finding.instead).filter(|step| step.server.is_none());
    let tool = |name: &String| {
        let description = format!("The assistant's own {name} tool.");
        Tool::from_listing(json!({"name": name, "description": description, "inputSchema": {"type": "object"}}))
    };
    let tools: Vec<Tool> = steps.filter_map(|step| tool(&step.tool)).collect();
    (!tools.is_empty()).then(|| Server { name: "builtin".into(), catalog: Catalog::new(tools).into() })
}

/// Which findings to work on.
pub enum Chosen<'a> {
    Top(usize),
    Only(&'a str),
}

/// `filter` names the server. `limits` are a language model's, and say which hosts' and which other servers' turns it
/// may be shown. The other servers that were in use, and the built-in tools that took requests, join the `stage`.
pub async fn gather(
    store: &Store,
    filter: &Filter,
    limits: &ShadowSettings,
    chosen: Chosen<'_>,
    stage: &mut Stage,
    notes: &mut Vec<String>,
) -> Result<Vec<Intent>> {
    let (report, catalog) = (Report::build(store, filter).await?, stage.catalog());
    let findings: Vec<&Finding> = match chosen {
        Chosen::Top(top) => report.findings.iter().filter(|finding| finding.is_about_wording()).take(top).collect(),
        Chosen::Only(id) => {
            let mut all = report.findings.iter().chain(&report.dismissed).chain(&report.acted_on);
            Vec::from_iter(all.find(|finding| finding.id == id))
        }
    };
    ensure!(
        !findings.is_empty(),
        "`routewatch report` has no finding that other words could mend; name a file of intents"
    );
    let may_show = |server: &String| limits.servers.is_empty() || limits.servers.contains(server);
    let (mut own, mut guards, mut in_use) = (Pool::default(), Pool::default(), BTreeSet::new());
    // For each finding, how many of its turns have a right tool, and how many have none.
    let (mut counts, all) = (vec![(0, 0); findings.len()], Filter { server: None, ..filter.clone() });
    let add = |turn: &TurnRecord, pair: CountedPair| {
        if !limits.may_see(pair.host.as_deref()) {
            return Ok(());
        }
        let (is_own, right) = (filter.admits(&pair.server), pair.right());
        if !is_own {
            in_use.insert(pair.server.clone());
        }
        let Some(text) = lone_text(turn, &pair) else { return Ok(()) };
        let behind = findings.iter().position(|finding| finding.has_turn(&pair.server, turn.key));
        match (behind, &right) {
            (Some(place), Some(_)) => counts[place].0 += 1,
            (Some(place), None) => counts[place].1 += 1,
            (None, _) => {}
        }
        match right {
            Some(right) if is_own && right.tool.is_none_or(|tool| catalog.tool_of(tool).is_some()) => {
                let intent = intent(turn, &pair, text, right);
                match behind {
                    Some(place) => own.add(intent, right.ground, findings[place].id.clone(), MOST_FOR_A_FINDING),
                    None => {
                        let group = format!("{:?} {}", right.ground, intent.choice());
                        own.add(Intent { host_did: None, ..intent }, right.ground, group, MOST_FOR_A_TOOL)
                    }
                }
            }
            Some(Right { tool: Some(tool), ground }) if !is_own && may_show(&pair.server) => {
                let (id, note) =
                    (format!("guard-{}", turn.key), Some(format!("it belongs to {}'s {tool}", pair.server)));
                let guard = Intent { id, query: text.into(), expect: NONE.into(), note, ..Intent::default() };
                guards.add(guard, ground, pair.server.clone(), MOST_FOR_ANOTHER_SERVER)
            }
            _ => {}
        }
        Ok(())
    };
    store.each_pair(&all, add).await?;
    ensure!(
        limits.hosts.is_empty() || counts.iter().any(|counts| *counts != (0, 0)),
        "no usable turn behind the top findings is from a host in `hosts` under [shadow], and no other's words \
             may go to a language model. Add their host there, or name a file of intents"
    );
    ensure!(
        counts.iter().any(|(settled, _)| *settled > 0),
        "no turn behind the top findings has a known right tool, and a repair must not guess it. \
             Run `routewatch review` to say who was right, and then this again"
    );
    for (finding, &(settled, open)) in findings.iter().zip(&counts) {
        let (title, turns) = (&finding.title, counted(open, "turn"));
        notes.push(match (settled, open) {
            (_, 0) => format!("From the finding: {title}."),
            (0, _) => {
                format!("Left alone, since its {turns} have no right tool yet: {title}. Run routewatch review.")
            }
            _ => {
                format!("From the finding: {title}. {turns} of it had no right tool; routewatch review gives them one.")
            }
        });
    }
    own.intents.extend(guards.intents.into_iter().filter(|guard| !own.by_words.contains_key(&normalize(&guard.query))));
    let others =
        store.offers(&store.servers().await?, &all).await?.into_iter().filter(|(name, _)| in_use.contains(name));
    stage.0.extend(others.map(|(name, catalog)| Server { name, catalog }).chain(built_in(&findings)));
    let others: Vec<&str> = stage.0[1..].iter().map(|server| server.name.as_str()).collect();
    if !others.is_empty() {
        notes.push(format!("The judge was also offered the tools of: {}.", others.join(", ")));
    }
    Ok(own.intents)
}
