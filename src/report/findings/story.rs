//! A finding in words: what happens, and which text to change.

use super::choices::tool_in;
use super::disputes::IN_SHADOW;
use super::{Kind, Lead};
use crate::hosts::{self, Host, Sight};
use crate::routing::judge::claim::Instead;
use crate::routing::model::catalog::Catalog;
use crate::routing::model::text::printable;

const MISLED: &str = "Your labels say that the host was right, but a model that has only the descriptions is misled.";

fn listed(names: &[String], conjunction: &str) -> String {
    let shown: Vec<String> = names.iter().take(3).map(|name| printable(name, 70)).collect();
    match shown.split_last() {
        None => "other tools".into(),
        Some(_) if names.len() > 3 => format!("{} {conjunction} {} more", shown.join(", "), names.len() - 3),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} {conjunction} {last}", others.join(", ")),
    }
}

fn in_its_place(lead: &Lead) -> String {
    let name = |instead: &Instead| match instead {
        Instead::Sibling(tool) => Some(tool.clone()),
        Instead::Outsider(Some(step)) => {
            Some(step.server.as_ref().map_or(step.tool.clone(), |server| format!("{server}'s {}", step.tool)))
        }
        Instead::Outsider(None) => Some("a tool from elsewhere".into()),
        Instead::Nothing => None,
    };
    let mut names: Vec<String> = lead.instead.iter().filter_map(name).collect();
    if names.len() > 3 {
        names.splice(2.., ["other tools".into()]);
    }
    let nothing = if lead.instead.contains(&Instead::Nothing) { ", or called nothing," } else { "" };
    listed(&names, "or") + nothing
}

/// What the model sees of a server before it searches, in those of the lead's hosts that hold descriptions back.
fn first_sight(lead: &Lead) -> Option<(Sight, String)> {
    let hosts: Vec<&Host> = lead.turns.hosts.iter().filter_map(|id| hosts::find(id)).collect();
    let with = |sight: Sight| {
        let titles: Vec<String> =
            hosts.iter().filter(|host| host.first_sight == sight).map(|host| host.title.into()).collect();
        (!titles.is_empty()).then(|| (sight, listed(&titles, "and")))
    };
    with(Sight::NamesAndInstructions).or_else(|| with(Sight::Instructions))
}

/// For a tool that the host does not reach at all.
fn how_to_be_reached(lead: &Lead, tool: &str, has_instructions: bool, description: &str) -> String {
    let instructions = match has_instructions {
        true => format!("Say in the server's instructions when to use {tool}"),
        false => format!("The server has no instructions. Add some that say when to use {tool}"),
    };
    match first_sight(lead) {
        Some((Sight::NamesAndInstructions, hosts)) => format!(
            "In {hosts}, the model sees only the server's instructions and its tools' names until it searches. \
             {instructions}, and give it a name with these users' words. Then say in its description {description}."
        ),
        Some((_, hosts)) => format!(
            "In {hosts}, the model sees only the server's instructions until it searches. {instructions}. \
             Then say in its description {description}."
        ),
        None => format!("Say in {tool}'s description {description}."),
    }
}

/// For tools of one server that the host mixes up.
fn name_first(lead: &Lead) -> String {
    match first_sight(lead) {
        Some((Sight::NamesAndInstructions, hosts)) => format!(
            " In {hosts}, the model chooses by name before it loads a description, so start with the names and the \
             server's instructions."
        ),
        _ => String::new(),
    }
}

/// For faults that are spread over a server's tools, where its instructions can do more than one description.
fn about_whole_server(lead: &Lead, server: &str, has_instructions: bool) -> (String, String) {
    let (server, tools) = (printable(server, 70), listed(&lead.tools, "and"));
    let instructions = match has_instructions {
        true => "Say in the server's instructions",
        false => "The server has no instructions. Add some that say",
    };
    let (title, cure) = match lead.kind {
        Kind::Unclaimed if lead.is_host_right => (
            format!("{server} gets requests that none of its descriptions claims"),
            "Your labels say that these tools serve them. Say so in their descriptions.".into(),
        ),
        _ if lead.is_host_right => (
            format!("The descriptions of {server} claim requests that do not belong to their tools"),
            format!("{MISLED} {instructions} what its tools are not for."),
        ),
        Kind::Unclaimed => (
            format!("{server} gets requests that none of its descriptions claims"),
            "If these tools serve them, say so in their descriptions. If not, users want something that is not offered."
                .into(),
        ),
        Kind::Confused if lead.instead.iter().all(|instead| matches!(instead, Instead::Sibling(_))) => (
            format!("The host mixes up the tools of {server}"),
            format!(
                "{instructions} which tool is for what. Then say in each description what sets it apart.{}",
                name_first(lead)
            ),
        ),
        Kind::Missed if lead.instead.len() == 1 && lead.turns.with_calls > 0 => (
            match lead.turns.with_calls == lead.turns.count {
                true => format!("The host called {server}, but left out a step"),
                false => format!("The host did not call {server}, or left out a step"),
            },
            format!("{instructions} which requests take several of its tools, and in what order."),
        ),
        Kind::Missed if lead.instead.len() == 1 => (
            format!("The host did not call {server} for requests that need it"),
            format!("{instructions} when to use it, in these users' words."),
        ),
        _ => (
            format!("The host used {} for requests that fit {server}", in_its_place(lead)),
            format!("{instructions} when to prefer its tools, and what they do better."),
        ),
    };
    (title, format!("No one tool accounts for these turns, which concern {tools}. {cure}"))
}

