//! One dispute that stands out, and its words: what happens, and which text to change.

use super::faults::Faults;
use crate::hosts::Sight;
use crate::report::findings::choices::narrowed;
use crate::report::findings::turns::Turns;
use crate::report::findings::words::{hosts_with, joined, listed, name_first, with_operations};
use crate::report::findings::{Finding, Kind, Server};
use crate::routing::judge::misrouting::Instead;
use crate::routing::model::text::printable;

const MISLED: &str = "Your labels say that the host was right, but a model that has only the descriptions is misled.";

/// What a dispute is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Culprit {
    /// The first tool, which the host wrongly chooses or passes over.
    Tool,
    /// The first tool, to which the shadow gives requests that the host spreads over the others.
    ShadowsPick,
    /// The server, since no tool stands out alone.
    Server,
}

pub struct Dispute {
    pub kind: Kind,
    pub culprit: Culprit,
    /// Here and in `right`, a tool is written as a `Choice` is.
    pub tools: Vec<String>,
    pub right: Option<String>,
    pub instead: Vec<Instead>,
    pub faults: Faults,
}

impl Dispute {
    pub fn new(kind: Kind, tools: Vec<String>, faults: Faults) -> Self {
        Self { kind, culprit: Culprit::Tool, tools, right: None, instead: Vec::new(), faults }
    }

    pub fn finding(mut self, server: &Server) -> Finding {
        let chief = match self.kind {
            _ if self.culprit == Culprit::Server => Vec::new(),
            Kind::Confused => self.tools.clone(),
            _ => vec![self.tools[0].clone()],
        };
        // Each tool gets the operation that all its turns share. More turns may take that away, so it is no part of the id.
        for name in self.tools.iter_mut().chain(&mut self.right) {
            *name = narrowed(name, &self.faults.choices);
        }
        let (is_host_right, turns, nobody) = (self.faults.is_host_right(), self.faults.turns(), Turns::default());
        let confirmed = if is_host_right { &nobody } else { &self.faults.confirmed };
        let (kind, right) = match self.kind {
            kind if !is_host_right => (kind, self.right.as_ref()),
            // A host that was right has missed nothing. It is the tool that draws the shadow.
            Kind::Missed | Kind::Bypassed => (Kind::Grabs, None),
            kind if self.culprit == Culprit::Tool => (kind, self.tools.first()),
            kind => (kind, None),
        };
        let (right_tool, right_operation) = right.map(|choice| server.split(choice)).unzip();
        let outsider = |instead: &Instead| match instead {
            Instead::Outsider(step) => step.clone(),
            _ => None,
        };
        let (title, advice) = match self.culprit {
            Culprit::Server => self.about_server(server),
            _ => self.about_tools(server),
        };
        Finding {
            kind,
            whole_server: self.culprit == Culprit::Server,
            host_was_right: is_host_right,
            right_tool,
            right_operation: right_operation.flatten(),
            instead: self.instead.iter().filter_map(outsider).collect(),
            confirmed: confirmed.count(),
            title,
            advice,
            awaits_review: !is_host_right && confirmed.count() < turns.count(),
            quoted: turns.quoted(confirmed),
            ..server.finding(self.kind, &chief, &self.tools, turns)
        }
    }

    /// A shadow that knows only the tools' names can say that the server was needed, and nobody can label its turns.
    pub fn finding_without_tools(self, server: &Server) -> Finding {
        Finding { awaits_review: false, ..Self { tools: Vec::new(), right: None, ..self }.finding(server) }
    }

    fn in_its_place(&self) -> String {
        let name = |instead: &Instead| match instead {
            Instead::Sibling(tool) => Some(tool.clone()),
            Instead::Outsider(Some(step)) => {
                Some(step.server.as_ref().map_or(step.tool.clone(), |server| format!("{server}'s {}", step.tool)))
            }
            Instead::Outsider(None) => Some("a tool from elsewhere".into()),
            Instead::Nothing => None,
        };
        let mut names: Vec<String> = self.instead.iter().filter_map(name).collect();
        if names.len() > 3 {
            names.splice(2.., ["other tools".into()]);
        }
        let nothing = match self.instead.contains(&Instead::Nothing) {
            true if self.faults.turns().with_calls > 0 => ", or left the call out,",
            true => ", or called nothing,",
            false => "",
        };
        joined(&names, "or") + nothing
    }

