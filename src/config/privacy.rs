//! What the user has asked to keep out of the record. Every source of words passes through here before it writes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use regex::{Captures, Regex};

use super::{Layers, parse};
use crate::routing::assemble::matching::{config_name, is_alias_of};
use crate::routing::judge::conversation::Reply;
use crate::routing::model::hiding::Hiding;
use crate::routing::model::hook::{HookAction, HookEvent, HostCall, WholeTurn};
use crate::routing::model::searches::Searches;
use crate::routing::model::skills::{self, PastSkills, SkillListing};
use crate::routing::model::span::{Offer, Span, SpanKind, Words};
use crate::routing::model::text::{MAX_TEXT, folded, head};
use crate::routing::privacy::redact::MARK;
use crate::system::folders;

#[derive(Debug, Clone, Default)]
pub struct Privacy {
    patterns: Vec<Regex>,
    /// Folded, and as hosts name them, since a hook cannot tell `db+sqlite` from `db`.
    servers: Vec<String>,
    /// Each as it was written, and with its links followed.
    folders: Vec<PathBuf>,
}

fn patterns(value: &str) -> Result<Vec<Regex>, String> {
    let compile = |(number, pattern): (usize, &str)| {
        // In double quotes TOML reads `\b` as a backspace, which nobody means.
        Regex::new(&pattern.replace('\u{8}', r"\b")).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("correct its pattern {number} ({cause})")
        })
    };
    (1..).zip(parse::lines(value)).map(compile).collect()
}

/// A wildcard would exclude nothing, and nobody would notice.
fn literal(value: &str) -> Result<&str, String> {
    let cure = "name each one, with no wildcards; a folder stands for all that is below it";
    if value.contains('*') { Err(cure.into()) } else { Ok(value) }
}

fn folders(value: &str) -> Result<Vec<PathBuf>, String> {
    let absolute = |line| {
        parse::path(line).ok().filter(|path| path.has_root()).ok_or("give each folder's whole path, or one from ~")
    };
    let written = parse::lines(literal(value)?).map(absolute).collect::<Result<Vec<_>, _>>()?;
    Ok(written
        .into_iter()
        .flat_map(|folder| [folders::real(&folders::native(&folder.to_string_lossy())), folder])
        .collect())
}

impl Privacy {
    pub(super) fn read(layers: &mut Layers) -> Result<Self> {
        let servers = layers.get("privacy.exclude_servers", |value| parse::list(literal(value)?))?.unwrap_or_default();
        Ok(Self {
            patterns: layers.get("privacy.redact", patterns)?.unwrap_or_default(),
            servers: servers.iter().map(|name| folded(config_name(name))).collect(),
            folders: layers.get("privacy.exclude_folders", folders)?.unwrap_or_default(),
        })
    }

    pub fn excludes_server(&self, name: &str) -> bool {
        self.servers.contains(&folded(config_name(name)))
    }

    pub fn excludes_folder(&self, folder: &Path) -> bool {
        !self.folders.is_empty() && folders::is_within(folder, &self.folders)
    }

    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    pub fn excludes_call(&self, call: &HostCall) -> bool {
        self.servers.iter().any(|server| call.is_of(server))
            || (call.skill.is_some() && self.excludes_server(skills::SERVER))
    }

    pub fn scrubbed(&self, text: &str) -> String {
        let mark = |found: &Captures| if found.get_match().is_empty() { "" } else { MARK };
        let scrub = |text: String, pattern: &Regex| head(&pattern.replace_all(&text, mark), MAX_TEXT).into();
        self.patterns.iter().fold(text.into(), scrub)
    }

    pub fn scrub(&self, text: &mut Option<String>) {
        if let Some(text) = text
            && !self.patterns.is_empty()
        {
            *text = self.scrubbed(text);
        }
    }

    pub fn scrub_skills(&self, listing: &mut SkillListing) {
        listing.skills.iter_mut().for_each(|skill| self.scrub(&mut skill.description));
    }

    fn scrub_reply(&self, reply: &mut Option<Reply>) {
        reply.iter_mut().for_each(|reply| self.scrub(&mut reply.end));
    }

