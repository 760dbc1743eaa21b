//! The phrases that several kinds of finding use.

use super::Server;
use super::choices::tool_in;
use super::turns::Turns;
use crate::hosts::{self, Sight};
use crate::routing::model::text::{printable, series};

pub fn listed(names: &[String]) -> String {
    joined(names, "and")
}

pub fn joined(names: &[String], conjunction: &str) -> String {
    let shown: Vec<String> = names.iter().take(3).map(|name| printable(name, 70)).collect();
    match names.len() {
        0 => "other tools".into(),
        1..=3 => series(&shown, conjunction),
        all => format!("{} {conjunction} {} more", shown.join(", "), all - 3),
    }
}

/// The hosts of some turns in which this is all that the model sees of a server before it searches, if there are any.
pub fn hosts_with(sight: Sight, turns: &Turns) -> Option<String> {
    let hosts = turns.hosts.iter().filter_map(|id| hosts::find(id)).filter(|host| host.first_sight == sight);
    let titles: Vec<String> = hosts.map(|host| host.title.into()).collect();
    (!titles.is_empty()).then(|| listed(&titles))
}

/// More advice on tools of one server that the host mixes up.
pub fn name_first(turns: &Turns) -> String {
    let Some(hosts) = hosts_with(Sight::NamesAndInstructions, turns) else { return String::new() };
    format!(
        " In {hosts}, the model chooses by name before it loads a description, so start with the names and the \
         server's instructions."
    )
}

/// A model chooses among a tool's operations by the description of the argument that holds them, so the advice points there.
pub fn with_operations(advice: String, server: &Server, tools: &[String], is_host_right: bool) -> String {
    let argument_of = |name: &String| {
        let tool = server.catalogs.first()?.tool_of(name).filter(|tool| tool.name != *name)?;
        let argument = printable(tool.operations()?.argument, 70);
        Some(format!("the description of {}'s `{argument}` argument", printable(&tool.name, 70)))
    };
    let Some(argument) = tools.iter().find_map(argument_of) else { return advice };
    if tools.len() == 1 || tools.iter().any(|name| tool_in(name) != tool_in(&tools[0])) {
        return format!("{advice} An operation's own text is in {argument}.");
    }
    let labels = if is_host_right { "Your labels say that the host was right. " } else { "" };
    format!("{labels}These are operations of one tool. Say in {argument} what sets each apart.")
}
