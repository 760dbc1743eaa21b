//! What is said of skills. They are no server that could be switched off or given an overlay, and each is mended in its own file.

use super::turns::Turns;
use super::words::listed;
use super::{Finding, Kind, Server};
use crate::routing::model::catalog::Tool;
use crate::routing::model::skills::{SERVER, is_cut};

const MORE_ROOM: &str = "All skills share a budget. Shorten the descriptions in their SKILL.md files, remove the skills \
    and plugins that you do not use, or raise `skillListingBudgetFraction` in Claude Code's settings.";

/// Keeps the findings that a description can mend, and adds those on what the host left out of its list.
pub(super) fn revise(findings: &mut Vec<Finding>, server: &Server) {
    findings.retain(|finding| match finding.kind {
        Kind::Grabs | Kind::Confused | Kind::Missed | Kind::Bypassed | Kind::Corrected => true,
        Kind::Unclaimed => !finding.whole_server,
        _ => false,
    });
    let dropped = "Claude Code dropped the description, so its model goes by the skill's name alone";
    findings.extend(on_listing(server, |skill| skill.description.is_none(), dropped, MORE_ROOM.into()));
    let cure = format!("Say first when the skill applies, and stay under 1,536 characters. {MORE_ROOM}");
    if !has_own_ellipsis(server) {
        findings.extend(on_listing(server, is_cut, "Claude Code cut the skill's description", cure));
    }
}

/// A limit that had cut only one description would have left none longer, so its author ended it that way.
fn has_own_ellipsis(server: &Server) -> bool {
    let length = |skill: &Tool| skill.text().chars().count();
    let skills = || server.shown.iter().flatten();
    match Vec::from_iter(skills().filter(|skill| is_cut(skill)))[..] {
        [only] => skills().any(|skill| length(skill) > length(only)),
        _ => false,
    }
}

fn on_listing(server: &Server, is_affected: fn(&Tool) -> bool, what: &str, advice: String) -> Option<Finding> {
    let affected = server.shown.iter().flatten().filter(|skill| is_affected(skill));
    let names = Vec::from_iter(affected.map(|skill| skill.name.clone()));
    if names.is_empty() {
        return None;
    }
    // Which skills the host shortens changes with their use, and that does not make it another finding.
    Some(Finding {
        id: server.finding_id(Kind::Cut, &[], Some(what)),
        title: format!("{what}: {}", listed(&names)),
        advice,
        ..server.finding(Kind::Cut, &[], &names, &Turns::default())
    })
}

impl Finding {
    pub fn is_about_skills(&self) -> bool {
        self.server == SERVER
    }

    pub(super) fn advice_on_skills(&self) -> Option<String> {
        let change = match self.kind {
            Kind::Cut => return None,
            Kind::Grabs | Kind::Confused => "say what sets it apart, and when another skill is the right one",
            _ => "say first when to use it, in the words of these requests",
        };
        let skill = match self.tools.first() {
            Some(first) if self.descriptions.get(first) == Some(&None) => {
                return Some(format!(
                    "The host listed {} without its description. {MORE_ROOM}",
                    listed(&self.tools[..1])
                ));
            }
            Some(_) if !self.whole_server && self.kind != Kind::Corrected => listed(&self.tools[..1]),
            _ => "each skill that they concern".into(),
        };
        Some(format!("Reword the `description` in the SKILL.md of {skill}: {change}."))
    }
}
