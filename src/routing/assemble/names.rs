//! Turns a host's names for servers and tools into those that `wrap` has for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::matching::{self, Spelling, config_name};
use super::reported::ReportedCall;
use crate::routing::model::catalog::Catalog;

/// Servers by name, with the catalogue that the host had of each.
pub type Servers = BTreeMap<String, Option<Arc<Catalog>>>;

pub struct Names {
    pub spelling: Spelling,
    pub known: Servers,
    pub aliases: HashMap<String, String>,
    /// History also tells of servers that have never been wrapped.
    pub trusts_unknown: bool,
}

impl Names {
    pub fn server(&self, alias: &str) -> Option<String> {
        let is_spelt = |server: &str| server == alias || (self.spelling)(&format!("mcp__{alias}__t"), server, "t");
        let mut named = self.known.keys().filter(|server| is_spelt(server) || is_spelt(config_name(server)));
        match named.next() {
            // Two servers have this name in their configs, and it may mean either.
            Some(one) if named.any(|other| config_name(other) == config_name(one)) => None,
            Some(one) => Some(one.clone()),
            None => {
                let learnt = self.aliases.get(alias).filter(|server| self.known.contains_key(*server));
                learnt.cloned().or_else(|| self.trusts_unknown.then(|| alias.into()))
            }
        }
    }

    /// The server and tool of a call, unless it went elsewhere. A call that the user denied never reached the wire, and
    /// was the host's choice all the same.
    pub fn resolve(&self, told: &ReportedCall) -> Option<(String, String)> {
        let call = &told.call;
        if let Some(seen) = &told.on_wire {
            return Some((seen.server.clone(), seen.tool.clone()));
        }
        let listed = || {
            let catalogs = self.known.iter().filter_map(|(server, catalog)| Some((server, catalog.as_ref()?)));
            catalogs.flat_map(|(server, catalog)| catalog.tools().iter().map(move |tool| (server, &tool.name)))
        };
        let is_bare = |tool: &str| call.server.is_none() && call.name == tool;
        let mut named = listed().filter(|(server, tool)| {
            call.is_mcp && (matching::names(self.spelling, call, server, tool) || is_bare(tool))
        });
        if let (Some((server, tool)), None) = (named.next(), named.next()) {
            return Some((server.clone(), tool.clone()));
        }
        let alias = call.server.as_deref()?;
        let server = self.server(alias)?;
        let bare = call.name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
        let bare = bare.map_or(call.name.as_str(), |(_, tool)| tool);
        let is_spelt = |tool: &str| tool == bare || (self.spelling)(&call.name, alias, tool);
        let tool = listed().find(|(own, tool)| **own == server && is_spelt(tool)).map_or(bare, |(_, tool)| tool);
        Some((server.clone(), tool.to_owned()))
    }
}