/// The title and the advice. A model chooses among a tool's operations by the description of the argument that holds them.
pub fn tell(lead: &Lead, server: &str, catalog: Option<&Catalog>) -> (String, String) {
    let has_instructions = catalog.is_some_and(|catalog| catalog.instructions().is_some());
    if lead.is_whole_server {
        return about_whole_server(lead, server, has_instructions);
    }
    let (title, advice) = about_tools(lead, has_instructions);
    let argument_of = |name: &String| {
        let tool = catalog?.tool_of(name).filter(|tool| tool.name != *name)?;
        let argument = printable(tool.operations()?.argument, 70);
        Some(format!("the description of {}'s `{argument}` argument", printable(&tool.name, 70)))
    };
    let is_within_one_tool =
        lead.tools.len() > 1 && lead.tools.iter().all(|name| tool_in(name) == tool_in(&lead.tools[0]));
    let advice = match lead.tools.iter().find_map(argument_of) {
        Some(argument) if lead.kind != Kind::FirstStep && is_within_one_tool => {
            let labels = if lead.is_host_right { "Your labels say that the host was right. " } else { "" };
            format!("{labels}These are operations of one tool. Say in {argument} what sets each apart.")
        }
        Some(argument) if lead.kind != Kind::FirstStep => format!("{advice} An operation's own text is in {argument}."),
        _ => advice,
    };
    (title, advice)
}

fn about_tools(lead: &Lead, has_instructions: bool) -> (String, String) {
    let [first, others, all] = [&lead.tools[..1], &lead.tools[1..], &lead.tools].map(|tools| listed(tools, "and"));
    let (detail, names) = (printable(&lead.detail, 40), name_first(lead));
    let misleads = |drawing: &str, right: &str| {
        (format!("The description of {drawing} claims requests that belong to {right}"), MISLED)
    };
    match lead.kind {
        Kind::Grabs | Kind::Confused if lead.is_host_right => {
            let (title, why) =
                if lead.detail == IN_SHADOW { misleads(&first, &others) } else { misleads(&others, &first) };
            (title, format!("{why} Say in each description what sets it apart."))
        }
        Kind::Missed | Kind::Bypassed if lead.is_host_right => {
            let (title, why) = misleads(&first, "no tool of this server");
            (title, format!("{why} Say in {first}'s description what it is not for."))
        }
        Kind::Unclaimed if lead.is_host_right => (
            format!("{first} gets requests that no description claims"),
            format!("Your labels say that {first} serves them. Say so in its description."),
        ),
        Kind::Grabs if lead.detail == IN_SHADOW => (
            format!("{first}'s description claims requests that the host gave to {others}"),
            format!("Narrow {first}'s description, or have {others} claim these requests."),
        ),
        Kind::Grabs => (
            format!("{first} grabs requests that fit {others}"),
            format!("Narrow {first}'s description, and say in it when to use the others.{names}"),
        ),
        Kind::Confused => (
            format!("{first} is confused with {others}"),
            format!(
                "The host called {first} for requests that fit {others}. Say in each description what sets it apart.{names}"
            ),
        ),
        Kind::Unclaimed => (
            format!("{first} gets requests that no description claims"),
            format!(
                "If {first} serves them, say so in its description. If not, users want something that is not offered."
            ),
        ),
        Kind::Missed if lead.instead.len() == 1 => (
            format!("The host did not call {first} for requests that need it"),
            how_to_be_reached(lead, &first, has_instructions, "when to use it, in these users' words"),
        ),
        Kind::Missed | Kind::Bypassed => (
            format!("The host used {} for requests that fit {first}", in_its_place(lead)),
            how_to_be_reached(lead, &first, has_instructions, "when to prefer it, and what it does better"),
        ),
        Kind::Abandoned => (
            format!("{first} is tried first, fails, and is left for {others}"),
            format!("Say in {first}'s description what it cannot do, and which tool can.{names}"),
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
        Kind::FirstStep => (
            format!("{first} is a step on the way to {others}"),
            "The host went on to the right tool, and nobody corrected it.".into(),
        ),
    }
}