    /// A host's settings may name a server that is to leave no trace.
    pub fn filter_rules(&self, rules: &mut Vec<Hiding>) {
        rules.retain(|rule| !self.excludes_server(&rule.server));
    }

    /// A search has found a server by its name, or by that of a tool.
    fn filter_searches(&self, searches: &mut Searches) {
        if self.servers.is_empty() {
            return;
        }
        searches.rename(|name| {
            let as_tool = HostCall { name: name.into(), is_mcp: true, ..HostCall::default() };
            let as_server = HostCall { server: Some(name.into()), ..as_tool.clone() };
            (!self.excludes_call(&as_tool) && !self.excludes_call(&as_server)).then(|| name.into())
        });
    }

    pub fn filter_event(&self, event: &mut HookEvent) {
        self.scrub_reply(&mut event.reply);
        self.filter_rules(&mut event.hidden);
        event.skills.take_if(|_| self.excludes_server(skills::SERVER));
        event.skills.iter_mut().flat_map(|news| &mut news.listings).for_each(|listing| self.scrub_skills(listing));
        match &mut event.step {
            HookAction::Prompt(text) | HookAction::Stop(text) => self.scrub(text),
            HookAction::Call(HostCall { searches: Some(searches), .. }) => self.filter_searches(searches),
            HookAction::Call(call) if self.excludes_call(call) => {
                *call = HostCall { is_excluded: true, ..HostCall::default() }
            }
            HookAction::Call(_) | HookAction::Subagent { .. } | HookAction::Abort => {}
        }
    }

    /// Scrubs a span's words. The result is false if it shows a call to an excluded server, or is an excluded agent's.
    pub fn admits_span(&self, span: &mut Span) -> bool {
        let mut is_excluded = span.agent.iter().chain(&span.service).any(|name| self.excludes_server(name));
        match &mut span.kind {
            SpanKind::Model(call) => {
                if let Words::Said(words) = &mut call.words {
                    *words = self.scrubbed(words);
                }
                self.scrub_reply(&mut call.reply);
                let server = |tool: &str| call.tools.as_ref()?.servers.get(tool);
                is_excluded |= call.picks.iter().any(|pick| self.excludes_tool(&pick.name, server(&pick.name)));
            }
            SpanKind::Tool(run) | SpanKind::Mcp(run) => {
                is_excluded |= self.excludes_tool(&run.name, run.server.as_ref())
            }
            SpanKind::Run | SpanKind::Other => {}
        }
        !is_excluded
    }

    pub fn admitted_tools(&self, offer: &Offer) -> Offer {
        let mut admitted = offer.clone();
        admitted.tools.retain(|tool| !self.excludes_tool(&tool.name, offer.servers.get(&tool.name)));
        admitted.servers.retain(|tool, server| !self.excludes_tool(tool, Some(server)));
        admitted
    }

    fn excludes_tool(&self, name: &str, server: Option<&String>) -> bool {
        let call = HostCall { name: name.into(), is_mcp: true, ..HostCall::default() };
        self.excludes_call(&call) || self.excludes_call(&HostCall { server: server.cloned(), ..call })
    }

    /// Takes out what is not to be recorded. The result is false for a turn that went to an excluded server.
    pub fn admits(&self, turn: &mut WholeTurn) -> bool {
        self.scrub(&mut turn.text);
        self.scrub_reply(&mut turn.reply);
        self.filter_rules(&mut turn.hidden);
        if self.excludes_server(skills::SERVER) {
            turn.skills = PastSkills::default();
        }
        let is_excluded = |alias: &String| {
            self.servers.iter().any(|server| is_alias_of(alias, server))
                || turn.titles.get(alias).is_some_and(|title| self.excludes_server(title))
        };
        turn.offered.retain(|alias| !is_excluded(alias));
        turn.name_lists.retain(|alias, _| !is_excluded(alias));
        !turn.calls.iter().any(|(_, call)| self.excludes_call(call) || call.server.as_ref().is_some_and(is_excluded))
    }
}