    /// Advice on a tool that the host does not reach at all.
    fn how_to_be_reached(&self, server: &Server, description: &str) -> String {
        let (tool, say, turns) = (listed(&self.tools[..1]), say_in_instructions(server), self.faults.turns());
        if let Some(hosts) = hosts_with(Sight::NamesAndInstructions, turns) {
            format!(
                "In {hosts}, the model sees only the server's instructions and its tools' names until it searches. {say} \
                 when to use {tool}, and give it a name with these users' words. Then say in its description {description}."
            )
        } else if let Some(hosts) = hosts_with(Sight::Instructions, turns) {
            format!(
                "In {hosts}, the model sees only the server's instructions until it searches. {say} when to use {tool}. \
                 Then say in its description {description}."
            )
        } else {
            format!("Say in {tool}'s description {description}.")
        }
    }

    /// Where faults are spread over a server's tools, its instructions can do more than one description.
    fn about_server(&self, server: &Server) -> (String, String) {
        let (name, say) = (printable(server.name, 70), say_in_instructions(server));
        let (turns, is_host_right) = (self.faults.turns(), self.faults.is_host_right());
        let (title, cure) = match self.kind {
            Kind::Unclaimed => (
                format!("{name} gets requests that none of its descriptions claims"),
                String::from(if is_host_right {
                    "Your labels say that these tools serve them. Say so in their descriptions."
                } else {
                    "If these tools serve them, say so in their descriptions. If not, users want something that is not offered."
                }),
            ),
            _ if is_host_right => (
                format!("The descriptions of {name} claim requests that do not belong to their tools"),
                format!("{MISLED} {say} what its tools are not for."),
            ),
            Kind::Confused if self.instead.iter().all(|instead| matches!(instead, Instead::Sibling(_))) => (
                format!("The host mixes up the tools of {name}"),
                format!(
                    "{say} which tool is for what. Then say in each description what sets it apart.{}",
                    name_first(turns)
                ),
            ),
            Kind::Missed if self.instead.len() == 1 && turns.with_calls > 0 => (
                if turns.with_calls == turns.count() {
                    format!("The host called {name}, but left out a step")
                } else {
                    format!("The host did not call {name}, or left out a step")
                },
                format!("{say} which requests take several of its tools, and in what order."),
            ),
            Kind::Missed if self.instead.len() == 1 => (
                format!("The host did not call {name} for requests that need it"),
                format!("{say} when to use it, in these users' words."),
            ),
            _ => (
                format!("The host used {} for requests that fit {name}", self.in_its_place()),
                format!("{say} when to prefer its tools, and what they do better."),
            ),
        };
        if self.tools.is_empty() {
            return (title, cure);
        }
        (title, format!("No one tool accounts for these turns, which concern {}. {cure}", listed(&self.tools)))
    }

    fn about_tools(&self, server: &Server) -> (String, String) {
        let (first, others) = (listed(&self.tools[..1]), listed(&self.tools[1..]));
        let (names, is_host_right) = (name_first(self.faults.turns()), self.faults.is_host_right());
        let misleads =
            |tool: &str, right: &str| format!("The description of {tool} claims requests that belong to {right}");
        let (title, advice) = match self.kind {
            Kind::Grabs | Kind::Confused if is_host_right => (
                if self.culprit == Culprit::ShadowsPick {
                    misleads(&first, &others)
                } else {
                    misleads(&others, &first)
                },
                format!("{MISLED} Say in each description what sets it apart."),
            ),
            Kind::Missed | Kind::Bypassed if is_host_right => (
                misleads(&first, "no tool of this server"),
                format!("{MISLED} Say in {first}'s description what it is not for."),
            ),
            Kind::Grabs if self.culprit == Culprit::ShadowsPick => (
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
                if is_host_right {
                    format!("Your labels say that {first} serves them. Say so in its description.")
                } else {
                    format!(
                        "If {first} serves them, say so in its description. If not, users want something that is not offered."
                    )
                },
            ),
            Kind::Missed if self.instead.len() == 1 => (
                format!("The host did not call {first} for requests that need it"),
                self.how_to_be_reached(server, "when to use it, in these users' words"),
            ),
            _ => (
                format!("The host used {} for requests that fit {first}", self.in_its_place()),
                self.how_to_be_reached(server, "when to prefer it, and what it does better"),
            ),
        };
        (title, with_operations(advice, server, &self.tools, is_host_right))
    }
}

fn say_in_instructions(server: &Server) -> &'static str {
    match server.catalogs.first().copied().or(server.name_list).and_then(|catalog| catalog.instructions()) {
        Some(_) => "Say in the server's instructions",
        None => "No instructions were seen from the server. Add some that say",
    }
}
