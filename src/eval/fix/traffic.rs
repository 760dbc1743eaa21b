//! Live turns as intents: those behind the top findings, and as controls those on which host and shadow agreed.

use std::collections::HashMap;

use anyhow::Result;

use crate::intents::suite::{Intent, NONE};
use crate::report::findings::{Finding, Kind};
use crate::routing::catalog::Catalog;
use crate::routing::text::{is_bare_reply, normalize};
use crate::routing::turn::Pair;
use crate::routing::verdict::Verdict;
use crate::store::{Filter, Store};

/// Each is put to a model several times.
const MOST_FOR_A_FINDING: usize = 24;
const MOST_CONTROLS_FOR_A_TOOL: usize = 8;

/// Whether other words could mend it. Requests that the host spreads over several tools want a new one.
pub fn is_about_wording(finding: &Finding) -> bool {
    match finding.kind {
        Kind::Grabs | Kind::Confused | Kind::Missed | Kind::Bypassed | Kind::Abandoned => true,
        Kind::Unclaimed => finding.tools.len() == 1,
        _ => false,
    }
}

/// The tool that a turn behind the finding should reach, and what that rests on.
fn label<'a>(pair: &'a Pair, finding: &Finding) -> Option<(&'a str, &'static str)> {
    let (host, shadow) = (pair.host_pick(), pair.shadow_pick.as_deref());
    let is_first = |tool: Option<&str>| tool == Some(&finding.tools[0]);
    let is_named = |tool: Option<&str>| finding.tools.iter().any(|named| Some(named.as_str()) == tool);
    let (by_host, by_shadow) = (host.zip(Some("the host's pick")), shadow.zip(Some("the shadow's pick")));
    match (finding.kind, pair.verdict?) {
        (Kind::Grabs, Verdict::Disagree | Verdict::Detour) if is_first(host) => by_shadow,
        (Kind::Grabs, Verdict::Disagree) if is_first(shadow) => by_host,
        (Kind::Confused, Verdict::Disagree) if is_named(host) && is_named(shadow) => by_host,
        (Kind::Unclaimed, Verdict::Unclaimed) if is_first(host) => by_host,
        (Kind::Missed, Verdict::Missed) | (Kind::Bypassed, Verdict::Bypassed) if is_first(shadow) => by_shadow,
        (Kind::Abandoned, Verdict::Detour | Verdict::Unsure) if is_first(host) && pair.calls.len() > 1 => {
            pair.calls.last().map(|last| (last.as_str(), "the host's last call"))
        }
        _ => None,
    }
}

/// A person's label outranks the others. A phrasing keeps the first label that it gets.
pub async fn intents(store: &Store, filter: &Filter, catalog: &Catalog, findings: &[&Finding]) -> Result<Vec<Intent>> {
    let (mut intents, mut places, mut taken) = (Vec::<Intent>::new(), HashMap::new(), HashMap::<String, usize>::new());
    let add = |pair: Pair| {
        let Some(text) = pair.text.as_deref().filter(|text| pair.is_first && !is_bare_reply(text)) else {
            return Ok(());
        };
        let disputed = findings.iter().find_map(|finding| Some((label(&pair, finding)?, &finding.title)));
        let agreed = pair.host_pick().unwrap_or(NONE);
        let ((expect, basis), group, room) = match (&pair.label, disputed, pair.verdict) {
            (Some(label), ..) => ((label.as_deref().unwrap_or(NONE), "labelled on routewatch's page"), "", usize::MAX),
            (_, Some((label, title)), _) => (label, title.as_str(), MOST_FOR_A_FINDING),
            (_, _, Some(Verdict::Agree | Verdict::AgreeNone)) => {
                ((agreed, "host and shadow agree"), agreed, MOST_CONTROLS_FOR_A_TOOL)
            }
            _ => return Ok(()),
        };
        if expect != NONE && catalog.tool(expect).is_none() {
            return Ok(());
        }
        let intent = Intent {
            id: format!("turn-{}", pair.key),
            query: text.into(),
            expect: expect.into(),
            note: Some(basis.into()),
            ..Intent::default()
        };
        let count = taken.entry(group.into()).or_default();
        match places.get(&normalize(text)) {
            Some(&place) if pair.label.is_some() => intents[place] = intent,
            None if *count < room => {
                *count += 1;
                places.insert(normalize(text), intents.len());
                intents.push(intent);
            }
            _ => {}
        }
        Ok(())
    };
    store.each_pair(filter, add).await?;
    Ok(intents)
}
