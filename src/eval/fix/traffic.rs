//! Live turns as intents: those behind the top findings, and as controls those on which host and shadow agreed.

use std::collections::HashMap;

use anyhow::Result;

use crate::intents::suite::{Intent, NONE};
use crate::report::findings::{Finding, Kind};
use crate::routing::catalog::Catalog;
use crate::routing::claim::{Basis, Claim, Instead};
use crate::routing::text::{is_bare_reply, normalize};
use crate::routing::turn::{ListedPair, Pair};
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
fn label(pair: &Pair, finding: &Finding) -> Option<(String, &'static str)> {
    let is_named = |tool: &String| finding.tools.contains(tool);
    let Some((claim, basis)) = pair.claim() else {
        let is_left = finding.kind == Kind::Abandoned && pair.failed_calls.first() == finding.tools.first();
        return Some((
            pair.calls.last().filter(|last| is_left && **last != finding.tools[0])?.clone(),
            "the host's last call",
        ));
    };
    let by_host = |tool| Some((tool, "the host's pick"));
    let by_claim =
        |tool| Some((tool, if basis == Basis::Shadow { "the shadow's pick" } else { "the user's correction" }));
    match (finding.kind, claim) {
        (Kind::Unclaimed, Claim::Unclaimed(tool)) if is_named(&tool) => by_host(tool),
        (kind, Claim::Displaced { right, instead }) if is_named(&right) => match (kind, instead) {
            (Kind::Missed | Kind::Bypassed, Instead::Nothing | Instead::Outsider(_)) => by_claim(right),
            (Kind::Grabs | Kind::Confused, Instead::Sibling(taker)) if is_named(&taker) => {
                // Between two tools that only the shadow parts, the host, which knew more, gets the benefit of the doubt.
                let is_shadows_fault = kind == Kind::Confused || finding.right_tool.is_none();
                if basis == Basis::Shadow && is_shadows_fault { by_host(taker) } else { by_claim(right) }
            }
            _ => None,
        },
        _ => None,
    }
}

/// A person's label outranks the others. A phrasing keeps the first label that it gets.
pub async fn intents(store: &Store, filter: &Filter, catalog: &Catalog, findings: &[&Finding]) -> Result<Vec<Intent>> {
    let (mut intents, mut places, mut taken) = (Vec::<Intent>::new(), HashMap::new(), HashMap::<String, usize>::new());
    let add = |pair: ListedPair| {
        let Some(text) = pair
            .text
            .as_deref()
            .filter(|text| pair.is_first && pair.is_evidence() && !pair.detail.follows_up && !is_bare_reply(text))
        else {
            return Ok(());
        };
        let disputed = findings.iter().find_map(|finding| Some((label(&pair, finding)?, &finding.title)));
        let agreed = pair.host_pick().unwrap_or(NONE);
        let is_plain = !pair.is_corrected && pair.calls.iter().all(|tool| tool == agreed);
        let ((expect, basis), group, room) = match (&pair.label, &disputed, pair.verdict) {
            (Some(label), ..) => ((label.as_deref().unwrap_or(NONE), "labelled on routewatch's page"), "", usize::MAX),
            (_, Some(((tool, basis), title)), _) => ((tool.as_str(), *basis), title.as_str(), MOST_FOR_A_FINDING),
            (_, _, Some(Verdict::Agree | Verdict::AgreeNone)) if is_plain => {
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
