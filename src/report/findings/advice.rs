//! Fits a finder's advice, which is written for a server's author, to its reader and to what the server says already.

use super::words::listed;
use super::{Finding, Kind, Server};
use crate::routing::model::catalog::says_deprecated;
use crate::routing::model::text::Phrases;
use crate::shadow::words::terms;

pub const HIDE_OWN_TOOL: &str = "Hide it: leave it out of the server's list, or give it `hide: true` in an overlay.";

impl Finding {
    pub(super) fn fit_advice(&mut self, server: &Server, is_own: bool) {
        if self.is_about_skills() {
            return self.advice_on_skills().into_iter().for_each(|advice| self.advice = advice);
        }
        let for_reader = || if is_own { self.beyond_what_is_said(server) } else { self.for_user() };
        if let Some(advice) = self.on_deprecated_tools(is_own).or_else(for_reader) {
            self.advice = advice;
        }
        if is_own && matches!(self.kind, Kind::Cut | Kind::NeverChosen) {
            self.advice += " First save real requests as a test, so that `routewatch eval` shows what a change breaks.";
        }
    }

    fn description(&self, tool: &str) -> &str {
        self.descriptions.get(tool).and_then(Option::as_deref).unwrap_or_default()
    }

    /// No wording helps a tool that should not be chosen at all.
    fn on_deprecated_tools(&self, is_own: bool) -> Option<String> {
        let concerned = match self.kind {
            Kind::Confused => self.tools.get(..2)?,
            _ if self.whole_server => return None,
            _ if self.is_about_wording() || self.kind == Kind::Failing => self.tools.get(..1)?,
            _ => return None,
        };
        let deprecated = concerned.iter().find(|tool| says_deprecated(self.description(tool)))?;
        let cure = match is_own {
            true => HIDE_OWN_TOOL,
            false => "Hide it, in your host's settings or with `hide: true` in an overlay.",
        };
        Some(format!(
            "{} is deprecated, but hosts are still offered it. {cure}",
            listed(std::slice::from_ref(deprecated))
        ))
    }

    /// Somebody who only uses a server can change neither its source nor its tools' names.
    fn for_user(&self) -> Option<String> {
        let advice = match self.kind {
            _ if self.is_by_names() => {
                "If you want the server used for such requests, give the host a rule that says so."
            }
            _ if self.is_about_wording() => {
                "The server's wording is the likely cause. This command has a language model write other words, and \
                 tries them in your host without changing the server."
            }
            Kind::Unclaimed => "The server may not offer what you want. Go through these turns to see.",
            Kind::Failing => "Check the server's settings and login, or tell its author. The command lists its turns.",
            Kind::Cut => "Only the server's author can change that. If you do not mind it, dismiss this in a review.",
            Kind::NeverChosen => {
                "Every tool is a distraction, so switch these off if your host can. If you need them, dismiss this in a review."
            }
            _ => return None,
        };
        Some(advice.into())
    }

    /// Advice for an author whose description already says what the finder would have it say.
    fn beyond_what_is_said(&self, server: &Server) -> Option<String> {
        let (first, others) = self.tools.split_first()?;
        if self.whole_server || self.host_was_right || others.contains(first) {
            return None;
        }
        let (name, said) = (listed(&self.tools[..1]), Phrases::of(self.description(first)));
        match self.kind {
            Kind::Grabs | Kind::Confused | Kind::Abandoned
                if others.iter().any(|other| names(self.description(first), other)) =>
            {
                let named =
                    Vec::from_iter(others.iter().filter(|other| names(self.description(first), other)).cloned());
                Some(format!(
                    "{name}'s description already points to {}, so more words there will do little. Give the tools names \
                     that set them apart, or merge them.",
                    listed(&named)
                ))
            }
            Kind::Missed | Kind::Bypassed => {
                let is_said = match self.kind {
                    Kind::Missed => self.has_users_words(self.description(first)),
                    _ => said.has("instead of, rather than, prefer, preferred, always use"),
                };
                let instructions = server.catalogs.first().and_then(|catalog| catalog.instructions());
                let cure = match instructions {
                    Some(text) if names(text, first) => {
                        "So do the server's instructions. What is left is a plainer name, or a rule in the host's own prompt."
                    }
                    Some(_) => "Say it in the server's instructions too, which a host reads first.",
                    None => "No instructions were seen from the server, and a host reads them first. Say it there too.",
                };
                is_said.then(|| format!("{name}'s description already says when to use it. {cure}"))
            }
            _ => None,
        }
    }

    /// Whether a text has all the words that most of the finding's requests share.
    fn has_users_words(&self, text: &str) -> bool {
        let requests = Vec::from_iter(self.phrasings.iter().map(|request| terms(request)));
        let is_common =
            |word: &&String| 2 * requests.iter().filter(|request| request.contains(*word)).count() > requests.len();
        let (common, said) = (Vec::from_iter(requests.iter().flatten().filter(is_common)), terms(text));
        !common.is_empty() && common.iter().all(|word| said.contains(*word))
    }
}

/// Whether a text names a tool. A name that is an ordinary word counts only where it is marked as a tool's.
fn names(text: &str, tool: &str) -> bool {
    if tool.chars().all(char::is_lowercase) {
        let marked = [format!("`{tool}`"), format!("use {tool}"), format!("{tool} tool")];
        return marked.iter().any(|mark| text.to_lowercase().contains(mark));
    }
    text.split(|sign: char| !sign.is_alphanumeric() && !"_-".contains(sign)).any(|word| word == tool)
}
