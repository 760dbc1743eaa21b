//! A finding in words: what happens, and what to do about it.

use super::disputes::IN_SHADOW;
use super::{Kind, Lead};
use crate::routing::text::printable;

fn listed(names: &[String]) -> String {
    let shown: Vec<String> = names.iter().take(3).map(|name| printable(name, 70)).collect();
    match shown.split_last() {
        None => "other tools".into(),
        Some(_) if names.len() > shown.len() => format!("{} and {} more", shown.join(", "), names.len() - shown.len()),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// Some hosts show their model only a tool's name until it searches for it.
fn name_caveat(lead: &Lead) -> String {
    let hosts = lead.turns.hosts.iter().filter_map(|id| crate::hosts::find(id)).filter(|host| host.defers_descriptions);
    match hosts.map(|host| host.title.to_owned()).collect::<Vec<_>>().as_slice() {
        [] => String::new(),
        hosts => {
            format!(" In {}, descriptions load only after a search, so the fault may be the name's.", listed(hosts))
        }
    }
}

pub fn tell(lead: &Lead) -> (String, String) {
    let (first, others, all) = (listed(&lead.tools[..1]), listed(&lead.tools[1..]), listed(&lead.tools));
    let (detail, caveat) = (printable(&lead.detail, 40), name_caveat(lead));
    match lead.kind {
        Kind::Grabs if lead.detail == IN_SHADOW => (
            format!("{first}'s description claims requests that the host gave to {others}"),
            format!("Narrow {first}'s description, or have {others} claim these requests."),
        ),
        Kind::Grabs => (
            format!("{first} grabs requests that fit {others}"),
            format!("Narrow {first}'s name and description, and say when to use the others.{caveat}"),
        ),
        Kind::Confused => (
            format!("{first} is confused with {others}"),
            format!(
                "The host called {first} where the descriptions point to {others}. Say in each what sets it apart.{caveat}"
            ),
        ),
        Kind::Unclaimed if detail.is_empty() || lead.tools.len() == 1 => (
            match detail.as_str() {
                "" => format!("{first} gets requests that no description claims"),
                theme => format!("{first} gets requests about “{theme}”, which no description mentions"),
            },
            format!(
                "If {first} serves them, say so in its description. If not, users want something that is not offered."
            ),
        ),
        Kind::FirstStep => (
            format!("{others} is nearly always reached through {first}"),
            format!("That looks like a needed first step. If it is not, narrow {first}'s description."),
        ),
        Kind::Unclaimed => (
            format!("Users ask for “{detail}”, which no description offers"),
            format!("The host tried {all}. Add a tool for it, or say in a description that one does it."),
        ),
        Kind::Missed => (
            format!("The host called nothing for requests that fit {first}"),
            format!("Say in {first}'s description when to use it, in these users' words.{caveat}"),
        ),
        Kind::Bypassed => (
            format!("A built-in tool or another server took requests that fit {first}"),
            format!("Say in {first}'s description what it does better.{caveat}"),
        ),
        Kind::Split => (
            format!("Like requests go now to {first}, now to {others}"),
            "Say in each description what sets it apart, or merge the two tools.".into(),
        ),
        Kind::Abandoned => (
            format!("{first} is called first, then left for {others}"),
            format!("Narrow {first}'s description. If it is a needed first step, nothing is wrong."),
        ),
        Kind::Failing => (
            format!("{detail} calls to {first} fail"),
            "Check that these requests fit the tool, and that its parameters' descriptions give their formats.".into(),
        ),
        Kind::Cut => {
            let (what, cure) = lead.detail.split_once('\n').unwrap_or_default();
            (format!("{what}: {all}"), cure.into())
        }
        Kind::NeverChosen => (
            format!("Never chosen in {detail} turns: {all}"),
            "Reword what users should reach. Remove the rest, since every tool is a distraction.".into(),
        ),
        Kind::Deferred => (
            format!("Requests for {first} lack a required argument"),
            "The shadow would ask for it first. That is no wording problem.".into(),
        ),
    }
}
